/* What a blocked thread waits for, and who holds that, from its system call and its memory.
 *
 * Decoding is pure, so it serves the process itself and a reader outside it alike. A futex is only
 * given a kind if the call and the memory around it both fit one of glibc's objects.
 */
#pragma once

#include "common/format/timed_calls.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* X(kind, name, the enum call_kind that times such a call, or CALL_KIND_COUNT). Stored: only
 * append. */
#define BLOCKER_KINDS(X)                               \
    X(BLOCKER_UNKNOWN, "unknown", CALL_KIND_COUNT)     \
    X(BLOCKER_MUTEX, "mutex", CALL_MUTEX)              \
    X(BLOCKER_RWLOCK, "rwlock", CALL_RWLOCK)           \
    X(BLOCKER_CONDITION, "condition", CALL_CONDITION)  \
    X(BLOCKER_SEMAPHORE, "semaphore", CALL_SEMAPHORE)  \
    X(BLOCKER_JOIN, "join", CALL_KIND_COUNT)           \
    X(BLOCKER_FUTEX, "futex", CALL_KIND_COUNT)         \
    X(BLOCKER_READ, "read", CALL_READ)                 \
    X(BLOCKER_WRITE, "write", CALL_WRITE)              \
    X(BLOCKER_SYNC, "sync", CALL_SYNC)                 \
    X(BLOCKER_OPEN, "open", CALL_OPEN)                 \
    X(BLOCKER_CONNECT, "connect", CALL_CONNECT)        \
    X(BLOCKER_ACCEPT, "accept", CALL_ACCEPT)           \
    X(BLOCKER_POLL, "poll", CALL_LOOP)                 \
    X(BLOCKER_FILE_LOCK, "file lock", CALL_KIND_COUNT) \
    X(BLOCKER_CHILD, "child", CALL_KIND_COUNT)         \
    X(BLOCKER_SIGNAL, "signal", CALL_KIND_COUNT)       \
    X(BLOCKER_SLEEP, "sleep", CALL_SLEEP)              \
    X(BLOCKER_GIL, "GIL", CALL_GIL)

#define BLOCKER_KIND_ENUMERATOR(kind, ...) kind,

enum blocker_kind {
    BLOCKER_KINDS(BLOCKER_KIND_ENUMERATOR) BLOCKER_KIND_COUNT
};

/* Stored. */
enum blocker_flag {
    BLOCKER_HAS_TIMEOUT = 1 << 0,    /* told only of a futex */
    BLOCKER_IS_SHARED = 1 << 1,      /* the holder can be in another process */
    BLOCKER_IS_ROBUST = 1 << 2,      /* the holder's exit ends the wait */
    BLOCKER_HAS_READERS = 1 << 3,    /* they hold the rwlock, which does not name them */
    BLOCKER_IS_HANDED_OVER = 1 << 4, /* the waiter becomes the holder before it runs again */

    /* Added by whoever looked for the holder, and then found the lock still held. */
    BLOCKER_HOLDER_IS_GONE = 1 << 5,
    /* It was not found, but may live on in another pid namespace, or under a new id since a fork.
     */
    BLOCKER_HOLDER_IS_UNSEEN = 1 << 6,

    BLOCKER_BEGAN_UNSEEN = 1 << 7, /* the wait may be older than the recording from outside */
    BLOCKER_ENDED_UNSEEN = 1 << 8, /* it went on until the process died, which nobody saw */
};

struct blocker {
    uint32_t kind;      /* enum blocker_kind */
    uint32_t flags;     /* enum blocker_flag */
    uint64_t address;   /* of the lock, condition, semaphore or futex, or of the path to open */
    int32_t descriptor; /* -1 for none */
    uint32_t holder;    /* a thread's id; for a child or a file lock a process's; 0 if unknown */
};

/* As /proc/TID/syscall gives it, on this processor. */
struct blocked_call {
    long number;
    uint64_t arguments[6];
    /* It is known to come from syscall() or from outside the C library. Other runtimes' futexes
     * can lie beside data that looks like anything. */
    bool is_raw;
};

struct memory_reader {
    void *state;
    /* Returns false unless all of it was read. */
    bool (*read)(void *state, uint64_t address, void *out, size_t size_bytes);
};

/* The holder is as of the read, and may be wrong if the thread has run since it made the call. */
struct blocker blocker_decode(const struct blocked_call *call, const struct memory_reader *memory);

/* The part of glibc's thread descriptor from its id on. */
struct glibc_thread {
    uint32_t tid, padding;
    uint64_t robust_list[2];
    int64_t robust_futex_offset;
};

bool glibc_thread_is_plausible(const struct glibc_thread *thread);

const char *blocker_kind_name(enum blocker_kind kind);

/* CALL_KIND_COUNT if the preload library times no such call. */
enum call_kind blocker_call_kind(enum blocker_kind kind);
