/* What an export lacks because its recording does, in sentences. */
#pragma once

#include "analysis/scope.h"

/* "Lost 3 records (zone not ended): ...". Free it with g_free(). */
char *warning_of_loss(enum loss_cause cause, uint64_t records);

/* An array of texts: one for each cause of loss in the scope, then the recording's notices. */
GPtrArray *warnings_new(const struct recording *recording, const struct scope *scope);
