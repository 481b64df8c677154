/* The table through which the preload library reaches the recorder. The two libraries are built and
 * installed together, so this is no stable interface. */
#pragma once

#include "format/region.h"

#include <signal.h>

struct runtime_hooks {
    /* The id to give a new thread as its parent's, or 0 if the new thread is not to be recorded. */
    uint64_t (*thread_creating)(void *(*start)(void *));
    void (*thread_created)(uint64_t parent_id);
    void (*thread_renamed)(void);

    void (*announce_end)(enum ending ending, int exit_status);

    /* The sampler's signal, or 0. */
    int (*signal)(void);
    bool (*owns_signal)(const siginfo_t *info);
    /* For just before the host takes that signal for itself. */
    void (*yield_signal)(void);
};

extern __attribute__((visibility("default"))) const struct runtime_hooks tacho_runtime_hooks_;
