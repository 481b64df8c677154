#include "lib/probes/streams/table.h"

#include "lib/core/arena.h"
#include "lib/core/own_stack.h"
#include "lib/core/registry.h"
#include "lib/core/sandbox.h"
#include "lib/core/sparse.h"

#include <string.h>
#include <sys/stat.h>

enum {
    PAGE_BYTES = STREAMS_PER_PAGE * sizeof(struct stream),
    ORIGINAL_COUNT = 1024,
};

_Static_assert((int)PAGE_BYTES <= (int)ARENA_MAX_PIECE_BYTES, "a page is one piece");

/* Sockets of which the kernel does not tell all. Their inodes count up, so the latest are here. */
struct original {
    _Atomic uint32_t inode;
    _Atomic uint32_t other_inode; /* of a pair; 0 for one that was accepted */
    _Atomic int32_t descriptor;
};

SPARSE struct stream *_Atomic stream_pages[STREAM_LIMIT / STREAMS_PER_PAGE];
SPARSE static struct stream first_page[STREAMS_PER_PAGE];
SPARSE static struct original originals[ORIGINAL_COUNT];

static void page_allocate(void *pointer)
{
    void **page = pointer;
    if ((*page = arena_allocate(PAGE_BYTES)) != NULL)
        memset(*page, 0, PAGE_BYTES);
}

static struct stream *stream_entry_make(int descriptor)
{
    struct stream *stream = stream_entry(descriptor);
    if (stream != NULL || (unsigned)descriptor >= STREAM_LIMIT)
        return stream;
    void *page = first_page;
    if (descriptor >= STREAMS_PER_PAGE)
        own_stack_call(page_allocate, &page);
    struct stream *none = NULL;
    if (page != NULL &&
        !atomic_compare_exchange_strong(&stream_pages[descriptor / STREAMS_PER_PAGE], &none,
                                        page) &&
        page != first_page)
        arena_free(page, PAGE_BYTES);
    return stream_entry(descriptor);
}

struct stream *stream_begin(int descriptor, enum stream_role role, uint64_t inode)
{
    struct stream *stream = stream_entry_make(descriptor);
    if (stream == NULL)
        return NULL;
    STORE(stream->closed_role, STREAM_UNCHECKED);
    STORE(stream->reach, REACH_UNASKED);
    STORE(stream->backlog, 0);
    STORE(stream->holder, 0);
    STORE(stream->read_bytes, 0);
    STORE(stream->written_bytes, 0);
    STORE(stream->peer_pid, 0);
    STORE(stream->request_ticks, 0);
    STORE(stream->asked_ticks, 0);
    STORE(stream->written_ticks, 0);
    STORE(stream->drained_ticks, 0);
    STORE(stream->inode, inode);
    STORE(stream->role, (uint8_t)role);
    return stream;
}

void stream_remember(int descriptor, const struct stream *stream)
{
    uint32_t inode = (uint32_t)LOAD(stream->inode);
    struct original *original = &originals[inode % ORIGINAL_COUNT];
    bool is_pair = LOAD(stream->role) == STREAM_PAIR;
    STORE(original->other_inode, is_pair ? (uint32_t)LOAD(stream->other_end) : 0);
    STORE(original->descriptor, descriptor);
    STORE(original->inode, inode);
}

void stream_forget(struct stream *stream)
{
    uint8_t role = LOAD(stream->role);
    if (role == STREAM_UNCHECKED)
        return;
    /* All eventfds have one inode, so a later check could not tell that this one has stayed. */
    if (role == STREAM_EVENTFD && registry_is_current() && !registry_owns_region())
        return;
    STORE(stream->closed_role, role);
    STORE(stream->role, STREAM_UNCHECKED);
}

/* Returns the inode, or 0. */
static __attribute__((noinline)) uint64_t descriptor_status(int descriptor, mode_t *mode)
{
    struct stat status;
    status.st_ino = 0;
    status.st_mode = 0;
    sandbox_syscall(SYS_fstat, (long[6]){descriptor, (long)&status});
    *mode = status.st_mode;
    return status.st_ino;
}

uint64_t descriptor_inode(int descriptor)
{
    return descriptor_status(descriptor, &(mode_t){0});
}

static struct stream *accepted_with(int descriptor, uint64_t inode)
{
    struct stream *stream = stream_entry(descriptor);
    return stream != NULL && LOAD(stream->role) == STREAM_ACCEPTED && LOAD(stream->inode) == inode
               ? stream
               : NULL;
}

static struct stream *socket_begin(int descriptor, uint64_t inode)
{
    struct original *original = &originals[inode % ORIGINAL_COUNT];
    if (LOAD(original->inode) != inode)
        return stream_begin(descriptor, STREAM_SOCKET, inode);
    if (LOAD(original->other_inode) != 0) {
        struct stream *stream = stream_begin(descriptor, STREAM_PAIR, inode);
        STORE(stream->other_end, LOAD(original->other_inode));
        return stream;
    }
    int first = LOAD(original->descriptor);
    struct stream *shared = accepted_with(first, inode);
    struct stream *stream = stream_begin(descriptor, shared ? STREAM_TWIN : STREAM_ACCEPTED, inode);
    if (shared != NULL)
        STORE(stream->twin, first);
    else
        STORE(original->descriptor, descriptor);
    return shared ?: stream;
}

struct stream *stream_known(int descriptor)
{
    struct stream *stream = stream_entry(descriptor);
    if (stream == NULL || LOAD(stream->role) != STREAM_TWIN)
        return stream;
    return accepted_with(LOAD(stream->twin), LOAD(stream->inode));
}

struct stream *stream_check(int descriptor)
{
    struct stream *stream = stream_known(descriptor);
    if (stream != NULL && LOAD(stream->role) >= STREAM_OTHER)
        return stream;
    if ((stream = stream_entry_make(descriptor)) == NULL)
        return NULL;
    mode_t mode;
    uint64_t inode = descriptor_status(descriptor, &mode);
    uint8_t closed_role = LOAD(stream->closed_role);
    if (S_ISSOCK(mode) && closed_role >= STREAM_PAIR && inode == LOAD(stream->inode)) {
        STORE(stream->role, closed_role);
        return stream;
    }
    return S_ISSOCK(mode)
               ? socket_begin(descriptor, inode)
               : stream_begin(descriptor, S_ISFIFO(mode) ? STREAM_PIPE : STREAM_OTHER, inode);
}
