/* The built-in markers that the preload library records. docs/profiling.md has their fields. */
#pragma once

/* X(kind, marker name, marker type name, default threshold in microseconds). Like kinds are
 * adjacent, and code tests for ranges of them. */
#define CALL_KINDS(X)                                                        \
    X(CALL_MUTEX, "lock.mutex", "tacho.lock", 100)                           \
    X(CALL_RWLOCK, "lock.rwlock", "tacho.lock", 100)                         \
    X(CALL_CONDITION, "wait.condition", "tacho.wait", 1000)                  \
    X(CALL_SEMAPHORE, "wait.semaphore", "tacho.wait", 1000)                  \
    X(CALL_SLEEP, "wait.sleep", "tacho.wait", 1000)                          \
    X(CALL_ACCEPT, "wait.accept", "tacho.io", 1000)                          \
    X(CALL_READ, "io.read", "tacho.io", 1000)                                \
    X(CALL_WRITE, "io.write", "tacho.io", 1000)                              \
    X(CALL_SYNC, "io.sync", "tacho.io", 1000)                                \
    X(CALL_OPEN, "io.open", "tacho.io", 1000)                                \
    X(CALL_CONNECT, "io.connect", "tacho.io", 1000)                          \
    X(CALL_LOOP, "loop.wait", "tacho.loop", 1000)                            \
    /* Not a wait: the time that an event loop is busy between two waits. */ \
    X(CALL_LOOP_BUSY, "loop.busy", "tacho.busy", 10)

#define CALL_KIND_ENUMERATOR(kind, ...) kind,

enum call_kind {
    CALL_KINDS(CALL_KIND_ENUMERATOR) CALL_KIND_COUNT
};

/* The positions of fields. Stored: only append. All types but tacho.busy start with the call. */
enum {
    CALL_FIELD_CALL = 0,

    CALL_FIELD_ADDRESS = 1,    /* tacho.lock, tacho.wait */
    CALL_FIELD_HOLDER_TID = 2, /* tacho.lock */

    CALL_FIELD_PATH = 1, /* tacho.io */
    CALL_FIELD_FD = 2,
    CALL_FIELD_BYTES = 3,
    CALL_FIELD_ERROR = 4,
    CALL_FIELD_IS_ACCEPTED = 5,
};
