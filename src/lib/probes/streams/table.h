/* What each of the host's descriptors is, and where its traffic stands. Safe in a signal handler;
 * keeps errno.
 *
 * Wrappers report the calls that make and close descriptors, and the kernel is asked once about any
 * other. A forked child inherits the table with the descriptors. Threads that share a descriptor
 * race for its entry as they do for its bytes, so every access is relaxed.
 */
#pragma once

#include "common/format/requests.h"
#include "lib/core/thread.h"

#include <stdatomic.h>

#define LOAD(member) atomic_load_explicit(&(member), memory_order_relaxed)
#define STORE(member, value) atomic_store_explicit(&(member), value, memory_order_relaxed)

enum {
    STREAMS_PER_PAGE = 128,
    STREAM_LIMIT = 1 << 18, /* descriptors from here on are not followed */
    PEER_NAME_WORDS = PEER_NAME_BYTES / sizeof(uint64_t),
};

enum stream_role {
    STREAM_UNCHECKED,
    STREAM_OPENED, /* by a path: nearly always a file, so not worth a check at once */
    STREAM_TWIN,   /* a duplicate of an accepted socket, whose entry it uses */
    STREAM_OTHER,
    STREAM_PIPE,
    STREAM_EVENTFD,
    STREAM_PAIR,   /* from socketpair() */
    STREAM_SOCKET, /* any other that was not accepted */
    STREAM_ACCEPTED,
};

enum stream_reach {
    REACH_UNASKED,
    REACH_NONE, /* it has no other end */
    REACH_REMOTE,
    REACH_LOCAL,
    REACH_UNIX, /* a connection, not a pair */
};

enum backlog {
    BACKLOG_LARGE = 8, /* enough that the next write may find no room */
    BACKLOG_FULL,      /* the last write was cut short */
};

struct stream {
    _Alignas(64) _Atomic uint8_t role;
    _Atomic uint8_t closed_role; /* a close in a child of vfork leaves the descriptor as it was */
    _Atomic uint8_t reach;
    _Atomic uint8_t backlog; /* small writes since the last read, or an enum backlog */
    _Atomic uint32_t holder; /* the slot of the thread that read the request, by its offset */
    _Atomic uint32_t read_bytes;
    _Atomic uint32_t written_bytes;
    _Atomic uint32_t request_bytes;
    union {
        _Atomic int32_t twin;
        _Atomic uint32_t peer_pid;
    };
    /* The arrival of the request that awaits its reply here; or, if the socket was not accepted, of
     * the one for which it was asked. 0 for none. */
    _Atomic uint64_t request_ticks;
    union {
        _Atomic uint64_t asked_ticks;   /* the first connect or write since the last read, or 0 */
        _Atomic uint64_t replied_bytes; /* if accepted: of a reply that was cut short */
    };
    _Atomic uint64_t written_ticks;
    _Atomic uint64_t drained_ticks;
    _Atomic uint64_t inode; /* 0 if unknown */

    /* Valid once `reach` is known: see lib/probes/streams/identity.h. */
    _Atomic uint64_t end;
    _Atomic uint64_t other_end;
    _Atomic uint64_t peer_name[PEER_NAME_WORDS];
};

extern __attribute__((
    visibility("hidden"))) struct stream *_Atomic stream_pages[STREAM_LIMIT / STREAMS_PER_PAGE];

/* NULL if there is none yet. */
static inline struct stream *stream_entry(int descriptor)
{
    if (UNLIKELY((unsigned)descriptor >= STREAM_LIMIT))
        return NULL;
    /* Pairs with the exchange in stream_entry_make(). */
    struct stream *page = atomic_load_explicit(
        &stream_pages[(unsigned)descriptor / STREAMS_PER_PAGE], memory_order_acquire);
    return LIKELY(page != NULL) ? &page[(unsigned)descriptor % STREAMS_PER_PAGE] : NULL;
}

/* Likewise, or for a twin the entry that it uses. It asks the kernel nothing. */
struct stream *stream_known(int descriptor);

/* The entry that stands for the descriptor, whose role is at least STREAM_OTHER; or NULL. */
struct stream *stream_check(int descriptor);

/* Starts the entry of a new descriptor. `inode` may be 0. Returns NULL if there is no room. */
struct stream *stream_begin(int descriptor, enum stream_role role, uint64_t inode);

/* Lets duplicates of an accepted socket, or of one of a pair, be known for what they are. */
void stream_remember(int descriptor, const struct stream *stream);

void stream_forget(struct stream *stream);

/* 0 on failure. */
uint64_t descriptor_inode(int descriptor);
