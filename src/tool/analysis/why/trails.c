#include "tool/analysis/why/trails.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/tally.h"
#include "tool/analysis/why/examples.h"
#include "tool/analysis/why/follow.h"
#include "tool/analysis/why/shown.h"

static const double ROOT_MIN_SHARE = 0.25; /* of the wait */

struct records {
    struct links *links;
    struct intervals *intervals;
};

static void add_marker(void *state, const struct marker_event *marker)
{
    struct records *records = state;
    links_add_marker(records->links, marker);
    if (!marker->site->is_scheduling)
        intervals_add_marker(records->intervals, marker);
}

static void add_sample(void *state, const struct sample_event *sample)
{
    struct records *records = state;
    links_add_sample(records->links, sample);
    intervals_add_sample(records->intervals, sample);
}

static void add_part(GArray *parts, struct why_instance *instance, const struct interval *interval)
{
    struct why_part part = interval_part(interval);
    part.instance = instance;
    part.start_ns = MAX(interval->start_ns, instance->start_ns);
    part.end_ns = MIN(interval->end_ns, instance->start_ns + instance->duration_ns);
    part.time_ns = part.source == SOURCE_CPU_SAMPLE
                       ? MIN(interval->weight_ns, part.end_ns - instance->start_ns)
                       : part.end_ns - part.start_ns;
    bool is_stray = part.source == SOURCE_WAIT_SAMPLE &&
                    wait_is_stray(part.stack, part.kind == WHY_IO, instance->site);
    if (part.time_ns > 0 && !is_stray)
        g_array_append_val(parts, part);
}

static GArray *parts_within(struct why_instance *instance, const struct intervals *intervals)
{
    GArray *parts = g_array_new(false, false, sizeof(struct why_part));
    int64_t end_ns = instance->start_ns + instance->duration_ns;
    INTERVALS_EACH(wait, intervals_waits(intervals, instance->thread, instance->start_ns, end_ns))
        add_part(parts, instance, wait);
    INTERVALS_EACH(sample, intervals_cpu(intervals, instance->thread, instance->start_ns, end_ns))
        add_part(parts, instance, sample);
    return parts;
}

/* Parts of one kind are at one place if this is the same. */
static const void *place_key(const struct why_part *part)
{
    const struct stack *stack = stack_user_frame(part->stack);
    return stack ? stack->frame->function : NULL;
}

/* Gives `cause` to the parts at the place that has most time, and returns them, longest first. */
static GPtrArray *take_heaviest(GArray *parts, struct why_cause *cause)
{
    struct tally places[WHY_KIND_COUNT] = {0};
    for (guint i = 0; i < parts->len; i++) {
        const struct why_part *part = &g_array_index(parts, struct why_part, i);
        tally_add(&places[part->kind], place_key(part), part, (double)part->time_ns);
    }
    enum why_kind most = 0;
    for (enum why_kind kind = 0; kind < WHY_KIND_COUNT; kind++) {
        most = places[kind].total_ns > places[most].total_ns ? kind : most;
        tally_clear(&places[kind]);
    }
    GPtrArray *taken = g_ptr_array_new();
    for (guint i = 0; i < parts->len; i++) {
        struct why_part *part = &g_array_index(parts, struct why_part, i);
        if (part->kind != most || place_key(part) != places[most].most.key)
            continue;
        part->cause = cause;
        bool is_longest =
            taken->len > 0 && part->time_ns > ((struct why_part *)taken->pdata[0])->time_ns;
        g_ptr_array_insert(taken, is_longest ? 0 : -1, part);
    }
    cause->each_ns = cause->slow_ns = places[most].most.time_ns;
    return taken;
}

static void find_chain(struct why_trail *trail, const GPtrArray *parts,
                       const struct why_cause *cause, const struct records *records)
{
    struct cascade *cascade = cascade_new();
    follow_parts(parts, records->links, records->intervals, FOLLOW_HOPS_MAX, cascade);
    cascade_finish(cascade, cause);
    if (cascade_take_chain(cascade, ROOT_MIN_SHARE, &trail->chain))
        trail->example = trail->chain.example;
    cascade_free(cascade);
}

static void trail_follow(struct why_trail *trail, const struct records *records)
{
    struct why_instance *instance = &trail->instance;
    g_autoptr(GArray) parts = parts_within(instance, records->intervals);
    struct why_cause cause = {0};
    g_autoptr(GPtrArray) heaviest = take_heaviest(parts, &cause);
    trail->is_known = heaviest->len > 0;
    if (!trail->is_known)
        return;
    instance->is_slow = true;
    instance->parts = (struct why_part *)parts->data;
    instance->part_count = parts->len;
    const struct why_part *longest = heaviest->pdata[0];
    trail->place = place_of(longest, longest->stack);
    trail->time_ns = MIN((int64_t)cause.slow_ns, instance->duration_ns);
    trail->example = example_of_part(longest);
    find_chain(trail, heaviest, &cause, records);
    instance->parts = NULL;
    instance->part_count = 0;
}

static void trail_keep(struct why_trail *trail, struct recording *recording, GStringChunk *texts)
{
    if (trail->chain.hops)
        chain_keep_texts(&trail->chain, recording, texts);
    if (recording->lens)
        place_show(recording, &trail->place);
    if (recording->lens && trail->chain.hops)
        chain_show(recording, &trail->chain);
}

bool trails_follow(struct recording *recording, GArray *trails, GStringChunk *texts, GError **error)
{
    if (trails->len == 0)
        return true;
    struct spans windows = {0};
    for (guint i = 0; i < trails->len; i++) {
        const struct why_instance *instance = &g_array_index(trails, struct why_trail, i).instance;
        spans_add(&windows, (struct span){.start_ns = instance->start_ns,
                                          .end_ns = instance->start_ns + instance->duration_ns});
    }
    struct records records = {links_new(recording, &windows),
                              intervals_new(recording, &windows, texts)};
    struct visitor visitor = {.state = &records,
                              .marker = add_marker,
                              .sample = add_sample,
                              .shows_evidence = true,
                              .sight = SIGHT_RECORDED};
    bool is_read = recording_read(recording, &FILTER_ALL, &visitor, error);
    bool has_all = links_finish(records.links);
    has_all &= intervals_finish(records.intervals);
    /* With some records left out, the heaviest place could be the wrong one. */
    for (guint i = 0; is_read && has_all && i < trails->len; i++) {
        trail_follow(&g_array_index(trails, struct why_trail, i), &records);
        trail_keep(&g_array_index(trails, struct why_trail, i), recording, texts);
    }
    intervals_free(records.intervals);
    links_free(records.links);
    spans_clear(&windows);
    return is_read;
}

void trail_clear(void *trail)
{
    g_clear_pointer(&((struct why_trail *)trail)->chain.hops, g_array_unref);
}
