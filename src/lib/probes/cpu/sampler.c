#include "lib/probes/cpu/sampler.h"

#include "lib/core/catalogue.h"
#include "lib/core/own_stack.h"
#include "lib/core/registry.h"
#include "lib/core/supervision.h"
#include "lib/probes/cpu/fast_clock.h"
#include "lib/probes/cpu/handler.h"
#include "lib/probes/cpu/hold.h"
#include "lib/probes/cpu/in_step.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    WITHDRAW_ROUNDS = 20,
    LISTEN_RATE_HZ = 100
};

static const uint64_t second_ns = 1000000000;

/* What the settings ask for. */
static _Atomic int preferred_signal; /* 0 for no sampling */
static _Atomic enum clock_holder clock_holder;

/* ThreadSanitizer calls sigaction(), and so this, before it is ready for instrumented code. */
__attribute__((no_sanitize("thread"))) int sampler_signal(void)
{
    return atomic_load(&sampling.signal);
}

/* A first expiry anywhere in the period gives a thread shorter than that its fair chance. */
static uint64_t first_expiry_ns(const struct live_thread *thread, uint64_t period_ns)
{
    uint64_t mixed = (recorder.region->identity.region_id + thread->id) * 0x9e3779b97f4a7c15U;
    return 1 + (uint64_t)((unsigned __int128)mixed * period_ns >> 64);
}

static struct timespec timespec_from_ns(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / second_ns), (long)(ns % second_ns)};
}

/* The system calls, because libc's timer_create may allocate. */
static int timer_start(struct live_thread *thread, int signal, uint64_t period_ns)
{
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID,
        .sigev_signo = signal,
        .sigev_value.sival_ptr = thread,
        ._sigev_un._tid = thread->tid,
    };
    int timer;
    if (syscall(SYS_timer_create, thread_cpu_clock(thread, sampling.timer_clock), &event, &timer) !=
        0)
        return -1;

    struct itimerspec times = {
        .it_interval = timespec_from_ns(period_ns),
        .it_value = timespec_from_ns(first_expiry_ns(thread, period_ns)),
    };
    syscall(SYS_timer_settime, timer, 0, &times, NULL);
    return timer;
}

static void thread_arm(struct live_thread *thread, int signal)
{
    struct thread_sampling *state = &thread->sampling;
    in_step_reset(thread);
    state->is_armed = true;
    atomic_fetch_add(&sampling.armed_count, 1);
    state->armed_cpu_ns = clock_ns(thread_cpu_clock(thread, sampling.timer_clock));
    uint64_t exact_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT));
    state->checked_system_ns = state->armed_cpu_ns == 0 ? 0 : thread_system_ns(thread);
    state->missed_samples = 0;
    atomic_store(&state->covered_ns, 0);
    atomic_store(&state->skipped_ns, 0);
    atomic_store(&state->weighed_ns, 0);
    atomic_store(&state->sampled_until_ns, exact_ns);
    atomic_store(&state->tick_lag_ns, (int64_t)(exact_ns - state->armed_cpu_ns));
    atomic_store(&state->system_ns, state->checked_system_ns);
    atomic_store(&state->fast_clock, FAST_CLOCK_NONE);
    state->timer = timer_start(thread, signal, atomic_load(&sampling.period_ns));
    if (state->timer >= 0 && !atomic_load(&sampling.is_listening))
        atomic_store(&thread->slot->sampling.from_ns, clock_ns(CLOCK_MONOTONIC));
    if (state->timer < 0 && thread_exists(thread->tid))
        catalogue_notice("Some threads were not sampled because the kernel gave them no timer; "
                         "raise the limit on pending signals (ulimit -i).");
}

/* CPU time that no sample covers counts as missed, unless a system call still in progress
 * explains it. When the thread ends, so does CPU time that the ticks never charged and no
 * sample's weight includes. */
static void missed_samples_count(struct live_thread *thread, bool is_ending)
{
    struct thread_sampling *state = &thread->sampling;
    if (!state->is_armed || atomic_load(&sampling.is_listening))
        return;
    /* Read first, or time that the handler skips meanwhile would count as unanswered too. */
    uint64_t missed_ns = atomic_load(&state->skipped_ns);
    uint64_t cpu_ns = clock_ns(thread_cpu_clock(thread, sampling.timer_clock));
    int64_t unsampled_ns = is_ending ? thread_unsampled_ns(thread) : 0;
    if (cpu_ns == 0 && unsampled_ns == 0)
        return;

    uint64_t period_ns = atomic_load(&sampling.period_ns);
    uint64_t system_ns = thread_system_ns(thread);
    int64_t unanswered_ns =
        (int64_t)(cpu_ns - state->armed_cpu_ns - atomic_load(&state->covered_ns) -
                  (system_ns - state->checked_system_ns));
    state->checked_system_ns = system_ns;
    if (unanswered_ns > 0) { /* ticks can charge a thread far more than it ran */
        int64_t unaccounted_ns = (int64_t)thread_unaccounted_ns(thread);
        unanswered_ns = MIN(unanswered_ns, unaccounted_ns);
    }
    unanswered_ns = MAX(unanswered_ns, unsampled_ns);

    if (unanswered_ns > (int64_t)(period_ns + SAMPLE_LATE_NS))
        missed_ns += (uint64_t)unanswered_ns;
    if (missed_ns / period_ns > state->missed_samples) {
        if (!supervision_holds())
            thread_count_loss(thread, LOSS_UNSAMPLED,
                              missed_ns / period_ns - state->missed_samples);
        state->missed_samples = missed_ns / period_ns;
    }
}

static void thread_disarm(struct live_thread *thread)
{
    struct thread_sampling *state = &thread->sampling;
    missed_samples_count(thread, true);
    if (state->timer >= 0)
        syscall(SYS_timer_delete, state->timer);
    state->is_armed = false;
    /* A thread that has ended was sampled to its end, as a late reader must still see. */
    if (thread->is_recorded)
        atomic_store(&thread->slot->sampling.from_ns, 0);
    in_step_stop(thread);
    fast_clock_dismiss(thread);
}

void sampler_update(struct live_thread *thread)
{
    int signal = thread->is_recorded ? sampler_signal() : 0;
    bool is_wanted = signal != 0 && thread->wants_samples;
    atomic_store(&thread->slot->sampling.is_filtered, !thread->wants_samples);
    if (is_wanted && !thread->sampling.is_armed)
        thread_arm(thread, signal);
    else if (!is_wanted && thread->sampling.is_armed)
        thread_disarm(thread);
    if (signal != 0 && !is_wanted)
        catalogue_notice("sample_threads= kept some threads from being sampled.");
}

void sampler_audit(struct live_thread *thread, bool is_ending)
{
    lock_take(&thread->lock, LOCK_THREAD);
    missed_samples_count(thread, is_ending);
    lock_give(&thread->lock, LOCK_THREAD);
}

static void update_visitor(struct live_thread *thread, void *state)
{
    (void)state;
    lock_take(&thread->lock, LOCK_THREAD);
    sampler_update(thread);
    lock_give(&thread->lock, LOCK_THREAD);
}

/* The handler stays installed, since a signal may still be on its way. */
static bool sampler_stop(void)
{
    if (atomic_exchange(&sampling.signal, 0) == 0)
        return false;
    registry_visit(update_visitor, NULL);
    return true;
}

static void notice_conflict(void)
{
    /* The command then samples from outside, and may not have found this region yet. */
    if (!recorder.region->supervision.is_expected && !atomic_load(&sampling.is_listening))
        catalogue_notice("CPU sampling is off, or ended early, because the program uses the "
                         "sampler's signal and every spare one, as Go does. tacho record needs no "
                         "signal.");
}

static void suspend_aside(void *has_stopped)
{
    if (!sampler_stop())
        return;
    *(bool *)has_stopped = true;
    for (int i = 0; i < WITHDRAW_ROUNDS && fast_clocks_are_open(); i++)
        recorder.hooks->await_service();
}

bool sampler_suspend(void)
{
    bool has_stopped = false;
    own_stack_call(suspend_aside, &has_stopped);
    return has_stopped;
}

void sampler_check_handler(void)
{
    int signal = sampler_signal();
    if (signal != 0 && !hold_is_intact(signal) && sampler_stop())
        sampler_resume();
}

static uint64_t scheduler_tick_ns(void)
{
    struct timespec resolution = {0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    return (uint64_t)resolution.tv_nsec;
}

/* Real-time signals queue, and when a fast clock overflows the queue the kernel kills with SIGIO.
 */
static bool fast_clock_is_wanted(uint64_t period_ns, int signal, bool has_service)
{
    if (period_ns >= scheduler_tick_ns())
        return false;
    if (has_service && signal < SIGRTMIN)
        return true;
    catalogue_notice(signal >= SIGRTMIN
                         ? "Sampled at the kernel's tick rate: a higher one needs a signal= that "
                           "is not real-time."
                         : "A process was sampled at the kernel's tick rate for as long as Tacho "
                           "had no thread in it; service=on starts one at once.");
    return false;
}

bool sampler_rate_is_fast(uint32_t rate_hz)
{
    return rate_hz != 0 && second_ns / rate_hz < scheduler_tick_ns();
}

bool sampler_is_on(void)
{
    return sampler_signal() != 0 && !atomic_load(&sampling.is_listening);
}

bool sampler_has_fast_clocks(void)
{
    return sampler_signal() != 0 && atomic_load(&sampling.request_fast_clock) != NULL;
}

static void sampler_begin(__attribute__((unused)) void *unused)
{
    int preferred = atomic_load(&preferred_signal);
    int signal = preferred != 0 ? hold_choose(preferred) : 0;
    if (signal == 0) {
        if (preferred != 0)
            notice_conflict();
        return;
    }

    enum clock_holder holder = atomic_load(&clock_holder);
    bool is_fast =
        fast_clock_is_wanted(atomic_load(&sampling.period_ns), signal, holder != CLOCK_HOLDER_NONE);
    atomic_store(&sampling.request_fast_clock, is_fast ? recorder_wake_service : NULL);
    fast_clocks_use_supervisor(is_fast && holder == CLOCK_HOLDER_SUPERVISOR ? signal : 0);
    atomic_store(&sampling.signal, signal);
    registry_visit(update_visitor, NULL);
    /* A thread that moves the sampler does not hold the lock of one that ends it. */
    if (atomic_load(&preferred_signal) == 0)
        sampler_stop();
}

void sampler_resume(void)
{
    own_stack_call(sampler_begin, NULL);
}

/* With POSIX_CPU_TIMERS_TASK_WORK, a timer expires as its thread returns to user space. Without, as
 * on arm64 before 5.16, it expires in the tick's interrupt, and a system call that is about to
 * sleep fails with EINTR. A timer on user time expires only at a tick that interrupts user code.
 */
static enum cpu_clock timer_clock_choose(void)
{
#ifdef __aarch64__
    struct utsname system;
    if (uname(&system) == 0 && strncmp(system.release, "5.", 2) == 0 &&
        strtol(system.release + 2, NULL, 10) < 16) {
        catalogue_notice("This kernel's CPU timers could cut a wait short, so only user code was "
                         "sampled, and system time is charged to the samples that follow it.");
        return CPU_CLOCK_USER_TICKS;
    }
#endif
    return CPU_CLOCK_TICKS;
}

static void sampler_start(uint32_t rate_hz, int signal, enum clock_holder holder, bool is_listening)
{
    uint64_t period_ns = rate_hz != 0 ? second_ns / rate_hz : 0;
    if (sampler_signal() != 0 && signal == atomic_load(&preferred_signal) &&
        period_ns == atomic_load(&sampling.period_ns) &&
        is_listening == atomic_load(&sampling.is_listening) &&
        (holder == atomic_load(&clock_holder) || !sampler_rate_is_fast(rate_hz)))
        return;
    atomic_store(&preferred_signal, 0);
    sampler_stop();
    fast_clocks_use_supervisor(0);
    atomic_store(&clock_holder, holder);
    atomic_store(&sampling.is_listening, is_listening);
    if (rate_hz == 0)
        return;
    atomic_store(&sampling.period_ns, period_ns);
    atomic_store(&sampling.timer_clock, timer_clock_choose());
    atomic_store(&preferred_signal, signal);
    sampler_begin(NULL);
}

void sampler_configure(uint32_t rate_hz, int signal, enum clock_holder holder)
{
    sampler_start(rate_hz, signal, holder, false);
}

void sampler_listen(int signal)
{
    sampler_start(LISTEN_RATE_HZ, signal, CLOCK_HOLDER_NONE, true);
}

void sampler_reset(void)
{
    atomic_store(&sampling.signal, 0);
    fast_clocks_reset();
}
