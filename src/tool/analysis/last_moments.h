/* What each thread was inside when its process died, or when the recording last saw it. */
#pragma once

#include "tool/analysis/scope.h"

struct pending_call {
    const struct site *site;
    int64_t duration_ns;
};

struct last_moment {
    const struct thread *thread;
    GArray *open_calls;         /* struct pending_call, outermost first; NULL for none */
    struct sample_event sample; /* its last, by preference with frames; no stack if it has none */
};

/* Returns an array of struct last_moment, to be filled and then ranked. */
GArray *last_moments_new(const struct recording *recording);
void last_moments_add_zone(GArray *moments, const struct zone_event *zone);
void last_moments_add_sample(GArray *moments, const struct sample_event *sample);

/* Keeps the scope's threads that had not ended, in processes that did not end cleanly. The dead
 * come first, then threads that were inside a zone, then those that ran last. */
void last_moments_rank(GArray *moments, const struct scope *scope);

/* The fault that the thread took, or the fiber's carrier; NULL if none. */
const struct crash *last_moment_crash(const struct last_moment *moment);

/* Whether its process was killed without recording its end, so that the time of death is unknown.
 */
bool last_moment_is_undated(const struct last_moment *moment);

/* Appends "request (1.20 s) > parse (3.00 ms)". */
void last_moment_append_zones(GString *text, const struct last_moment *moment);
