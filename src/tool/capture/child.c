#include "tool/capture/child.h"

#include "tool/capture/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SECOND_NS = 1000000000,
    EXIT_SIGNAL_BASE = 128
};

/* What the child must get back before exec. */
struct signal_state {
    sigset_t mask;
    struct sigaction child_action;
};

static void signals_take(struct child *child, struct signal_state *original)
{
    /* A fault of our own is still fatal: the kernel unblocks it. */
    sigfillset(&child->relayed);
    sigprocmask(SIG_BLOCK, &child->relayed, &original->mask);
    /* With SIGCHLD ignored, the kernel would discard the exit status. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &original->child_action);
}

static _Noreturn void child_exec(const char *path, char **arguments, char **environment,
                                 const struct signal_state *original, int failure_fd)
{
    sigaction(SIGCHLD, &original->child_action, NULL);
    sigprocmask(SIG_SETMASK, &original->mask, NULL);
    /* Unlike execve(), this gives a script without #! to the shell. */
    execvpe(path, arguments, environment);
    int number = errno;
    _exit(write(failure_fd, &number, sizeof number) > 0 ? EXIT_CANNOT_RUN : EXIT_FAILURE);
}

bool child_start(struct child *child, const char *path, char **arguments, char **environment,
                 GError **error)
{
    *child = (struct child){0};
    int failure_pipe[2];
    if (pipe2(failure_pipe, O_CLOEXEC) != 0)
        return fail(error, "cannot run %s: %s", path, g_strerror(errno));
    struct signal_state original;
    signals_take(child, &original);
    child->pid = fork();
    if (child->pid == 0)
        child_exec(path, arguments, environment, &original, failure_pipe[1]);
    int number = child->pid < 0 ? errno : 0;
    close(failure_pipe[1]);
    if (read(failure_pipe[0], &number, sizeof number) > 0)
        waitpid(child->pid, NULL, 0);
    close(failure_pipe[0]);
    return number == 0 || fail(error, "cannot run %s: %s", path, g_strerror(number));
}

static void child_update(struct child *child)
{
    int status;
    while (waitpid(child->pid, &status, WNOHANG | WUNTRACED | WCONTINUED) > 0) {
        child->stop_signal = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
        child->has_ended = WIFEXITED(status) || WIFSIGNALED(status);
        child->wait_status = status;
    }
}

static bool is_job_stop(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* A terminal signals its whole foreground group, but tells only the session's leader of a hangup.
 */
static bool terminal_sent_to_group(const siginfo_t *info)
{
    int number = info->si_signo;
    return info->si_code == SI_KERNEL &&
           (number == SIGINT || number == SIGQUIT || number == SIGWINCH || is_job_stop(number) ||
            (number == SIGHUP && getsid(0) != getpid()));
}

static bool child_needs(const struct child *child, const siginfo_t *info)
{
    if (info->si_signo == SIGCHLD)
        return false;
    if (info->si_signo == SIGCONT)
        return child->stop_signal != 0;
    if (terminal_sent_to_group(info))
        return getpgid(child->pid) != getpgrp();
    /* Our own failed writes raise SIGPIPE and SIGXFSZ, and the child may signal its group. */
    return info->si_code > 0 || (info->si_pid != getpid() && info->si_pid != child->pid);
}

static void signal_relay(struct child *child, const siginfo_t *info)
{
    int number = info->si_signo;
    if (is_job_stop(number) || number == SIGCONT)
        child->stop_was_asked = number != SIGCONT;
    if (!child_needs(child, info))
        return;
    if (info->si_code == SI_QUEUE)
        sigqueue(child->pid, number, info->si_value);
    else
        kill(child->pid, number);
    if (number == SIGCONT)
        child->stop_signal = 0;
}

/* The shell watches us, not the child. Returns when the job is continued, with SIGCONT pending. */
static void job_stop(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
}

static bool continue_is_pending(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGCONT);
}

void child_wait(struct child *child, int64_t timeout_ns)
{
    struct timespec timeout = {timeout_ns / SECOND_NS, timeout_ns % SECOND_NS};
    siginfo_t info;
    if (sigtimedwait(&child->relayed, &info, &timeout) < 0)
        return;
    child_update(child);
    if (child->has_ended)
        return;
    signal_relay(child, &info);
    /* Whoever sends SIGSTOP to the child alone will continue it alone, so we keep running. */
    bool job_stopped =
        is_job_stop(child->stop_signal) || (child->stop_signal != 0 && child->stop_was_asked);
    if (job_stopped && !continue_is_pending())
        job_stop(child->stop_signal);
}

int child_exit_status(const struct child *child)
{
    return WIFSIGNALED(child->wait_status) ? EXIT_SIGNAL_BASE + WTERMSIG(child->wait_status)
                                           : WEXITSTATUS(child->wait_status);
}

void child_release_signals(const struct child *child)
{
    while (sigtimedwait(&child->relayed, NULL, &(struct timespec){0}) > 0)
        continue;
    sigset_t interrupts;
    sigemptyset(&interrupts);
    sigaddset(&interrupts, SIGINT);
    sigaddset(&interrupts, SIGTERM);
    pthread_sigmask(SIG_UNBLOCK, &interrupts, NULL);
}
