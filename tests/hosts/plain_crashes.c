/* Programs that crash, and programs that fault and recover. The tests also link this with Tacho. */
#undef NDEBUG
#include "work.h"

#include <assert.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define OPAQUE __attribute__((noinline, used))

enum {
    PAGE_BYTES = 4096
};

static int *volatile nowhere = (int *)0x18;
static volatile int zero;

static OPAQUE void innocent(void)
{
    burn_ms(30);
}

static OPAQUE void guilty_write(void)
{
    *nowhere = 1;
}

static OPAQUE void guilty_too(void)
{
    zero = *nowhere;
}

static void segv(void)
{
    innocent();
    guilty_write();
    KEEP_FRAME();
}

static OPAQUE void bus(void)
{
    volatile char *empty = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, memfd_create("", 0), 0);
    zero = *empty != 0;
}

static OPAQUE void fpe(void)
{
    zero = getpid() / zero; /* NOLINT(*DivideZero) */
}

static OPAQUE void ill(void)
{
    __builtin_trap();
}

static OPAQUE void trap(void)
{
#ifdef __x86_64__
    __asm__ volatile("int3");
#else
    __builtin_trap();
#endif
    KEEP_FRAME();
}

static OPAQUE void sys(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sync, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
    sync();
    KEEP_FRAME();
}

static OPAQUE void assertion(void)
{
    assert(zero == 42);
}

static OPAQUE void null_call(void)
{
    ((void (*)(void))nowhere)();
    KEEP_FRAME();
}

static OPAQUE int pong(int depth);

static OPAQUE int ping(int depth)
{
    volatile char room[100];
    room[0] = (char)depth;
    return depth == zero - 1 ? 0 : pong(depth + 1) + room[0];
}

static OPAQUE int pong(int depth)
{
    int result = ping(depth + 1);
    KEEP_FRAME();
    return result;
}

static OPAQUE void overflow(void)
{
    zero = ping(0);
}

static OPAQUE void *overflowing_thread(void *unused)
{
    overflow();
    KEEP_FRAME();
    return unused;
}

static void thread_overflow(void)
{
    pthread_join(thread_start(overflowing_thread, NULL), NULL);
}

static void *fault_together(void *function)
{
    static _Atomic int arrived;
    for (arrived++; arrived < 2;)
        continue;
    ((void (*)(void))function)();
    return NULL;
}

static void two_at_once(void)
{
    thread_start(fault_together, guilty_write);
    pthread_join(thread_start(fault_together, guilty_too), NULL);
}

static OPAQUE void waits(void)
{
    puts("ready");
    (void)fflush(stdout);
    for (;;)
        pause();
}

static void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    REQUIRE(sigaction(signal, &action, NULL) == 0);
}

/* Each way in which a handler gives up. */
static const char *ending;

static void give_up(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    REQUIRE(write(STDOUT_FILENO, "handled\n", 8) == 8);
    if (strcmp(ending, "exit") == 0)
        _exit(0);
    if (strcmp(ending, "raw") == 0)
        syscall(SYS_exit_group, 7);
    if (strcmp(ending, "abort") == 0)
        abort();
    (void)signal(number, SIG_DFL);
    if (strcmp(ending, "raise") == 0)
        (void)raise(number);
    if (strcmp(ending, "kill") == 0)
        kill(getpid(), number);
}

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void handler_gives_up(void)
{
    ending = getenv("ENDING");
    thread_start(idle, NULL);
    handle(SIGSEGV, give_up, 0);
    segv();
}

static void overflow_past_a_handler(void)
{
    ending = "exit";
    handle(SIGSEGV, give_up, SA_ONSTACK); /* but there is no alternate stack */
    overflow();
}

static void small_stack(void)
{
    size_t size_bytes = strtoul(getenv("KIB") ?: "8", NULL, 10) << 10;
    char *room = mmap(NULL, PAGE_BYTES + size_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(room, PAGE_BYTES, PROT_NONE) == 0);
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = room + PAGE_BYTES, .ss_size = size_bytes}, NULL) == 0);
    ending = getenv("ENDING") ?: "none";
    if (strcmp(ending, "none") != 0)
        handle(SIGFPE, give_up, SA_ONSTACK);
    fpe();
}

static void ignore(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
}

static void abort_past_a_handler(void)
{
    handle(SIGABRT, ignore, 0);
    REQUIRE(raise(SIGABRT) == 0);
    assertion();
}

static char *guarded;
static char *handler_place;
static bool was_masked;

/* Needs far more stack than an alternate one has, and destroys the vector registers. */
static void guard_lift(int number, siginfo_t *info, void *context)
{
    volatile char room[512 << 10];
    room[0] = room[sizeof room - 1] = 1;
    handler_place = __builtin_frame_address(0);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    was_masked = sigismember(&mask, number) && !sigismember(&mask, SIGUSR1);
    char text[32];
    (void)snprintf(text, sizeof text, "%f", room[0] / 3.0);
    REQUIRE(info->si_addr == guarded && context != NULL);
    REQUIRE(mprotect(guarded, PAGE_BYTES, PROT_READ | PROT_WRITE) == 0);
}

static void guard_pages_use(void)
{
    guarded = mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 200; i++) {
        handle(SIGSEGV, guard_lift, 0);
        REQUIRE(mprotect(guarded, PAGE_BYTES, PROT_NONE) == 0);
        double kept = i + zero + 0.5;
        errno = EDOM;
        *(volatile double *)guarded = kept;
        REQUIRE(*(volatile double *)guarded == i + 0.5 && errno == EDOM && was_masked);
        REQUIRE((size_t)((char *)__builtin_frame_address(0) - handler_place) < 64 << 10);
    }
}

static void recovers_by_returning(void)
{
    guard_pages_use();
    waits();
}

static sigjmp_buf jump_target;
static ucontext_t context_target;

static void jump_out(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    if (ending != NULL)
        setcontext(&context_target);
    siglongjmp(jump_target, 1);
}

static void recovers_by_jumping(void)
{
    handle(SIGSEGV, jump_out, 0);
    if (sigsetjmp(jump_target, 1) == 0)
        guilty_too();
    waits();
}

static void recovers_unseen(void)
{
    handle(SIGSEGV, jump_out, 0);
    getcontext(&context_target);
    if (ending == NULL) {
        ending = "setcontext";
        guilty_too();
    }
    exit(3);
}

static void crashes_after_recovering(void)
{
    guard_pages_use();
    ending = "abort";
    handle(SIGSEGV, give_up, 0);
    segv();
}

static void disposition_print(int number)
{
    struct sigaction action;
    REQUIRE(sigaction(number, NULL, &action) == 0);
    printf("%d: %d %d %d flags %x mask %d%d\n", number, action.sa_handler == SIG_DFL,
           action.sa_handler == SIG_IGN, action.sa_sigaction == ignore, (unsigned)action.sa_flags,
           sigismember(&action.sa_mask, number), sigismember(&action.sa_mask, SIGUSR1));
}

static void *stack_print(void *unused)
{
    stack_t stack;
    REQUIRE(sigaltstack(NULL, &stack) == 0);
    printf("stack: flags %d, %zu bytes\n", stack.ss_flags, stack.ss_size);
    return unused;
}

static OPAQUE void child_ignores(int number)
{
    if (vfork() == 0)                              /* NOLINT(*vfork) */
        _exit(signal(number, SIG_IGN) == SIG_ERR); /* NOLINT(*Vfork) */
    wait(NULL);
}

/* Prints all that a program can learn of its handlers. */
static void dispositions(void)
{
    static const int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
    for (size_t i = 0; i < sizeof SIGNALS / sizeof *SIGNALS; i++) {
        int number = SIGNALS[i];
        disposition_print(number);
        struct sigaction action = {.sa_sigaction = ignore, .sa_flags = SA_SIGINFO | SA_RESETHAND};
        sigaddset(&action.sa_mask, SIGUSR1);
        REQUIRE(sigaction(number, &action, NULL) == 0);
        disposition_print(number);
        child_ignores(number);
        disposition_print(number);
        REQUIRE(raise(number) == 0);
        disposition_print(number);
        REQUIRE(signal(number, SIG_IGN) == SIG_DFL && raise(number) == 0);
        disposition_print(number);
        REQUIRE(signal(number, SIG_DFL) == SIG_IGN);
        disposition_print(number);
    }
    static char room[64 << 10];
    pthread_join(thread_start(stack_print, NULL), NULL);
    stack_print(NULL);
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL) == 0);
    stack_print(NULL);
    REQUIRE(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
    stack_print(NULL);
}

static void *mask_print(void *unused)
{
    sigset_t mask;
    REQUIRE(sigprocmask(SIG_BLOCK, NULL, &mask) == 0);
    printf("blocked: %d%d\n", sigismember(&mask, SIGSEGV), sigismember(&mask, SIGBUS));
    (void)fflush(stdout);
    return unused;
}

static void *faulting_thread(void *unused)
{
    mask_print(NULL);
    segv();
    return unused;
}

/* The handler must not run, and a signal that is sent must wait. */
static void blocks_everything(void)
{
    ending = "exit";
    handle(SIGSEGV, give_up, 0);
    sigset_t set;
    sigfillset(&set);
    REQUIRE(pthread_sigmask(SIG_BLOCK, &set, NULL) == 0);
    mask_print(NULL);
    sigemptyset(&set);
    sigaddset(&set, SIGBUS);
    REQUIRE(kill(getpid(), SIGBUS) == 0 && sigwaitinfo(&set, NULL) == SIGBUS);
    REQUIRE(pthread_sigmask(SIG_UNBLOCK, &set, NULL) == 0);
    pthread_join(thread_start(faulting_thread, NULL), NULL);
}

static void ignores_faults(void)
{
    (void)signal(SIGSEGV, SIG_IGN);
    segv();
}

static void give_up_deep_down(int number, siginfo_t *info, void *context)
{
    volatile char room[2 << 20];
    room[0] = 1;
    innocent();
    usleep(50000);
    give_up(number, info, context);
    zero = room[0] - 1;
}

static void deep_handler(void)
{
    ending = "raise";
    handle(SIGSEGV, give_up_deep_down, getenv("ONSTACK") ? SA_ONSTACK : 0);
    guilty_write();
}

static void child_crashes(void)
{
    int status;
    if (fork() == 0)
        overflow();
    REQUIRE(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

SCENARIOS(SCENARIO(segv), SCENARIO(bus), SCENARIO(fpe), SCENARIO(ill), SCENARIO(trap),
          SCENARIO(sys), SCENARIO(assertion), SCENARIO(null_call), SCENARIO(overflow),
          SCENARIO(thread_overflow), SCENARIO(two_at_once), SCENARIO(waits),
          SCENARIO(blocks_everything), SCENARIO(ignores_faults), SCENARIO(deep_handler),
          SCENARIO(small_stack), SCENARIO(handler_gives_up), SCENARIO(overflow_past_a_handler),
          SCENARIO(abort_past_a_handler), SCENARIO(recovers_by_returning),
          SCENARIO(recovers_by_jumping), SCENARIO(recovers_unseen),
          SCENARIO(crashes_after_recovering), SCENARIO(dispositions), SCENARIO(child_crashes))
