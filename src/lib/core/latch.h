/* A seqcount latch: a seqlock with two copies of the value, so that a reader never waits for a
 * writer, even one that it has interrupted. copies[count % 2] is the newest. Writers must take
 * turns. The value is aligned to 8 bytes, and as long as a multiple of that. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* A slow reader can overlap the writer that comes two updates later, so the words are atomic. */
typedef uint64_t __attribute__((may_alias)) latch_word;

static inline void latch_copy(void *to, const void *from, size_t size_bytes)
{
    for (size_t i = 0; i < size_bytes / sizeof(latch_word); i++) {
        uint64_t word = __atomic_load_n((const latch_word *)from + i, __ATOMIC_ACQUIRE);
        __atomic_store_n((latch_word *)to + i, word, __ATOMIC_RELEASE);
    }
}

static inline void latch_write(_Atomic uint64_t *count, void *copies, const void *value,
                               size_t size_bytes)
{
    uint64_t next = atomic_load_explicit(count, memory_order_relaxed) + 1;
    latch_copy((char *)copies + next % 2 * size_bytes, value, size_bytes);
    /* Pairs with the acquire in latch_read(), and that of a reader of the region. */
    atomic_store_explicit(count, next, memory_order_release);
}

static inline void latch_read(const _Atomic uint64_t *count, const void *copies, void *value,
                              size_t size_bytes)
{
    uint64_t seen;
    do {
        seen = atomic_load_explicit(count, memory_order_acquire);
        latch_copy(value, (const char *)copies + seen % 2 * size_bytes, size_bytes);
    } while (seen != atomic_load_explicit(count, memory_order_relaxed));
}
