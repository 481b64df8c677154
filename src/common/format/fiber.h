/* What the region holds for each live fiber. Entries are allocated a page at a time, and reused
 * once their fiber is destroyed. The fields that a switch writes are packed in an array of their
 * own. */
#pragma once

#include "common/format/slot.h"

enum {
    FIBERS_PER_PAGE = 32,
    FIBER_ZONE_DEPTH = 8, /* a fiber that goes deeper gets a stack as large as a thread's */
};

struct fiber_state {
    /* 0 while the entry is free. Set last and cleared first, so recheck it after a copy. */
    _Atomic uint64_t id;
    _Atomic uint64_t run_word;
    _Atomic uint64_t since_ticks; /* when it was last mounted or parked */
    _Atomic uint64_t carrier_id;  /* the thread that runs it or last did; 0 if none has */
};

/* A fiber's running time and whether it is mounted, in one word so that they never disagree. */
static inline uint64_t run_word_parked(uint64_t running_ticks)
{
    return running_ticks << 1;
}

static inline uint64_t run_word_mounted(uint64_t running_ticks, uint64_t now_ticks)
{
    return (running_ticks - now_ticks) << 1 | 1;
}

static inline bool run_word_is_mounted(uint64_t word)
{
    return (word & 1) != 0;
}

static inline uint64_t run_word_ticks(uint64_t word, uint64_t now_ticks)
{
    return (word + (run_word_is_mounted(word) ? now_ticks << 1 : 0)) >> 1;
}

struct fiber_body {
    uint64_t parent_id;
    uint64_t start_ticks;
    char name[THREAD_NAME_BYTES];
    _Atomic uint32_t deep_stack; /* offset of a struct zone_stack that replaces `stack` for good */
    uint32_t unused;
    uint8_t stack[sizeof(struct zone_stack) + FIBER_ZONE_DEPTH * sizeof(struct open_zone)];
};

struct fiber_page {
    struct fiber_state states[FIBERS_PER_PAGE];
    struct fiber_body bodies[FIBERS_PER_PAGE];
    uint32_t older_page; /* constant once the page is in the list */
};
