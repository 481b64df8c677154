/* A thread is seized for one sample, so that a debugger can attach between samples.
 *
 * Stops are found with PTRACE_GETSIGINFO and never waited for. A signal that a thread has stopped
 * with is then still delivered if the tracer dies.
 */
#include "tool/capture/outside/tracer.h"

#include "tool/capture/outside/tracee.h"

#include <errno.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    HISTORY_SLOTS = 1021,
    PAUSE_MIN_NS = 20 * 1000,
    PAUSE_MAX_NS = 1000 * 1000,
    PAUSE_SIGNALLED_NS = 100 * 1000 * 1000,
    STOP_COST_MAX_NS = 200 * 1000, /* a thread that has used more has moved on from its stop */
    SYSCALL_STOP = SIGTRAP | 0x80,
};

struct seized {
    struct tracer_request request;
    struct tracee tracee;
    struct tracee_state before;
    bool is_transferring; /* and answered */
};

struct history {
    pid_t tid;
    uint64_t sleeps; /* at its last stop */
    uint64_t ran_ns;
    uint64_t untold_sleeps; /* its own, before stops that gave no sample */
    uintptr_t interpreter_hint;
};

struct tracer {
    struct tracer_link *link;
    struct seized seized[TRACER_SLOTS];
    size_t count;
    struct history history[HISTORY_SLOTS];
};

static struct tracer_answer *answer_begin(struct tracer *tracer, struct tracer_request request)
{
    uint64_t index = atomic_load_explicit(&tracer->link->answered, memory_order_relaxed);
    struct tracer_answer *answer = &tracer->link->answers[index % TRACER_SLOTS];
    answer->request = request;
    answer->time_ns = (uint64_t)g_get_monotonic_time() * 1000;
    answer->has_sample = answer->is_refused = false;
    return answer;
}

static void answer_publish(struct tracer *tracer)
{
    /* Pairs with the acquire in ptrace_drain(). */
    atomic_fetch_add_explicit(&tracer->link->answered, 1, memory_order_release);
}

static void request_take(struct tracer *tracer, struct tracer_request request)
{
    struct seized seized = {.request = request, .tracee = {.pid = request.pid, .tid = request.tid}};
    bool is_wanted = tracer->count < TRACER_SLOTS;
    for (size_t i = 0; i < tracer->count; i++)
        is_wanted &= tracer->seized[i].tracee.tid != request.tid;
    is_wanted = is_wanted && tracee_state_read(request.pid, request.tid, &seized.before) &&
                seized.before.is_runnable;
    if (is_wanted && ptrace(PTRACE_SEIZE, request.tid, 0, PTRACE_O_TRACESYSGOOD) == 0) {
        ptrace(PTRACE_INTERRUPT, request.tid, 0, 0);
        tracer->seized[tracer->count++] = seized;
        return;
    }
    /* A thread that has just ended is refused too. */
    bool is_refused = is_wanted && errno == EPERM &&
                      tracee_state_read(request.pid, request.tid, &seized.before) &&
                      seized.before.is_runnable;
    answer_begin(tracer, request)->is_refused = is_refused;
    answer_publish(tracer);
}

/* Calls that wait, or that make the scheduler look at the thread's time slice. */
static bool call_invites_switch(long call)
{
    switch (call) {
#if defined(__x86_64__)
    case SYS_epoll_wait:
    case SYS_poll:
    case SYS_select:
    case SYS_pause:
    case SYS_vfork:
#endif
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_futex:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_rt_sigtimedwait:
    case SYS_rt_sigsuspend:
    case SYS_restart_syscall:
    case SYS_sched_yield:
    case SYS_clock_gettime:
    case SYS_getrusage:
    case SYS_times:
        return true;
    default:
        return false;
    }
}

/* A thread that has been woken, and has not run yet, stops on its way out of its wait. Its CPU time
 * was not spent there. So a sample in a call counts only if the thread was on a CPU, or was
 * preempted in a call as it might have been anywhere. */
static bool call_was_running(const struct seized *seized, const struct tracee_state *now,
                             const struct history *last)
{
    if (tracee_was_waiting(&seized->tracee))
        return false;
    if (now->runs != 0 && now->runs == seized->before.runs)
        return true;
    if (call_invites_switch(seized->tracee.call))
        return false;
    if (!tracee_call_may_sleep(&seized->tracee))
        return true;
    return last->tid == seized->tracee.tid && now->sleeps <= last->sleeps + 1 &&
           (now->runs == 0 || now->ran_ns - last->ran_ns > STOP_COST_MAX_NS);
}

static void interpreted_take(const struct tracee *tracee, struct tracer_answer *answer,
                             uintptr_t *hint)
{
    const struct remote_reader reader = remote_reader_make(tracee->tid);
    struct interpreter_thread thread = {.tid = answer->request.own_tid,
                                        .handle = tracee_handle(tracee),
                                        .stack_low = answer->registers.general[ARCH_SP],
                                        .hint = *hint};
    /* A thread's descriptor is at the top of its stack, and the copy may run on past that. */
    thread.stack_high =
        thread.stack_low + MIN(answer->stack_bytes, thread.handle - thread.stack_low);
    interpreted_copy_take(&answer->interpreted, &answer->request.interpreter, &reader.reader,
                          &thread, STACK_MAX_FRAMES);
    *hint = thread.hint;
}

static void sample_take(struct tracer *tracer, const struct seized *seized,
                        struct tracer_answer *answer)
{
    const struct tracee *tracee = &seized->tracee;
    struct history *last = &tracer->history[tracee->tid % HISTORY_SLOTS];
    struct tracee_state now;
    answer->is_in_kernel = tracee->call >= 0;
    answer->has_sample =
        !answer->is_in_kernel ||
        (tracee_state_read(tracee->pid, tracee->tid, &now) && call_was_running(seized, &now, last));
    if (last->tid != tracee->tid)
        *last = (struct history){.tid = tracee->tid, .sleeps = seized->before.sleeps};
    answer->sleeps =
        last->untold_sleeps + seized->before.sleeps - MIN(last->sleeps, seized->before.sleeps);
    last->untold_sleeps = answer->has_sample ? 0 : answer->sleeps;
    last->sleeps = seized->before.sleeps + 1;
    last->ran_ns = seized->before.ran_ns;
    if (!answer->has_sample)
        return;
    answer->registers = tracee_registers(tracee);
    answer->stack_bytes = process_memory_read(
        tracee->tid, answer->stack, answer->registers.general[ARCH_SP], sizeof answer->stack);
    if (answer->request.interpreter.methods)
        interpreted_take(tracee, answer, &last->interpreter_hint);
}

/* Returns false if the thread is still seized. */
static bool stop_handle(struct tracer *tracer, struct seized *seized, const siginfo_t *stop)
{
    struct tracee *tracee = &seized->tracee;
    bool is_call = stop->si_signo == SIGTRAP && stop->si_code == SYSCALL_STOP;
    bool is_signal = !is_call && stop->si_code >> 8 != PTRACE_EVENT_STOP;
    if (seized->is_transferring) {
        struct history *last = &tracer->history[tracee->tid % HISTORY_SLOTS];
        last->sleeps += last->tid == tracee->tid; /* this stop is no sleep of its own */
        if (is_call && tracee_transfer_step(tracee))
            return false;
        tracee_transfer_end(tracee);
    } else {
        struct tracer_answer *answer = answer_begin(tracer, seized->request);
        if (tracee_load(tracee)) {
            tracee_restart_wait(tracee);
            if (tracee->tid == seized->request.tid)
                sample_take(tracer, seized, answer);
            seized->is_transferring =
                !is_signal && stop->si_signo == SIGTRAP && tracee_transfer_resume(tracee);
        }
        answer_publish(tracer);
        if (seized->is_transferring)
            return false;
    }
    /* A thread in a group stop goes back to it. Only a thread that was killed can fail here, and it
     * stays seized until it is reaped. */
    seized->is_transferring = true;
    return ptrace(PTRACE_DETACH, tracee->tid, 0, is_signal ? stop->si_signo : 0) == 0;
}

/* For a thread that is not stopped. Its parent learns of its end only after its tracer has. */
static bool end_handle(const struct tracer *tracer, struct seized *seized)
{
    struct tracee *tracee = &seized->tracee;
    siginfo_t end = {0};
    if (waitid(P_PID, (id_t)tracee->tid, &end, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) {
        if (tracee->tid == tracee->pid)
            return true;
        tracee->tid = tracee->pid; /* as after an exec */
        return false;
    }
    if (end.si_pid == 0 || end.si_code == CLD_TRAPPED || end.si_code == CLD_STOPPED)
        return false;
    bool is_recorders_child = !tracer->link->is_own_process && tracee->tid == tracee->pid &&
                              seized->before.parent == getpid();
    if (!is_recorders_child)
        waitid(P_PID, (id_t)tracee->tid, &end, WEXITED | WNOHANG | __WALL);
    return true;
}

/* Returns whether any thread had stopped. */
static bool seized_tend(struct tracer *tracer)
{
    bool has_stop = false;
    for (size_t i = tracer->count; i-- > 0;) {
        struct seized *seized = &tracer->seized[i];
        siginfo_t stop;
        if (ptrace(PTRACE_GETSIGINFO, seized->tracee.tid, 0, &stop) == 0) {
            has_stop = true;
            if (!stop_handle(tracer, seized, &stop))
                continue;
        } else if (!end_handle(tracer, seized)) {
            continue;
        } else if (!seized->is_transferring) {
            answer_begin(tracer, seized->request);
            answer_publish(tracer);
        }
        *seized = tracer->seized[--tracer->count];
    }
    return has_stop;
}

/* A process of its own can see every thread out. A thread of the recorder cannot outlive it, so it
 * cuts transfers short, and leaves the kernel to let go of threads that do not stop. */
static bool may_quit(const struct tracer *tracer, long pause_ns)
{
    if (tracer->link->is_own_process)
        return tracer->count == 0;
    bool is_any_transferring = false;
    for (size_t i = 0; i < tracer->count; i++) {
        if (tracer->seized[i].is_transferring)
            is_any_transferring |=
                ptrace(PTRACE_INTERRUPT, tracer->seized[i].tracee.tid, 0, 0) == 0;
    }
    return tracer->count == 0 || (!is_any_transferring && pause_ns == PAUSE_MAX_NS);
}

void tracer_serve(struct tracer_link *link)
{
    struct tracer tracer = {.link = link};
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    /* In the recorder's process SIGCHLD is the recorder's, so there the tracer polls. */
    int signals = link->is_own_process ? signalfd(-1, &child, SFD_NONBLOCK) : -1;
    struct pollfd ready[] = {{link->socket, POLLIN, 0}, {signals, POLLIN, 0}};
    prctl(PR_SET_TIMERSLACK, 1);
    for (long pause_ns = PAUSE_MIN_NS; ready[0].fd >= 0 || !may_quit(&tracer, pause_ns);) {
        struct timespec pause = {.tv_nsec = signals >= 0 ? PAUSE_SIGNALLED_NS : pause_ns};
        ppoll(ready, G_N_ELEMENTS(ready), tracer.count > 0 ? &pause : NULL, NULL);
        struct signalfd_siginfo signal;
        if (ready[1].revents && read(signals, &signal, sizeof signal) < 0)
            continue;
        pause_ns = seized_tend(&tracer) ? PAUSE_MIN_NS : MIN(pause_ns + pause_ns / 2, PAUSE_MAX_NS);
        struct tracer_request request;
        if (ready[0].revents == 0)
            continue;
        pause_ns = PAUSE_MIN_NS;
        if (!(ready[0].revents & POLLHUP) &&
            recv(link->socket, &request, sizeof request, 0) == sizeof request)
            request_take(&tracer, request);
        else
            ready[0].fd = -1;
    }
}
