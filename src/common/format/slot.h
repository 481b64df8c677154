/* What the region holds for each live thread. A slot is reused once its thread has exited.
 */
#pragma once

#include "common/format/block.h"
#include "common/format/frame.h"
#include "common/format/loss.h"
#include "common/format/totals.h"
#include "common/format/wait.h"

enum {
    THREAD_NAME_BYTES = 64,
    THREAD_ZONE_DEPTH = 64, /* deeper zones are recorded and counted, but not shown while open */
    REMEMBERED_FRAMES = 96,
};

/* An open zone's flags. Above them is where the recorder keeps its values. */
enum {
    ZONE_HAS_CONTEXT = 1,
    ZONE_HAS_VALUES = 2,
    ZONE_VALUES_SHIFT = 8
};

struct open_zone {
    _Atomic uint64_t start_ticks;
    _Atomic uint64_t sp; /* the opener's stack pointer, which places the zone among native frames */
    _Atomic uint32_t site;
    _Atomic uint32_t flags;
    _Atomic uint64_t outer_context; /* for ZONE_HAS_CONTEXT: the one that its end restores */
};

static inline uint32_t open_zone_flags(const struct open_zone *zone)
{
    return atomic_load_explicit(&zone->flags, memory_order_relaxed);
}

/* The owner fills an entry and then raises `depth`. It lowers `depth` before it records the zone,
 * so no zone is ever both open and recorded. A reader of a live stack keeps the entries that are
 * below `depth` and unchanged when it looks again. */
struct zone_stack {
    _Atomic uint32_t depth;
    uint16_t capacity;
    _Atomic uint16_t is_hidden; /* its thread or fiber is excluded */
    _Atomic uint64_t context;
    struct open_zone floor; /* all zero; spares the owner a test for an empty stack */
    struct open_zone zones[];
};

struct thread_identity {
    uint64_t id;        /* from 1, and never reused in the region; 0 if the slot was never taken */
    uint64_t parent_id; /* 0 if unknown */
    uint64_t creating_stack; /* the id of a CATALOGUE_STACK, likewise */
    uint64_t start_ticks;
    uint32_t tid;
    uint32_t name_version; /* rises with each rename: a reader keeps the highest it meets */
    char name[THREAD_NAME_BYTES];
    uint64_t loss_before[LOSS_CAUSE_CAPACITY]; /* the slot's counts when this thread took it */
};

/* What a reader that samples the thread from outside must know. Only regions that have an `address`
 * have this. */
struct slot_sampling {
    /* Written by the process, about the current thread. */
    _Atomic uint64_t from_ns;    /* when its sampler started, by CLOCK_MONOTONIC; 0 while stopped */
    _Atomic uint64_t sampled_ns; /* the weights of its samples */
    _Atomic uint64_t fiber_id;
    _Atomic uint64_t zones_address; /* of the struct zone_stack that it pushes on */
    _Atomic uint32_t ends_process;  /* by exit, exec or a crash */
    _Atomic uint32_t is_filtered;   /* by sample_threads= */
    _Atomic uint32_t clock_request; /* a new number each time that it wants a task clock; else 0 */

    _Atomic uint64_t clock_grant; /* written by the supervisor */
};

/* `descriptor` is the supervisor's own, which the clock's signals carry. */
static inline uint64_t clock_grant_make(uint32_t request, int descriptor)
{
    return (uint64_t)request << 32 | (uint32_t)descriptor;
}

/* The socket.request that the thread has read and not answered. Only regions that have a
 * `requests_from_ticks` have this. */
struct open_request {
    _Atomic uint64_t start_ticks; /* 0 for none; it can be an earlier thread's */
    _Atomic uint32_t site;        /* SITE_ID_LIMIT if there was no room for it */
};

/* Members that may be read only once their bit is set, since older regions' slots lack them. */
enum slot_part {
    SLOT_HAS_NOTE = 1,
    SLOT_HAS_CALL = 2, /* and `note` */
    SLOT_HAS_CPU_BEFORE = 4
};

struct slot {
    /* Constant once the slot is in the list. */
    uint32_t index;
    uint32_t older_slot;
    uint32_t zone_stack;            /* offset of the thread's own struct zone_stack */
    uint32_t blocks[CHANNEL_COUNT]; /* offsets of the open blocks */

    _Atomic uint32_t parts; /* enum slot_part */

    /* A seqcount latch: identity[identity_count % 2] is the newest; recheck the count after a copy.
     */
    _Atomic uint64_t identity_count;
    struct thread_identity identity[2];

    /* About the current thread; cleared before a new identity is published. */
    _Atomic uint64_t end_ticks; /* 0 while it runs */
    _Atomic uint64_t cpu_ns;    /* as of the last check */

    /* Over all threads that had the slot. */
    _Atomic uint64_t loss[LOSS_CAUSE_CAPACITY];
    struct totals_directory totals;

    struct open_wait wait; /* the service thread's; it can be of an earlier thread */

    /* The outermost frames of each channel's previous stack. Of no use to a reader. */
    frame_t remembered[CHANNEL_COUNT][REMEMBERED_FRAMES];

    struct wait_note note; /* the service thread's */

    struct slot_sampling sampling;

    struct open_call call;

    struct open_request request;

    _Atomic uint64_t cpu_before_ns; /* what the current thread used before the region began */
};

/* The part of the thread's CPU clock that belongs to the recording. */
static inline uint64_t slot_recorded_cpu_ns(const struct slot *slot, uint64_t cpu_ns)
{
    uint64_t before_ns =
        atomic_load(&slot->parts) & SLOT_HAS_CPU_BEFORE ? atomic_load(&slot->cpu_before_ns) : 0;
    return cpu_ns > before_ns ? cpu_ns - before_ns : 0;
}
