/* Says what a thread did within any instance. The caller passes on the events of one pass first. */
#pragma once

#include "tool/analysis/flames.h"
#include "tool/analysis/why/finding.h"

struct thread_times;

/* Of very many, it keeps a random choice. */
struct thread_times *thread_times_new(const struct recording *recording, struct flames *flames,
                                      uint64_t expected_samples);
void thread_times_free(struct thread_times *times);

/* These take any event, as SIGHT_BOTH shows it. */
void thread_times_add_sample(struct thread_times *times, const struct sample_event *sample);
void thread_times_add_marker(struct thread_times *times, const struct marker_event *marker);
void thread_times_add_stretch(struct thread_times *times, const struct fiber_event *stretch);

/* Adds the instance's waits to `*layer`, which it makes if that is NULL, and returns their time.
 * No moment counts twice. */
int64_t thread_times_charge_waits(struct thread_times *times, const struct why_instance *instance,
                                  GHashTable **layer);

struct cpu_samples {
    GHashTable *layer; /* their own weights; NULL while there are none */
    uint64_t count;
    uint64_t weight_ns;
};

void thread_times_charge_cpu(struct thread_times *times, const struct why_instance *instance,
                             struct cpu_samples *samples);
