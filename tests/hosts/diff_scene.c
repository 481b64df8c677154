/* `diff_scene ROUNDS MS [FAULT]`: steady() takes 2 ms a round, and changing() takes MS. FAULT names
 * something more that each round does. */
#include "work.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <tacho.h>
#include <unistd.h>

static void *volatile kept;

static NOINLINE void steady(void)
{
    TACHO_TOTAL("steady");
    burn_ms(2);
}

static NOINLINE void changing(unsigned duration_ms)
{
    TACHO_ZONE("changing");
    burn_ms(duration_ms);
}

/* Waits for a lock that this process holds, until a timer ends the call. */
static NOINLINE void queue(void)
{
    int holder = open(".", O_RDONLY);
    int waiter = open(".", O_RDONLY);
    REQUIRE(flock(holder, LOCK_EX) == 0);
    ualarm(400000, 400000);
    REQUIRE(flock(waiter, LOCK_EX) != 0);
    ualarm(0, 0);
    close(waiter);
    close(holder);
}

static NOINLINE void hoard(bool frees)
{
    for (int i = 0; i < 100; i++) {
        kept = malloc(500000);
        if (frees)
            free(kept);
    }
}

static NOINLINE void spike(void)
{
    void *pages = mmap(NULL, 64 << 20, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    REQUIRE(pages != MAP_FAILED && munmap(pages, 64 << 20) == 0);
}

/* Records more than a small region holds while its reader, the parent, is stopped. */
static void flood(void)
{
    REQUIRE(kill(getppid(), SIGSTOP) == 0);
    for (int i = 0; i < 1000000; i++) {
        TACHO_ZONE("drop");
    }
    REQUIRE(kill(getppid(), SIGCONT) == 0);
}

static unsigned toil_ms;

static void *toil(void *unused)
{
    burn_ms(toil_ms);
    return unused;
}

/* Each of many threads does what changing() does. */
static void crowd(void)
{
    pthread_t threads[32];
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        threads[i] = thread_start(toil, NULL);
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        REQUIRE(pthread_join(threads[i], NULL) == 0);
}

static void commit(const char *fault)
{
    if (strcmp(fault, "sleep") == 0)
        usleep(400000);
    else if (strcmp(fault, "lock") == 0)
        queue();
    else if (strcmp(fault, "leak") == 0 || strcmp(fault, "churn") == 0)
        hoard(strcmp(fault, "churn") == 0);
    else if (strcmp(fault, "spike") == 0)
        spike();
    else if (strcmp(fault, "flood") == 0)
        flood();
    else if (strcmp(fault, "crowd") == 0)
        crowd();
    else if (strcmp(fault, "abort") == 0)
        abort();
    else if (strcmp(fault, "exit") == 0)
        exit(7);
}

static void ignore(int signal)
{
    (void)signal;
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 3);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    toil_ms = (unsigned)strtol(argv[2], NULL, 10);
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        TACHO_ZONE("round");
        steady();
        changing(toil_ms);
        commit(argc > 3 ? argv[3] : "");
    }
    return EXIT_SUCCESS;
}
