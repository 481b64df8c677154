/* Each thread's table of markers: zones, markers, contexts, and warnings about the recording. */
#pragma once

#include "tool/export/firefox/categories.h"
#include "tool/export/firefox/ids.h"
#include "tool/export/firefox/payloads.h"
#include "tool/export/firefox/schemas.h"

struct markers {
    struct spool *rows; /* a stream for each thread */
    struct payloads payloads;
    struct schemas schemas;
    struct site_strings *site_strings; /* by site */
    struct strings *strings;
    const struct ids *ids;
    int32_t warning_category;
};

struct markers markers_new(const struct recording *recording, struct strings *strings,
                           const struct categories *categories, const struct ids *ids,
                           size_t memory_bytes);
void markers_clear(struct markers *markers);

void markers_add_zone(struct markers *markers, const struct zone_event *zone);
void markers_add_marker(struct markers *markers, const struct marker_event *marker);
/* On the fiber, and while it runs on its carrier too if `shows_carrier`. */
void markers_add_fiber(struct markers *markers, const struct fiber_event *stretch,
                       bool shows_carrier);
void markers_add_context(struct markers *markers, const struct thread *thread, int64_t start_ns,
                         int64_t end_ns, uint64_t context);
void markers_add_warning(struct markers *markers, const struct thread *thread, int64_t time_ns,
                         const char *text);

/* Ends the open payload, which is of one of the viewer's own types, and adds its row. */
void markers_end_native(struct markers *markers, const struct marker_event *marker,
                        const char *name);

/* Puts `markers` in a thread's object. */
void markers_put(struct json *json, const struct markers *markers, const struct thread *thread);

/* The format's samples have no context. So each run of samples with the same one becomes a marker,
 * and the viewer can drop the samples outside the markers that match a search. */

struct contexts {
    struct context_run *runs; /* by thread */
    uint32_t thread_count;
};

struct contexts contexts_new(const struct recording *recording);
void contexts_clear(struct contexts *contexts);

void contexts_add(struct contexts *contexts, struct markers *markers,
                  const struct sample_event *sample);

/* Call once, after the last sample. */
void contexts_finish(struct contexts *contexts, struct markers *markers);
