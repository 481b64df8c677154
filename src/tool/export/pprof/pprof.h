/* Adds recordings to a profile that is being written. */
#pragma once

#include "tool/analysis/stack_views.h"
#include "tool/export/pprof/writer.h"

struct pprof *pprof_begin_view(FILE *stream, const struct stack_view *view, uint64_t period_ns,
                               uint64_t start_unix_ns, int64_t duration_ns);

/* Raises *count if there was anything to add. */
bool pprof_add_recording(struct pprof *pprof, struct recording *recording,
                         const struct scope *scope, const struct stack_view *view, uint64_t *count,
                         GError **error);
