/* A profile on its way out: what the parts of this folder share. */
#pragma once

#include "tool/analysis/scope.h"
#include "tool/export/firefox/allocations.h"
#include "tool/export/firefox/contexts.h"
#include "tool/export/firefox/samples.h"
#include "tool/export/sample_order.h"

struct firefox_profile {
    struct recording *recording;
    const struct scope *scope;
    int64_t start_ns; /* the part of the recording that the viewer shows */
    int64_t end_ns;

    struct strings strings;
    struct categories categories;
    struct ids ids;
    struct sample_order order;
    struct samples samples;
    struct spool *fiber_samples; /* struct sample_event, as they arrived */
    struct markers markers;
    struct contexts contexts;
    struct allocations allocations;
    struct spool *counters; /* a stream for each site */
};

/* Puts `meta` in the profile. */
void meta_put(struct json *json, const struct firefox_profile *profile);

/* Puts `threads` in the profile, with their samples and markers. */
void threads_put(struct json *json, const struct firefox_profile *profile);

struct spool *counters_new(const struct recording *recording, size_t memory_bytes);
void counters_add(struct spool *counters, const struct counter_event *counter);

/* Puts `counters` in the profile. */
void counters_put(struct json *json, const struct firefox_profile *profile);
