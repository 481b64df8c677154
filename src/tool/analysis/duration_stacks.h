/* Divides the time of a zone's instances among stacks, for each bar of their histogram.
 *
 * A bar's total is the recorded time of its instances. Waits take what they overlap. The rest is
 * the instances' room, which CPU samples share as far as there are samples to stand for it.
 *
 * Taking a sample lengthens its instance by an amount that is not recorded and varies tenfold. So a
 * brief instance with a sample lands in a higher bar, and nothing tells which bar it left. The
 * limit below which that happens shows in the recording, as more samples than there is room for.
 * All instances with less room than that are "brief", and have their stacks in common.
 */
#pragma once

#include "tool/analysis/duration_bars.h"
#include "tool/analysis/thread_times.h"

/* Time by stack, with flames_not_sampled() for what has none. */
struct sampled_time {
    GHashTable *layer; /* NULL if there is no time */
    uint64_t cpu_samples;
};

struct duration_stacks {
    struct sampled_time bars[BARS]; /* without brief_ns */
    uint64_t brief_ns[BARS];        /* the room of the bar's brief instances */
    struct sampled_time brief;      /* of all that */
    int64_t brief_under_ns;

    struct room_cell *cells[BARS]; /* until it is finished */
};

struct duration_stacks *duration_stacks_new(void);
void duration_stacks_free(struct duration_stacks *stacks);

/* Call once `times` has all events. */
void duration_stacks_add(struct duration_stacks *stacks, struct thread_times *times,
                         const struct why_instance *instance);

/* Sets the members, after the last instance. */
void duration_stacks_finish(struct duration_stacks *stacks, struct flames *flames);

uint32_t flames_not_sampled(struct flames *flames);
