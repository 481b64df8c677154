#include "tool/analysis/why/intervals.h"

#include "tool/analysis/timed_calls.h"

enum {
    INTERVALS_MAX = 1000000,
    SPREAD_MAX = 1000,      /* instants that one heavy sample becomes */
    LONG_CALL_NS = 8000000, /* a lighter sample may be an ordinary tick */
    SLOWEST_RATE_HZ = 100,
};

struct track {
    GArray *waits; /* either may be NULL */
    GArray *cpu;
};

struct intervals {
    const struct recording *recording;
    struct spans *windows;
    GStringChunk *texts;
    struct track *tracks; /* by thread index */
    GPtrArray *threads;
    guint count;
    bool is_cut_short;
};

int64_t thread_period_ns(const struct thread *thread)
{
    return MAX(1000000000 / (thread->process->lowest_rate_hz ?: SLOWEST_RATE_HZ), 1);
}

struct intervals *intervals_new(const struct recording *recording, struct spans *windows,
                                GStringChunk *texts)
{
    struct intervals intervals = {.recording = recording,
                                  .windows = windows,
                                  .texts = texts,
                                  .tracks = g_new0(struct track, recording->threads->len),
                                  .threads = g_ptr_array_new()};
    return g_memdup2(&intervals, sizeof intervals);
}

void intervals_free(struct intervals *intervals)
{
    for (guint i = 0; i < intervals->threads->len; i++) {
        const struct thread *thread = intervals->threads->pdata[i];
        g_array_unref(intervals->tracks[thread->index].waits);
        g_array_unref(intervals->tracks[thread->index].cpu);
    }
    g_ptr_array_unref(intervals->threads);
    g_free(intervals->tracks);
    g_free(intervals);
}

static void add(struct intervals *intervals, const struct thread *thread, struct interval interval,
                const struct why_part *part)
{
    if (intervals->count == INTERVALS_MAX) {
        intervals->is_cut_short = true;
        return;
    }
    intervals->count++;
    struct track *track = &intervals->tracks[thread->index];
    if (!track->waits) {
        track->waits = g_array_new(false, false, sizeof interval);
        track->cpu = g_array_new(false, false, sizeof interval);
        g_ptr_array_add(intervals->threads, (void *)thread);
    }
    interval.stack = part->stack;
    interval.call = part->call;
    interval.kind = part->kind;
    interval.source = part->source;
    g_array_append_val(part->source == SOURCE_CPU_SAMPLE ? track->cpu : track->waits, interval);
}

bool part_of_marker(const struct marker_event *marker, GStringChunk *texts, struct why_part *part)
{
    enum call_kind kind;
    if (!call_kind_of(marker, &kind) || kind == CALL_LOOP_BUSY)
        return false;
    const struct value *call = &marker->payload.values[CALL_FIELD_CALL];
    *part = (struct why_part){.kind = why_kind_of_call(kind, marker->stack),
                              .source = SOURCE_TIMED_CALL,
                              .stack = marker->stack,
                              .call = call->kind == TACHO_VALUE_TEXT
                                          ? g_string_chunk_insert_const(texts, call->text)
                                          : NULL};
    return true;
}

void intervals_add_marker(struct intervals *intervals, const struct marker_event *marker)
{
    int64_t end_ns = marker->start_ns + marker->duration_ns;
    struct why_part part;
    if (marker->duration_ns > 0 && spans_first(intervals->windows, marker->start_ns, end_ns) &&
        part_of_marker(marker, intervals->texts, &part))
        add(intervals, marker->carrier ?: marker->thread,
            (struct interval){
                .start_ns = marker->start_ns, .end_ns = end_ns, .context = marker->context},
            &part);
}

void intervals_add_sample(struct intervals *intervals, const struct sample_event *sample)
{
    const struct thread *thread = sample->carrier ?: sample->thread;
    int64_t weight_ns = (int64_t)MIN(sample->weight_ns, INT64_MAX / INTERVALS_MAX / 2);
    struct interval interval = {sample->time_ns, sample->time_ns, .context = sample->context};
    if (sample->state != SAMPLE_CPU) {
        interval.end_ns += weight_ns;
        if (weight_ns > 0 && spans_first(intervals->windows, interval.start_ns, interval.end_ns)) {
            struct why_part part = part_of_sample(sample);
            add(intervals, thread, interval, &part);
        }
        return;
    }
    if (!spans_first(intervals->windows, sample->time_ns - weight_ns, sample->time_ns))
        return;
    struct why_part part = part_of_sample(sample);
    interval.weight_ns = weight_ns;
    add(intervals, thread, interval, &part);
}

static int compare_starts(const void *left, const void *right)
{
    const struct interval *a = left;
    const struct interval *b = right;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static int rank_of(const struct interval *wait)
{
    if (wait->kind == WHY_STOPPED)
        return 0;
    return wait->source == SOURCE_SCHEDULER ? 1 : wait->source == SOURCE_TIMED_CALL ? 2 : 3;
}

static GArray *waits_flatten(const GArray *waits)
{
    g_autoptr(GArray) claims = g_array_sized_new(false, false, sizeof(struct claim), waits->len);
    for (guint i = 0; i < waits->len; i++) {
        const struct interval *wait = &g_array_index(waits, struct interval, i);
        struct claim claim = {wait->start_ns, wait->end_ns, wait, rank_of(wait)};
        g_array_append_val(claims, claim);
    }
    g_autoptr(GArray) settled = claims_settle(claims);
    GArray *flat = g_array_sized_new(false, false, sizeof(struct interval), settled->len);
    for (guint i = 0; i < settled->len; i++) {
        const struct claim *claim = &g_array_index(settled, struct claim, i);
        struct interval wait = *(const struct interval *)claim->item;
        wait.start_ns = claim->start_ns;
        wait.end_ns = claim->end_ns;
        g_array_append_val(flat, wait);
    }
    return flat;
}

/* How long a call lasted that ran for the sample's weight, and was preempted in between. */
static int64_t call_extent_ns(const struct intervals *intervals, const struct thread *thread,
                              const struct interval *sample)
{
    int64_t extent_ns = sample->weight_ns;
    if (extent_ns < LONG_CALL_NS || extent_ns < 2 * thread_period_ns(thread))
        return extent_ns;
    struct interval_range earlier = intervals_waits(intervals, thread, INT64_MIN, sample->end_ns);
    for (const struct interval *wait = earlier.end; wait != earlier.first;) {
        if ((--wait)->end_ns <= sample->end_ns - extent_ns || earlier.end - wait > SPREAD_MAX)
            break;
        if (wait->kind == WHY_RUNNABLE)
            extent_ns += MIN(wait->end_ns, sample->end_ns) - wait->start_ns;
    }
    return extent_ns;
}

static bool was_waiting(const struct intervals *intervals, const struct thread *thread,
                        int64_t time_ns)
{
    struct interval_range waits = intervals_waits(intervals, thread, time_ns, time_ns + 1);
    return waits.first < waits.end && waits.first->kind != WHY_RUNNABLE &&
           waits.first->kind != WHY_FAULT;
}

/* Time in the kernel is sampled on return, as one heavy sample. It becomes one for each period
 * that the call lasted, back in time. A tick's weight can also be for time before the thread slept,
 * so the spreading stops at a wait. */
static void samples_spread(struct intervals *intervals, const struct thread *thread)
{
    struct track *track = &intervals->tracks[thread->index];
    g_autoptr(GArray) samples = track->cpu;
    track->cpu = g_array_new(false, false, sizeof(struct interval));
    intervals->count -= samples->len;
    int64_t period_ns = thread_period_ns(thread);
    for (guint i = 0; i < samples->len; i++) {
        struct interval sample = g_array_index(samples, struct interval, i);
        struct why_part part = interval_part(&sample);
        int64_t extent_ns = call_extent_ns(intervals, thread, &sample);
        int64_t count = CLAMP((extent_ns + period_ns / 2) / period_ns, 1, SPREAD_MAX);
        sample.weight_ns = extent_ns / count;
        do {
            if (spans_first(intervals->windows, sample.start_ns, sample.end_ns))
                add(intervals, thread, sample, &part);
            sample.end_ns = sample.start_ns -= sample.weight_ns;
        } while (--count > 0 && !was_waiting(intervals, thread, sample.start_ns));
    }
}

bool intervals_finish(struct intervals *intervals)
{
    for (guint i = 0; i < intervals->threads->len; i++) {
        const struct thread *thread = intervals->threads->pdata[i];
        struct track *track = &intervals->tracks[thread->index];
        g_autoptr(GArray) overlapping = track->waits;
        track->waits = waits_flatten(overlapping);
        samples_spread(intervals, thread);
        g_array_sort(track->cpu, compare_starts);
    }
    return !intervals->is_cut_short;
}

const GPtrArray *intervals_threads(const struct intervals *intervals)
{
    return intervals->threads;
}

/* The first for which `end_ns`, or else `start_ns`, is past the time. */
static const struct interval *first_past(const GArray *array, int64_t time_ns, bool by_end)
{
    const struct interval *all = (const struct interval *)array->data;
    guint low = 0;
    for (guint high = array->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if ((by_end ? all[middle].end_ns : all[middle].start_ns) > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return all + low;
}

static struct interval_range range_of(const GArray *array, int64_t from_ns, int64_t to_ns)
{
    if (!array || array->len == 0)
        return (struct interval_range){0};
    return (struct interval_range){first_past(array, from_ns, true),
                                   first_past(array, to_ns, false)};
}

struct interval_range intervals_waits(const struct intervals *intervals,
                                      const struct thread *thread, int64_t from_ns, int64_t to_ns)
{
    return range_of(intervals->tracks[thread->index].waits, from_ns, to_ns - 1);
}

struct interval_range intervals_cpu(const struct intervals *intervals, const struct thread *thread,
                                    int64_t from_ns, int64_t to_ns)
{
    return range_of(intervals->tracks[thread->index].cpu, from_ns, to_ns);
}

bool call_awaits_input(const char *call)
{
    static const char *const WORDS[] = {"read", "recv", "poll", "select", "accept", "get"};
    for (size_t i = 0; call && i < G_N_ELEMENTS(WORDS); i++) {
        if (strstr(call, WORDS[i]))
            return !strstr(call, "pread");
    }
    return !call;
}
