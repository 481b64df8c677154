/* Drops open zones that will never be ended, and counts them as loss. */
#pragma once

#include "lib/core/thread.h"

/* Drops the calling thread's zones from `depth` inwards. */
void zones_abandon(struct live_thread *thread, uint32_t depth);

/* For just before the calling thread's stack pointer jumps to `sp`. Safe in a signal handler. */
void zones_abandon_scopes(uintptr_t sp);
