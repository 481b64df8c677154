#include "tool/analysis/heap_sweep.h"

#include "tool/analysis/order.h"
#include "tool/util/sorter.h"

enum {
    SORTER_BYTES = 16 << 20,
    /* Markers are whole if what they lack could not move the peak by more than one such part. A
     * live process has always gone on a little between its markers and its totals. */
    WHOLE_PARTS = 100,
};

enum change_kind {
    CHANGE_ALLOCATION,
    CHANGE_REST, /* an allocation that the totals have counted before */
    CHANGE_FREE,
    CHANGE_GAUGE,
    CHANGE_USAGE,
};

/* Sorted, a group's own changes come first, and then those of each of its uses. */
struct change {
    struct heap_group *group;
    uint32_t use; /* plus 1; 0 for the group */
    enum change_kind kind;
    int64_t time_ns;
    uint64_t id;
    uint64_t bytes;       /* a block's weight, the level, or all that is resident */
    uint64_t other_bytes; /* its size, or the anonymous part */
};

struct heap_sweep {
    const struct scope *scope;
    bool makes_timelines;
    struct sorter *changes;
    const struct change *next;
};

static int compare_moments(const struct change *a, const struct change *b)
{
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns)
               ?: order_ascending(a->id, b->id) ?: order_ascending(a->kind, b->kind);
}

static int compare_changes(const void *left, const void *right)
{
    const struct change *a = left;
    const struct change *b = right;
    return order_ascending(a->group->index, b->group->index)
               ?: order_ascending(a->use, b->use) ?: compare_moments(a, b);
}

struct heap_sweep *heap_sweep_new(const struct scope *scope, bool makes_timelines)
{
    struct heap_sweep sweep = {scope, makes_timelines, sorter_new(compare_changes, SORTER_BYTES),
                               NULL};
    return g_memdup2(&sweep, sizeof sweep);
}

static void change_add(struct heap_sweep *sweep, struct change change)
{
    *(struct change *)sorter_add(sweep->changes, sizeof change) = change;
}

static void life_add(struct heap_sweep *sweep, struct heap_group *group, uint32_t use,
                     const struct heap_block *block)
{
    struct change change = {group,
                            use,
                            block->is_rest ? CHANGE_REST : CHANGE_ALLOCATION,
                            block->allocated_ns,
                            block->id,
                            block->weight_bytes,
                            block->size_bytes};
    change_add(sweep, change);
    change.kind = CHANGE_FREE;
    change.time_ns = MAX(block->freed_ns, block->allocated_ns);
    if (block->freer)
        change_add(sweep, change);
}

/* A quiet thread keeps older records, but what happened to its blocks since may be gone. */
static bool is_in_history(const struct heap_group *group, int64_t time_ns)
{
    const struct process *process = group->process;
    return time_ns >= process->events_from_ns || process->events_from_ns <= process->start_ns;
}

void heap_sweep_add_block(struct heap_sweep *sweep, struct heap_group *group, guint use,
                          const struct heap_block *block, bool has_gauge)
{
    if (!has_gauge)
        life_add(sweep, group, 0, block);
    if (!has_gauge || is_in_history(group, block->allocated_ns))
        life_add(sweep, group, use + 1, block);
}

void heap_sweep_add_gauge(struct heap_sweep *sweep, struct heap_group *group,
                          const struct counter_event *level)
{
    if (is_in_history(group, level->time_ns) && level->value >= 0 && level->value < 0x1p63)
        change_add(sweep, (struct change){group, 0, CHANGE_GAUGE, level->time_ns, 0,
                                          (uint64_t)level->value, 0});
}

void heap_sweep_add_usage(struct heap_sweep *sweep, struct heap_group *group,
                          const struct usage_event *usage)
{
    uint64_t bytes = usage->of[USAGE_RESIDENT_BYTES];
    if (bytes != 0)
        change_add(sweep, (struct change){group, 0, CHANGE_USAGE, usage->time_ns, 0, bytes,
                                          MIN(usage->of[USAGE_ANONYMOUS_BYTES], bytes)});
}

/* The level of one group or use, as its changes pass. */
struct replay {
    int64_t from_ns;
    int64_t to_ns;
    struct heap_amount level;
    uint64_t allocated_bytes;
    size_t step; /* that of the last change */
    struct heap_series series;
};

static void replay_advance(struct replay *replay, size_t step)
{
    while (replay->step < step)
        replay->series.steps[++replay->step] = replay->level.bytes;
}

static void replay_apply(struct replay *replay, const struct change *change)
{
    double length_ns = MAX((double)replay->to_ns - (double)replay->from_ns, 1);
    double step = ((double)change->time_ns - (double)replay->from_ns) / length_ns * HEAP_STEPS;
    replay_advance(replay, (size_t)CLAMP(step, 0, HEAP_STEPS - 1));

    struct heap_amount amount = heap_amount_of(change->other_bytes, change->bytes);
    if (change->kind == CHANGE_FREE)
        amount = (struct heap_amount){-amount.bytes, -amount.block_parts, -amount.variance};
    if (change->kind == CHANGE_GAUGE)
        replay->level.bytes = change->bytes;
    else
        heap_amount_add(&replay->level, &amount);
    replay->allocated_bytes += change->kind == CHANGE_ALLOCATION ? amount.bytes : 0;

    struct heap_series *series = &replay->series;
    series->steps[replay->step] = MAX(series->steps[replay->step], replay->level.bytes);
    series->highest_bytes = MAX(series->highest_bytes, replay->level.bytes);
    series->last_bytes = replay->level.bytes;
}

/* Takes the next change if it is of this group and use. */
static bool change_take(struct heap_sweep *sweep, const struct heap_group *group, uint32_t use,
                        struct change *change)
{
    if (!sweep->next || sweep->next->group != group || sweep->next->use != use)
        return false;
    *change = *sweep->next;
    sweep->next = sorter_next(sweep->changes);
    return true;
}

/* What a group's own changes show. */
struct course {
    struct replay replay;
    bool has_gauge;
    struct change highest; /* the first to reach that level */
    struct resident_reading resident[HEAP_MOMENT_COUNT];
};

/* Of equal levels the later counts, as more of its pages have been touched. */
static void course_add_usage(struct course *course, const struct change *usage)
{
    struct resident_reading reading = {.time_ns = usage->time_ns,
                                       .heap_bytes = course->replay.level.bytes,
                                       .resident_bytes = usage->bytes,
                                       .anonymous_bytes = usage->other_bytes};
    course->resident[HEAP_AT_END] = reading;
    if (reading.heap_bytes >= course->resident[HEAP_AT_PEAK].heap_bytes)
        course->resident[HEAP_AT_PEAK] = reading;
}

static struct course course_replay(struct heap_sweep *sweep, struct heap_group *group)
{
    struct process shown = scope_clip(sweep->scope, group->process).process;
    struct course course = {
        .replay = {.from_ns = MAX(shown.start_ns, shown.events_from_ns), .to_ns = shown.end_ns}};
    bool knows_level = shown.events_from_ns <= group->process->start_ns;
    for (struct change change; change_take(sweep, group, 0, &change);) {
        if (change.kind == CHANGE_USAGE) {
            if (knows_level)
                course_add_usage(&course, &change);
            continue;
        }
        course.has_gauge = change.kind == CHANGE_GAUGE;
        if (course.has_gauge && !knows_level)
            course.replay.from_ns = change.time_ns;
        knows_level = true;
        uint64_t highest_bytes = course.replay.series.highest_bytes;
        replay_apply(&course.replay, &change);
        if (course.replay.level.bytes > highest_bytes)
            course.highest = change;
    }
    replay_advance(&course.replay, HEAP_STEPS - 1);
    return course;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return MAX(a, b) - MIN(a, b);
}

static bool markers_are_whole(const struct heap_group *group, uint64_t allocated_bytes,
                              uint64_t live_bytes, uint64_t peak_bytes)
{
    return distance(group->allocated.bytes, allocated_bytes) +
               distance(group->live.bytes, live_bytes) <=
           peak_bytes / WHOLE_PARTS;
}

static void group_take_course(const struct heap_sweep *sweep, struct heap_group *group,
                              const struct course *course)
{
    const struct replay *replay = &course->replay;
    if (!group->is_peak_stored && !course->has_gauge) {
        group->has_peak = true;
        group->peak_ns = course->highest.time_ns;
        group->peak.bytes = replay->series.highest_bytes;
    }
    if (!sweep->makes_timelines)
        return;
    group->timeline = g_new(struct heap_timeline, 1);
    *group->timeline =
        (struct heap_timeline){replay->from_ns, MAX(replay->to_ns, replay->from_ns), replay->series,
                               g_array_new(false, false, sizeof(struct heap_trend))};

    struct resident_reading *peak = &group->resident[HEAP_AT_PEAK];
    struct resident_reading *end = &group->resident[HEAP_AT_END];
    if (!peak->resident_bytes || !heap_is_near_peak(peak->heap_bytes, group->peak.bytes))
        *peak = course->resident[HEAP_AT_PEAK];
    if (!end->resident_bytes || (group->process->fate != FATE_EXITED &&
                                 course->resident[HEAP_AT_END].time_ns > end->time_ns))
        *end = course->resident[HEAP_AT_END];
}

static void trend_offer(GArray *trends, const struct heap_use *use,
                        const struct heap_series *series)
{
    guint rank = trends->len;
    while (rank > 0 && g_array_index(trends, struct heap_trend, rank - 1).series.highest_bytes <
                           series->highest_bytes)
        rank--;
    g_array_insert_vals(trends, rank, &(struct heap_trend){use->allocator, use->stack, *series}, 1);
    g_array_set_size(trends, MIN(trends->len, HEAP_MAX_TRENDS));
}

static struct replay use_replay(struct heap_sweep *sweep, const struct course *course, GArray *uses)
{
    struct heap_group *group = sweep->next->group;
    uint32_t number = sweep->next->use;
    struct heap_use *use = &g_array_index(uses, struct heap_use, number - 1);
    struct replay replay = {.from_ns = course->replay.from_ns, .to_ns = course->replay.to_ns};
    for (struct change change; change_take(sweep, group, number, &change);) {
        replay_apply(&replay, &change);
        if (group->has_peak && !group->is_peak_stored &&
            compare_moments(&change, &course->highest) <= 0)
            use->peak = replay.level;
    }
    replay_advance(&replay, HEAP_STEPS - 1);
    if (group->timeline)
        trend_offer(group->timeline->trends, use, &replay.series);
    return replay;
}

static void group_replay(struct heap_sweep *sweep, GArray *uses)
{
    struct heap_group *group = sweep->next->group;
    struct course course = course_replay(sweep, group);
    uint64_t highest_bytes = course.replay.series.highest_bytes;
    if (highest_bytes > 0 &&
        (course.has_gauge || markers_are_whole(group, course.replay.allocated_bytes,
                                               course.replay.level.bytes, highest_bytes)))
        group_take_course(sweep, group, &course);

    uint64_t allocated_bytes = 0;
    uint64_t live_bytes = 0;
    while (sweep->next && sweep->next->group == group) {
        struct replay replay = use_replay(sweep, &course, uses);
        allocated_bytes += replay.allocated_bytes;
        live_bytes += replay.level.bytes;
    }
    group->has_all_markers = markers_are_whole(group, allocated_bytes, live_bytes, highest_bytes);
}

void heap_sweep_run(struct heap_sweep *sweep, GArray *uses)
{
    for (sweep->next = sorter_next(sweep->changes); sweep->next;)
        group_replay(sweep, uses);
}

bool heap_sweep_finish(struct heap_sweep *sweep, GError **error)
{
    bool is_whole = sorter_finish(sweep->changes, error);
    g_free(sweep);
    return is_whole;
}
