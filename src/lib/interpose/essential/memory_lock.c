/* Leaves the region and Tacho's tables out of mlockall(), which would make all their pages exist,
 * and counts every mapping against RLIMIT_MEMLOCK. The other mappings are locked one by one. */
#include "lib/interpose/essential/wrap.h"

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

REAL(mlockall)

struct locking {
    int flags;
    bool has_failed;
    size_t total_bytes;
    struct address_range own[OWN_RANGE_COUNT];
};

typedef void range_visitor(struct locking *locking, uintptr_t start, size_t size_bytes);

/* Visits what is left of a range without Tacho's own. */
static void range_visit(struct locking *locking, uintptr_t start, uintptr_t end,
                        range_visitor *visit)
{
    while (start < end) {
        struct address_range gap = {end, end};
        for (const struct address_range *own = locking->own; own < locking->own + OWN_RANGE_COUNT;
             own++)
            if (own->end > start && own->start < gap.start)
                gap = *own;
        if (gap.start > start)
            visit(locking, start, gap.start - start);
        start = gap.end;
    }
}

/* Each line of the file opens with "START-END ", in hexadecimal. */
static bool mappings_visit(struct locking *locking, range_visitor *visit)
{
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    uintptr_t bounds[2] = {0};
    int field = 0;
    char text[4096];
    long length;
    while ((length = syscall(SYS_read, file, text, sizeof text)) > 0) {
        for (const char *at = text; at < text + length; at++) {
            if (*at == '\n') {
                if ((intptr_t)bounds[0] > 0) /* [vsyscall] is the kernel's */
                    range_visit(locking, bounds[0], bounds[1], visit);
                bounds[0] = bounds[1] = field = 0;
            } else if (*at == '-' || *at == ' ') {
                field++;
            } else if (field < 2) {
                bounds[field] = bounds[field] * 16 + (*at >= 'a' ? *at - 'a' + 10 : *at - '0');
            }
        }
    }
    syscall(SYS_close, file);
    return length == 0;
}

static void range_count(struct locking *locking, uintptr_t start, size_t size_bytes)
{
    (void)start;
    locking->total_bytes += size_bytes;
}

static void range_lock(struct locking *locking, uintptr_t start, size_t size_bytes)
{
    if (syscall(SYS_mlock2, start, size_bytes, MLOCK_ONFAULT) != 0)
        locking->has_failed = true;
    /* This fails where pages cannot exist, which mlockall() passes over too. */
    else if (!(locking->flags & MCL_ONFAULT))
        syscall(SYS_mlock, start, size_bytes);
}

/* A call that is to fail must leave earlier locks alone. Above the limit, only a trial tells. */
static bool locking_is_allowed(struct locking *locking)
{
    struct rlimit limit;
    return mappings_visit(locking, range_count) && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
           (locking->total_bytes <= limit.rlim_cur ||
            real_mlockall()(MCL_CURRENT | MCL_ONFAULT) == 0);
}

static void mappings_lock(void *pointer)
{
    struct locking *locking = pointer;
    /* Unlocking also ends an earlier MCL_FUTURE, as mlockall() does. */
    locking->has_failed = !locking_is_allowed(locking) || syscall(SYS_munlockall) != 0;
    if (!locking->has_failed && !mappings_visit(locking, range_lock))
        locking->has_failed = true;
}

WRAPPER int mlockall(int flags)
{
    struct locking locking = {.flags = flags, .has_failed = true};
    /* A sanitizer's does nothing, for the sake of its shadow memory. */
    if ((flags & ~(MCL_FUTURE | MCL_ONFAULT)) == MCL_CURRENT &&
        module_is_shared_by(gnu_get_libc_version(), real_mlockall()) &&
        tacho_runtime_hooks_.own_ranges(locking.own))
        tacho_runtime_hooks_.own_stack_call(mappings_lock, &locking);
    if (locking.has_failed)
        return real_mlockall()(flags);
    return flags & MCL_FUTURE ? real_mlockall()(flags & ~MCL_CURRENT) : 0;
}
