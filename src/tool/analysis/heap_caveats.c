#include "tool/analysis/heap_caveats.h"

#include "tool/util/text.h"

/* A gap between the heap and resident memory is worth a note above both of these. The first is
 * well above what Tacho's own tables can take. */
static const uint64_t GAP_MIN_BYTES = 32 << 20;
static const double GAP_MIN_SHARE = 0.25;

struct notes {
    const struct heap *heap;
    void (*add)(void *state, const char *kind, const char *text);
    void *state;
};

G_GNUC_PRINTF(3, 4)
static void note(const struct notes *notes, const char *kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    notes->add(notes->state, kind, text);
}

/* The first group that passes, or NULL. */
static const struct heap_group *group_find(const struct heap *heap,
                                           bool (*passes)(const struct heap_group *group))
{
    for (guint i = 0; i < heap->groups->len; i++) {
        if (passes(heap->groups->pdata[i]))
            return heap->groups->pdata[i];
    }
    return NULL;
}

static bool lacks_peak(const struct heap_group *group)
{
    return !group->has_peak;
}

static bool was_changing(const struct heap_group *group)
{
    uint64_t bytes = group->peak.bytes;
    return MAX(bytes, group->held_bytes) - MIN(bytes, group->held_bytes) > bytes / 100;
}

static void check_peaks(const struct notes *notes)
{
    const struct heap_group *group = group_find(notes->heap, lacks_peak);
    if (group)
        note(notes, "heap_without_peak",
             "The heap of %s has no peak: the process did not keep it, as under an older Tacho, "
             "and the recording lacks some of its markers.",
             group->process->name);
    group = group_find(notes->heap, was_changing);
    if (group)
        note(notes, "heap_peak_changing",
             "The heap of %s was changing as it was copied, so the stacks at its peak add up to %s "
             "and not to %s.",
             group->process->name, text_bytes(group->held_bytes).text,
             text_bytes(group->peak.bytes).text);
}

static bool lacks_timeline(const struct heap_group *group)
{
    return !group->timeline;
}

static bool starts_late(const struct heap_group *group)
{
    const struct process *process = group->process;
    return group->timeline && process->events_from_ns > process->start_ns && !process->cut.has_from;
}

static bool lacks_markers(const struct heap_group *group)
{
    return group->timeline && !group->has_all_markers && !starts_late(group);
}

static void check_timelines(const struct notes *notes)
{
    const struct heap_group *group = group_find(notes->heap, lacks_timeline);
    if (group)
        note(notes, "heap_without_timeline",
             "The heap of %s (%s) is not shown over time: its records are older than the history, "
             "or were lost or switched off.",
             group->process->name, heap_group_name(group));
    group = group_find(notes->heap, starts_late);
    if (group)
        note(notes, "heap_timeline_recent",
             "The history of the heap of %s reaches back only to %s. Over time, a stack shows just "
             "the blocks that it allocated since then.",
             group->process->name, text_duration(group->timeline->from_ns).text);
    group = group_find(notes->heap, lacks_markers);
    if (group)
        note(notes, "heap_timeline_gaps",
             "Some heap markers of %s are missing, so a stack's course over time can be too low, "
             "or too high if it lacks a free. The total and the other tables do not use them.",
             group->process->name);
}

struct gap {
    uint64_t bytes;
    const struct process *process;
    const struct resident_reading *reading;
    const char *moment;
};

/* The last reading can be well before the end, and of quite another heap. */
static const char *moment_name(const struct heap_group *group, enum heap_moment moment)
{
    if (moment == HEAP_AT_PEAK)
        return "heap's peak";
    return heap_group_has_end_reading(group) ? "end" : "last reading";
}

/* The largest that is worth a note. */
static struct gap gap_find(const struct heap *heap,
                           uint64_t (*measure)(const struct resident_reading *reading))
{
    struct gap gap = {0};
    for (guint i = 0; i < heap->groups->len; i++) {
        const struct heap_group *group = heap->groups->pdata[i];
        uint64_t least = GAP_MIN_BYTES + heap_peak_margin(&group->peak, &group->allocated);
        for (int moment = 0; moment < HEAP_MOMENT_COUNT; moment++) {
            const struct resident_reading *reading = &group->resident[moment];
            uint64_t bytes = measure(reading);
            double whole = (double)MAX(reading->resident_bytes, reading->heap_bytes);
            if (bytes > MAX(least, gap.bytes) && (double)bytes > GAP_MIN_SHARE * whole)
                gap = (struct gap){bytes, group->process, reading, moment_name(group, moment)};
        }
    }
    return gap;
}

static void check_residence(const struct notes *notes)
{
    struct gap gap = gap_find(notes->heap, resident_unexplained_bytes);
    if (gap.bytes > 0)
        note(
            notes, "heap_unexplained",
            "At the %s, about %s of the %s that %s had resident was anonymous memory outside these "
            "figures. That can be what the allocator keeps after a free or spends on each block, "
            "stacks, static data, or memory from before sampling began or from a parent.",
            gap.moment, text_bytes(gap.bytes).text, text_bytes(gap.reading->resident_bytes).text,
            gap.process->name);
    gap = gap_find(notes->heap, resident_absent_bytes);
    if (gap.bytes > 0)
        note(notes, "heap_not_resident",
             "At the %s, at least %s of the %s that %s had allocated was not resident: those pages "
             "were not touched yet, or were given back or swapped out.",
             gap.moment, text_bytes(gap.bytes).text, text_bytes(gap.reading->heap_bytes).text,
             gap.process->name);
}

void heap_caveats_find(const struct heap *heap,
                       void (*add)(void *state, const char *kind, const char *text), void *state)
{
    struct notes notes = {heap, add, state};
    if (heap->depth >= HEAP_WITH_PEAKS)
        check_peaks(&notes);
    if (heap->depth < HEAP_WITH_TIMELINES)
        return;
    check_timelines(&notes);
    check_residence(&notes);
}
