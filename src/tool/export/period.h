/* The one sampling period of a recording, for formats that count samples or state an interval. */
#pragma once

#include "tool/recording/read/recording.h"

/* That of the fastest process; 1 ms if none was sampled. */
uint64_t sampling_period_ns(const struct recording *recording);

/* Samples differ in weight, so a format that only counts them gets each once for every period that
 * it stands for. What is left over is carried to the thread's next sample. */
struct period_counter {
    uint64_t period_ns;
    uint64_t *carried_ns; /* by thread */
    uint64_t copies_left;
    struct recording *recording;
};

struct period_counter period_counter_new(struct recording *recording);
void period_counter_clear(struct period_counter *counter);

/* How often to write the sample; perhaps 0. */
uint64_t period_counter_add(struct period_counter *counter, const struct sample_event *sample);
