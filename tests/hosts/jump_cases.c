/* Jumps out of a signal handler that has interrupted Tacho, by the function that argv[1] names. */
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <tacho.h>

static sigjmp_buf landing;
static void (*jump)(sigjmp_buf, int);
static volatile int jumps;

static void on_signal(int number)
{
    (void)number;
    jumps++;
    jump(landing, 1);
}

static __attribute__((noinline)) void work(void)
{
    TACHO_ZONE("work");
    if (jumps % 2 == 1)
        TACHO_MARK_WITH("stacked", (.stack = TACHO_STACK_FULL));
}

static __attribute__((noinline)) void interrupted_anywhere(void)
{
    sigsetjmp(landing, 1);
    if (jumps == 200)
        return;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 20 + jumps % 50}}, NULL);
    for (;;)
        work();
}

int main(int argc, char **argv)
{
    static char signal_stack[64 << 10];
    if (argc != 3 || (jump = dlsym(RTLD_DEFAULT, argv[1])) == NULL)
        return 2;
    if (strcmp(argv[2], "alternate") == 0)
        sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    int flags = strcmp(argv[2], "alternate") == 0 ? SA_ONSTACK : 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal, .sa_flags = flags}, NULL);
    interrupted_anywhere();
    for (int i = 0; i < 1000; i++) {
        TACHO_ZONE("after");
        TACHO_MARK_WITH("marked after", (.stack = TACHO_STACK_FULL));
    }
}
