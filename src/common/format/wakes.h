/* The built-in markers of calls that end another thread's long wait. Each is an instant with the
 * caller's stack. docs/profiling.md has their fields. */
#pragma once

#include "common/format/timed_calls.h"

#define WAKE_TYPE_NAME "tacho.wake"

/* X(kind, marker name, the enum call_kind whose threshold makes a wait long). */
#define WAKE_KINDS(X)                                   \
    X(WAKE_MUTEX, "wake.mutex", CALL_MUTEX)             \
    X(WAKE_SPIN, "wake.spin", CALL_SPIN)                \
    X(WAKE_GIL, "wake.gil", CALL_GIL)                   \
    X(WAKE_FILE_LOCK, "wake.file", CALL_FILE_LOCK)      \
    X(WAKE_RWLOCK, "wake.rwlock", CALL_RWLOCK)          \
    X(WAKE_CONDITION, "wake.condition", CALL_CONDITION) \
    X(WAKE_SEMAPHORE, "wake.semaphore", CALL_SEMAPHORE) \
    X(WAKE_FUTEX, "wake.futex", CALL_FUTEX)             \
    X(WAKE_SIGNAL, "wake.signal", CALL_SIGNAL)

#define WAKE_KIND_ENUMERATOR(kind, ...) kind,

enum wake_kind {
    WAKE_KINDS(WAKE_KIND_ENUMERATOR) WAKE_KIND_COUNT
};

/* The positions of fields. Stored: only append. The names of all types start with WAKE_TYPE_NAME,
 * and all have the first two and at least WAKE_FIELD_COUNT. */
enum {
    WAKE_FIELD_CALL = 0,
    WAKE_FIELD_SKIPPED = 1, /* the thread's wakes since its last marker that were over its rate */

    WAKE_FIELD_ADDRESS = 2, /* tacho.wake */
    WAKE_FIELD_HELD_SINCE = 3,
    WAKE_FIELD_IS_SHARED = 4,
    WAKE_FIELD_WAKES_ALL = 5,

    WAKE_FIELD_PATH = 2, /* tacho.wake_file, with WAKE_FIELD_HELD_SINCE */
    WAKE_FIELD_OFFSET = 4,
    WAKE_FIELD_LENGTH = 5,

    WAKE_FIELD_SIGNAL = 2, /* tacho.wake_signal */
    WAKE_FIELD_PID = 3,
    WAKE_FIELD_TID = 4,

    WAKE_FIELD_COUNT = 5,
};
