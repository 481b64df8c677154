/* Where waits are written: a channel of the service thread's own, since only a thread itself may
 * write to its channels. See common/format/wait.h. */
#pragma once

#include "lib/core/channel.h"

/* Start it zeroed. */
struct wait_log {
    struct channel channel;
    uint8_t record[128 + WAIT_MAX_FRAMES * FRAME_MAX_BYTES];
};

/* Returns false if the region has no room for it. */
bool wait_log_open(struct wait_log *log);

/* A runnable thread is in no system call, whatever the place says. */
void wait_log_write(struct wait_log *log, const struct wait_place *place, enum sample_state state,
                    uint64_t start_ticks, uint64_t end_ticks);
