/* The third pass: follows the waits of each cause to their root, by links and else by contrast. */
#pragma once

#include "tool/analysis/why/finding.h"

/* Sets each cause's chains and holder. It reads the recording once, if there is a cause. */
bool roots_find(struct recording *recording, struct why *why, GError **error);

/* Adds the finding's `unseen` to its causes, if that has a root. The parts' causes are void after.
 */
void roots_list_unseen(struct why_finding *finding);
