/* Finds the markers, and the values of markers and zones, that go with being slow. */
#pragma once

#include "tool/analysis/why/finding.h"

struct correlation_set;

/* The correlations' texts go into `texts`. */
struct correlation_set *correlations_new(GStringChunk *texts);
void correlations_free(struct correlation_set *set);

void correlations_add_marker(struct correlation_set *set, const struct why_instance *instance,
                             const char *name);
void correlations_add_values(struct correlation_set *set, const struct why_instance *instance,
                             const char *name, const struct payload *payload);

/* Adds the finding's correlations. Returns false, and adds none, if there were too many values to
 * keep. */
bool correlations_rank(struct correlation_set *set, struct why_finding *finding);
