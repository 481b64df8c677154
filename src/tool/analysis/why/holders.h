/* The third pass: what the threads that were waited for did meanwhile. */
#pragma once

#include "tool/analysis/why/why.h"

struct holders;

struct holders *holders_new(struct recording *recording);
void holders_free(struct holders *holders);

/* Takes any part of a cause, whose `answer` is filled in by holders_find(). */
void holders_add_wait(struct holders *holders, const struct why_part *part,
                      struct why_holder *answer);

/* Reads the recording only if some wait has a holder or a context. */
bool holders_find(struct holders *holders, GError **error);
