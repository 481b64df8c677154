/* Conversions of samples, stacks and values that several formats share. */
#pragma once

#include <glib.h>

#include "tool/recording/model.h"
#include "tool/recording/read/recording.h"

/* The one sampling period of a recording, for formats that count samples or state an interval. */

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

/* Cuts a stack into places: one for each address, with the calls that were inlined there. */

/* Fills `frames` with the stack's innermost place, from the innermost inlined function to the real
 * one, and moves *stack past it. The first frame identifies the place. Zones are passed over.
 * Returns false at the root. */
bool place_next(const struct stack **stack, GPtrArray *frames);

/* A marker's value as text, for where a format cannot hold it otherwise. */

/* Loses nothing: "0.30000000000000004", "NaN", "0xbeef", "25ns". Not for a null value. Free it
 * with g_free(). */
char *value_text_new(const struct value *value);
