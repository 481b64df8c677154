/* Programs that would notice a stray signal. Each fails if it does. */
#include "work.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <tacho.h>
#include <unistd.h>

static NOINLINE void *work(void *unused)
{
    burn_ms(150);
    return unused;
}

static void keeps_errno(void)
{
    FOR_MS(300) {
        errno = EDOM;
        TACHO_ZONE("zone");
        TACHO_MARK("mark");
        for (int i = 0; i < 1000; i++)
            REQUIRE(*(volatile int *)&errno == EDOM);
    }
}

static void waits_without_retry(void)
{
    int set = epoll_create1(0);
    struct epoll_event event;
    sem_t never;
    sem_init(&never, 0, 0);
    FOR_MS(600) {
        spin(300000);
        REQUIRE(poll(NULL, 0, 1) == 0);
        spin(300000);
        REQUIRE(epoll_wait(set, &event, 1, 1) == 0);
        spin(300000);
        REQUIRE(nanosleep(&(struct timespec){0, 200000}, NULL) == 0);
        REQUIRE(select(0, NULL, NULL, NULL, &(struct timeval){0, 200}) == 0);
        REQUIRE(sem_timedwait(&never, &(struct timespec){0}) != 0 && errno == ETIMEDOUT);
    }
}

static volatile sig_atomic_t urgent_count;

static void count_urgent(__attribute__((unused)) int number)
{
    urgent_count++;
}

static void handler_install(void)
{
    REQUIRE(sigaction(SIGURG, &(struct sigaction){.sa_handler = count_urgent}, NULL) == 0);
}

static void install_before_libraries(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "had_the_signal_first") == 0)
        handler_install();
}

__attribute__((section(".preinit_array"),
               used)) static void (*const early)(int, char **) = install_before_libraries;

static void had_the_signal_first(void)
{
    work(NULL);
    REQUIRE(raise(SIGURG) == 0 && urgent_count == 1);
}

static void takes_the_signal_later(void)
{
    work(NULL);
    handler_install();
    had_the_signal_first();
}

static sigset_t signals_block_all(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    return all;
}

static void blocks_then_starts_workers(void)
{
    signals_block_all();
    pthread_join(thread_start(work, NULL), NULL);
}

static void uses_sigwait(void)
{
    sigset_t all = signals_block_all();
    work(NULL);
    REQUIRE(sigtimedwait(&all, NULL, &(struct timespec){0}) < 0 && errno == EAGAIN);
    work(NULL);
    int number;
    REQUIRE(raise(SIGWINCH) == 0 && sigwait(&all, &number) == 0 && number == SIGWINCH);
}

static void uses_signalfd(void)
{
    sigset_t all = signals_block_all();
    int descriptor = signalfd(-1, &all, SFD_NONBLOCK);
    struct signalfd_siginfo taken;
    work(NULL);
    REQUIRE(read(descriptor, &taken, sizeof taken) < 0 && errno == EAGAIN);
    REQUIRE(kill(getpid(), SIGTERM) == 0 && read(descriptor, &taken, sizeof taken) > 0);
    REQUIRE(taken.ssi_signo == SIGTERM);
}

static sigjmp_buf recovery;

static void recover(__attribute__((unused)) int number)
{
    {
        TACHO_ZONE("handler");
        spin(2000);
    }
    siglongjmp(recovery, 1);
}

static NOINLINE void fault_once(volatile char *forbidden)
{
    TACHO_ZONE("attempt");
    if (sigsetjmp(recovery, true) == 0)
        *forbidden = 1;
}

static void recovers_from_faults(void)
{
    char *forbidden = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = recover}, NULL);
    for (int i = 0; i < 20000; i++)
        fault_once(forbidden);
}

SCENARIOS(SCENARIO(keeps_errno), SCENARIO(waits_without_retry), SCENARIO(had_the_signal_first),
          SCENARIO(takes_the_signal_later), SCENARIO(blocks_then_starts_workers),
          SCENARIO(uses_sigwait), SCENARIO(uses_signalfd), SCENARIO(recovers_from_faults))
