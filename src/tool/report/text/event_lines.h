/* Events as lines of text or of JSON, for `tacho tail`. A line borrows from its event. */
#pragma once

#include "tool/recording/read/recording.h"

#include <stdio.h>

struct event_line {
    const char *kind; /* "zone", "marker", "counter" or "sample" */
    const struct thread *thread;
    const char *name;
    const char *category; /* may be NULL, like each pointer below */
    const char *phase;    /* "start" or "end" for half a marker; a sample's state */
    int64_t start_ns;
    int64_t duration_ns; /* negative for none */
    uint64_t context;
    const struct payload *payload;
    const double *value;
    const struct stack *stack;
};

struct event_line event_line_of_zone(const struct zone_event *zone);
struct event_line event_line_of_marker(const struct marker_event *marker);
struct event_line event_line_of_counter(const struct counter_event *counter);
struct event_line event_line_of_sample(const struct sample_event *sample);

/* When it was over. */
static inline int64_t event_line_end_ns(const struct event_line *line)
{
    return line->start_ns + MAX(line->duration_ns, 0);
}

void event_line_print(const struct event_line *line, uint64_t start_unix_ns, FILE *stream);
void event_line_write(const struct event_line *line, uint64_t start_unix_ns, FILE *stream);
