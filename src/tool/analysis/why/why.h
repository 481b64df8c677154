/* Compares the slow instances of a zone or interval marker with typical ones, and finds where their
 * extra time went. Nothing here prints: tool/report/text/why.h does.
 *
 * The passes, in order: selection.h picks the instances, gather.h divides their time, causes.h and
 * correlations.h compare the two groups, and roots.h follows the waits.
 *
 * It reads the recording twice, and once more if there is a cause to follow. Memory is
 * bounded, because only so many instances are examined. Times are means over the instances of a
 * group, slow or typical, unless they are called totals. Results borrow from the recording.
 */
#pragma once

#include "tool/analysis/why/finding.h"

/* Fails if the recording has no instance that fits the question. */
struct why *why_new(struct recording *recording, const struct scope *scope,
                    const struct why_question *question, GError **error);
void why_free(struct why *why);
