/* Loss in words, the same in reports and exports. */
#pragma once

#include "tool/analysis/scope.h"

const char *loss_cause_name(enum loss_cause cause);
const char *loss_cause_advice(enum loss_cause cause);

/* "1,024 records (reader behind): overwritten before they were saved; raise size=".
 * Free it with g_free(). */
char *loss_describe(enum loss_cause cause, uint64_t records);

/* An array with one such text for each cause of loss in the scope. */
GPtrArray *loss_describe_by_cause(const struct recording *recording, const struct scope *scope);
