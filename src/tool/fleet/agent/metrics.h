/* The series of /metrics. Processes with equal labels share theirs, so the counters go on through
 * restarts, and their number does not grow with that of the processes. */
#pragma once

#include "tool/fleet/figures.h"
#include "tool/fleet/interval.h"

#define METRICS_TYPE "a{s" FIGURES_TYPE "}"

/* `saved` may be NULL. */
struct metrics *metrics_new(GVariant *saved);
void metrics_free(struct metrics *metrics);

/* Also forgets the labels that no process has had for long. The value is floating. */
GVariant *metrics_save(struct metrics *metrics);

void metrics_add_interval(struct metrics *metrics, const struct interval *interval);

/* The values are stored. */
enum incident_count {
    COUNT_CRASH = 'x',
    COUNT_SNAPSHOT = 's',
    COUNT_MISSED_EXIT = 'm',
};

void metrics_add_incident(struct metrics *metrics, GTree *labels, enum incident_count count);

/* The levels of one live process. */
struct levels {
    GTree *labels;
    GHashTable *by_name; /* a double for each gauge and counter */
    double resident_bytes;
};

/* Appends Prometheus's text format. `live` is an array of pointers to struct levels. */
void metrics_print(struct metrics *metrics, const GPtrArray *live, GString *text);

/* Appends a metric that has no labels. Its name says whether it is a counter. */
void metric_print(GString *text, const char *name, const char *help, uint64_t value);
