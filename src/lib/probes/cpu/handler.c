/* Runs in a signal handler, with every signal blocked, on whatever stack the host was using. */
#include "lib/probes/cpu/handler.h"

#include "lib/core/contexts.h"
#include "lib/core/interpreted.h"
#include "lib/core/registry.h"
#include "lib/core/sandbox.h"
#include "lib/core/signal_stack.h"
#include "lib/core/stacks.h"
#include "lib/core/supervision.h"
#include "lib/probes/cpu/fast_clock.h"
#include "lib/probes/cpu/faults.h"
#include "lib/probes/cpu/in_step.h"
#include "lib/probes/offcpu/account.h"

#include <errno.h>
#include <sys/param.h>

/* A thread gets a fast clock once it has run this long, so short-lived ones cost no descriptor. */
enum {
    FAST_CLOCK_AFTER_NS = 6000000
};

/* One tick of the slowest kernel: up to this, a lag is rounding and not missed ticks. */
enum {
    TICK_LAG_SLACK_NS = 10000000
};

/* A sample takes about 2 KiB of stack below the kernel's signal frame. */
enum {
    SAMPLE_STACK_BYTES = 3072
};

struct sampling sampling;

/* How far the thread's exact CPU time is ahead of what the scheduler's ticks have charged it. */
static int64_t thread_tick_lag_ns(const struct live_thread *thread)
{
    return (int64_t)(clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT)) -
                     clock_ns(thread_cpu_clock(thread, sampling.timer_clock)));
}

static size_t sample_encode(struct channel *channel, struct stack_workspace *stack, uint64_t ticks,
                            uint64_t weight_ns, unsigned flags)
{
    uint8_t *at = stack->record + RECORD_HEAD_BYTES;
    at = encode_time(at, &channel->clock_ticks, ticks, SAMPLE_TIME_SHIFT);
    at = encode_uint(at, weight_ns);
    at = encode_uint(at, SAMPLE_CPU);
    at = channel_encode_stack(channel, at, stack->frames, stack->count, stack->end);
    if (flags != 0)
        at = encode_uint(at, flags);
    return (size_t)(encode_head(stack->record, RECORD_SAMPLE, at) - stack->record);
}

static bool sample_write(struct channel *channel, struct stack_workspace *stack, uint64_t ticks,
                         uint64_t weight_ns, unsigned flags)
{
    size_t size_bytes = sample_encode(channel, stack, ticks, weight_ns, flags);
    if (!channel_has_room(channel, size_bytes)) {
        channel_flush(channel);
        size_bytes = sample_encode(channel, stack, ticks, weight_ns, flags);
    }
    return channel_write_copy(channel, stack->record, size_bytes);
}

static void sample_take(struct live_thread *thread, const ucontext_t *context, uint64_t weight_ns,
                        unsigned flags)
{
    if (signal_stack_left_bytes(context) < SAMPLE_STACK_BYTES) {
        atomic_fetch_add(&thread->sampling.skipped_ns, weight_ns);
        return;
    }
    atomic_fetch_add(&thread->sampling.sampled_until_ns, weight_ns);
    atomic_fetch_add(&thread->slot->sampling.sampled_ns, weight_ns);
    if (fiber_is_excluded(thread->fiber))
        return;
    uint64_t ticks = recorder_now();
    struct channel *channel = &thread->channels[CHANNEL_SAMPLES];
    if (!channel_try_hold(channel)) {
        thread_count_loss(thread, LOSS_BUSY, 1);
        return;
    }
    struct stack_workspace *stack = workspace_borrow(thread);
    if (stack != NULL) {
        stack_capture_interrupted(stack, thread, context);
        context_announce_sample(thread, channel);
        if (!sample_write(channel, stack, ticks, weight_ns, flags))
            thread_count_loss(thread, LOSS_TOO_LARGE, 1);
        workspace_return(stack);
    } else {
        thread_count_loss(thread, LOSS_BUSY, 1);
    }
    channel_release(channel);
}

static uint64_t system_ns_since_last(struct live_thread *thread)
{
    uint64_t now_ns = thread_system_ns(thread);
    uint64_t last_ns = atomic_load(&thread->sampling.system_ns);
    if (now_ns <= last_ns)
        return 0;
    atomic_store(&thread->sampling.system_ns, now_ns);
    return now_ns - last_ns;
}

/* On a busy core a thread can keep running between the ticks, or just at them, and be charged far
 * too little or too much. Its weights then follow its exact CPU time. Within the slack they are
 * left alone, since only whole ticks are fair to threads that live for less than one. */
static int64_t drift_excess_ns(int64_t drift_ns, uint64_t weight_ns)
{
    int64_t excess_ns = drift_ns - MAX(-TICK_LAG_SLACK_NS, MIN(drift_ns, TICK_LAG_SLACK_NS));
    return MAX(excess_ns, -(int64_t)weight_ns);
}

uint64_t thread_unaccounted_ns(const struct live_thread *thread)
{
    const struct thread_sampling *state = &thread->sampling;
    uint64_t exact_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT));
    uint64_t known_ns = atomic_load(&state->sampled_until_ns) + atomic_load(&state->skipped_ns);
    return exact_ns > known_ns ? exact_ns - known_ns : 0;
}

int64_t thread_unsampled_ns(const struct live_thread *thread)
{
    return drift_excess_ns((int64_t)thread_unaccounted_ns(thread), 0);
}

static uint64_t weight_correct(struct live_thread *thread, uint64_t weight_ns)
{
    int64_t drift_ns = thread_tick_lag_ns(thread) - atomic_load(&thread->sampling.tick_lag_ns);
    int64_t excess_ns = drift_excess_ns(drift_ns, weight_ns);
    atomic_fetch_add(&thread->sampling.tick_lag_ns, excess_ns);
    /* What the ticks missed is sampled from outside, where it happened. */
    if (excess_ns > 0 && supervision_holds()) {
        atomic_fetch_add(&thread->sampling.sampled_until_ns, excess_ns);
        return weight_ns;
    }
    return weight_ns + (uint64_t)excess_ns;
}

/* A whole tick makes up for the short threads that no tick hits, unless the supervisor does that.
 * Its samples would lack an interpreter's frames. */
static uint64_t weight_limit(const struct live_thread *thread, uint64_t weight_ns)
{
    struct supervision *supervision = &recorder.region->supervision;
    if (!supervision->is_followed || !supervision_holds())
        return weight_ns;
    if (interpreted_current()) {
        atomic_store_explicit(&supervision->has_whole_ticks, 1, memory_order_relaxed);
        return weight_ns;
    }
    uint64_t unaccounted_ns = thread_unaccounted_ns(thread);
    return MIN(weight_ns, unaccounted_ns);
}

/* The fast clock samples user time fairly, so whatever it leaves of the exact time is system time.
 */
static uint64_t system_weight_correct(struct live_thread *thread, uint64_t system_ns,
                                      uint64_t elapsed_ns)
{
    _Atomic uint64_t *weighed_ns = &thread->sampling.weighed_ns;
    if (atomic_load(weighed_ns) == 0) {
        atomic_store(weighed_ns, clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT)));
        return MIN(system_ns, elapsed_ns);
    }
    if (system_ns == 0)
        return 0;
    uint64_t exact_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT));
    int64_t excess_ns =
        drift_excess_ns((int64_t)(exact_ns - atomic_load(weighed_ns) - system_ns), system_ns);
    /* So much passed with the signal blocked, and was sampled from outside. */
    if (excess_ns > TICK_LAG_SLACK_NS && supervision_holds()) {
        atomic_store(weighed_ns, exact_ns);
        return 0;
    }
    system_ns += (uint64_t)excess_ns;
    atomic_fetch_add(weighed_ns, system_ns);
    return system_ns;
}

/* The time that a timer's signal stands for. The signal of a tick in a system call arrives as the
 * call returns, so system time lands on the stack that asked for it. */
static uint64_t timer_weight_ns(struct live_thread *thread, int overruns)
{
    struct thread_sampling *state = &thread->sampling;
    uint64_t period_ns = atomic_load_explicit(&sampling.period_ns, memory_order_relaxed);
    uint64_t elapsed_ns = period_ns * (1 + (uint64_t)overruns);
    atomic_fetch_add(&state->covered_ns, elapsed_ns);

    bool is_late = elapsed_ns > period_ns + SAMPLE_LATE_NS;
    bool has_fast_clock = atomic_load(&state->fast_clock) == FAST_CLOCK_RUNNING;
    /* Reading a thread's clock is a system call. Without it, a tick weighs what it is charged. */
    if (!sandbox_allows(SYS_clock_gettime)) {
        if (is_late)
            atomic_fetch_add(&state->skipped_ns, elapsed_ns);
        return is_late || has_fast_clock ? 0 : elapsed_ns;
    }
    if (!is_late && in_step_is_engaged(thread)) {
        atomic_store(&state->tick_lag_ns, thread_tick_lag_ns(thread));
        return in_step_on_tick(thread);
    }
    if (!is_late && !has_fast_clock)
        return weight_limit(thread, weight_correct(thread, elapsed_ns));

    /* User time that passed while the signal was blocked must not be blamed on this stack. */
    uint64_t system_ns = system_ns_since_last(thread);
    if (has_fast_clock && system_ns == 0 && fast_clock_has_fallen_silent(thread))
        is_late = true;
    if (!is_late)
        return system_weight_correct(thread, system_ns, elapsed_ns);
    atomic_store(&state->weighed_ns, 0);
    atomic_store(&state->tick_lag_ns, thread_tick_lag_ns(thread));
    /* The timer counts ticks, which can charge a thread far more than it ran. */
    uint64_t unaccounted_ns = thread_unaccounted_ns(thread);
    elapsed_ns = MIN(elapsed_ns, unaccounted_ns);
    system_ns = MIN(system_ns, elapsed_ns);
    if (elapsed_ns - system_ns <= SAMPLE_LATE_NS)
        return system_ns;
    /* Nor must the system time of that stretch, where the supervisor accounts for it. */
    if (system_ns < elapsed_ns / 2 && supervision_holds())
        system_ns = 0;
    atomic_fetch_add(&state->skipped_ns, elapsed_ns - system_ns);
    return system_ns;
}

static void on_timer(struct live_thread *thread, const siginfo_t *info, ucontext_t *context)
{
    signal_stack_install_on_return(thread, context);
    recorder.hooks->thread_seen(thread, context_sp(context));
    if (atomic_load(&sampling.is_listening))
        return;
    uint64_t weight_ns = timer_weight_ns(thread, info->si_overrun);
    bool is_in_fault = tick_was_in_fault(thread, context);
    if (weight_ns != 0)
        sample_take(thread, context, weight_ns, is_in_fault ? SAMPLE_IN_FAULT : 0);
    if (signal_stack_left_bytes(context) >= SAMPLE_STACK_BYTES)
        account_on_sample(thread, context_sp(context));

    void (*request)(void) = atomic_load(&sampling.request_fast_clock);
    if (request != NULL && atomic_load(&thread->sampling.covered_ns) >= FAST_CLOCK_AFTER_NS &&
        fast_clock_request(thread))
        request();
}

static void on_in_step_timer(struct live_thread *thread, ucontext_t *context)
{
    uint64_t weight_ns = in_step_on_timer(thread, context);
    if (weight_ns == 0)
        return;
    /* Or the next tick would make up for this time again. */
    atomic_store(&thread->sampling.tick_lag_ns, thread_tick_lag_ns(thread));
    sample_take(thread, context, weight_ns, 0);
}

static void on_fast_clock(struct live_thread *thread, const ucontext_t *context)
{
    fast_clock_heard(thread);
    if (atomic_load(&thread->sampling.weighed_ns) != 0)
        atomic_fetch_add(&thread->sampling.weighed_ns, fast_clock_period_ns());
    sample_take(thread, context, fast_clock_period_ns(), 0);
}

static struct live_thread *timer_thread(const siginfo_t *info)
{
    return info->si_code == SI_TIMER ? registry_check_pointer(info->si_value.sival_ptr) : NULL;
}

bool handler_owns(const siginfo_t *info)
{
    return timer_thread(info) != NULL || fast_clock_thread(info) != NULL;
}

static THREAD_LOCAL _Atomic bool has_cut_wait;

void handler_note_cut_wait(void)
{
    atomic_store_explicit(&has_cut_wait, true, memory_order_relaxed);
}

bool handler_has_cut_wait(void)
{
    bool has_cut = atomic_load_explicit(&has_cut_wait, memory_order_relaxed);
    atomic_store_explicit(&has_cut_wait, false, memory_order_relaxed);
    return has_cut;
}

static void signal_take(const siginfo_t *info, const ucontext_t *interrupted)
{
    ucontext_t *context = (ucontext_t *)interrupted;
    int signal = info->si_signo;
    if (signal != atomic_load_explicit(&sampling.signal, memory_order_relaxed) ||
        !handler_owns(info)) {
        recorder.hooks->stray_signal(signal, (siginfo_t *)info, context);
        return;
    }

    struct live_thread *thread = timer_thread(info);
    if (thread != NULL && in_step_sent(thread, info))
        on_in_step_timer(thread, context);
    else if (thread != NULL)
        on_timer(thread, info, context);
    else if ((thread = fast_clock_thread(info)) != NULL)
        on_fast_clock(thread, context);
    /* Pairs with the subtraction in thread_finish(). A thread that never calls in is ended by the
     * service thread, and this sample may be the last that it does. */
    if (thread != NULL)
        atomic_fetch_add_explicit(&thread->pins, 0, memory_order_release);
    /* Off an alternate stack, the room is unknown. */
    size_t left_bytes = signal_stack_left_bytes(context);
    bool has_switched =
        (uintptr_t)context - (uintptr_t)context->uc_stack.ss_sp < context->uc_stack.ss_size &&
        left_bytes == SIZE_MAX;
    if (has_switched || (left_bytes != SIZE_MAX && left_bytes >= SAFE_POINT_STACK_BYTES))
        recorder.hooks->safe_point(SAFE_POINT_SAMPLE);
    else if (left_bytes == SIZE_MAX)
        recorder.hooks->safe_point(SAFE_POINT_CALL);
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    /* The context has the mask from before the wait. */
    if (((ucontext_t *)context)->uc_sigmask.__val[0] & SIGNAL_BIT(signal))
        handler_note_cut_wait();
    signal_stack_call(signal_take, info, context);
    errno = saved_errno;
}

__attribute__((no_sanitize("address", "thread"))) bool
handler_is_samplers(const struct sigaction *action)
{
    return action->sa_sigaction == on_signal;
}

void handler_describe(struct sigaction *action)
{
    /* A host that has an alternate stack may be running on one too small for a signal. */
    *action = (struct sigaction){
        .sa_sigaction = on_signal,
        .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK,
    };
    sigfillset(&action->sa_mask);
    sigdelset(&action->sa_mask, SIGSYS); /* see lib/core/lock.c */
}
