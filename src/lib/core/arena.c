/* Pieces are powers of two, cut from the start of a range of offsets and reused through a list per
 * size. The range is mapped a segment at a time.
 */
#include "lib/core/arena.h"

#include "lib/core/segments.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
    SIZE_COUNT = 9,
    FIRST_BYTES = 64 << 10,
    SEGMENT_COUNT = 11,
};

_Static_assert(ARENA_MIN_PIECE_BYTES << (SIZE_COUNT - 1) == ARENA_MAX_PIECE_BYTES, "every size");

_Static_assert(FIRST_BYTES << (SEGMENT_COUNT - 1) == ARENA_BYTES, "every offset");

static char *_Atomic segments[SEGMENT_COUNT];
static _Atomic uint32_t used_bytes = ARENA_MIN_PIECE_BYTES; /* offset 0 ends a list */

/* ABA counter << 32 | offset of the first free piece. */
static _Atomic uint64_t free_lists[SIZE_COUNT];

static bool segment_map(int segment)
{
    char *known = atomic_load(&segments[segment]);
    if (known != NULL)
        return true;
    int saved_errno = errno;
    size_t size_bytes = segment_length(segment, FIRST_BYTES);
    char *mapped = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped != MAP_FAILED) {
        madvise(mapped, size_bytes, MADV_NOHUGEPAGE);
        if (!atomic_compare_exchange_strong(&segments[segment], &known, mapped))
            munmap(mapped, size_bytes);
    }
    errno = saved_errno;
    return atomic_load(&segments[segment]) != NULL;
}

static char *piece_at(uint32_t offset)
{
    int segment = segment_of(offset, FIRST_BYTES);
    return atomic_load(&segments[segment]) + (offset - segment_start(segment, FIRST_BYTES));
}

/* ARENA_BYTES if the pointer is not the arena's. */
static uint32_t offset_of(const void *pointer)
{
    for (int segment = 0; segment < SEGMENT_COUNT; segment++) {
        uintptr_t start = (uintptr_t)atomic_load(&segments[segment]);
        uintptr_t offset = (uintptr_t)pointer - start;
        if (start != 0 && offset < segment_length(segment, FIRST_BYTES))
            return segment_start(segment, FIRST_BYTES) + (uint32_t)offset;
    }
    return ARENA_BYTES;
}

static int size_index(size_t size_bytes)
{
    int index = 0;
    while ((size_t)ARENA_MIN_PIECE_BYTES << index < size_bytes)
        index++;
    return index;
}

static uint64_t list_next(uint64_t list, uint32_t offset)
{
    return ((list >> 32) + 1) << 32 | offset;
}

/* A link can be read after another thread has taken its piece. The exchange then fails. */
__attribute__((no_sanitize("thread"))) static uint32_t link_read(const char *piece)
{
    return *(const volatile uint32_t *)piece;
}

/* A piece that would span two segments starts the second. */
static void *arena_cut(uint32_t size_bytes)
{
    uint32_t used = atomic_load(&used_bytes);
    for (;;) {
        int segment = segment_of(used + size_bytes - 1, FIRST_BYTES);
        if (segment == SEGMENT_COUNT || !segment_map(segment))
            return NULL;
        uint32_t offset = MAX(used, segment_start(segment, FIRST_BYTES));
        if (atomic_compare_exchange_weak(&used_bytes, &used, offset + size_bytes))
            return piece_at(offset);
    }
}

void *arena_allocate(size_t size_bytes)
{
    if (size_bytes > ARENA_MAX_PIECE_BYTES)
        return NULL;
    int index = size_index(size_bytes);
    uint64_t list = atomic_load(&free_lists[index]);
    while ((uint32_t)list != 0) {
        char *piece = piece_at((uint32_t)list);
        if (atomic_compare_exchange_weak(&free_lists[index], &list,
                                         list_next(list, link_read(piece))))
            return piece;
    }
    return arena_cut(ARENA_MIN_PIECE_BYTES << index);
}

void arena_free(void *piece, size_t size_bytes)
{
    _Atomic uint64_t *head = &free_lists[size_index(size_bytes)];
    uint32_t offset = offset_of(piece);
    uint64_t list = atomic_load(head);
    do
        *(uint32_t *)piece = (uint32_t)list;
    while (!atomic_compare_exchange_weak(head, &list, list_next(list, offset)));
}

bool arena_holds(const void *pointer)
{
    uint32_t offset = offset_of(pointer);
    return offset < ARENA_BYTES && offset % ARENA_MIN_PIECE_BYTES == 0;
}
