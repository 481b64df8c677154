/* Prints its pid, then the number of each signal that it catches. SIGTERM ends it. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    static const int CAUGHT[] = {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof CAUGHT / sizeof *CAUGHT; i++)
        sigaddset(&set, CAUGHT[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    for (int number = getpid(); dprintf(STDOUT_FILENO, "%d\n", number) > 0;)
        sigwait(&set, &number);
    return 1;
}
