/* Tells the heap profiler of the program's own allocators. Include <tacho.h> instead.
 *
 *     void *block = pool_take(pool, size);
 *     tacho_heap_alloc("pool", block, size);
 *     ...
 *     tacho_heap_free("pool", block);
 *     pool_give(pool, block);
 *
 * They sample under the setting heap=on. `allocator` is a name, of which the first 63 bytes count.
 * Each name has figures of its own, so a pool may take its memory from malloc. Safe on any thread
 * and in signal handlers. They keep errno and never allocate.
 */
#ifndef TACHO_HEAP_H
#define TACHO_HEAP_H

#include <stddef.h>
#include <tacho/base.h>

#ifndef TACHO_DISABLE

/* Call it for every block, once it is allocated. A NULL block is ignored. */
TACHO_API void tacho_heap_alloc(const char *allocator, const void *block, size_t size_bytes);

/* Call it before the block can be handed out again. An unknown block is ignored. */
TACHO_API void tacho_heap_free(const char *allocator, const void *block);

/* Frees every block of the allocator that starts in the range, as when an arena is reset. Its time
 * grows with the number of live samples, of all allocators. */
TACHO_API void tacho_heap_free_range(const char *allocator, const void *start, size_t size_bytes);

#else

static inline void tacho_heap_alloc(const char *allocator, const void *block, size_t size_bytes)
{
    (void)allocator, (void)block, (void)size_bytes;
}

static inline void tacho_heap_free(const char *allocator, const void *block)
{
    (void)allocator, (void)block;
}

static inline void tacho_heap_free_range(const char *allocator, const void *start,
                                         size_t size_bytes)
{
    (void)allocator, (void)start, (void)size_bytes;
}

#endif
#endif
