/* What one process did over some time, as sums. Both the metrics and the tables are made of these.
 */
#pragma once

#include <glib.h>

#include "tool/recording/model.h"
#include "tool/recording/read/recording.h"

enum {
    FINE_STEP_BITS = 3, /* the middle of a bucket is within 6.3% of all that it holds; stored */
    FINE_BUCKETS = 46 << FINE_STEP_BITS, /* the last holds all from three days up */
    COARSE_BUCKETS = 20,
    KEPT_SLOWEST = 3,
};

/* The upper bound of each coarse bucket, in the round numbers that alerts are written in. */
extern const uint64_t COARSE_BOUNDS_NS[COARSE_BUCKETS];

struct stack_sum {
    uint64_t id;
    uint64_t samples;
    uint64_t weight_ns;
};

struct slow_instance {
    uint64_t start_unix_ns;
    uint64_t duration_ns; /* 0 if there is none */
    uint64_t context;
    char thread[64];
};

/* Of the calls that were recorded, or of all if the zone has a histogram. */
struct durations {
    uint64_t sum_ns;
    uint64_t fine[FINE_BUCKETS];
    uint64_t coarse[COARSE_BUCKETS];
    struct slow_instance slowest[KEPT_SLOWEST];
};

struct zone_sum {
    uint64_t calls;
    uint64_t total_ns;
    uint64_t max_ns;
    struct durations *durations; /* may be NULL */
};

struct interval {
    uint64_t process_id;
    uint32_t pid;
    uint32_t rate_hz;
    GTree *labels;
    uint64_t start_unix_ns;
    uint64_t end_unix_ns;

    uint64_t cpu_ns;
    GHashTable *stacks; /* struct stack_sum, by its id */
    GHashTable *zones;  /* struct zone_sum, by name */
    uint64_t loss[LOSS_CAUSE_COUNT];
};

struct interval *interval_new(const struct process *process, GTree *labels, uint64_t start_unix_ns,
                              uint64_t end_unix_ns);
void interval_free(struct interval *interval);

/* Each makes the sum if it is new. */
struct stack_sum *interval_stack(struct interval *interval, uint64_t id);
struct zone_sum *interval_zone(struct interval *interval, const char *name);

void zone_sum_add_calls(struct zone_sum *zone, uint64_t duration_ns, uint64_t calls);
void zone_sum_add_instance(struct zone_sum *zone, const struct slow_instance *instance);

static inline bool zone_sum_wants_instance(const struct zone_sum *zone, uint64_t duration_ns)
{
    return !zone->durations || duration_ns > zone->durations->slowest[KEPT_SLOWEST - 1].duration_ns;
}

/* `later` is of the same process. */
void interval_add(struct interval *interval, const struct interval *later);

/* Turns a recording into intervals. */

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

/* Call before a new ring consumer continues from a saved baseline. */
void baseline_forget_consumer(GHashTable *baseline);

/* A name for some text that is the same on every machine. `seed` may be an earlier one. Stored. */
uint64_t text_id(uint64_t seed, const char *text);
