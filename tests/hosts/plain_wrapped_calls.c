/* Makes each call that a line of standard input names, in a child of its own, and prints what a
 * program could notice of it: "NAME STACK_BYTES STATUS EFFECTS EFFECTS_WITH_CANCELLATION_PENDING".
 *
 * A line is a function and its arguments, each a number, a path, or a word of argument_make().
 * After the word `woken`, which is no argument, another thread ends the wait.
 */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    STACK_BYTES = 256 << 10,
    PAINT = 0xa5,
    MAX_ARGUMENTS = 7,
};

static struct outcome {
    size_t stack_bytes;
    char effects[64];
} * outcome;

static const char *name;
static long (*function)(long, long, long, long, long, long, long);
static long arguments[MAX_ARGUMENTS];
static _Alignas(64) char zeros[MAX_ARGUMENTS][4096];
static unsigned char *stack;
static sigjmp_buf landing;
static pthread_t caller;
static int error;

static void *nothing(void *pointer)
{
    return pointer;
}

static void on_signal(int number)
{
    (void)number;
}

static void *wake(void *pointer)
{
    for (;; usleep(1000)) {
        pthread_kill(caller, SIGUSR1);
        if (strstr(name, "cond_") != NULL || strstr(name, "cnd_") != NULL)
            pthread_cond_broadcast((pthread_cond_t *)zeros[0]);
    }
    return pointer;
}

static long argument_make(char *word, int index)
{
    static char *command[] = {"true", NULL};
    static struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    static sigset_t all;
    static struct rlimit limit = {1UL << 32, 1UL << 32};
    static pthread_spinlock_t spin;
    static pthread_barrier_t barrier;
    sigfillset(&all);
    pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE);
    pthread_barrier_init(&barrier, NULL, 1);
    const struct {
        const char *word;
        void *value;
    } words[] = {
        {"zeros", zeros[index]},
        {"routine", nothing},
        {"handler", on_signal},
        {"action", &action},
        {"all", &all},
        {"argv", command},
        {"envp", environ},
        {"landing", landing},
        {"self", (void *)pthread_self()},
        {"limit", &limit},
        {"spin", (void *)&spin},
        {"barrier", &barrier},
        {"r", "r"},
    };
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcmp(word, words[i].word) == 0)
            return (long)words[i].value;
    if (strcmp(word, "file") == 0)
        return (long)fopen("/dev/null", "r+");
    if (strcmp(word, "block") == 0)
        return (long)malloc(1 << 20);
    return word[0] == '/' ? (long)word : strtol(word, NULL, 0);
}

static void call(void)
{
    errno = EDOM;
    if (sigsetjmp(landing, 0) == 0)
        function(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5],
                 arguments[6]);
    error = errno;
}

static void stack_measure(void)
{
    size_t untouched = 0;
    while (untouched < STACK_BYTES && stack[untouched] == PAINT)
        untouched++;
    if (STACK_BYTES - untouched > outcome->stack_bytes)
        outcome->stack_bytes = STACK_BYTES - untouched;
}

/* The child of a call that forks has its say, and its parent waits for that. */
static void leave(void)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    while (wait(NULL) > 0)
        ;
    syscall(SYS_exit_group, 0);
}

static void call_on_fiber(void)
{
    static ucontext_t home;
    static ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    fiber.uc_link = &home;
    makecontext(&fiber, call, 0);
    dlopen("/absent.so", RTLD_NOW);
    size_t heap_bytes = mallinfo2().uordblks;
    swapcontext(&home, &fiber);
    bool has_allocated = mallinfo2().uordblks != heap_bytes;
    stack_measure();
    (void)snprintf(outcome->effects, sizeof outcome->effects, "errno=%d,malloc=%d,dlerror=%d",
                   error, has_allocated, dlerror() != NULL);
}

static void on_cancel(void *unused)
{
    (void)unused;
    outcome->effects[0] = 'C';
    leave();
}

static void call_while_cancelled(void)
{
    pthread_cleanup_push(on_cancel, NULL);
    pthread_cancel(pthread_self());
    call();
    pthread_cleanup_pop(0);
}

static int child_run(char *words, void (*how)(void))
{
    pid_t child = fork();
    int status = 0;
    if (child != 0)
        return waitpid(child, &status, 0) == child ? status : -1;

    static char signal_stack[64 << 10];
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    caller = pthread_self();
    alarm(20);
    char *word;
    for (int count = 0; count < MAX_ARGUMENTS && (word = strsep(&words, " ")) != NULL; count++) {
        if (strcmp(word, "woken") != 0)
            arguments[count] = argument_make(word, count);
        else if (how == call_on_fiber) /* or it would race with the cancellation */
            pthread_create(&(pthread_t){0}, NULL, wake, NULL);
    }
    how();
    leave();
    return 0;
}

int main(void)
{
    const int access = PROT_READ | PROT_WRITE;
    outcome = mmap(NULL, sizeof *outcome, access, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    /* The shared one can be read after a call that never returns. */
    void *shared = mmap(NULL, STACK_BYTES, access, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    void *own = mmap(NULL, STACK_BYTES, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* The first cancellation loads the unwinder. */
    dlopen("libgcc_s.so.1", RTLD_NOW);

    static char input[64 << 10];
    if (fread(input, 1, sizeof input - 1, stdin) == 0)
        return 1;
    for (char *rest = input, *words; (words = strsep(&rest, "\n")) != NULL;) {
        name = strsep(&words, " ");
        if ((function = dlsym(RTLD_DEFAULT, name)) == NULL)
            continue;
        stack = strcasestr(name, "fork") != NULL || strcmp(name, "daemon") == 0 ? own : shared;
        memset(stack, PAINT, STACK_BYTES);
        *outcome = (struct outcome){.effects = "-"};
        int status = child_run(words, call_on_fiber);
        stack_measure();
        printf("%s %zu %d %s ", name, outcome->stack_bytes, status, outcome->effects);
        *outcome = (struct outcome){.effects = "-"};
        status = child_run(words, call_while_cancelled);
        printf("%s%d\n", outcome->effects, status);
        (void)fflush(stdout);
    }
}
