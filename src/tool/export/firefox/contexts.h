/* The format's samples have no context. So each run of samples with the same one becomes a marker,
 * and the viewer can drop the samples outside the markers that match a search. */
#pragma once

#include "tool/export/firefox/markers.h"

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
