/* The process's side of common/region/handover.h. Safe in a forked child. */
#pragma once

#include "common/region/handover.h"

#include <stdbool.h>
#include <sys/uio.h>

enum {
    HANDOVER_MAX_PARTS = 3
};

/* Reads the environment, once. */
void handover_locate(void);

/* Whether the process was started under `tacho run`. */
bool handover_is_offered(void);

/* The parts follow the secret. Never waits. Fails if there is no run, or it is over or out of
 * reach. */
bool handover_send(enum handover_kind kind, int descriptor, const struct iovec *parts,
                   size_t part_count);
