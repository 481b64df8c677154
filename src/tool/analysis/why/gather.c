/* Collects the samples, waits and child zones that overlap each chosen instance. At most PARTS_MAX
 * parts are kept; a finding that lost some says so. */
#include "tool/analysis/why/gather.h"

#include "common/format/requests.h"
#include "common/format/scheduling.h"
#include "tool/analysis/links/records.h"
#include "tool/analysis/order.h"
#include "tool/analysis/spans.h"
#include "tool/analysis/timed_calls.h"
#include "tool/analysis/wall.h"
#include "tool/analysis/why/correlations.h"
#include "tool/analysis/why/finding.h"

#include <inttypes.h>

enum {
    PARTS_MAX = 800000,
    MOUNTS_MAX = 200000,   /* and as many preemptions */
    LONG_CHILD_PARTS = 50, /* a child zone under 1/50 of its instance labels no wait */
};

struct track {
    struct spans instances; /* each owned by its finding's analysis context */
    struct spans mounts;    /* when it ran a fiber that was in an instance, owned likewise */
    double runnable_ns;
};

struct preemption {
    const struct thread *thread;
    int64_t start_ns;
    int64_t end_ns;
};

struct gathering {
    struct why *why;
    struct track *tracks; /* by thread index */
    GArray *preemptions;  /* of all threads; NULL unless an instance is a fiber's */
    guint mount_count;
};

static struct spans *spans_of(const struct gathering *gathering, const struct thread *thread)
{
    return &gathering->tracks[thread->index].instances;
}

static void add_part(struct gathering *gathering, const struct span *span, struct why_part part)
{
    part.instance = span->item;
    part.start_ns = MAX(part.start_ns, span->start_ns);
    part.end_ns = MIN(part.end_ns, span->end_ns);
    part.zone = part.zone ?: stack_child_zone(part.stack, part.instance->site);
    if (gathering->why->parts->len == PARTS_MAX)
        ((struct why_context *)span->owner)->is_cut_short = true;
    else if (part.end_ns > part.start_ns || part.source == SOURCE_CPU_SAMPLE)
        g_array_append_val(gathering->why->parts, part);
}

static bool is_inside(const struct span *span, int64_t start_ns, int64_t end_ns)
{
    return start_ns >= span->start_ns && end_ns <= span->end_ns;
}

static bool is_itself(const struct span *span, const struct site *site, int64_t start_ns,
                      int64_t end_ns)
{
    return site == ((const struct why_instance *)span->item)->site && start_ns == span->start_ns &&
           end_ns == span->end_ns;
}

static void add_child(struct gathering *gathering, const struct span *span,
                      const struct zone_event *zone)
{
    const struct why_instance *instance = span->item;
    struct why_child *child =
        &((struct why_context *)span->owner)->children[zone->site->name_index];
    child->site = zone->site;
    *(instance->is_slow ? &child->slow_ns : &child->typical_ns) += (double)zone->duration_ns;
    *(instance->is_slow ? &child->slow_calls : &child->typical_calls) += 1;
    if ((instance->is_slow || instance->thread->is_fiber) &&
        zone->duration_ns > instance->duration_ns / LONG_CHILD_PARTS)
        add_part(gathering, span,
                 (struct why_part){.kind = WHY_OTHER,
                                   .source = SOURCE_CHILD_ZONE,
                                   .start_ns = zone->start_ns,
                                   .end_ns = zone->start_ns + zone->duration_ns,
                                   .zone = zone->site});
}

/* Out of line, so that the many zones outside every instance need no stack frame. */
static __attribute__((noinline)) void place_zone(void *state, const struct zone_event *zone)
{
    int64_t end_ns = zone->start_ns + zone->duration_ns;
    SPANS_EACH(span, spans_of(state, zone->thread), end_ns, end_ns) {
        const struct why_context *analysis = span->owner;
        bool is_child = zone->site->name_index != analysis->finding->site->name_index &&
                        is_inside(span, zone->start_ns, end_ns);
        if (is_child)
            add_child(state, span, zone);
        if (zone->payload.type && (is_child || is_itself(span, zone->site, zone->start_ns, end_ns)))
            correlations_add_values(analysis->correlations, span->item, zone->site->name,
                                    &zone->payload);
    }
}

static void add_zone(void *state, const struct zone_event *zone)
{
    int64_t end_ns = zone->start_ns + zone->duration_ns;
    if (spans_may_touch(spans_of(state, zone->thread), end_ns, end_ns))
        place_zone(state, zone);
}

static const char *keep_text(const struct gathering *gathering, const struct value *value)
{
    char address[sizeof "0x0123456789abcdef"];
    if (value->kind == TACHO_VALUE_TEXT)
        return g_string_chunk_insert_const(gathering->why->texts, value->text);
    if (value->kind != TACHO_VALUE_POINTER)
        return NULL;
    g_snprintf(address, sizeof address, "0x%" PRIx64, value->natural);
    return g_string_chunk_insert_const(gathering->why->texts, address);
}

static bool has_timed_out(const struct marker_event *marker, enum call_kind kind)
{
    if (kind == CALL_LOOP)
        return field_number(marker, CALL_FIELD_READY, -1) == 0;
    uint32_t field = kind == CALL_FUTEX ? CALL_FIELD_LOCK_ERROR : CALL_FIELD_WAIT_ERROR;
    return (kind == CALL_CONDITION || kind == CALL_SEMAPHORE || kind == CALL_FUTEX) &&
           g_strcmp0(field_text(marker, field), "ETIMEDOUT") == 0;
}

static void add_call(struct gathering *gathering, const struct thread *thread,
                     const struct marker_event *marker, enum call_kind kind)
{
    const struct value *values = marker->payload.values;
    int64_t end_ns = marker->start_ns + marker->duration_ns;
    SPANS_EACH(span, spans_of(gathering, thread), marker->start_ns, end_ns) {
        add_part(gathering, span,
                 (struct why_part){
                     .kind = why_kind_of_call(kind, marker->stack),
                     .source = SOURCE_TIMED_CALL,
                     .start_ns = marker->start_ns,
                     .end_ns = end_ns,
                     .stack = marker->stack,
                     .carrier = marker->carrier,
                     .has_timed_out = has_timed_out(marker, kind),
                     .call = keep_text(gathering, &values[CALL_FIELD_CALL]),
                     .object = keep_text(gathering, &values[CALL_FIELD_ADDRESS]),
                 });
    }
}

/* Intervals of one thread can overlap, so a context tells whose a marker is. */
static void add_correlations(const struct gathering *gathering, const struct marker_event *marker,
                             bool is_stretch)
{
    int64_t end_ns = marker->start_ns + marker->duration_ns;
    SPANS_EACH(span, spans_of(gathering, marker->thread), end_ns, end_ns) {
        const struct why_context *analysis = span->owner;
        const struct why_instance *instance = span->item;
        bool is_child =
            !is_stretch && marker->site->name_index != instance->site->name_index &&
            is_inside(span, marker->start_ns, end_ns) &&
            (!marker->context || !instance->context || marker->context == instance->context);
        if (is_child)
            correlations_add_marker(analysis->correlations, instance, marker->name);
        if (is_child || is_itself(span, marker->site, marker->start_ns, end_ns))
            correlations_add_values(analysis->correlations, instance, marker->site->name,
                                    &marker->payload);
    }
}

static void add_marker(void *state, const struct marker_event *marker)
{
    if (marker->site->is_scheduling) {
        withheld_add(((struct gathering *)state)->why->withheld, marker);
        return;
    }
    enum call_kind kind;
    enum why_subject subject = why_subject_of(marker);
    if (subject != SUBJECT_WAIT || !call_kind_of(marker, &kind)) {
        /* Wakes come with long waits, and so would always seem to go with slowness. */
        if (!marker->site->is_evidence)
            add_correlations(state, marker, subject != SUBJECT_OWN);
        return;
    }
    add_call(state, marker->thread, marker, kind);
    if (marker->carrier && marker->carrier != marker->thread)
        add_call(state, marker->carrier, marker, kind);
}

/* The stack of a fiber has no labels of its carrier's zones. */
static bool is_stray(const struct sample_event *sample, const struct thread *thread,
                     const struct span *span)
{
    const struct site *site = ((const struct why_instance *)span->item)->site;
    /* No instance can have ended during a stop, so one that seems to came before it. */
    if (g_strcmp0(sample->call, WAIT_CALL_STOPPED) == 0)
        return span->end_ns - sample->time_ns < (int64_t)(sample->weight_ns / 2);
    if (g_strcmp0(sample->call, WAIT_CALL_UNSEEN) == 0) /* it has no stack to tell by */
        return !is_inside(span, sample->time_ns + (int64_t)(sample->weight_ns / 4),
                          sample->time_ns + (int64_t)(sample->weight_ns / 4 * 3));
    return sample->state == SAMPLE_WAIT && (thread == sample->thread || site->kind != SITE_ZONE) &&
           wait_is_stray(sample->stack, wait_kind_of(sample) == WAIT_EVENT, site);
}

/* A sampled wait's ends are known only to a polling period, and it may stand for many short waits
 * that were elsewhere. So one that lies mostly outside an instance claims none of it, unless they
 * overlap by more than that error. A typical zone keeps its claim: the label on the stack shows
 * that such zones wait there, and over many of them the errors cancel. */
static bool is_grazing(const struct sample_event *sample, const struct span *span)
{
    const struct why_instance *instance = span->item;
    if (sample->state != SAMPLE_WAIT || (!instance->is_slow && instance->site->kind == SITE_ZONE))
        return false;
    int64_t overlap_ns = MIN(sample->time_ns + (int64_t)sample->weight_ns, span->end_ns) -
                         MAX(sample->time_ns, span->start_ns);
    return overlap_ns < (int64_t)(sample->weight_ns / 2) &&
           overlap_ns < 2 * wait_sample_error_ns(sample->thread->process);
}

static bool is_of_group(const struct why_instance *a, const struct why_instance *b)
{
    return a->site->name_index == b->site->name_index && a->is_slow == b->is_slow;
}

/* Requests of an event loop overlap, and a sample in several of them is still one observation. */
static void count_sharers(GArray *parts, guint first)
{
    struct why_part *added = &g_array_index(parts, struct why_part, first);
    guint count = parts->len - first;
    for (guint i = 0; i < count; i++) {
        if (added[i].other_instances > 0)
            continue;
        const struct why_instance *like = added[i].instance;
        uint32_t others = 0;
        for (guint j = i + 1; j < count; j++)
            others += is_of_group(added[j].instance, like);
        for (guint j = i; others > 0 && j < count; j++) {
            if (is_of_group(added[j].instance, like))
                added[j].other_instances = others;
        }
    }
}

static void add_sample_on(struct gathering *gathering, const struct thread *thread,
                          const struct sample_event *sample)
{
    bool is_moment = sample->state == SAMPLE_CPU;
    int64_t weight_ns = (int64_t)MIN(sample->weight_ns, INT64_MAX / PARTS_MAX);
    int64_t end_ns = sample->time_ns + (is_moment ? 0 : (int64_t)sample->weight_ns);
    if (sample->state == SAMPLE_RUNNABLE)
        gathering->tracks[thread->index].runnable_ns += (double)weight_ns;
    guint first = gathering->why->parts->len;
    SPANS_EACH(span, spans_of(gathering, thread), sample->time_ns, end_ns) {
        if (is_stray(sample, thread, span) || is_grazing(sample, span))
            continue;
        struct why_part part = part_of_sample(sample);
        part.start_ns = sample->time_ns;
        part.end_ns = end_ns;
        part.carrier = sample->carrier;
        part.time_ns = is_moment ? weight_ns : 0;
        add_part(gathering, span, part);
    }
    if (gathering->why->parts->len > first + 1)
        count_sharers(gathering->why->parts, first);
}

/* What a fiber does is also part of any instance that its carrier is in. */
static void add_sample(void *state, const struct sample_event *sample)
{
    GArray *preemptions = ((struct gathering *)state)->preemptions;
    if (preemptions && preemptions->len < MOUNTS_MAX && sample->state == SAMPLE_RUNNABLE &&
        !sample->thread->is_fiber) {
        struct preemption preemption = {sample->thread, sample->time_ns,
                                        sample->time_ns + (int64_t)sample->weight_ns};
        g_array_append_val(preemptions, preemption);
    }
    add_sample_on(state, sample->thread, sample);
    if (sample->carrier && sample->carrier != sample->thread)
        add_sample_on(state, sample->carrier, sample);
}

static void add_mount(struct gathering *gathering, const struct fiber_event *stretch,
                      int64_t end_ns)
{
    SPANS_EACH(span, spans_of(gathering, stretch->thread), stretch->start_ns, end_ns) {
        if (!stretch->carrier || gathering->mount_count == MOUNTS_MAX)
            return;
        gathering->mount_count++;
        spans_add(&gathering->tracks[stretch->carrier->index].mounts,
                  (struct span){.start_ns = MAX(stretch->start_ns, span->start_ns),
                                .end_ns = MIN(end_ns, span->end_ns),
                                .item = span->item,
                                .owner = span->owner});
    }
}

/* The scheduler knows only threads, so a preemption is also that of the fiber that was mounted. */
static void add_fiber_preemptions(struct gathering *gathering)
{
    for (guint i = 0; gathering->preemptions && i < gathering->preemptions->len; i++) {
        const struct preemption *at = &g_array_index(gathering->preemptions, struct preemption, i);
        SPANS_EACH(span, &gathering->tracks[at->thread->index].mounts, at->start_ns, at->end_ns) {
            add_part(gathering, span,
                     (struct why_part){.kind = WHY_RUNNABLE,
                                       .source = SOURCE_SCHEDULER,
                                       .start_ns = at->start_ns,
                                       .end_ns = at->end_ns,
                                       .carrier = at->thread});
        }
    }
}

static void add_stretch(void *state, const struct fiber_event *stretch)
{
    int64_t end_ns = stretch->start_ns + stretch->duration_ns;
    if (!stretch->is_parked) {
        add_mount(state, stretch, end_ns);
        return;
    }
    SPANS_EACH(span, spans_of(state, stretch->thread), stretch->start_ns, end_ns) {
        add_part(state, span,
                 (struct why_part){.kind = WHY_PARKED,
                                   .source = SOURCE_SWITCH,
                                   .start_ns = stretch->start_ns,
                                   .end_ns = end_ns});
    }
}

static void index_group(struct gathering *gathering, const struct why_group *group,
                        struct why_context *analysis)
{
    for (guint i = 0; i < group->instances->len; i++) {
        struct why_instance *instance = group_instance(group, i);
        if (instance->thread->is_fiber && !gathering->preemptions)
            gathering->preemptions = g_array_new(false, false, sizeof(struct preemption));
        spans_add(spans_of(gathering, instance->thread),
                  (struct span){.start_ns = instance->start_ns,
                                .end_ns = instance->start_ns + instance->duration_ns,
                                .item = instance,
                                .owner = analysis});
    }
}

static double sum_runnable(const struct gathering *gathering, const struct why_group *group)
{
    g_autoptr(GHashTable) threads = g_hash_table_new(NULL, NULL);
    double total_ns = 0;
    for (guint i = 0; i < group->instances->len; i++) {
        const struct thread *thread = group_instance(group, i)->thread;
        if (g_hash_table_add(threads, (void *)thread))
            total_ns += gathering->tracks[thread->index].runnable_ns;
    }
    return total_ns;
}

/* Of two that start together, the outer comes first. */
static int compare_parts(const void *left, const void *right)
{
    const struct why_part *a = left;
    const struct why_part *b = right;
    if (a->instance != b->instance)
        return order_ascending((uintptr_t)a->instance, (uintptr_t)b->instance);
    int64_t origin_ns = a->instance->start_ns;
    return order_ascending(a->start_ns - origin_ns, b->start_ns - origin_ns)
               ?: order_descending(a->end_ns - origin_ns, b->end_ns - origin_ns);
}

static void hand_out(GArray *parts)
{
    g_array_sort(parts, compare_parts);
    for (guint i = 0; i < parts->len; i++) {
        struct why_part *part = &g_array_index(parts, struct why_part, i);
        if (part->instance->part_count++ == 0)
            part->instance->parts = part;
    }
}

bool gather_parts(struct recording *recording, struct why *why, struct why_context *analyses,
                  GError **error)
{
    g_autofree struct track *tracks = g_new0(struct track, recording->threads->len);
    struct gathering gathering = {.why = why, .tracks = tracks};
    for (guint i = 0; i < why->findings->len; i++) {
        index_group(&gathering, &analyses[i].finding->slow, &analyses[i]);
        index_group(&gathering, &analyses[i].finding->typical, &analyses[i]);
    }
    struct visitor visitor = {.state = &gathering,
                              .zone = add_zone,
                              .marker = add_marker,
                              .sample = add_sample,
                              .fiber = add_stretch,
                              .sight = SIGHT_RECORDED,
                              .shows_evidence = true};
    bool is_read = recording_read(recording, &FILTER_ALL, &visitor, error);
    add_fiber_preemptions(&gathering);
    g_clear_pointer(&gathering.preemptions, g_array_unref);
    hand_out(why->parts);
    for (guint i = 0; i < why->findings->len; i++)
        analyses[i].runnable_ns = sum_runnable(&gathering, &analyses[i].finding->slow);

    for (guint i = 0; i < recording->threads->len; i++) {
        spans_clear(&tracks[i].instances);
        spans_clear(&tracks[i].mounts);
    }
    return is_read;
}
