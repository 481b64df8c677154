/* Loss in words, the same in reports and exports. */
#pragma once

#include "tool/analysis/scope.h"

const char *loss_cause_name(enum loss_cause cause);

/* What happened, and what would help that process. The text is interned. */
const char *loss_advice(enum loss_cause cause, const struct process *process);

/* "1,024 records (totals full): calls that are missing from the totals; raise size=".
 * Free it with g_free(). */
char *loss_describe(enum loss_cause cause, const struct process *process, uint64_t records);

/* An array with one such text for each cause of loss in the scope, and each advice on it. */
GPtrArray *loss_describe_by_cause(const struct recording *recording, const struct scope *scope);

#define LOSS_IN_WINDOW_NOTE                                                                      \
    "Loss is counted over the whole life of each thread, so how much of it fell in this window " \
    "is not known."
