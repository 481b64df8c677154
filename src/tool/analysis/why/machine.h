/* Says when time without a CPU was a cgroup's quota or the hypervisor. */
#pragma once

#include "tool/analysis/why/finding.h"

/* Call it once the finding has its causes. It may add one, for stolen time that nothing saw. */
void machine_explain(struct withheld *withheld, struct why_finding *finding);

/* What accounts for most of the cause: "the cgroup's CPU quota" or "the hypervisor". Else NULL. */
const char *machine_culprit(const struct why_cause *cause);
