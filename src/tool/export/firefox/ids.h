/* The viewer tells processes and threads apart by their ids, which `exec` keeps and the kernel
 * reuses. So the second holder of 123 is "123.1". */
#pragma once

#include "tool/recording/read/recording.h"

struct ids {
    GPtrArray *pids; /* texts, by process */
    GPtrArray *tids; /* by thread */
};

struct ids ids_new(const struct recording *recording);
void ids_clear(struct ids *ids);
