/* What an export lacks because its recording does, in sentences. */
#pragma once

#include "tool/analysis/scope.h"

/* An array of texts: one for each crash and each cause of loss in the scope, then the recording's
 * notices. */
GPtrArray *warnings_new(const struct recording *recording, const struct scope *scope);

/* Tells standard error of them. */
void warnings_print(const struct recording *recording, const struct scope *scope);

typedef void warning_function(void *state, const struct thread *thread, int64_t time_ns,
                              const char *text);

/* For formats that show warnings as events: gives each loss and notice a thread and a time. */
void warnings_place(const struct recording *recording, const struct scope *scope,
                    warning_function *add, void *state);
