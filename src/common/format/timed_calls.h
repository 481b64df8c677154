/* The built-in markers that the preload library records. docs/profiling.md has their fields. */
#pragma once

/* X(kind, marker name, marker type name, default threshold in microseconds). Like kinds are
 * adjacent, and code tests for ranges of them. */
#define CALL_KINDS(X)                                                        \
    X(CALL_MUTEX, "lock.mutex", "tacho.lock", 100)                           \
    X(CALL_SPIN, "lock.spin", "tacho.lock", 100)                             \
    X(CALL_GIL, "lock.gil", "tacho.lock", 1000)                              \
    X(CALL_FILE_LOCK, "lock.file", "tacho.file_lock", 1000)                  \
    X(CALL_RWLOCK, "lock.rwlock", "tacho.lock", 100)                         \
    X(CALL_CONDITION, "wait.condition", "tacho.wait", 1000)                  \
    X(CALL_SEMAPHORE, "wait.semaphore", "tacho.wait", 1000)                  \
    X(CALL_FUTEX, "wait.futex", "tacho.lock", 100)                           \
    X(CALL_JOIN, "wait.join", "tacho.await", 1000)                           \
    X(CALL_CHILD, "wait.child", "tacho.await", 1000)                         \
    X(CALL_SIGNAL, "wait.signal", "tacho.await", 1000)                       \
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
    CALL_FIELD_LOCK_ERROR = 3,
    CALL_FIELD_RELEASES = 4,

    CALL_FIELD_WAIT_ERROR = 2, /* tacho.wait, tacho.file_lock, tacho.await */
    CALL_FIELD_MUTEX = 3,      /* tacho.wait */

    CALL_FIELD_OFFSET = 3, /* tacho.file_lock, which has CALL_FIELD_PATH */
    CALL_FIELD_LENGTH = 4,

    CALL_FIELD_ID = 1, /* tacho.await: of the thread, the child or the signal's sender */
    CALL_FIELD_SIGNAL = 3,

    CALL_FIELD_READY = 1, /* tacho.loop */
    CALL_FIELD_PENDING_SIGNAL = 2,

    CALL_FIELD_PATH = 1, /* tacho.io */
    CALL_FIELD_FD = 2,
    CALL_FIELD_BYTES = 3,
    CALL_FIELD_ERROR = 4,
    CALL_FIELD_IS_ACCEPTED = 5,
};
