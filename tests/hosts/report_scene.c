/* Something for every view of a report: two threads that work one after the other and share a
 * function, zones of known lengths, marks, one lost zone, and a child that fails. */
#include "work.h"

#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

static NOINLINE void checksum(unsigned duration_ms)
{
    burn_ms(duration_ms);
}

static NOINLINE void parse_request(void)
{
    checksum(200);
    KEEP_FRAME();
}

static NOINLINE void pass_on(void)
{
    parse_request();
    KEEP_FRAME();
}

static NOINLINE void parse_reply(void)
{
    checksum(100);
    KEEP_FRAME();
}

static void *reader_run(void *unused)
{
    pthread_setname_np(pthread_self(), "Reader");
    pass_on();
    for (int i = 0; i < 100; i++) {
        TACHO_ZONE("step");
        if (i >= 98)
            usleep(20000);
    }
    return unused;
}

static void *writer_run(void *unused)
{
    pthread_setname_np(pthread_self(), "writer \033[31m");
    TACHO_ZONE("reply");
    (void)TACHO_ZONE_BEGIN("abandoned");
    parse_reply();
    for (int i = 0; i < 3; i++)
        TACHO_MARK("sent");
    return unused;
}

int main(void)
{
    pthread_join(thread_start(reader_run, NULL), NULL);
    pthread_join(thread_start(writer_run, NULL), NULL);
    if (fork() == 0) {
        TACHO_ZONE("child");
        _exit(3);
    }
    REQUIRE(wait(NULL) > 0);
    return EXIT_SUCCESS;
}
