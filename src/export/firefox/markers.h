/* Each thread's table of markers: zones, marks, and warnings about the recording. */
#pragma once

#include "export/firefox/categories.h"

struct markers {
    struct spool *rows;                /* a stream for each thread */
    struct site_strings *site_strings; /* by site */
    struct strings *strings;
    int32_t warning_category;
};

struct markers markers_new(const struct recording *recording, struct strings *strings,
                           const struct categories *categories, size_t memory_bytes);
void markers_clear(struct markers *markers);

void markers_add_zone(struct markers *markers, const struct zone_event *zone);
void markers_add_mark(struct markers *markers, const struct marker_event *mark);
void markers_add_warning(struct markers *markers, const struct thread *thread, int64_t time_ns,
                         const char *text);

/* Puts `markers` in a thread's object. */
void markers_put(struct json *json, const struct markers *markers, const struct thread *thread);

/* Puts `markerSchema` in the profile's `meta`. */
void markers_put_schemas(struct json *json);
