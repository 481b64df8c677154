#include "tool/analysis/thread_times.h"

#include "tool/analysis/spans.h"
#include "tool/analysis/timed_calls.h"
#include "tool/analysis/wall.h"

enum {
    MAX_SAMPLES = 2000000,
    MAX_EXACT_WAITS = 1000000, /* the time of any more is left to samples */
    MIN_BLOCKING_NS = 20000,   /* a shorter instance cannot have left the CPU and come back */
};

/* Where waits overlap, the first of these has the time. */
enum wait_rank {
    RANK_PARKED,
    RANK_RUNNABLE,
    RANK_TIMED,
    RANK_SAMPLED,
};

struct wait {
    const struct stack *recorded_stack;
    const struct stack *shown_stack;
    const char *label;
    enum wait_rank rank;
    bool is_for_events;
    bool is_out_of_focus;
};

struct times_of_thread {
    struct spans cpu;   /* an item is a shown stack, or NULL out of focus; an owner is a weight */
    struct spans waits; /* an item is a position in `waits` */
    struct spans calls; /* likewise, those that were timed */
};

struct thread_times {
    struct flames *flames;
    struct times_of_thread *threads;
    guint thread_count;
    GArray *waits;
    guint exact_waits;
    uint32_t stride;
    GRand *random;
    bool has_lens;
    GArray *claims; /* scratch */
};

struct thread_times *thread_times_new(const struct recording *recording, struct flames *flames,
                                      uint64_t expected_samples)
{
    struct thread_times times = {
        .flames = flames,
        .threads = g_new0(struct times_of_thread, recording->threads->len),
        .thread_count = recording->threads->len,
        .waits = g_array_new(false, false, sizeof(struct wait)),
        .stride = 1 + expected_samples / MAX_SAMPLES,
        .has_lens = recording->lens,
        .random = g_rand_new_with_seed(1),
        .claims = g_array_new(false, false, sizeof(struct claim)),
    };
    return g_memdup2(&times, sizeof times);
}

void thread_times_free(struct thread_times *times)
{
    for (guint i = 0; i < times->thread_count; i++) {
        spans_clear(&times->threads[i].cpu);
        spans_clear(&times->threads[i].waits);
        spans_clear(&times->threads[i].calls);
    }
    g_free(times->threads);
    g_array_unref(times->waits);
    g_array_unref(times->claims);
    g_rand_free(times->random);
    g_free(times);
}

static void add_wait(struct thread_times *times, struct spans *spans, int64_t start_ns,
                     int64_t duration_ns, struct wait wait)
{
    spans_add(spans, (struct span){start_ns, start_ns + duration_ns,
                                   .item = GUINT_TO_POINTER(times->waits->len)});
    if (!times->has_lens)
        wait.shown_stack = wait.recorded_stack;
    g_array_append_val(times->waits, wait);
}

static void add_cpu(struct thread_times *times, const struct thread *thread,
                    const struct sample_event *sample)
{
    const struct stack *stack = times->has_lens ? sample->shown.stack : sample->stack;
    spans_add(&times->threads[thread->index].cpu,
              (struct span){sample->time_ns, sample->time_ns, (void *)stack,
                            GSIZE_TO_POINTER(sample->weight_ns * times->stride), 0});
}

void thread_times_add_sample(struct thread_times *times, const struct sample_event *sample)
{
    if (sample->weight_ns == 0 || g_rand_int(times->random) % times->stride != 0)
        return;
    if (sample->state == SAMPLE_CPU) {
        add_cpu(times, sample->thread, sample);
        if (sample->carrier && sample->carrier != sample->thread)
            add_cpu(times, sample->carrier, sample);
        return;
    }
    bool is_wait = sample->state == SAMPLE_WAIT;
    add_wait(times, &times->threads[sample->thread->index].waits, sample->time_ns,
             (int64_t)sample->weight_ns,
             (struct wait){sample->stack, sample->shown.stack, sample_state_label(sample),
                           is_wait ? RANK_SAMPLED : RANK_RUNNABLE,
                           is_wait && wait_kind_of(sample) == WAIT_EVENT,
                           sample->shown.is_out_of_focus});
}

static enum wait_kind wait_kind_of_call(enum call_kind kind, const struct stack *stack)
{
    switch (why_kind_of_call(kind, stack)) {
    case WHY_LOCK:
        return WAIT_LOCK;
    case WHY_SLEEP:
        return WAIT_SLEEP;
    case WHY_IO:
        return kind == CALL_LOOP || kind == CALL_ACCEPT ? WAIT_EVENT : WAIT_IO;
    default:
        return WAIT_OTHER;
    }
}

void thread_times_add_marker(struct thread_times *times, const struct marker_event *marker)
{
    enum call_kind kind;
    if (marker->duration_ns <= 0 || !marker->stack || !call_kind_of(marker, &kind) ||
        kind == CALL_LOOP_BUSY || times->exact_waits++ >= MAX_EXACT_WAITS)
        return;
    const char *label = state_label(SAMPLE_WAIT, wait_kind_of_call(kind, marker->stack));
    add_wait(times, &times->threads[marker->thread->index].calls, marker->start_ns,
             marker->duration_ns,
             (struct wait){marker->stack, marker->shown.stack, label, RANK_TIMED,
                           .is_out_of_focus = marker->shown.is_out_of_focus});
}

void thread_times_add_stretch(struct thread_times *times, const struct fiber_event *stretch)
{
    if (stretch->is_parked && times->exact_waits++ < MAX_EXACT_WAITS)
        add_wait(times, &times->threads[stretch->thread->index].waits, stretch->start_ns,
                 stretch->duration_ns, (struct wait){.label = "[parked]", .rank = RANK_PARKED});
}

static const struct wait *wait_of(const struct thread_times *times, const struct span *span)
{
    return &g_array_index(times->waits, struct wait, GPOINTER_TO_UINT(span->item));
}

/* Whether a timed call is the same wait, with exact ends. */
static bool is_timed_too(struct spans *calls, const struct span *sampled, int64_t error_ns)
{
    SPANS_EACH(span, calls, sampled->start_ns, sampled->end_ns) {
        if (span->start_ns - sampled->start_ns < error_ns &&
            sampled->end_ns - span->end_ns < error_ns)
            return true;
    }
    return false;
}

/* A sampled wait's ends are known only to a polling period, and it may stand for many short ones.
 * So it seems to cover instances that did not wait. A zone's label in its stack tells them apart.
 * Without one, an instance shorter than the period gets only the waits that lie within it. */
static bool is_misplaced(struct thread_times *times, const struct span *span,
                         const struct why_instance *instance, const struct claim *claim)
{
    const struct wait *wait = claim->item;
    if (wait->rank != RANK_SAMPLED && wait->rank != RANK_RUNNABLE)
        return false;
    int64_t error_ns = wait_sample_error_ns(instance->thread->process);
    bool is_within = claim->start_ns == span->start_ns && claim->end_ns == span->end_ns;
    bool is_doubtful = !is_within && instance->duration_ns < error_ns;
    if (wait->rank == RANK_RUNNABLE)
        return is_doubtful;
    bool is_at_an_end =
        claim->end_ns - span->start_ns < error_ns || span->end_ns - claim->start_ns < error_ns;
    return instance->duration_ns < MIN_BLOCKING_NS ||
           (is_doubtful && instance->site->kind != SITE_ZONE) ||
           (is_at_an_end && span->end_ns - span->start_ns > 2 * error_ns) ||
           wait_is_stray(wait->recorded_stack, wait->is_for_events, instance->site) ||
           is_timed_too(&times->threads[instance->thread->index].calls, span, error_ns);
}

static void claim_waits(struct thread_times *times, struct spans *waits,
                        const struct why_instance *instance)
{
    int64_t end_ns = instance->start_ns + instance->duration_ns;
    SPANS_EACH(span, waits, instance->start_ns, end_ns) {
        const struct wait *wait = wait_of(times, span);
        struct claim claim = {MAX(span->start_ns, instance->start_ns), MIN(span->end_ns, end_ns),
                              wait, (int)wait->rank};
        if (claim.end_ns > claim.start_ns && !is_misplaced(times, span, instance, &claim))
            g_array_append_val(times->claims, claim);
    }
}

static uint32_t node_out_of_focus(struct flames *flames)
{
    return flames_child(flames, 0, flames_name(flames, "[out of focus]", FLAME_GAP));
}

int64_t thread_times_charge_waits(struct thread_times *times, const struct why_instance *instance,
                                  GHashTable **layer)
{
    struct times_of_thread *thread = &times->threads[instance->thread->index];
    claim_waits(times, &thread->waits, instance);
    claim_waits(times, &thread->calls, instance);
    if (times->claims->len == 0)
        return 0;
    g_autoptr(GArray) settled = claims_settle(times->claims);
    g_array_set_size(times->claims, 0);
    *layer = *layer ?: layer_new();
    int64_t total_ns = 0;
    for (guint i = 0; i < settled->len; i++) {
        const struct claim *claim = &g_array_index(settled, struct claim, i);
        const struct wait *wait = claim->item;
        uint32_t node = wait->is_out_of_focus
                            ? node_out_of_focus(times->flames)
                            : flames_of_stack(times->flames, wait->shown_stack, wait->label);
        layer_add(*layer, node, claim->end_ns - claim->start_ns);
        total_ns += claim->end_ns - claim->start_ns;
    }
    return total_ns;
}

void thread_times_charge_cpu(struct thread_times *times, const struct why_instance *instance,
                             struct cpu_samples *samples)
{
    struct times_of_thread *thread = &times->threads[instance->thread->index];
    SPANS_EACH(span, &thread->cpu, instance->start_ns, instance->start_ns + instance->duration_ns) {
        if (spans_first(&thread->calls, span->start_ns, span->start_ns))
            continue; /* the call has that time already */
        uint32_t node = span->item ? flames_of_stack(times->flames, span->item, NULL)
                                   : node_out_of_focus(times->flames);
        samples->layer = samples->layer ?: layer_new();
        layer_add(samples->layer, node, GPOINTER_TO_SIZE(span->owner));
        samples->weight_ns += GPOINTER_TO_SIZE(span->owner);
        samples->count++;
    }
}
