/* Decides, from one pass that counts, which items the page keeps as they are.
 *
 * If all fit in the budget, all are kept. Otherwise those that touch a window around a spotlight
 * are, and the longest of each class. Either way a zone is kept only with the zones around it.
 */
#pragma once

#include "tool/report/html/timeline/items.h"

/* A thread that the page shows, or the last lane, which stands for all others and has no boxes. */
struct lane {
    uint32_t index;
    const struct thread *thread; /* NULL for the last */
    uint64_t sampled_ns;
    int64_t cell_ns;       /* how much time a box of merged items may start within */
    struct spans *windows; /* in which it keeps everything though other threads may not; or NULL */
};

struct plan {
    const struct item_source *source;
    size_t budget_bytes;
    bool keeps_all;
    GArray *lanes;          /* struct lane, by process and then by thread */
    guint threads_left_out; /* that the last lane stands for */
    struct spans windows;   /* in which every thread keeps everything */
    GArray *window_edges;   /* int64_t: the start and end of each, in order; they do not overlap */
    struct spans *all_windows; /* those and the lanes'; NULL if links are to be sought everywhere */
    int64_t shortest_ns[ITEM_CLASS_COUNT]; /* that is kept anywhere */
    GHashTable *layers[VIEW_COUNT];        /* of all charges */
    uint64_t charge_count;

    uint16_t *lanes_by_thread;
};

/* The pass. NULL on failure. It borrows both arguments. */
struct census *census_take(const struct item_source *source, const GPtrArray *spotlights,
                           GError **error);
void census_free(struct census *census);

/* The budget is for the compressed data, whose size the plan can only estimate. It borrows from the
 * census. */
struct plan *plan_new(const struct census *census, size_t budget_bytes);
void plan_free(struct plan *plan);

static inline struct lane *plan_lane(const struct plan *plan, const struct thread *thread)
{
    return &g_array_index(plan->lanes, struct lane, plan->lanes_by_thread[thread->index]);
}

static inline bool plan_is_in_window(struct plan *plan, const struct item *item)
{
    struct spans *own = plan_lane(plan, item->thread)->windows;
    return plan->keeps_all || spans_first(&plan->windows, item->start_ns, item->end_ns) ||
           (own && spans_first(own, item->start_ns, item->end_ns));
}

static inline bool plan_keeps(struct plan *plan, const struct item *item)
{
    return item->end_ns - item->start_ns >= plan->shortest_ns[item->class] ||
           plan_is_in_window(plan, item);
}

/* Arrays of int64_t, for the edges of stretches of time. */

/* Also drops those that repeat. */
void edges_sort(GArray *edges);

/* How many are at or before the time. */
guint edges_until(const GArray *edges, int64_t time_ns);
