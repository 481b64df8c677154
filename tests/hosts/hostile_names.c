/* Puts what a terminal or a spreadsheet would act on into every name and text that it can. It then
 * prints "ready", and works until a line comes. The line "crash" makes it abort. */
#undef NDEBUG
#include "work.h"

#include <assert.h>
#include <fcntl.h>
#include <poll.h>
#include <tacho.h>
#include <unistd.h>

/* ESC, BEL, CR, BS, DEL, CSI, a right-to-left override and its end, a tag, and a stray byte. */
#define CONTROLS "\x1b[2J\a\r\b\x7f\xc2\x9b\xe2\x80\xae\xe2\x80\xac\xf3\xa0\x81\x81\x9b"
#define HOSTILE(word) "=" word CONTROLS

TACHO_CATEGORY(category, HOSTILE("category"), TACHO_COLOR_BLUE);
TACHO_MARKER_TYPE(type, (HOSTILE("type")), TACHO_TEXT(HOSTILE("key")));

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The test gives this symbol a name of the same kind. */
NOINLINE void hostile_function(unsigned duration_ms);

void hostile_function(unsigned duration_ms)
{
    burn_ms(duration_ms);
}

static void *wait_for_lock(void *unused)
{
    pthread_setname_np(pthread_self(), "=os\x1b[2J\xc2\x9b\xe2\x81\xa9\x9b");
    tacho_thread_register(HOSTILE("thread"));
    TACHO_ZONE(HOSTILE("waiter"));
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    return unused;
}

static void work(unsigned duration_ms)
{
    TACHO_ZONE(HOSTILE("zone"));
    TACHO_MARK_IN(category, HOSTILE("marker"));
    TACHO_MARK_DATA_WITH("literal", (.name = HOSTILE("made")), type, HOSTILE("payload"));
    TACHO_GAUGE(HOSTILE("gauge"), 1);
    TACHO_COUNTER(HOSTILE("counter"), 1);
    hostile_function(duration_ms);
}

static void name_alike(void)
{
    TACHO_GAUGE("alike\x1b", 1);
    TACHO_GAUGE("alike\\x1b", 2);
    TACHO_GAUGE("alike\r", 3);
    TACHO_GAUGE("alike\\r", 4);
    TACHO_GAUGE("alike\\x5cx1b", 5);
}

int main(void)
{
    int file = open(HOSTILE("file"), O_CREAT | O_WRONLY, 0600);
    REQUIRE(write(file, "x", 1) == 1 && fsync(file) == 0);
    name_alike();
    pthread_t waiter;
    pthread_mutex_lock(&lock);
    pthread_create(&waiter, NULL, wait_for_lock, NULL);
    for (int i = 0; i < 30; i++)
        work(i == 20 ? 100 : 1);
    pthread_mutex_unlock(&lock);
    pthread_join(waiter, NULL);

    TACHO_ZONE(HOSTILE("open"));
    puts("ready");
    fflush(stdout);
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 50) == 0)
        work(5);
    if (getchar() == 'c')
        __assert_fail(HOSTILE("assertion"), HOSTILE("source"), 1, "main");
    return EXIT_SUCCESS;
}
