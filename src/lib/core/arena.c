/* Pieces are powers of two, cut from the start of one mapping and reused through a list per size.
 */
#include "lib/core/arena.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>

enum {
    SIZE_COUNT = 9
};

_Static_assert(ARENA_MIN_PIECE_BYTES << (SIZE_COUNT - 1) == ARENA_MAX_PIECE_BYTES, "every size");

static char *_Atomic base;
static _Atomic uint32_t used_bytes = ARENA_MIN_PIECE_BYTES; /* offset 0 ends a list */

/* ABA counter << 32 | offset of the first free piece. */
static _Atomic uint64_t free_lists[SIZE_COUNT];

static char *arena_map(void)
{
    char *known = atomic_load(&base);
    if (known != NULL)
        return known;
    int saved_errno = errno;
    char *mapped = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped != MAP_FAILED) {
        madvise(mapped, ARENA_BYTES, MADV_NOHUGEPAGE);
        if (!atomic_compare_exchange_strong(&base, &known, mapped))
            munmap(mapped, ARENA_BYTES);
    }
    errno = saved_errno;
    return atomic_load(&base);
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

static void *arena_cut(char *start, uint32_t size_bytes)
{
    uint32_t offset = atomic_load(&used_bytes);
    while (offset + size_bytes <= ARENA_BYTES)
        if (atomic_compare_exchange_weak(&used_bytes, &offset, offset + size_bytes))
            return start + offset;
    return NULL;
}

void *arena_allocate(size_t size_bytes)
{
    char *start = arena_map();
    if (start == NULL || size_bytes > ARENA_MAX_PIECE_BYTES)
        return NULL;
    int index = size_index(size_bytes);
    uint64_t list = atomic_load(&free_lists[index]);
    while ((uint32_t)list != 0) {
        char *piece = start + (uint32_t)list;
        if (atomic_compare_exchange_weak(&free_lists[index], &list,
                                         list_next(list, link_read(piece))))
            return piece;
    }
    return arena_cut(start, ARENA_MIN_PIECE_BYTES << index);
}

void arena_free(void *piece, size_t size_bytes)
{
    _Atomic uint64_t *head = &free_lists[size_index(size_bytes)];
    uint32_t offset = (uint32_t)((char *)piece - atomic_load(&base));
    uint64_t list = atomic_load(head);
    do
        *(uint32_t *)piece = (uint32_t)list;
    while (!atomic_compare_exchange_weak(head, &list, list_next(list, offset)));
}

bool arena_holds(const void *pointer)
{
    uintptr_t start = (uintptr_t)atomic_load(&base);
    uintptr_t offset = (uintptr_t)pointer - start;
    return start != 0 && offset < ARENA_BYTES && offset % ARENA_MIN_PIECE_BYTES == 0;
}
