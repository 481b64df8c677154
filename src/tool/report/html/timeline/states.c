#include "tool/report/html/timeline/states.h"

#include "tool/analysis/why/intervals.h"

/* Ticks make samples come early or late by up to this share of their weight. */
#define JITTER 0.35F

struct settling {
    GArray *waits; /* struct claim, in order, and none overlapping */
    guint next_wait;
    GArray *free; /* struct span: the time without a wait since the last sample */
    GArray *cpu;  /* struct box */
    int64_t now_ns;
    int64_t period_ns;
};

/* Returns the sum of `free`. */
static int64_t find_free_time(struct settling *settling, int64_t to_ns)
{
    int64_t free_ns = 0;
    g_array_set_size(settling->free, 0);
    while (settling->now_ns < to_ns) {
        const struct claim *wait =
            settling->next_wait < settling->waits->len
                ? &g_array_index(settling->waits, struct claim, settling->next_wait)
                : NULL;
        if (wait && wait->start_ns <= settling->now_ns) {
            settling->now_ns = MAX(settling->now_ns, wait->end_ns);
            settling->next_wait++;
            continue;
        }
        struct span piece = {.start_ns = settling->now_ns,
                             .end_ns = wait ? MIN(wait->start_ns, to_ns) : to_ns};
        g_array_append_val(settling->free, piece);
        free_ns += piece.end_ns - piece.start_ns;
        settling->now_ns = piece.end_ns;
    }
    return free_ns;
}

static float length_of(const struct box *box)
{
    return (float)(box->end_ns - box->start_ns);
}

static bool are_alike(const struct box *a, const struct box *b)
{
    float lower = MIN(MIN(a->fill, b->fill), 1);
    float higher = MIN(MAX(a->fill, b->fill), 1);
    return a->details == 0 && b->details == 0 && higher - lower <= JITTER * higher;
}

static void cpu_append(GArray *cpu, struct box box)
{
    struct box *last = cpu->len > 0 ? &g_array_index(cpu, struct box, cpu->len - 1) : NULL;
    if (!last || last->end_ns != box.start_ns || !are_alike(last, &box)) {
        g_array_append_val(cpu, box);
        return;
    }
    float cpu_ns = last->fill * length_of(last) + box.fill * length_of(&box);
    last->end_ns = box.end_ns;
    last->fill = cpu_ns / length_of(last);
}

/* Gives the last `extent_ns` of the free time to the sample. */
static void take_free_time(struct settling *settling, struct box sample, int64_t free_ns,
                           int64_t extent_ns)
{
    sample.fill *= length_of(&sample) / (float)MAX(extent_ns, 1);
    sample.count = sample.details ? sample.count : 1;
    int64_t skipped_ns = free_ns - extent_ns;
    for (guint i = 0; i < settling->free->len; i++) {
        const struct span *piece = &g_array_index(settling->free, struct span, i);
        struct box box = sample;
        box.start_ns = piece->start_ns + MAX(skipped_ns, 0);
        box.end_ns = piece->end_ns;
        skipped_ns -= piece->end_ns - piece->start_ns;
        if (i + 1 < settling->free->len) {
            box.count = 1;
            box.details = 0;
        }
        if (box.start_ns < box.end_ns)
            cpu_append(settling->cpu, box);
    }
}

/* If the sample explains most of the time since the one before, the thread ran throughout. */
static void spread_sample(struct settling *settling, const struct box *sample)
{
    int64_t free_ns = find_free_time(settling, sample->end_ns);
    int64_t extent_ns = sample->end_ns - sample->start_ns;
    int64_t slack_ns = MAX(extent_ns / MAX(sample->count, 1), settling->period_ns);
    take_free_time(settling, *sample, free_ns,
                   free_ns <= extent_ns + slack_ns ? free_ns : extent_ns);
}

/* No sample tells of a thread's last period, and a brief thread may have none at all. */
static void spread_rest(struct settling *settling, struct boxes *boxes, const struct lane *lane,
                        int64_t end_ns)
{
    int64_t free_ns = find_free_time(settling, end_ns);
    uint64_t counted_ns = lane->sampled_ns > 0 ? (uint64_t)free_ns : lane->thread->cpu_ns;
    if (free_ns == 0 || free_ns > 2 * settling->period_ns || counted_ns < (uint64_t)free_ns / 2)
        return;
    struct box rest = {end_ns - (int64_t)MIN(counted_ns, (uint64_t)free_ns), end_ns,
                       boxes_state_label(boxes, STATE_CPU), .fill = 1};
    take_free_time(settling, rest, free_ns, free_ns);
}

static int compare_ends(const void *left, const void *right)
{
    const struct box *a = left;
    const struct box *b = right;
    return (a->end_ns > b->end_ns) - (a->end_ns < b->end_ns);
}

static GArray *waits_settle(const GArray *recorded)
{
    g_autoptr(GArray) claims = g_array_new(false, false, sizeof(struct claim));
    for (guint i = 0; i < recorded->len; i++) {
        const struct box *box = &g_array_index(recorded, struct box, i);
        struct claim claim = {box->start_ns, box->end_ns, box, box->rank};
        if (box->rank != RANK_CPU)
            g_array_append_val(claims, claim);
    }
    return claims_settle(claims);
}

/* Runnable time that several polls found is one box. */
static void waits_append(GArray *settled, const GArray *waits)
{
    struct box *last = NULL;
    for (guint i = 0; i < waits->len; i++) {
        const struct claim *claim = &g_array_index(waits, struct claim, i);
        struct box box = *(const struct box *)claim->item;
        box.start_ns = claim->start_ns;
        box.end_ns = claim->end_ns;
        if (last && last->end_ns == box.start_ns && last->label == box.label &&
            last->details == box.details && box.rank == RANK_SCHEDULER && last->rank == box.rank) {
            last->end_ns = box.end_ns;
            continue;
        }
        g_array_append_val(settled, box);
        last = &g_array_index(settled, struct box, settled->len - 1);
    }
}

void states_settle(struct boxes *boxes, const struct plan *plan, const struct lane *lane)
{
    const struct thread *thread = lane->thread;
    GArray *states = boxes_of(boxes, lane->index, TRACK_STATES);
    g_array_sort(states, compare_ends);
    g_autoptr(GArray) waits = waits_settle(states);
    g_autoptr(GArray) free_time = g_array_new(false, false, sizeof(struct span));
    g_autoptr(GArray) settled = g_array_new(false, false, sizeof(struct box));
    struct settling settling = {.waits = waits,
                                .free = free_time,
                                .cpu = settled,
                                .now_ns = MAX(thread->start_ns, plan->source->from_ns),
                                .period_ns = thread_period_ns(thread)};
    for (guint i = 0; i < states->len; i++) {
        if (g_array_index(states, struct box, i).rank == RANK_CPU)
            spread_sample(&settling, &g_array_index(states, struct box, i));
    }
    if (thread->process->lowest_rate_hz > 0)
        spread_rest(&settling, boxes, lane, MIN(thread->end_ns, plan->source->to_ns));
    waits_append(settled, waits);
    g_array_set_size(states, 0);
    g_array_append_vals(states, settled->data, settled->len);
}
