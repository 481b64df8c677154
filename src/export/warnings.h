/* What an export lacks because its recording does, in sentences. */
#pragma once

#include "analysis/scope.h"

/* "Lost 3 records (zone not ended): ...". Free it with g_free(). */
char *warning_of_loss(enum loss_cause cause, uint64_t records);

/* The same for one step, with the running total if there was loss before. */
char *warning_of_loss_step(enum loss_cause cause, const struct loss_step *step);

/* An array of texts: one for each cause of loss in the scope, then the recording's notices. */
GPtrArray *warnings_new(const struct recording *recording, const struct scope *scope);
