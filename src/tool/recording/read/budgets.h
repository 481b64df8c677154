/* The budgets that a recording's settings give its sites. */
#pragma once

#include "tool/recording/model.h"

/* By the process's last settings; 0 for none. It parses them, so keep the answer. */
uint64_t site_budget_ns(const struct process *process, const struct site *site);
