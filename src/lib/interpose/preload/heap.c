/* Wraps malloc and its kin. Unless a call is sampled, its wrapper ends in a jump to the real one.
 *
 * These run before any constructor, a sanitizer's included, so this file is never instrumented.
 */
#include "common/format/heap.h"
#include "lib/interpose/essential/wrap.h"
#include "lib/probes/heap_sources.h"

#include <malloc.h>
#include <stdlib.h>

#define FUNCTIONS(X) \
    X(free) X(realloc) X(calloc) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(malloc)

#define DECLARE(name) static void *_Atomic next_##name;
FUNCTIONS(DECLARE)

#define NEXT(name) ((__typeof__(&(name)))atomic_load_explicit(&next_##name, memory_order_relaxed))
#define RULES (&heap_wrapper_rules)

/* malloc is the last, so the others are there once it is. */
static __attribute__((noinline)) void functions_find(void)
{
    if (atomic_load(&next_malloc) != NULL)
        return;
#define FIND(name) next_##name = real_find(#name);
    FUNCTIONS(FIND)
}

void *tacho_next_malloc_(void)
{
    functions_find();
    return NEXT(malloc);
}

/* For a function that its wrapper has jumped to, or that is one. */
static inline __attribute__((always_inline)) void block_report(const void *block, size_t size_bytes)
{
    tacho_runtime_hooks_.heap_allocated(&(struct heap_allocation){
        HEAP_MALLOC, block, size_bytes, (uintptr_t)__builtin_dwarf_cfa(), false});
}

/* A product that overflows is refused by the allocator, so its value does not matter.
 * NOLINTBEGIN(bugprone-macro-parentheses): parameters and arguments bring their own. */
#define WRAP_ALLOCATION(type, name, parameters, arguments, size_bytes, block)                  \
    static __attribute__((noinline)) type slow_##name parameters                               \
    {                                                                                          \
        functions_find();                                                                      \
        bool passes = heap_passes(RULES, size_bytes);                                          \
        type result = NEXT(name) arguments;                                                    \
        if (!passes)                                                                           \
            block_report(block, size_bytes);                                                   \
        return result;                                                                         \
    }                                                                                          \
    WRAPPER type name parameters                                                               \
    {                                                                                          \
        __auto_type next = NEXT(name);                                                         \
        return LIKELY(next != NULL && heap_passes(RULES, size_bytes)) ? next arguments         \
                                                                      : slow_##name arguments; \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP_ALLOCATION(void *, malloc, (size_t size), (size), size, result)
WRAP_ALLOCATION(void *, valloc, (size_t size), (size), size, result)
WRAP_ALLOCATION(void *, calloc, (size_t count, size_t size), (count, size), (count * size), result)
WRAP_ALLOCATION(void *, memalign, (size_t alignment, size_t size), (alignment, size), size, result)
WRAP_ALLOCATION(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), size,
                result)
WRAP_ALLOCATION(int, posix_memalign, (void **out, size_t alignment, size_t size),
                (out, alignment, size), size, result == 0 ? *out : NULL)

static __attribute__((noinline)) void slow_free(void *block)
{
    if (block == NULL)
        return;
    functions_find();
    tacho_runtime_hooks_.heap_freed(HEAP_MALLOC, block);
    NEXT(free)(block);
}

WRAPPER void free(void *block)
{
    __auto_type next = NEXT(free);
    if (LIKELY(next != NULL && !heap_may_be_sampled(RULES, block)))
        next(block);
    else
        slow_free(block);
}

/* It counts as a free and an allocation, whether or not the block moves. */
static __attribute__((noinline)) void *slow_realloc(void *block, size_t size)
{
    functions_find();
    struct heap_sample sample;
    bool was_sampled = tacho_runtime_hooks_.heap_detach(block, &sample);
    const void *volatile old_block = block; /* only a key from here on */
    bool passes = heap_passes(RULES, size);
    void *result = NEXT(realloc)(block, size);
    if (was_sampled)
        tacho_runtime_hooks_.heap_settle(old_block, &sample, result != NULL || size == 0);
    if (!passes)
        block_report(result, size);
    return result;
}

WRAPPER void *realloc(void *block, size_t size)
{
    __auto_type next = NEXT(realloc);
    return LIKELY(next != NULL && !heap_may_be_sampled(RULES, block) && heap_passes(RULES, size))
               ? next(block, size)
               : slow_realloc(block, size);
}
