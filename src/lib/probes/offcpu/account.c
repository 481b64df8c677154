#include "lib/probes/offcpu/account.h"

#include "common/format/scheduling.h"
#include "lib/core/own_stack.h"
#include "lib/core/sandbox.h"
#include "lib/core/stacks.h"
#include "lib/probes/offcpu/open_call.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>

enum {
    MAX_RATE_HZ = 1000,
    LONG_NS = 1000000, /* from here on a wait has a record of its own */
    ASLEEP_NS = 50000, /* a call that only waits has slept if it took this long */
    MAX_STRIDE = 4096,
    QUEUE_READ_PERIODS = 8,
    DOUBT_PERIODS = 8,
    /* Stacks that are taken before a call: one a period, and at first a burst of these. */
    BURST_STACKS = 24,
    FORKED_BURST_STACKS = 2,
};

/* The kernel's counts. */

/* Returns false if they cannot be read. It needs little stack. If a handler reads them meanwhile,
 * the result is only newer. */
static bool switches_read(struct wait_account *account, struct switch_counts *counts)
{
    const struct rusage *usage = &account->usage;
    if (sandbox_syscall(SYS_getrusage, (long[6]){RUSAGE_THREAD, (long)usage}) != 0)
        return false;
    *counts = (struct switch_counts){(uint32_t)usage->ru_nvcsw, (uint32_t)usage->ru_nivcsw};
    return true;
}

/* Returns 0 if it is not known. Signals are blocked and there is no other thread, so the program
 * never meets the descriptor. */
static uint64_t queued_ns_read(void)
{
    if (!__libc_single_threaded || !sandbox_allows(SYS_close))
        return 0;
    long descriptor = sandbox_syscall(
        SYS_openat, (long[6]){AT_FDCWD, (long)"/proc/self/schedstat", O_RDONLY | O_CLOEXEC});
    if (descriptor < 0)
        return 0;
    char line[80] = "";
    sandbox_syscall(SYS_read, (long[6]){descriptor, (long)line, sizeof line - 1});
    sandbox_syscall(SYS_close, (long[6]){descriptor});
    uint64_t queued_ns = 0;
    for (const char *at = strchr(line, ' '); at != NULL && *++at >= '0';)
        queued_ns = 10 * queued_ns + (uint64_t)(*at - '0');
    return queued_ns;
}

/* Opening. */

static uint64_t random_below(struct wait_account *account, uint64_t limit)
{
    account->random = account->random * UINT64_C(6364136223846793005) + 1;
    return (uint64_t)((unsigned __int128)account->random * limit >> 64);
}

/* Steps vary by half either way, so that they cannot lock to a pattern in the program. */
static uint64_t step_draw(struct wait_account *account)
{
    return call_rules.period_ticks / 2 + random_below(account, call_rules.period_ticks);
}

static void counts_read(void *pointer)
{
    struct live_thread *thread = pointer;
    thread->waits.queued_ns = queued_ns_read();
    thread->waits.cpu_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT));
    switches_read(&thread->waits, &thread->waits.switches);
}

/* A child's counts start from 0 at the fork, which spares it reading them. */
static void account_start(struct live_thread *thread, bool is_just_forked)
{
    struct wait_account *account = &thread->waits;
    uint64_t now_ticks = recorder_now();
    uint64_t burst = is_just_forked ? FORKED_BURST_STACKS : BURST_STACKS;
    *account = (struct wait_account){
        .open = &thread->slot->call,
        .countdown = 1,
        .gap = 1,
        .stride = 1,
        .active_ticks = now_ticks,
        .settled_ticks = now_ticks,
        .settled_ns = clock_ns(CLOCK_MONOTONIC),
        .queue_read_ticks = now_ticks,
        .stacks_paid_ticks = now_ticks - burst * call_rules.period_ticks,
        .random = recorder.region->identity.region_id ^ now_ticks,
        .knows_queue = true,
    };
    account->any.due_ticks = step_draw(account);
    account->asleep.due_ticks = step_draw(account);
    if (!is_just_forked)
        own_stack_call(counts_read, thread);
    atomic_fetch_or(&thread->slot->parts, SLOT_HAS_CALL);
    atomic_signal_fence(memory_order_seq_cst);
    account->epoch = call_rules.epoch;
}

static void start_aside(void *thread)
{
    account_start(thread, false);
}

bool account_open(struct live_thread *thread)
{
    if (!thread->sampling.is_armed)
        return false;
    if (thread->waits.epoch != call_rules.epoch)
        own_stack_call(start_aside, thread);
    return true;
}

void account_configure(uint32_t rate_hz)
{
    static uint32_t last_epoch;
    static uint32_t last_rate_hz;
    if (rate_hz != last_rate_hz) {
        call_rules.period_ticks =
            rate_hz != 0 ? recorder_ticks_in(1000000000 / MIN(rate_hz, MAX_RATE_HZ)) : 0;
        call_rules.long_ticks = recorder_ticks_in(LONG_NS);
        call_rules.asleep_ticks = recorder_ticks_in(ASLEEP_NS);
        call_rules.epoch = rate_hz != 0 ? ++last_epoch : 0;
    }
    last_rate_hz = rate_hz;
    struct live_thread *thread = thread_self;
    const struct process_identity *identity = &recorder.region->identity;
    if (rate_hz != 0 && thread->sampling.is_armed && thread->waits.epoch != call_rules.epoch)
        account_start(thread,
                      identity->parent_region_id != 0 && thread->waits.open == NULL &&
                          recorder_now() - identity->started.ticks < call_rules.period_ticks);
}

/* Records. */

struct wait_extent {
    enum sample_state state;
    uint64_t ticks;
    uint64_t end_ticks;
};

static size_t wait_encode(struct live_thread *thread, struct stack_workspace *stack,
                          const char *call, struct wait_extent extent)
{
    struct channel *channel = &thread->channels[CHANNEL_SAMPLES];
    uint8_t *at = stack->record + RECORD_HEAD_BYTES;
    at = encode_time(at, &channel->clock_ticks, extent.end_ticks, 0);
    at = encode_uint(at, extent.ticks);
    at = encode_uint(at, thread->id);
    at = encode_uint(at, thread->fiber->id);
    at = encode_uint(at, atomic_load_explicit(&thread->zones->context, memory_order_relaxed));
    at = encode_uint(at, extent.state);
    at = encode_text(at, call, strlen(call));
    at = channel_encode_stack(channel, at, stack->frames, stack->count, stack->end);
    return (size_t)(encode_head(stack->record, RECORD_WAIT, at) - stack->record);
}

static void wait_write(struct live_thread *thread, struct stack_workspace *stack, const char *call,
                       struct wait_extent extent)
{
    struct channel *channel = &thread->channels[CHANNEL_SAMPLES];
    if (stack == NULL || !channel_try_hold(channel)) {
        thread_count_loss(thread, LOSS_BUSY, 1);
        return;
    }
    size_t size_bytes = wait_encode(thread, stack, call, extent);
    if (!channel_has_room(channel, size_bytes)) {
        channel_flush(channel);
        size_bytes = wait_encode(thread, stack, call, extent);
    }
    if (!channel_write_copy(channel, stack->record, size_bytes))
        thread_count_loss(thread, LOSS_TOO_LARGE, 1);
    channel_release(channel);
}

/* All that is known of such time is the zones that were open throughout. */
static void unplaced_write(struct live_thread *thread, const char *call, struct wait_extent extent,
                           uint64_t since_ticks)
{
    if (fiber_is_excluded(thread->fiber))
        return;
    struct stack_workspace *stack = workspace_borrow(thread);
    const struct zone_stack *zones = thread->zones;
    uint32_t depth = atomic_load_explicit(&zones->depth, memory_order_relaxed);
    while (depth > 0 && zones->zones[depth - 1].start_ticks > since_ticks)
        depth--;
    if (stack != NULL)
        stack_merge(stack, &(struct unwind_trace){0}, zones->zones, depth);
    wait_write(thread, stack, call, extent);
    if (stack != NULL)
        workspace_return(stack);
}

/* The wait ends `queued_ticks` before the call does. */
static void placed_write(struct live_thread *thread, const struct timed_call *timed,
                         const char *call, struct wait_extent wait, uint64_t queued_ticks)
{
    if (fiber_is_excluded(thread->fiber))
        return;
    struct stack_workspace *stack = call_stack_capture(thread, timed);
    wait_write(thread, stack, timed->kind == CALL_GIL ? WAIT_CALL_GIL : call, wait);
    if (stack == NULL)
        return;
    if (queued_ticks != 0)
        wait_write(thread, stack, "",
                   (struct wait_extent){SAMPLE_RUNNABLE, queued_ticks, timed->end_ticks});
    open_call_keep_stack(thread, timed, stack);
    workspace_return(stack);
}

/* Settling. */

/* The most that short calls can have waited since their last sample. While only some of them are
 * measured, the estimate can fall short. */
static int64_t short_share(const struct wait_account *account)
{
    uint64_t doubt_ticks = account->has_short_sleeps ? DOUBT_PERIODS * call_rules.period_ticks : 0;
    return (int64_t)(account->asleep.ticks +
                     MIN(account->any.ticks, account->any.estimate_ticks + doubt_ticks));
}

/* What they have probably waited. */
static int64_t short_estimate(const struct wait_account *account)
{
    const struct short_calls *any = &account->any;
    uint64_t held = account->has_short_sleeps ? any->held_ticks : 0;
    return (int64_t)(account->asleep.ticks + MIN(any->ticks, any->estimate_ticks + held));
}

/* Moves the time that the thread was runnable out of the balance. */
static void queue_read(struct wait_account *account, double ticks_per_ns)
{
    uint64_t queued_ns = queued_ns_read();
    if (queued_ns > account->queued_ns && account->knows_queue) {
        uint64_t ticks = (uint64_t)((double)(queued_ns - account->queued_ns) * ticks_per_ns);
        ticks = MIN(ticks, account->unsplit_ticks);
        account->balance_ticks -= (int64_t)ticks;
        account->queued_ticks += ticks;
    }
    account->knows_queue = queued_ns != 0;
    account->queued_ns = queued_ns;
    account->unsplit_ticks = 0;
    account->queue_read_ticks = account->settled_ticks;
}

/* Adds the time off the CPU since the last settlement, of which `call_ticks` may be in one long
 * call. Returns false if the caller is not the thread, but its child of vfork. */
static bool balance_update(struct live_thread *thread, uint64_t call_ticks)
{
    struct wait_account *account = &thread->waits;
    uint64_t cpu_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT));
    uint64_t now_ticks = recorder_now();
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (cpu_ns == 0 || now_ns <= account->settled_ns)
        return false;
    uint64_t elapsed_ns = now_ns - account->settled_ns;
    uint64_t off_ns = elapsed_ns - MIN(elapsed_ns, cpu_ns - account->cpu_ns);
    double ticks_per_ns =
        (double)ticks_between(account->settled_ticks, now_ticks) / (double)elapsed_ns;
    uint64_t off_ticks = (uint64_t)((double)off_ns * ticks_per_ns);
    account->cpu_ns = cpu_ns;
    account->settled_ticks = account->active_ticks = now_ticks;
    account->settled_ns = now_ns;

    /* If it never left its CPU, the missing time is interrupt or steal time. */
    struct switch_counts before = account->switches;
    if (switches_read(account, &account->switches) && account->switches.sleeps == before.sleeps) {
        bool was_preempted = account->switches.preemptions != before.preemptions;
        account->queued_ticks += was_preempted ? off_ticks : 0;
        account->queued_ns += was_preempted ? off_ns : 0;
        return true;
    }
    account->balance_ticks += (int64_t)off_ticks;
    account->unsplit_ticks += off_ticks;
    /* This costs more than all the rest, so it waits until it could change a record. */
    uint64_t unread_ticks = now_ticks - account->queue_read_ticks;
    if (unread_ticks >= QUEUE_READ_PERIODS * call_rules.period_ticks ||
        (call_ticks != 0 && unread_ticks >= 3 * call_rules.long_ticks) ||
        account->balance_ticks - short_share(account) >=
            (int64_t)(call_ticks + call_rules.long_ticks))
        queue_read(account, ticks_per_ns);
    return true;
}

/* Records what no call explains. It happened between the two times, and `least_ticks` of it is
 * known to be waiting between calls. */
static void rest_record(struct live_thread *thread, uint64_t since_ticks, uint64_t until_ticks,
                        int64_t least_ticks, bool were_faults)
{
    struct wait_account *account = &thread->waits;
    if (account->queued_ticks >= call_rules.long_ticks) {
        unplaced_write(thread, "",
                       (struct wait_extent){SAMPLE_RUNNABLE, account->queued_ticks, until_ticks},
                       until_ticks - account->queued_ticks);
        until_ticks -= account->queued_ticks;
        account->queued_ticks = 0;
    }
    int64_t unseen_ticks = account->balance_ticks - short_share(account);
    unseen_ticks = MAX(unseen_ticks, MIN(least_ticks, account->balance_ticks));
    if (unseen_ticks >= (int64_t)call_rules.long_ticks) {
        account->balance_ticks -= unseen_ticks;
        unplaced_write(thread, were_faults ? WAIT_CALL_FAULT : "",
                       (struct wait_extent){SAMPLE_WAIT, (uint64_t)unseen_ticks, until_ticks},
                       since_ticks);
    }
    /* Time that short calls spent running or runnable cannot explain waits that come later. */
    uint64_t left_ticks = (uint64_t)MAX(account->balance_ticks, 0);
    uint64_t likely_ticks = (uint64_t)short_estimate(account);
    if (likely_ticks > left_ticks)
        account->asleep.ticks =
            (uint64_t)((double)account->asleep.ticks * (double)left_ticks / (double)likely_ticks);
    account->any.ticks =
        MIN(account->any.ticks, left_ticks - MIN(left_ticks, account->asleep.ticks));
    account->any.held_ticks = account->any.ticks;
}

/* Since its last call the thread was in none, so it waited elsewhere for as much of that gap as it
 * cannot have run or been runnable. Unless it was preempted, it was runnable only after each sleep.
 */
static void settle(void *pointer)
{
    struct live_thread *thread = pointer;
    const struct wait_account *account = &thread->waits;
    uint64_t since_ticks = account->settled_ticks;
    uint64_t active_ticks = account->active_ticks;
    uint64_t cpu_ns = account->cpu_ns;
    uint64_t queued_ticks = account->queued_ticks;
    struct switch_counts switches = account->switches;
    long major_faults = account->usage.ru_majflt;
    if (!balance_update(thread, 0))
        return;
    major_faults = account->usage.ru_majflt - major_faults;
    bool were_faults =
        major_faults > 0 &&
        major_faults >= (long)(account->switches.sleeps - switches.sleeps) - major_faults / 8;
    uint64_t ran_ticks =
        (account->cpu_ns - cpu_ns) / 1000 * call_rules.long_ticks / (LONG_NS / 1000);
    int64_t off_ticks = (int64_t)(account->settled_ticks - active_ticks - ran_ticks);
    if (off_ticks >= (int64_t)call_rules.long_ticks && account->unsplit_ticks != 0)
        queue_read(&thread->waits, (double)call_rules.long_ticks / LONG_NS);
    queued_ticks = account->queued_ticks - queued_ticks;
    if (account->switches.preemptions == switches.preemptions)
        queued_ticks /= MAX(account->switches.sleeps - switches.sleeps, 1);
    rest_record(thread, since_ticks, account->settled_ticks, off_ticks - (int64_t)queued_ticks,
                were_faults);
}

/* Calls. */

void account_measure(struct wait_account *account, struct timed_call *timed)
{
    uint64_t ticks = ticks_between(timed->start_ticks, timed->end_ticks);
    struct switch_counts now;
    timed->has_slept = timed->weight != 0 && timed->is_measured && ticks < call_rules.long_ticks &&
                       !call_must_have_slept(timed, ticks) && switches_read(account, &now) &&
                       now.sleeps != timed->sleeps;
}

/* A sleep that runs to its end leaves the CPU once. A stop that outlasts it makes that twice. Any
 * other call can be woken in vain. */
static bool sleep_was_stopped(const struct wait_account *account, const struct timed_call *timed,
                              long major_faults_before)
{
    return wait_call_kind(timed->call) == BLOCKER_SLEEP && timed->is_measured &&
           __libc_single_threaded && account->switches.sleeps - timed->sleeps == 2 &&
           account->usage.ru_majflt == major_faults_before;
}

static void long_call_record(struct live_thread *thread, const struct timed_call *timed)
{
    struct wait_account *account = &thread->waits;
    uint64_t call_ticks = timed->end_ticks - timed->start_ticks;
    uint64_t since_ticks = account->settled_ticks;
    uint32_t sleeps = account->switches.sleeps;
    uint64_t queued_before_ticks = account->queued_ticks;
    long major_faults = account->usage.ru_majflt;
    if (!balance_update(thread, call_ticks))
        return;
    bool was_stopped = sleep_was_stopped(account, timed, major_faults);
    bool has_slept = account->switches.sleeps != (timed->is_measured ? timed->sleeps : sleeps) ||
                     !sandbox_allows(SYS_getrusage);
    /* A call that was slow for another reason must not take what is left of earlier waits. */
    bool may_compute = call_may_compute(timed->call);
    int64_t ticks = account->balance_ticks - short_estimate(account);
    int64_t unqueued_ticks = (int64_t)(call_ticks - (account->queued_ticks - queued_before_ticks));
    if (!may_compute)
        ticks = MAX(ticks, MIN(unqueued_ticks, account->balance_ticks));
    ticks = MIN(ticks, (int64_t)call_ticks);
    if (has_slept && ticks > (may_compute && !timed->is_measured ? (int64_t)call_ticks / 4 : 0)) {
        uint64_t queued_ticks = MIN(account->queued_ticks, call_ticks - (uint64_t)ticks);
        queued_ticks = queued_ticks >= call_rules.long_ticks / 4 ? queued_ticks : 0;
        account->balance_ticks -= ticks;
        account->queued_ticks -= queued_ticks;
        placed_write(thread, timed,
                     was_stopped ? WAIT_CALL_STOPPED : wait_call_system_call(timed->call),
                     (struct wait_extent){SAMPLE_WAIT, (uint64_t)ticks,
                                          timed->start_ticks + (uint64_t)ticks},
                     queued_ticks);
        rest_record(thread, since_ticks, timed->start_ticks, 0, false);
    } else {
        rest_record(thread, since_ticks, timed->end_ticks, 0, false);
    }
}

/* The call in which the estimate passes its step is picked in proportion to its waiting. The part
 * of it that lies past the step is left for the next sample, or longer calls would weigh more. */
static void short_call_record(struct live_thread *thread, const struct timed_call *timed,
                              struct short_calls *calls)
{
    struct wait_account *account = &thread->waits;
    uint64_t since_ticks = account->settled_ticks;
    if (!balance_update(thread, 0))
        return;
    uint64_t past_ticks = MIN(calls->estimate_ticks - calls->due_ticks,
                              ticks_between(timed->start_ticks, timed->end_ticks));
    /* The calls' time includes that of running and being runnable, and the balance does not. */
    calls->held_ticks = calls->ticks;
    double part = (double)account->balance_ticks / (double)MAX(short_estimate(account), 1);
    int64_t ticks =
        (int64_t)((double)(calls->ticks - MIN(calls->ticks, past_ticks)) * MIN(part, 1));
    if (ticks > 0) {
        account->balance_ticks -= ticks;
        placed_write(thread, timed, wait_call_system_call(timed->call),
                     (struct wait_extent){SAMPLE_WAIT, (uint64_t)ticks, timed->end_ticks}, 0);
    }
    *calls = (struct short_calls){
        .ticks = past_ticks, .estimate_ticks = past_ticks, .due_ticks = step_draw(account)};
    rest_record(thread, since_ticks, timed->start_ticks, 0, false);
}

/* Picks the next call to measure, about four to a period. Returns how many this one stands for. */
static uint32_t countdown_restart(struct wait_account *account, uint64_t now_ticks)
{
    uint64_t elapsed_ticks = now_ticks - account->measured_ticks;
    uint64_t stride = elapsed_ticks != 0
                          ? account->gap * (call_rules.period_ticks / 4) / elapsed_ticks
                          : MAX_STRIDE;
    uint32_t weight = account->gap;
    account->stride = (uint32_t)MAX(1, MIN(stride, MIN(2 * account->stride, MAX_STRIDE)));
    account->gap = 1 + (uint32_t)random_below(account, 2 * account->stride - 1);
    account->countdown = (uint16_t)account->gap;
    account->measured_ticks = now_ticks;
    return weight;
}

static bool stack_is_affordable(struct wait_account *account, uint64_t now_ticks)
{
    uint64_t period_ticks = call_rules.period_ticks;
    uint64_t paid_ticks =
        MAX(account->stacks_paid_ticks, now_ticks - BURST_STACKS * period_ticks) + period_ticks;
    if (paid_ticks <= now_ticks)
        account->stacks_paid_ticks = paid_ticks;
    return paid_ticks <= now_ticks;
}

static bool call_is_late(const struct wait_account *account, const struct timed_call *timed)
{
    return ticks_between(account->active_ticks, timed->start_ticks) >= call_rules.long_ticks;
}

/* On Tacho's own stack. What came before a call must not pass for part of it. */
static void prepare_aside(void *pointer)
{
    struct live_thread *thread = thread_self;
    struct timed_call *timed = pointer;
    bool is_late = call_is_late(&thread->waits, timed);
    if (is_late)
        settle(thread);
    timed->is_calm = timed->is_calm && open_call_describe(thread, timed);
    timed->is_measured = is_late;
    timed->sleeps = thread->waits.switches.sleeps;
}

void account_prepare(struct live_thread *thread, struct timed_call *timed)
{
    struct wait_account *account = &thread->waits;
    if (account->countdown == 0)
        timed->weight = countdown_restart(account, timed->start_ticks);
    timed->is_calm = timed->is_calm && stack_is_affordable(account, timed->start_ticks);
    if (timed->is_calm || call_is_late(account, timed))
        own_stack_call(prepare_aside, timed);
    else if (timed->weight == 0 && timed->kind != CALL_SLEEP) /* see sleep_was_stopped() */
        return;
    struct switch_counts counts;
    if (!timed->is_measured && switches_read(account, &counts)) {
        timed->is_measured = true;
        timed->sleeps = counts.sleeps;
    }
}

void account_record(struct live_thread *thread, const struct timed_call *timed)
{
    if (thread->waits.epoch != call_rules.epoch || !thread->sampling.is_armed)
        return;
    if (ticks_between(timed->start_ticks, timed->end_ticks) >= call_rules.long_ticks)
        long_call_record(thread, timed);
    else if (thread->waits.asleep.estimate_ticks >= thread->waits.asleep.due_ticks)
        short_call_record(thread, timed, &thread->waits.asleep);
    else if (thread->waits.any.estimate_ticks >= thread->waits.any.due_ticks)
        short_call_record(thread, timed, &thread->waits.any);
}

static bool account_is_idle(const struct wait_account *account, uint64_t least_ticks)
{
    return call_rules.epoch != 0 && account->epoch == call_rules.epoch && !account->is_in_call &&
           recorder_now() - account->settled_ticks >= least_ticks;
}

void account_on_sample(struct live_thread *thread, uintptr_t sp)
{
    struct wait_account *account = &thread->waits;
    open_call_abandon(thread, sp);
    bool makes_calls = recorder_now() - account->active_ticks < call_rules.long_ticks;
    if (account_is_idle(account, makes_calls ? call_rules.period_ticks : call_rules.long_ticks))
        settle(thread);
}

void account_close(struct live_thread *thread)
{
    if (account_is_idle(&thread->waits, call_rules.long_ticks))
        own_stack_call(settle, thread);
}
