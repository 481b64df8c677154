/* Programs that use SIGURG or block every signal. Each checks that it sees what it set, and gets
 * its own signals and no others. */
#include "work.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

static NOINLINE void work(void)
{
    TACHO_ZONE("work");
    burn_ms(120);
}

static sigset_t set_of(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    if (signal != 0)
        sigaddset(&set, signal);
    return set;
}

static sigset_t block_all(void)
{
    sigset_t all;
    sigfillset(&all);
    REQUIRE(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
    return all;
}

static void require_all_blocked(void)
{
    sigset_t mask;
    REQUIRE(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
    for (int signal = 1; signal < 32; signal++)
        REQUIRE(sigismember(&mask, signal) == (signal != SIGKILL && signal != SIGSTOP));
}

static volatile sig_atomic_t caught_count;

static void count(__attribute__((unused)) int signal)
{
    caught_count++;
}

static void handles(void)
{
    struct sigaction action;
    for (int signal = 1; signal < 32; signal++)
        REQUIRE(sigaction(signal, NULL, &action) == 0 &&
                (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN));
    burn_ms(30);
    REQUIRE(signal(SIGURG, count) == SIG_DFL);
    work();
    REQUIRE(sigaction(SIGURG, NULL, &action) == 0 && action.sa_handler == count &&
            !(action.sa_flags & SA_SIGINFO));
    REQUIRE(caught_count == 0 && raise(SIGURG) == 0 && caught_count == 1);
}

static void ignores_all(void)
{
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_IGN);
    work();
    REQUIRE(signal(SIGURG, SIG_IGN) == SIG_IGN && signal(SIGSTKFLT, SIG_IGN) == SIG_IGN);
}

static void read_only_own(const sigset_t *set)
{
    int descriptor = signalfd(-1, set, SFD_NONBLOCK);
    struct signalfd_siginfo taken;
    work();
    REQUIRE(read(descriptor, &taken, sizeof taken) < 0 && errno == EAGAIN);
    REQUIRE(kill(getpid(), SIGURG) == 0);
    REQUIRE(poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, 20000) == 1);
    REQUIRE(read(descriptor, &taken, sizeof taken) > 0);
    REQUIRE(taken.ssi_signo == SIGURG && taken.ssi_pid == (uint32_t)getpid());
}

static void reads_by_name(void)
{
    sigset_t urgent = set_of(SIGURG);
    REQUIRE(sigprocmask(SIG_BLOCK, &urgent, NULL) == 0);
    read_only_own(&urgent);
}

static void reads_all(void)
{
    sigset_t all = block_all();
    read_only_own(&all);
}

static void finds_it_pending(void)
{
    sigset_t all = block_all();
    sigset_t pending;
    burn_ms(30);
    REQUIRE(sigpending(&pending) == 0 && sigisemptyset(&pending));
    REQUIRE(raise(SIGURG) == 0);
    work();
    require_all_blocked();
    REQUIRE(sigpending(&pending) == 0 && sigismember(&pending, SIGURG));
    REQUIRE(sigwaitinfo(&all, NULL) == SIGURG);
    REQUIRE(sigtimedwait(&all, NULL, &(struct timespec){0}) < 0 && errno == EAGAIN);
}

static pthread_barrier_t meeting;

static void *blocking_worker(void *unused)
{
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    work();
    REQUIRE(raise(SIGURG) == 0 && caught_count == 0);
    require_all_blocked();
    sigset_t none = set_of(0);
    REQUIRE(sigsuspend(&none) < 0 && caught_count == 1);
    return unused;
}

static void handles_beside_a_worker(void)
{
    block_all();
    pthread_barrier_init(&meeting, NULL, 2);
    pthread_t thread = thread_start(blocking_worker, NULL);
    pthread_barrier_wait(&meeting);
    REQUIRE(signal(SIGURG, count) == SIG_DFL);
    pthread_barrier_wait(&meeting);
    pthread_join(thread, NULL);
}

static void after_exec(void)
{
    require_all_blocked();
    REQUIRE(signal(SIGURG, SIG_IGN) == SIG_IGN && signal(SIGSTKFLT, SIG_DFL) == SIG_DFL);
    work();
    sigset_t none = set_of(0);
    REQUIRE(sigprocmask(SIG_SETMASK, &none, NULL) == 0);
}

static void execs(void)
{
    REQUIRE(signal(SIGURG, SIG_IGN) == SIG_DFL);
    block_all();
    burn_ms(30);
    execl("/proc/self/exe", "claims", "after_exec", NULL);
    REQUIRE(!"exec failed");
}

static void dies_of_the_spare(void)
{
    REQUIRE(signal(SIGURG, count) == SIG_DFL);
    pid_t child = fork();
    if (child == 0)
        _exit(raise(SIGSTKFLT));
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    REQUIRE(WIFSIGNALED(status) && WTERMSIG(status) == SIGSTKFLT);
    work();
}

static void wait_in_each_way(__attribute__((unused)) int signal)
{
    sigset_t none = set_of(0);
    struct timespec moment = {0, 100000};
    struct epoll_event event;
    int set = epoll_create1(0);
    burn_ms(20);
    REQUIRE(ppoll(NULL, 0, &moment, &none) == 0);
    burn_ms(20);
    REQUIRE(pselect(0, NULL, NULL, NULL, &moment, &none) == 0);
    burn_ms(20);
    REQUIRE(epoll_pwait(set, &event, 1, 1, &none) == 0);
    burn_ms(20);
    int count_before = caught_count;
    ualarm(2000, 2000);
    REQUIRE(sigsuspend(&none) < 0 && errno == EINTR && caught_count > count_before);
    ualarm(0, 0);
}

static void waits_with_masks(void)
{
    struct sigaction action = {.sa_handler = wait_in_each_way};
    sigfillset(&action.sa_mask);
    REQUIRE(signal(SIGALRM, count) != SIG_ERR && sigaction(SIGUSR1, &action, NULL) == 0);
    REQUIRE(raise(SIGUSR1) == 0);
    block_all();
    wait_in_each_way(0);
    work();
}

static char *stack_give(size_t size_bytes)
{
    size_t page_bytes = (size_t)getpagesize();
    char *guard = mmap(NULL, page_bytes + size_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(guard != MAP_FAILED && mprotect(guard, page_bytes, PROT_NONE) == 0);
    stack_t stack = {.ss_sp = guard + page_bytes, .ss_size = size_bytes};
    REQUIRE(sigaltstack(&stack, NULL) == 0 && sigaltstack(NULL, &stack) == 0);
    REQUIRE(stack.ss_sp == guard + page_bytes && stack.ss_size == size_bytes);
    return stack.ss_sp;
}

static void has_the_least_signal_stack(void)
{
#ifdef __x86_64__
    stack_give(2048);
#else
    stack_give(5120);
#endif
    work();
}

static char *stack_floor;

static void fill_stack(__attribute__((unused)) int signal)
{
    volatile char filling[(char *)__builtin_frame_address(0) - stack_floor - 768];
    filling[0] = 0;
    spin(100000000);
    caught_count = filling[0] + 1;
}

static void fills_its_signal_stack(void)
{
    struct sigaction action = {.sa_handler = fill_stack, .sa_flags = SA_ONSTACK};
    REQUIRE(sigaction(SIGUSR1, &action, NULL) == 0);
    stack_floor = stack_give(16 << 10);
    REQUIRE(raise(SIGUSR1) == 0 && caught_count == 1);
    REQUIRE(sigaction(SIGUSR1, NULL, &action) == 0 && !sigismember(&action.sa_mask, SIGURG));
    work();
}

SCENARIOS(SCENARIO(handles), SCENARIO(ignores_all), SCENARIO(reads_by_name), SCENARIO(reads_all),
          SCENARIO(finds_it_pending), SCENARIO(handles_beside_a_worker), SCENARIO(execs),
          SCENARIO(after_exec), SCENARIO(dies_of_the_spare), SCENARIO(waits_with_masks),
          SCENARIO(has_the_least_signal_stack), SCENARIO(fills_its_signal_stack))
