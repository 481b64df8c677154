#include "tool/analysis/duration_stacks.h"

enum {
    BRIEF_MAX_NS = 1 << 19,
    BRIEF_USUAL_NS = 1 << 17, /* just over WHY_SAMPLE_COST_NS; less takes evidence */
    BRIEF_MIN_NS = 1 << 13,
    EVIDENT_SAMPLES = 200,
    ENOUGH_SAMPLES = 10, /* to stand for more than their own weight */
};

static const double EXCESS_SHARE = 0.25; /* of the room */

/* The instances of one bar whose room is in one bar too. */
struct room_cell {
    uint64_t room_ns;
    struct cpu_samples samples;
};

struct duration_stacks *duration_stacks_new(void)
{
    return g_new0(struct duration_stacks, 1);
}

static void cells_clear(struct duration_stacks *stacks)
{
    for (unsigned bar = 0; bar < BARS; bar++) {
        for (unsigned room = 0; stacks->cells[bar] && room <= bar; room++)
            g_clear_pointer(&stacks->cells[bar][room].samples.layer, g_hash_table_destroy);
        g_clear_pointer(&stacks->cells[bar], g_free);
    }
}

void duration_stacks_free(struct duration_stacks *stacks)
{
    cells_clear(stacks);
    for (unsigned bar = 0; bar < BARS; bar++)
        g_clear_pointer(&stacks->bars[bar].layer, g_hash_table_destroy);
    g_clear_pointer(&stacks->brief.layer, g_hash_table_destroy);
    g_free(stacks);
}

void duration_stacks_add(struct duration_stacks *stacks, struct thread_times *times,
                         const struct why_instance *instance)
{
    unsigned bar = bar_of(instance->duration_ns);
    int64_t room_ns = instance->duration_ns -
                      thread_times_charge_waits(times, instance, &stacks->bars[bar].layer);
    if (!stacks->cells[bar])
        stacks->cells[bar] = g_new0(struct room_cell, bar + 1);
    struct room_cell *cell = &stacks->cells[bar][bar_of(room_ns)];
    cell->room_ns += room_ns;
    thread_times_charge_cpu(times, instance, &cell->samples);
}

/* Adds the samples' stacks with `total_ns` among them, to the nanosecond. */
static void layer_add_share(GHashTable *layer, const struct cpu_samples *samples, uint64_t total_ns)
{
    if (total_ns == 0)
        return;
    uint32_t node;
    uint64_t weight_ns;
    uint64_t seen_ns = 0;
    uint64_t given_ns = 0;
    LAYER_EACH(samples->layer, node, weight_ns) {
        seen_ns += weight_ns;
        uint64_t due_ns = (uint64_t)((unsigned __int128)total_ns * seen_ns / samples->weight_ns);
        layer_add(layer, node, due_ns - given_ns);
        given_ns = due_ns;
    }
}

/* All cells whose room is in the range. It has stacks if it is given a layer for them. */
static struct room_cell cells_sum(const struct duration_stacks *stacks, int64_t from_ns,
                                  int64_t to_ns, GHashTable *layer)
{
    struct room_cell sum = {.samples.layer = layer};
    for (unsigned bar = 0; bar < BARS; bar++) {
        for (unsigned room = bar_of(from_ns);
             stacks->cells[bar] && room <= bar && room < bar_of(to_ns); room++) {
            const struct room_cell *cell = &stacks->cells[bar][room];
            sum.room_ns += cell->room_ns;
            sum.samples.count += cell->samples.count;
            sum.samples.weight_ns += cell->samples.weight_ns;
            if (layer)
                layer_add_share(layer, &cell->samples, cell->samples.weight_ns);
        }
    }
    return sum;
}

/* Whether it has more samples than its own time and chance account for. */
static bool has_excess(struct room_cell cell)
{
    double room_ns = (double)cell.room_ns;
    double period_ns = (double)cell.samples.weight_ns / (double)MAX(cell.samples.count, 1);
    return (double)cell.samples.weight_ns - room_ns >
           MAX(EXCESS_SHARE * room_ns, 2 * sqrt(room_ns * period_ns));
}

/* The end of the highest doubling that sampling has moved instances into. */
static int64_t find_brief_limit(const struct duration_stacks *stacks)
{
    int64_t limit_ns = BRIEF_MAX_NS;
    while (limit_ns > BRIEF_MIN_NS &&
           !has_excess(cells_sum(stacks, limit_ns / 2, limit_ns, NULL)) &&
           (limit_ns > BRIEF_USUAL_NS ||
            cells_sum(stacks, 0, limit_ns / 2, NULL).samples.count >= EVIDENT_SAMPLES))
        limit_ns /= 2;
    return limit_ns;
}

/* Samples stand for their weight, and for three standard errors more if there are enough. */
static uint64_t supported_ns(const struct cpu_samples *samples)
{
    double error = samples->count >= ENOUGH_SAMPLES ? 3 / sqrt((double)samples->count) : 0;
    return (uint64_t)((double)samples->weight_ns * (1 + error));
}

uint32_t flames_not_sampled(struct flames *flames)
{
    return flames_child(flames, 0, flames_name(flames, "[not sampled]", FLAME_GAP));
}

/* `next` is a bar longer, and may be NULL. Samples that it has no room for are of instances that
 * their cost took across the edge. */
static void fill_room(struct sampled_time *time, const struct room_cell *cell,
                      const struct room_cell *next, struct flames *flames)
{
    if (cell->room_ns == 0)
        return;
    time->layer = time->layer ?: layer_new();
    time->cpu_samples += cell->samples.count;
    uint64_t own_ns = MIN(cell->room_ns, supported_ns(&cell->samples));
    layer_add_share(time->layer, &cell->samples, own_ns);
    uint64_t left_ns = cell->room_ns - own_ns;
    if (next && has_excess(*next)) {
        uint64_t moved_ns = MIN(left_ns, next->samples.weight_ns - next->room_ns);
        layer_add_share(time->layer, &next->samples, moved_ns);
        left_ns -= moved_ns;
    }
    layer_add(time->layer, flames_not_sampled(flames), left_ns);
}

void duration_stacks_finish(struct duration_stacks *stacks, struct flames *flames)
{
    stacks->brief_under_ns = find_brief_limit(stacks);
    g_autoptr(GHashTable) layer = layer_new();
    struct room_cell brief = cells_sum(stacks, 0, stacks->brief_under_ns, layer);
    fill_room(&stacks->brief, &brief, NULL, flames);
    for (unsigned bar = 0; bar < BARS; bar++) {
        const struct room_cell *above = bar + 1 < BARS ? stacks->cells[bar + 1] : NULL;
        for (unsigned room = 0; stacks->cells[bar] && room <= bar; room++) {
            const struct room_cell *cell = &stacks->cells[bar][room];
            if (room < bar_of(stacks->brief_under_ns))
                stacks->brief_ns[bar] += cell->room_ns;
            else
                fill_room(&stacks->bars[bar], cell, above ? &above[room + 1] : NULL, flames);
        }
    }
    cells_clear(stacks);
}
