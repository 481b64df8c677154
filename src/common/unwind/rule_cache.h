/* Unwind rules packed into one word, and a lock-free cache of them. Safe in a signal handler.
 *
 * A key is a run-time address in a module that is never unloaded, or the rule_cache_key() of one in
 * any other. Either means the same for ever, so nothing is ever invalidated. Each entry is a
 * seqlock that nobody waits for, since a miss only costs time.
 */
#pragma once

#include "common/format/frame.h"

#include <stdatomic.h>
#include <stdbool.h>

enum rule_kind {
    RULE_FROM_SP, /* the CFA is sp + cfa_bytes, and the slots say the rest */
    RULE_FROM_FP,
    RULE_INTERPRET, /* too unusual for a word: .eh_frame is read each time */
    RULE_SIGNAL,    /* the kernel saved the interrupted registers here */
    RULE_ROOT,
    RULE_MISSING,
};

/* A slot counts words down from the CFA, and ends no lower than the red zone of the register that
 * the CFA is counted from. Slot 0 means that the register has not changed. */
struct unwind_rule {
    uint32_t cfa_bytes;
    uint8_t return_slot;
    uint8_t fp_slot;
    uint8_t base_slot;
    uint8_t kind;
};

/* All that a walk needs to know about an address. */
struct code_point {
    frame_t frame;
    struct unwind_rule rule;
};

enum {
    RULE_CACHE_SET_BITS = 13,
    RULE_CACHE_SET_CODE_BYTES = 8,
    RULE_CACHE_WAYS = 2
};

struct rule_entry {
    _Atomic uint64_t sequence;
    _Atomic uint64_t key; /* 0 while unused */
    _Atomic frame_t frame;
    _Atomic struct unwind_rule rule;
};

/* Start it zeroed: 512 KiB that cost nothing until touched. A set is one cache line. */
struct rule_cache {
    _Alignas(64) struct rule_entry sets[1 << RULE_CACHE_SET_BITS][RULE_CACHE_WAYS];
};

/* Mixes the module into the low bits too, since libraries have much the same addresses. */
static inline uint64_t rule_cache_key(uint32_t module, uintptr_t address)
{
    return frame_make(module, address + module * UINT64_C(0x9e37));
}

/* Each frame's lookup waits for the one before, so the hash is short. It keeps nearby code in
 * nearby sets, so few pages are touched. */
static inline struct rule_entry *rule_cache_set(struct rule_cache *cache, uint64_t key)
{
    return cache->sets[key / RULE_CACHE_SET_CODE_BYTES % (1 << RULE_CACHE_SET_BITS)];
}

static inline bool rule_entry_read(struct rule_entry *entry, uint64_t key, struct code_point *point)
{
    /* Pairs with the release store in rule_cache_put(), and the fence with its fence. */
    uint64_t sequence = atomic_load_explicit(&entry->sequence, memory_order_acquire);
    if (atomic_load_explicit(&entry->key, memory_order_relaxed) != key)
        return false;
    point->frame = atomic_load_explicit(&entry->frame, memory_order_relaxed);
    point->rule = atomic_load_explicit(&entry->rule, memory_order_relaxed);
    atomic_thread_fence(memory_order_acquire);
    return atomic_load_explicit(&entry->sequence, memory_order_relaxed) ==
           (sequence & ~UINT64_C(1));
}

/* `key` is not 0. */
static inline bool rule_cache_get(struct rule_cache *cache, uint64_t key, struct code_point *point)
{
    struct rule_entry *set = rule_cache_set(cache, key);
    return rule_entry_read(&set[0], key, point) || rule_entry_read(&set[1], key, point);
}

void rule_cache_put(struct rule_cache *cache, uint64_t key, struct code_point point);
