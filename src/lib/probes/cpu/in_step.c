#include "lib/probes/cpu/in_step.h"

#include "lib/core/registry.h"
#include "lib/core/sandbox.h"
#include "lib/core/supervision.h"
#include "lib/probes/cpu/fast_clock.h"
#include "lib/probes/cpu/sampling.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MIN_ROUND_NS = 450000, /* a server under load waits more often, and pays nothing */
    MAX_ROUND_NS = 250000000,
    PHASE_SLACK_NS = 150000, /* how much the delay of a wake-up varies */
    MIN_LOAD_SHARE = 50,     /* a thread that uses less than one part in this is left to the tick */
    MAX_CALLS_PER_ROUND = 16,

    /* Each check adds one to the score or takes one off. */
    SCORE_ENGAGE = 3,
    SCORE_MAX = 12,
    SCORE_TOO_COSTLY = -1000,

    /* A loop uses little CPU, so at the set rate its shares would take long to settle. */
    STEPS_PER_PERIOD = 4,
    MIN_STEP_NS = 1000000,
    EARLY_SLACK_NS = 20000,
};

static uint64_t cpu_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static uint64_t step_ns(void)
{
    return MAX(atomic_load(&sampling.period_ns) / STEPS_PER_PERIOD, MIN_STEP_NS);
}

static uint64_t random_below(uint64_t limit, uint64_t seed)
{
    return (uint64_t)((unsigned __int128)(seed * 0x9e3779b97f4a7c15U) * limit >> 64);
}

/* 0 stops it. */
static void timer_set(struct in_step *state, uint64_t delay_ns)
{
    struct itimerspec times = {.it_value.tv_nsec = (long)delay_ns};
    syscall(SYS_timer_settime, state->timer, 0, &times, NULL);
    state->is_set = delay_ns != 0;
}

static void timer_aim(struct in_step *state, uint64_t now_ns)
{
    /* Taking an overdue sample at once would favour the code that follows a wait. */
    if (state->due_ns <= now_ns)
        state->due_ns = now_ns + 1 + random_below(step_ns(), now_ns);
    if (state->due_ns - now_ns < state->round_ns)
        timer_set(state, state->due_ns - now_ns);
}

static bool timer_make(struct live_thread *thread)
{
    struct in_step *state = &thread->sampling.in_step;
    if (state->timer >= 0 || lock_is_any_held() || !lock_try(&thread->lock, LOCK_THREAD))
        return state->timer >= 0;
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID,
        .sigev_signo = atomic_load(&sampling.signal),
        .sigev_value.sival_ptr = thread,
        ._sigev_un._tid = thread->tid,
    };
    int timer;
    if (thread->sampling.is_armed &&
        syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0)
        state->timer = timer;
    lock_give(&thread->lock, LOCK_THREAD);
    return state->timer >= 0;
}

static bool is_whole_ticks(uint64_t span_ns)
{
    static _Atomic uint64_t tick_ns;
    struct timespec tick;
    if (tick_ns == 0 && clock_getres(CLOCK_MONOTONIC_COARSE, &tick) == 0)
        tick_ns = (uint64_t)tick.tv_nsec;
    return tick_ns != 0 && (span_ns + PHASE_SLACK_NS) % tick_ns < 2 * (uint64_t)PHASE_SLACK_NS;
}

/* Judges the waits since the last check. Makes system calls only if they kept time with the tick.
 */
static bool rounds_were_in_step(struct in_step *state)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    uint64_t span_ns = now_ns - state->checked_ns;
    uint64_t round_ns = span_ns / IN_STEP_CHECK_WAITS;
    state->checked_ns = now_ns;
    state->unmeasured_checks++;
    struct rusage usage;
    if (round_ns < MIN_ROUND_NS || round_ns > MAX_ROUND_NS || !is_whole_ticks(span_ns) ||
        getrusage(RUSAGE_THREAD, &usage) != 0)
        return false;

    uint64_t used_ns = cpu_ns();
    uint64_t checks = state->unmeasured_checks;
    bool is_busy = (used_ns - state->measured_cpu_ns) / checks >= span_ns / MIN_LOAD_SHARE;
    bool slept_elsewhere =
        (uint64_t)usage.ru_nvcsw - state->measured_sleeps > checks * IN_STEP_CHECK_WAITS;
    state->measured_cpu_ns = used_ns;
    state->measured_sleeps = (uint64_t)usage.ru_nvcsw;
    state->unmeasured_checks = 0;
    state->round_ns = round_ns;
    return is_busy && !slept_elsewhere;
}

static void loop_check(struct live_thread *thread)
{
    struct in_step *state = &thread->sampling.in_step;
    if (rounds_were_in_step(state))
        state->score = MIN(state->score + 1, SCORE_MAX);
    else if (state->score > 0)
        state->score--;
    if (state->call_count > IN_STEP_CHECK_WAITS * MAX_CALLS_PER_ROUND)
        state->score = SCORE_TOO_COSTLY;
    state->call_count = 0;
    state->is_engaged = state->score >= (state->is_engaged ? 1 : SCORE_ENGAGE) &&
                        atomic_load(&thread->sampling.fast_clock) != FAST_CLOCK_RUNNING &&
                        !supervision_holds() && !atomic_load(&sampling.is_listening) &&
                        sandbox_allows(SYS_timer_settime) && sandbox_allows(SYS_clock_gettime) &&
                        registry_owns_region() && timer_make(thread);
}

/* After a fork that no handler saw, the entry still has the parent's timer. */
static bool thread_qualifies(const struct live_thread *thread)
{
    return thread->sampling.is_armed && !thread->sampling.in_step.is_refused &&
           registry_is_current();
}

void in_step_pause(void)
{
    struct live_thread *thread = thread_self;
    struct in_step *state = &thread->sampling.in_step;
    if (!thread_qualifies(thread))
        return;
    int saved_errno = errno;
    state->is_paused = true;
    if (state->is_set)
        timer_set(state, 0);
    errno = saved_errno;
}

bool in_step_resume(bool is_check)
{
    struct live_thread *thread = thread_self;
    struct in_step *state = &thread->sampling.in_step;
    if (!thread_qualifies(thread))
        return false;
    int saved_errno = errno;
    if (is_check)
        loop_check(thread);
    if (state->is_engaged) {
        state->call_count++;
        state->is_paused = false;
        timer_aim(state, cpu_ns());
    }
    errno = saved_errno;
    return state->is_engaged;
}

void in_step_reset(struct live_thread *thread)
{
    thread->sampling.in_step = (struct in_step){0};
    /* Another thread may do this. Pairs with the load in in_step_sent(). */
    atomic_store(&thread->sampling.in_step.timer, -1);
}

void in_step_stop(struct live_thread *thread)
{
    struct in_step *state = &thread->sampling.in_step;
    state->is_engaged = false;
    int timer = atomic_exchange(&state->timer, -1);
    if (timer >= 0)
        syscall(SYS_timer_delete, timer);
}

bool in_step_sent(const struct live_thread *thread, const siginfo_t *info)
{
    return info->si_timerid == thread->sampling.in_step.timer;
}

/* What the ticks missed before the loop was noticed is spread over the samples that follow. */
static uint64_t weight_due_ns(struct live_thread *thread, uint64_t now_ns)
{
    struct thread_sampling *state = &thread->sampling;
    if (now_ns + EARLY_SLACK_NS < state->in_step.due_ns)
        return 0;
    uint64_t step = step_ns();
    state->in_step.due_ns = now_ns + step / 2 + random_below(step, now_ns);
    uint64_t known_ns = atomic_load(&state->sampled_until_ns) + atomic_load(&state->skipped_ns);
    return now_ns > known_ns ? MIN(now_ns - known_ns, 2 * step) : 0;
}

uint64_t in_step_on_tick(struct live_thread *thread)
{
    /* Ticks stand in only where the timer has stayed off for long. */
    uint64_t now_ns = cpu_ns();
    return now_ns > thread->sampling.in_step.due_ns + step_ns() ? weight_due_ns(thread, now_ns) : 0;
}

/* Returns whether the signal ended a sleep that no wrapper saw. The kernel restarts most such
 * calls. One that failed instead is made again here, if the instruction before it shows its number.
 */
static bool sleep_resume(ucontext_t *context)
{
#ifdef __x86_64__
    enum {
        MOVE_TO_EAX = 0xb8,
        MOVE_BYTES = 5,
        SYSCALL_BYTES = 2,
        PAGE_BYTES = 4096
    };
    greg_t *registers = context->uc_mcontext.gregs;
    /* The instruction leaves the address after it in rcx. */
    if (registers[REG_RCX] == registers[REG_RIP] + SYSCALL_BYTES)
        return true;
    if (registers[REG_RCX] != registers[REG_RIP] || registers[REG_RAX] != -EINTR)
        return false;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const uint8_t *move = (const uint8_t *)registers[REG_RIP] - SYSCALL_BYTES - MOVE_BYTES;
    if (registers[REG_RIP] % PAGE_BYTES >= SYSCALL_BYTES + MOVE_BYTES && move[0] == MOVE_TO_EAX &&
        memcmp(move + 3, "\0\0\x0f\x05", 4) == 0)
        registers[REG_RIP] -= SYSCALL_BYTES + MOVE_BYTES;
    return true;
#else
    return (int64_t)context->uc_mcontext.regs[0] == -EINTR;
#endif
}

uint64_t in_step_on_timer(struct live_thread *thread, ucontext_t *context)
{
    struct in_step *state = &thread->sampling.in_step;
    state->is_set = false;
    /* In a wrapped call the signal can only have been pending from before. */
    if (!state->is_engaged || state->is_paused)
        return 0;
    if (sleep_resume(context)) {
        state->is_refused = true;
        state->is_engaged = false;
        return 0;
    }
    uint64_t now_ns = cpu_ns();
    uint64_t weight_ns = weight_due_ns(thread, now_ns);
    timer_aim(state, now_ns);
    return weight_ns;
}
