/* Turns a recording into intervals. */
#pragma once

#include "tool/fleet/interval.h"
#include "tool/recording/read/recording.h"

/* Where a recording's events go. */
struct summing {
    void *state;
    /* NULL leaves the event out. */
    struct interval *(*interval_at)(void *state, const struct process *process, int64_t time_ns);
    /* Told of each stack that an interval gains. May be NULL. */
    void (*stack)(void *state, const struct interval *interval, uint64_t id,
                  const struct stack *stack);
    /* The readings of gauges, counters and resident memory. May be NULL. */
    void (*level)(void *state, const struct counter_event *counter);
};

/* Adds the samples and the recorded zones. */
bool sum_events(struct recording *recording, const struct summing *summing, GError **error);

/* Adds what the running totals of processes have gained over `baselines`, which are figures by
 * process index, and raises those. Each gain goes to the interval at its process's end, which must
 * exist. */
void sum_totals(const struct recording *recording, const struct summing *summing,
                GHashTable *const *baselines);

/* For a baseline that a new consumer goes on from. */
void baseline_forget_consumer(GHashTable *baseline);

/* A name for some text that is the same on every machine. `seed` may be an earlier one. Stored. */
uint64_t text_id(uint64_t seed, const char *text);
