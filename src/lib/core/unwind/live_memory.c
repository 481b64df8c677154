/* Reads the thread's own stack directly, and everything else through the kernel. Runs in signal
 * handlers.
 *
 * The top of a thread's stack is known. A stack pointer belongs to that stack if every page from it
 * up to the top is readable, since a guard page lies below the stack. Such pages stay mapped for as
 * long as the thread lives, so each is proven once. Any other memory could be unmapped between a
 * check and a read, so it is copied.
 */
#include "lib/core/unwind/live_memory.h"

#include "common/unwind/arch.h"
#include "lib/core/sandbox.h"

#include <errno.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum {
    PAGE_BYTES = 4096, /* divides every real page size */
    PROBE_BATCH_PAGES = 16,
    PROBE_MAX_BYTES = 64 << 20, /* a stack pointer further away is taken for another stack's */
};

#define DENIED SIZE_MAX

extern void *libc_stack_end __asm__("__libc_stack_end");

static uintptr_t first_thread; /* 0 if unwind_init() ran on another */

static long thread_id(void)
{
    return sandbox_syscall(SYS_gettid, (long[6]){0});
}

static bool thread_leads_process(void)
{
    return thread_id() == sandbox_syscall(SYS_getpid, (long[6]){0});
}

void live_memory_init(void)
{
    if (thread_leads_process())
        first_thread = (uintptr_t)pthread_self();
}

/* glibc keeps a thread's descriptor at the top of its stack, except for the first thread's. After a
 * fork, any thread can lead the process. */
static uintptr_t stack_top(void)
{
    uintptr_t self = (uintptr_t)pthread_self();
    bool is_first = first_thread ? self == first_thread : thread_leads_process();
    return (is_first ? (uintptr_t)libc_stack_end : self) | (PAGE_BYTES - 1);
}

/* Gathers the pieces into `live->copy`, up to the first unreadable page. Returns the bytes read, or
 * DENIED. */
static size_t kernel_read(struct live_memory *live, const struct iovec *pieces, size_t count)
{
    if (!live->tid)
        live->tid = thread_id();
    struct iovec local = {live->copy, sizeof live->copy};
    long result = sandbox_syscall(SYS_process_vm_readv,
                                  (long[6]){live->tid, (long)&local, 1, (long)pieces, (long)count});
    return result == -ENOSYS || result == -EPERM ? DENIED : (size_t)MAX(result, 0);
}

/* The kernel reads the new mask before it finds that the request makes no sense. */
bool page_is_readable(uintptr_t page)
{
    return sandbox_syscall(SYS_rt_sigprocmask, (long[6]){-1, (long)page, 0, sizeof(uint64_t)}) ==
           -EINVAL;
}

/* Returns the first page from `page` on that is unreadable, or `end`. */
static uintptr_t pages_probe(struct live_memory *live, uintptr_t page, uintptr_t end)
{
    while (page < end) {
        struct iovec bytes[PROBE_BATCH_PAGES];
        size_t count = 0;
        for (; count < PROBE_BATCH_PAGES && page + count * PAGE_BYTES < end; count++)
            bytes[count] = (struct iovec){(void *)(page + count * PAGE_BYTES), 1};
        size_t readable = kernel_read(live, bytes, count);
        if (readable == DENIED)
            for (readable = 0; readable < count && page_is_readable(page + readable * PAGE_BYTES);)
                readable++;
        page += readable * PAGE_BYTES;
        if (readable < count)
            break;
    }
    return page;
}

/* A walk in a signal handler can interrupt this one. Each field is true on its own, so the worst
 * outcome is that some pages are proven twice. */
static bool bounds_reach(struct live_memory *live, uintptr_t sp)
{
    struct unwind_bounds *bounds = live->bounds;
    if (!bounds->high)
        bounds->high = stack_top() + 1;
    uintptr_t proven = bounds->low ? bounds->low : bounds->high;
    if (sp >= proven)
        return sp < bounds->high;

    uintptr_t page = sp - sp % PAGE_BYTES;
    if (page <= bounds->foreign || proven - page > PROBE_MAX_BYTES)
        return false;
    uintptr_t reached = pages_probe(live, page, proven);
    if (reached == proven)
        bounds->low = page;
    else if (reached > page) /* else it may be a page that the stack has yet to grow into */
        bounds->foreign = reached;
    return reached == proven;
}

static bool window_show_stack(struct live_memory *live)
{
    uintptr_t start = live->memory.sp - RED_ZONE_BYTES;
    memory_show(&live->memory, 0, NULL, 0); /* a probe overwrites the copy */
    if (!bounds_reach(live, start))
        return false;
    memory_show(&live->memory, start, (const void *)start, live->bounds->high - start);
    return true;
}

static bool window_move(struct memory *memory, uintptr_t address)
{
    struct live_memory *live = (struct live_memory *)memory;
    if (window_show_stack(live) && memory_shows(memory, address))
        return true;
    struct iovec piece = {(void *)address, sizeof live->copy};
    size_t size_bytes = kernel_read(live, &piece, 1);
    memory_show(memory, address, live->copy, size_bytes == DENIED ? 0 : size_bytes);
    return memory_shows(memory, address);
}

void live_memory_open(struct live_memory *live, struct address_space *space,
                      struct unwind_bounds *bounds, uintptr_t sp)
{
    live->memory.sp = sp;
    live->memory.move = window_move;
    live->memory.space = space;
    live->bounds = bounds;
    live->tid = 0;
    window_show_stack(live);
}
