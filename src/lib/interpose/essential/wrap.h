/* How the preload library stands in for libc's functions. Some wrappers are in libtacho.so too; a
 * call passes through only the first copy. */
#pragma once

#include "lib/runtime/hooks.h"

#include <dlfcn.h>

#define WRAPPER __attribute__((visibility("default")))

/* See lib/core/exports.h. */
void *real_find(const char *name);

/* Whether both addresses are in one executable or library. */
bool module_is_shared_by(const void *first, const void *second);

/* Defines real_NAME(), which returns the function that NAME would otherwise be. It is looked up on
 * first use, and until then found_NAME() returns NULL. */
#define REAL(name)                                                                            \
    static void *_Atomic next_##name;                                                         \
    static inline __typeof__(&(name)) found_##name(void)                                      \
    {                                                                                         \
        return (__typeof__(&(name)))atomic_load_explicit(&next_##name, memory_order_relaxed); \
    }                                                                                         \
    static inline __typeof__(&(name)) real_##name(void)                                       \
    {                                                                                         \
        if (found_##name() == NULL)                                                           \
            atomic_store_explicit(&next_##name, real_find(#name), memory_order_relaxed);      \
        return found_##name();                                                                \
    }
