/* CPU samples and page faults.
 *
 * The kernel counts each thread's CPU time. A thread that samples itself gets outside samples only
 * for what its own sampler misses. What neither covers becomes `[kernel]` with perf events, whose
 * clock misses a part of each context switch even with privilege, and else is lost.
 *
 * A thread's own sampler covers a system call as it returns, however long it took. So time since
 * the thread was last seen in user mode is not yet missed.
 *
 * The perf samples of a thread that is stopped for its samples (stops.c) are held too. They are
 * recorded only for time that no stop has covered.
 */
#include "common/format/usage.h"
#include "tool/capture/outside/state.h"

enum {
    HELD_COPIES_MAX_BYTES = 16 << 20,
    DEBT_MIN_NS = 15 * MILLISECOND_NS,
    REQUEST_MAX_NS = 200 * MILLISECOND_NS, /* older time says nothing of where a thread is now */
    STOP_RECENT_NS = 50 * MILLISECOND_NS,
};

/* Bounds the samples that are held for one system call. */
#define CALL_MAX_NS (60 * (int64_t)SECOND_NS)

TACHO_MARKER_TYPE(fault_type,
                  ("Page faults", .table_label = "{count} page faults",
                   .locations = TACHO_LOCATION_TABLE | TACHO_LOCATION_MEMORY),
                  TACHO_U64("count", .label = "Faults"),
                  TACHO_POINTER("address", .label = "Address"));

static const struct built_site FAULT_SITE = {.kind = SITE_MARKER,
                                             .name = "page.fault",
                                             .category = "Usage",
                                             .color = TACHO_COLOR_GREY,
                                             .flags = SITE_IS_PAGE_FAULTS,
                                             .type = &fault_type};

static bool wants_samples(const struct outside_thread *thread)
{
    const struct outside_process *process = thread->process;
    /* Unless the caller supervises it, a sampler makes up for its own gaps or counts them. */
    bool answers_for_itself = !process->outside->options.is_launched && process->has_region &&
                              thread->sampled_from_ns != UINT64_MAX;
    return thread_is_recorded(thread) && process->outside->period_ns != 0 && !answers_for_itself &&
           !(process->has_region && process->region.rate_hz == 0);
}

/* A thread with no slot may have had one, and ended before it was seen. */
static bool samples_itself(const struct outside_thread *thread, uint64_t time_ns)
{
    return thread->process->has_region && time_ns >= thread->sampled_from_ns;
}

/* How far a working inside sampler can be behind. */
static int64_t debt_limit_ns(const struct outside_thread *thread)
{
    return MAX(DEBT_MIN_NS, (int64_t)SECOND_NS * 3 / 2 / MAX(thread->process->region.rate_hz, 1));
}

/* Whether its samples come from stops and from nowhere else. */
static bool relies_on_stops(struct outside_thread *thread, uint64_t time_ns)
{
    return !samples_itself(thread, time_ns) && stops_serve(thread);
}

static int64_t request_max_ns(const struct outside_thread *thread)
{
    return MAX(REQUEST_MAX_NS, 2 * (int64_t)thread->process->outside->period_ns);
}

static int64_t owed_ns(const struct outside_thread *thread)
{
    const struct cpu_account *cpu = &thread->cpu;
    return (int64_t)(cpu->used_ns - cpu->inside_ns) - cpu->settled_ns;
}

static void sample_add(struct outside_thread *thread, uint64_t time_ns, uint64_t weight_ns,
                       struct built_stack stack)
{
    thread->cpu.sampled_ns = MAX(time_ns, thread->cpu.sampled_ns);
    thread->cpu.settled_ns += (int64_t)weight_ns;
    built_thread_add_sample(thread->built, thread->cpu.sampled_ns, weight_ns, stack);
}

/* Most are never needed, so they are unwound late, unless the copies of stacks take too much room.
 */
struct held_sample {
    struct source_sample sample;
    bool is_unwound;
    struct built_stack stack;
    void *bytes; /* the kernel's functions and the copy, or else the frames */
    size_t size_bytes;
};

static void held_add(struct outside_thread *thread, const struct source_sample *sample)
{
    struct outside *outside = thread->process->outside;
    struct held_sample *held = g_new(struct held_sample, 1);
    *held = (struct held_sample){.sample = *sample,
                                 .is_unwound = outside->held_bytes > HELD_COPIES_MAX_BYTES};
    if (held->is_unwound) {
        held->stack = stack_of_sample(thread->process, sample);
        held->size_bytes = held->stack.depth * sizeof(frame_t);
        held->stack.frames = held->bytes = g_memdup2(held->stack.frames, held->size_bytes);
    } else {
        size_t names_bytes = sample->kernel_depth * sizeof *sample->kernel_functions;
        held->size_bytes = names_bytes + sample->stack.size_bytes;
        uint8_t *copy = held->bytes = g_malloc(held->size_bytes);
        if (names_bytes > 0)
            held->sample.kernel_functions = memcpy(copy, sample->kernel_functions, names_bytes);
        if (sample->stack.size_bytes > 0)
            held->sample.stack.bytes =
                memcpy(copy + names_bytes, sample->stack.bytes, sample->stack.size_bytes);
    }
    outside->held_bytes += held->size_bytes;
    thread->cpu.debt_ns += (int64_t)sample->weight;
    g_queue_push_tail(&thread->cpu.held, held);
    if (sample->is_in_kernel) {
        thread->cpu.call_ns += (int64_t)sample->weight;
    } else {
        thread->cpu.call_ns = 0;
        thread->cpu.user_ns = sample->time_ns;
        thread->cpu.user_used_ns = thread->cpu.used_ns;
    }
}

static void held_drop(struct outside_thread *thread, struct held_sample *held)
{
    thread->process->outside->held_bytes -= held->size_bytes;
    thread->cpu.debt_ns -= (int64_t)held->sample.weight;
    g_free(held->bytes);
    g_free(held);
}

/* Records the oldest samples until the debt is down to `kept_ns`. */
static void held_release(struct outside_thread *thread, int64_t kept_ns)
{
    while (thread->cpu.debt_ns > kept_ns) {
        struct held_sample *held = g_queue_pop_head(&thread->cpu.held);
        sample_add(thread, held->sample.time_ns, held->sample.weight,
                   held->is_unwound ? held->stack
                                    : stack_of_sample(thread->process, &held->sample));
        held_drop(thread, held);
    }
}

/* Drops the oldest samples while the debt is more than is owed. */
static void held_trim(struct outside_thread *thread, int64_t slack_ns)
{
    while (thread->cpu.held.head && thread->cpu.debt_ns > owed_ns(thread) + slack_ns)
        held_drop(thread, g_queue_pop_head(&thread->cpu.held));
}

void samples_free(struct outside_thread *thread)
{
    while (thread->cpu.held.head)
        held_drop(thread, g_queue_pop_head(&thread->cpu.held));
}

/* Drops the samples that the inside has matched, and records those that it has surely missed. A
 * sampler that stops has covered the oldest, and one that resumes the newest. */
static void held_settle(struct outside_thread *thread)
{
    struct cpu_account *cpu = &thread->cpu;
    const struct outside *outside = thread->process->outside;
    int64_t period_ns = (int64_t)outside->period_ns;
    bool has_resumed = cpu->is_missed && cpu->credit_ns > period_ns / 2;
    while (cpu->held.head && cpu->credit_ns > period_ns / 2) {
        struct held_sample *held =
            has_resumed ? g_queue_pop_tail(&cpu->held) : g_queue_pop_head(&cpu->held);
        cpu->credit_ns -= (int64_t)held->sample.weight;
        held_drop(thread, held);
    }
    /* Credit beyond the samples that are still to be drained was for time that had none. */
    int64_t undrained_ns = (int64_t)excess(monotonic_ns(), outside->drained_ns);
    cpu->credit_ns = MIN(cpu->credit_ns, undrained_ns + 2 * period_ns);
    int64_t limit_ns = debt_limit_ns(thread);
    /* A clock that threads pass between them can give one more samples than it has run for. */
    held_trim(thread, limit_ns);
    cpu->call_ns = MIN(cpu->call_ns, MIN(cpu->debt_ns, CALL_MAX_NS));
    cpu->is_missed = !has_resumed && (cpu->is_missed || cpu->debt_ns - cpu->call_ns > limit_ns);
    /* A sampler's first tick covers some time before it. */
    if (has_resumed)
        held_release(thread, 0);
    else if (cpu->is_missed)
        held_release(thread,
                     cpu->call_ns + (stops_serve(thread) ? request_max_ns(thread) : limit_ns / 3));
}

static void fault_add(struct outside_thread *thread, const struct source_sample *sample)
{
    tacho_value values[] = {tacho_uint(sample->weight),
                            tacho_pointer((const void *)sample->fault_address)};
    bool was_blank = thread->process->is_blank && thread->process->is_forked;
    if (was_blank && sample->time_ns < thread->process->image_ns + MILLISECOND_NS)
        return; /* a child on its way to an exec */
    struct built_marker marker = {.site = &FAULT_SITE,
                                  .time_ns = sample->time_ns,
                                  .values = values,
                                  .value_count = G_N_ELEMENTS(values),
                                  .stack = stack_of_sample(thread->process, sample)};
    built_thread_add_marker(thread->built, &marker);
}

static void requested_add(struct outside_thread *thread, const struct source_sample *sample)
{
    /* Two requests may have been for the same time. */
    uint64_t weight_ns = MIN(sample->weight, (uint64_t)MAX(owed_ns(thread), 0));
    if (weight_ns > 0)
        sample_add(thread, sample->time_ns, weight_ns, stack_of_sample(thread->process, sample));
    if (sample->interpreted && !samples_itself(thread, sample->time_ns))
        bursts_add(thread, weight_ns, sample->sleeps);
    held_trim(thread, (int64_t)thread->process->outside->period_ns / 2);
}

void samples_take(void *state, const struct source_sample *sample)
{
    struct outside_thread *thread = thread_find(state, sample->tid);
    if (!thread)
        return;
    struct outside_process *process = thread->process;
    struct proc_stat stat;
    if (!thread->is_followed && proc_read_stat(process->pid, thread->tid, &stat) &&
        process_check_exec(process, &stat))
        return;
    if (!process->has_region)
        process_find_region(process, sample->time_ns);
    struct inside_thread inside;
    thread_read_inside(thread, &inside);
    thread_set_busy(thread, true);
    if (!wants_samples(thread))
        return;
    if (sample->kind == SOURCE_SAMPLE_FAULT) {
        const struct settings *settings = &process->outside->settings;
        if (settings_for_site(settings, FAULT_SITE.name, fault_type.name, FAULT_SITE.category)
                .enabled)
            fault_add(thread, sample);
        return;
    }
    if (!thread->is_followed || sample->is_requested)
        requested_add(thread, sample);
    else if (samples_itself(thread, sample->time_ns) || stops_serve(thread))
        held_add(thread, sample);
    else
        sample_add(thread, sample->time_ns, sample->weight, stack_of_sample(process, sample));
}

static void loss_add(struct outside_thread *thread, int64_t lost_ns)
{
    int64_t period_ns = (int64_t)thread->process->outside->period_ns;
    int64_t samples = lost_ns / period_ns;
    if (samples <= 0)
        return;
    thread->cpu.settled_ns += samples * period_ns;
    built_process_add_loss(thread->process->built, thread->built, LOSS_UNSAMPLED,
                           (uint64_t)samples);
}

/* What is owed beyond the lag of its own sampler. */
static int64_t overdue_ns(struct outside_thread *thread, uint64_t time_ns)
{
    struct inside_thread inside;
    thread_read_inside(thread, &inside);
    struct cpu_account *cpu = &thread->cpu;
    /* Once the slot is gone, what the thread last sampled is not known. */
    bool is_unknown = thread->had_slot && !thread->has_slot;
    if (!wants_samples(thread) || is_unknown)
        samples_free(thread);
    if (wants_samples(thread) && relies_on_stops(thread, time_ns))
        held_release(thread, request_max_ns(thread));
    else
        held_settle(thread);
    if (!wants_samples(thread) || cpu->has_lost || is_unknown) {
        cpu->settled_ns += MAX(owed_ns(thread) - cpu->debt_ns, 0);
        cpu->has_lost = false;
        return 0;
    }
    if (!samples_itself(thread, time_ns))
        return owed_ns(thread) - cpu->debt_ns;
    int64_t limit_ns = debt_limit_ns(thread);
    cpu->settled_ns += MIN(owed_ns(thread) + limit_ns, 0);
    return owed_ns(thread) - limit_ns - cpu->debt_ns;
}

static void kernel_add(struct outside_thread *thread, uint64_t time_ns, int64_t weight_ns)
{
    frame_t frame = recording_builder_kernel_frame(thread->process->outside->builder, NULL);
    sample_add(thread, time_ns, (uint64_t)weight_ns, (struct built_stack){&frame, 1, 0});
}

/* At most this much CPU time was used by a system call that the thread's own sampler will cover. */
static int64_t unreturned_ns(const struct outside_thread *thread)
{
    const struct cpu_account *cpu = &thread->cpu;
    if (!samples_itself(thread, thread->looked_ns))
        return 0;
    return (int64_t)MIN(excess(thread->process->outside->drained_ns, cpu->user_ns),
                        excess(cpu->used_ns, cpu->user_used_ns));
}

/* The tracer looks again whether the thread runs. If both looks had to find that, the start of each
 * burst of work would be missed, and a Python function's time go to those that follow it. */
static void request_make(struct outside_thread *thread, int64_t due_ns, bool is_running)
{
    if ((is_running || process_space_interpreter(thread->process->space)) &&
        due_ns >= (int64_t)thread->process->outside->period_ns / 2)
        stops_request(thread, (uint64_t)MIN(due_ns, request_max_ns(thread)));
}

/* The time of a followed thread that a stop is to cover, or -1 if it is not stopped. */
static int64_t stop_due_ns(struct outside_thread *thread)
{
    if (!wants_samples(thread))
        return -1;
    if (relies_on_stops(thread, thread->looked_ns))
        return MAX(owed_ns(thread), 0);
    if (thread->cpu.is_missed && stops_serve(thread))
        return MAX(owed_ns(thread) - debt_limit_ns(thread) / 3 - thread->cpu.call_ns, 0);
    return -1;
}

void samples_settle(struct outside_thread *thread, bool is_running)
{
    struct outside *outside = thread->process->outside;
    int64_t period_ns = (int64_t)outside->period_ns;
    int64_t due_ns = overdue_ns(thread, thread->looked_ns);
    int64_t stop_ns = stop_due_ns(thread);
    if (stop_ns > 0)
        request_make(thread, stop_ns, is_running);
    if (stop_ns >= 0)
        due_ns -= request_max_ns(thread);
    if (due_ns <= 0)
        return;
    if (!thread->is_added) {
        loss_add(thread, due_ns);
    } else if (thread->is_followed) {
        /* The count is ahead of the samples by those not drained, and by a part of a period. */
        due_ns -= period_ns + (int64_t)excess(thread->looked_ns, outside->drained_ns);
        due_ns -= unreturned_ns(thread);
        if (due_ns >= period_ns)
            kernel_add(thread, outside->drained_ns, due_ns);
    } else {
        loss_add(thread, due_ns - request_max_ns(thread));
        request_make(thread, due_ns, is_running);
    }
}

/* The thread's own sampler will not catch up any more. Returns the time that is then due. */
static int64_t held_finish(struct outside_thread *thread, uint64_t time_ns, int64_t due_ns)
{
    const struct outside *outside = thread->process->outside;
    bool makes_up = outside_follows_threads(outside) && !thread->process->region.has_whole_ticks;
    if (makes_up)
        held_trim(thread, (int64_t)outside->period_ns / 4);
    /* The last few of a long life would lack the zones and fiber that all the others have. */
    if (thread->cpu.has_zones && !thread->cpu.is_missed &&
        thread->cpu.used_ns > 2 * (uint64_t)debt_limit_ns(thread)) {
        int64_t held_ns = thread->cpu.debt_ns;
        samples_free(thread);
        if (held_ns > 0)
            sample_add(thread, time_ns, (uint64_t)held_ns, (struct built_stack){0});
    }
    /* Otherwise a whole tick already stands for the short threads that got none. */
    if (makes_up || thread->cpu.used_ns > 2 * (uint64_t)debt_limit_ns(thread)) {
        held_release(thread, 0);
        due_ns = owed_ns(thread);
    }
    return due_ns;
}

/* No more stops will come. Returns the time that is then due. */
static int64_t reserve_finish(struct outside_thread *thread, uint64_t time_ns)
{
    const struct outside *outside = thread->process->outside;
    int64_t rest_ns = owed_ns(thread);
    /* A dump shows the last stack, which should be one with all its frames. */
    if (time_ns < thread->stopped_ns + STOP_RECENT_NS && rest_ns < STOP_RECENT_NS) {
        samples_free(thread);
        if (rest_ns > 0)
            sample_add(thread, time_ns, (uint64_t)rest_ns, (struct built_stack){0});
    } else if (outside_follows_threads(outside)) {
        held_trim(thread, (int64_t)outside->period_ns);
    }
    held_release(thread, 0);
    return owed_ns(thread);
}

/* The time since the last sample may have been spent anywhere, so its sample has no stack. With
 * perf events that is under a period; ptrace can miss a thread of brief runs for much longer. */
void samples_end(struct outside_thread *thread, uint64_t time_ns)
{
    const struct outside *outside = thread->process->outside;
    int64_t due_ns = overdue_ns(thread, time_ns);
    if (wants_samples(thread) && !samples_itself(thread, time_ns) &&
        (thread->is_followed ? stops_serve(thread) : thread->is_added))
        bursts_end(thread, (uint64_t)MAX(owed_ns(thread), 0));
    if (wants_samples(thread) && relies_on_stops(thread, time_ns))
        due_ns = reserve_finish(thread, time_ns);
    else if (thread->has_slot && wants_samples(thread))
        due_ns = held_finish(thread, time_ns, due_ns);
    if (due_ns > 0) {
        int64_t rest_ns = thread->is_followed ? due_ns % (int64_t)outside->period_ns : due_ns;
        if (due_ns > rest_ns)
            kernel_add(thread, time_ns, due_ns - rest_ns);
        if (!thread->is_added)
            loss_add(thread, rest_ns);
        else if (rest_ns > 0)
            sample_add(thread, time_ns, (uint64_t)rest_ns, (struct built_stack){0});
    }
    /* Without switch records, the count ends at the last look. */
    if (!thread->process->has_region && !outside->settings.wall)
        thread->cpu.used_ns = MAX(thread->cpu.used_ns, (uint64_t)thread->cpu.settled_ns);
}
