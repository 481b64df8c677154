#include "tool/capture/child.h"

#include "common/proc/ids.h"
#include "tool/launch/program.h"

#include <errno.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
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

/* `hold_fd` brings the word to go on, and takes back the reason if the exec fails. */
static _Noreturn void child_exec(const char *path, char **arguments, char **environment,
                                 const struct signal_state *original, int hold_fd)
{
    char word;
    if (read(hold_fd, &word, 1) != 1)
        _exit(EXIT_CANNOT_RUN);
    sigaction(SIGCHLD, &original->child_action, NULL);
    sigprocmask(SIG_SETMASK, &original->mask, NULL);
    /* Unlike execve(), this gives a script without #! to the shell. */
    execvpe(path, arguments, environment);
    int number = errno;
    _exit(write(hold_fd, &number, sizeof number) > 0 ? EXIT_CANNOT_RUN : EXIT_FAILURE);
}

bool child_start(struct child *child, const char *path, char **arguments, char **environment,
                 GError **error)
{
    *child = (struct child){0};
    int hold[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, hold) != 0)
        return fail(error, "cannot run %s: %s", path, g_strerror(errno));
    struct signal_state original;
    signals_take(child, &original);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* a fork does not pass it on */
    child->pid = fork();
    if (child->pid == 0) {
        close(hold[0]);
        child_exec(path, arguments, environment, &original, hold[1]);
    }
    int number = errno;
    close(hold[1]);
    child->hold_fd = hold[0];
    if (child->pid > 0)
        return true;
    close(hold[0]);
    return fail(error, "cannot run %s: %s", path, g_strerror(number));
}

bool child_release(struct child *child, const char *path, GError **error)
{
    int number = 0;
    if (send(child->hold_fd, "", 1, MSG_NOSIGNAL) == 1 &&
        read(child->hold_fd, &number, sizeof number) > 0)
        waitpid(child->pid, NULL, 0);
    close(child->hold_fd);
    return number == 0 || fail(error, "cannot run %s: %s", path, g_strerror(number));
}

void child_cancel(struct child *child)
{
    close(child->hold_fd);
    kill(child->pid, SIGKILL);
    waitpid(child->pid, NULL, 0);
}

static uint64_t timeval_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * SECOND_NS + (uint64_t)time.tv_usec * 1000;
}

static void child_reap(struct child *child, const siginfo_t *info)
{
    int status = info->si_code == CLD_EXITED ? W_EXITCODE(info->si_status, 0) : info->si_status;
    if (child->on_end)
        child->on_end(child->state, info->si_pid, status);
    struct rusage usage = {0};
    wait4(info->si_pid, NULL, WNOHANG, &usage);
    if (info->si_pid != child->pid || child->has_ended)
        return;
    child->has_ended = true;
    child->stop_signal = 0;
    child->wait_status = status;
    child->cpu_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
}

/* Looks without reaping. */
static bool event_peek(idtype_t type, pid_t pid, int kinds, siginfo_t *info)
{
    *info = (siginfo_t){0};
    return waitid(type, (id_t)pid, info, kinds | WNOHANG | WNOWAIT) == 0 && info->si_pid != 0;
}

static void child_update(struct child *child)
{
    siginfo_t info;
    while (!child->has_ended &&
           event_peek(P_PID, child->pid, WEXITED | WSTOPPED | WCONTINUED, &info)) {
        if (info.si_code == CLD_STOPPED || info.si_code == CLD_CONTINUED) {
            bool is_stop = info.si_code == CLD_STOPPED;
            child->stop_signal = is_stop ? info.si_status : 0;
            waitid(P_PID, (id_t)child->pid, &info, (is_stop ? WSTOPPED : WCONTINUED) | WNOHANG);
        } else {
            child_reap(child, &info);
        }
    }
    while (event_peek(P_ALL, 0, WEXITED, &info))
        child_reap(child, &info);
}

GArray *child_list_orphans(void)
{
    GArray *pids = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
    siginfo_t info = {0};
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
        return pids;
    for (const char *name; proc && (name = g_dir_read_name(proc));) {
        pid_t pid = proc_process_own((pid_t)g_ascii_strtoll(name, NULL, 10));
        info = (siginfo_t){0};
        if (pid > 0 && waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
            info.si_pid == 0)
            g_array_append_val(pids, pid);
    }
    return pids;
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

/* Under nohup, a hangup is none. */
static bool is_interrupt(int number)
{
    struct sigaction action;
    if (number == SIGHUP)
        return sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN;
    return number == SIGINT || number == SIGTERM || number == SIGQUIT;
}

void child_wait(struct child *child, int64_t timeout_ns)
{
    struct timespec timeout = {timeout_ns / SECOND_NS, timeout_ns % SECOND_NS};
    siginfo_t info;
    int number = sigtimedwait(&child->relayed, &info, &timeout);
    if (number < 0)
        return;
    child_update(child);
    child->was_interrupted |= is_interrupt(number);
    if (child->has_ended) {
        if (number == SIGTSTP)
            job_stop(number);
        return;
    }
    signal_relay(child, &info);
    /* Whoever sends SIGSTOP to the child alone will continue it alone, so we keep running. */
    bool job_stopped =
        is_job_stop(child->stop_signal) || (child->stop_signal != 0 && child->stop_was_asked);
    if (job_stopped && !continue_is_pending())
        job_stop(child->stop_signal);
}

uint32_t child_cpu_count(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (uint32_t)CPU_COUNT(&cpus) : 0;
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
