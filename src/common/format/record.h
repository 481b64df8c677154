/* The records in a block. Each block decodes alone: its first record says whose it is, and times
 * and stacks are differences from what came earlier in the same block.
 *
 * Records are not aligned and numbers are little-endian. A record whose first byte is odd is a
 * short zone of 8 bytes. Any other starts with 32 bits: bytes that follow << 8 | kind << 1. A
 * reader steps over kinds it does not know and over bytes past the fields it knows.
 *
 * Fields:
 *   uint    LEB128, which may take more bytes than its value needs
 *   text    uint length, then the bytes
 *   time    a zigzag uint: ticks after the block's clock, which starts at base_ticks and is then
 *           set to this time
 *   stack   uint frames kept from the root of the block's previous stack,
 *           uint count << 3 | enum stack_end, then the count new frames, outermost first
 *   frame   a zigzag uint: the address less that of the frame before it in this record (0 at
 *           first), << 1 | 1 if the module differs from that frame's (0 at first); then the uint
 *           module if so
 *
 * Zones, markers, samples and switches are events. Only they are counted in `fill`, and so in loss.
 */
#pragma once

#include "common/format/totals.h"

#include <stdint.h>

enum record_kind {
    /* uint id, uint tid, uint name_version, text name: the thread of the records that follow. */
    RECORD_THREAD = 1,
    /* time, uint parent id, uint id of the CATALOGUE_STACK that created it. 0 is unknown. */
    RECORD_THREAD_START = 2,
    /* time, uint cpu_ns, uint n, then the thread's own loss for the first n causes as uints. */
    RECORD_THREAD_END = 3,
    /* time of its end, uint site, uint ticks: a zone that does not fit the short form. */
    RECORD_ZONE = 4,
    /* time, uint site, and what common/format/marker_record.h describes. */
    RECORD_MARK = 5,
    /* time in units of 1 << SAMPLE_TIME_SHIFT ticks, uint weight_ns, uint enum sample_state, stack.
     * Open zones are among the frames. A uint of enum sample_flag follows, unless it is 0. */
    RECORD_SAMPLE = 6,
    /* uint owner of the events that follow, text its name or none. It is 0 after a RECORD_THREAD.
     */
    RECORD_OWNER = 8,
    /* time, uint id, uint id of the thread or fiber that created it, text name. */
    RECORD_FIBER_START = 9,
    /* The same, then as uints its ticks alive, running and parked at the end, and its last carrier.
     */
    RECORD_FIBER_END = 10,
    /* time, uint ticks that the owner has just run, uint id of the fiber that becomes the owner or
     * 0, uint ticks for which that was parked. */
    RECORD_SWITCH = 11,
    /* time of its end, uint ticks, uint thread id, uint fiber id, uint context, uint enum
     * sample_state, text system call, stack. See common/format/wait.h. */
    RECORD_WAIT = 12,
    /* uint context of the events that follow. It is 0 after a RECORD_THREAD. */
    RECORD_CONTEXT = 16,
    /* The fields of RECORD_ZONE, then values as in common/format/marker_record.h. */
    RECORD_DATA_ZONE = 17,
};

enum sample_state {
    SAMPLE_CPU = 0,
    SAMPLE_WAIT = 1,
    SAMPLE_RUNNABLE = 2
};

enum sample_flag {
    SAMPLE_IN_FAULT = 1 /* the kernel was handling a page fault of that instruction */
};

enum {
    RECORD_HEAD_BYTES = 4,
    /* Delivering the signal takes longer than this unit, and the bits below it do not compress. */
    SAMPLE_TIME_SHIFT = 9,
    STACK_END_BITS = 3,
};

/* Whom an event belongs to: 0 for the block's thread, a fiber that it runs, or whoever it
 * impersonates. Threads and fibers have their ids from one series. */
static inline uint64_t owner_fiber(uint64_t id)
{
    return id << 1;
}

static inline uint64_t owner_impersonated(uint64_t id)
{
    return id << 1 | 1;
}

static inline uint64_t owner_id(uint64_t owner)
{
    return owner >> 1;
}

static inline uint32_t record_head(enum record_kind kind, uint32_t body_bytes)
{
    return body_bytes << 8 | (uint32_t)kind << 1;
}

/* A short zone: ticks it lasted << 40 | ticks from the block's clock to its end << 16 | site << 2 |
 * 1. It sets the clock to its end. */
enum {
    SHORT_ZONE_BYTES = 8,
    SHORT_ZONE_TICK_BITS = 24
};

_Static_assert(SITE_ID_BITS + 2 + 2 * SHORT_ZONE_TICK_BITS == 64, "a short zone is one word");

static inline uint64_t short_zone(uint64_t site, uint64_t advance_ticks, uint64_t duration_ticks)
{
    return duration_ticks << 40 | advance_ticks << 16 | site << 2 | 1;
}

static inline uint64_t zigzag(int64_t value)
{
    return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static inline int64_t unzigzag(uint64_t value)
{
    return (int64_t)(value >> 1 ^ (0 - (value & 1)));
}
