/* Sees file locks released by closing. */
#pragma once

#include "lib/interpose/essential/noted.h"

extern __attribute__((visibility("hidden"))) _Atomic bool has_locked_files;

/* For a wrapper's own body, while the descriptor still has a path. */
static inline __attribute__((always_inline)) void file_locks_close(int descriptor, const char *call)
{
    if (UNLIKELY(atomic_load_explicit(&has_locked_files, memory_order_relaxed)) &&
        tacho_runtime_hooks_.file_lock_is_held(descriptor))
        tacho_runtime_hooks_.file_lock_released(descriptor, FILE_RANGE_ALL, call, call_now(),
                                                (uintptr_t)__builtin_dwarf_cfa());
}
