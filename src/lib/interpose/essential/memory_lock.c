/* Leaves the region and Tacho's tables out of mlockall(), which would make all their pages exist,
 * and counts every mapping against RLIMIT_MEMLOCK. The other mappings are locked one by one. */
#include "lib/interpose/essential/wrap.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

REAL(mlockall)

struct locking {
    int flags;
    bool has_failed;
    struct address_range own[OWN_RANGE_COUNT];
};

/* Locks what is left of a range without Tacho's own, from the one numbered `next`. */
static void range_lock(struct locking *locking, uintptr_t start, uintptr_t end, int next)
{
    if (start >= end)
        return;
    if (next < OWN_RANGE_COUNT) {
        range_lock(locking, start, MIN(end, locking->own[next].start), next + 1);
        range_lock(locking, MAX(start, locking->own[next].end), end, next + 1);
    } else if (syscall(SYS_mlock2, start, end - start, MLOCK_ONFAULT) != 0) {
        locking->has_failed = true;
    } else if (!(locking->flags & MCL_ONFAULT)) {
        /* This fails where pages cannot exist, which mlockall() passes over too. */
        syscall(SYS_mlock, start, end - start);
    }
}

/* Each line of the file opens with "START-END ", in hexadecimal. */
static void mappings_lock(void *pointer)
{
    struct locking *locking = pointer;
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    /* That also ends an earlier MCL_FUTURE, as mlockall() does. */
    locking->has_failed = syscall(SYS_munlockall) != 0;
    uintptr_t bounds[2] = {0};
    int field = 0;
    char text[4096];
    long length;
    while ((length = syscall(SYS_read, file, text, sizeof text)) > 0 && !locking->has_failed) {
        for (const char *at = text; at < text + length; at++) {
            if (*at == '\n') {
                if ((intptr_t)bounds[0] > 0) /* [vsyscall] is the kernel's */
                    range_lock(locking, bounds[0], bounds[1], 0);
                bounds[0] = bounds[1] = field = 0;
            } else if (*at == '-' || *at == ' ') {
                field++;
            } else if (field < 2) {
                bounds[field] = bounds[field] * 16 + (*at >= 'a' ? *at - 'a' + 10 : *at - '0');
            }
        }
    }
    locking->has_failed |= length != 0;
    syscall(SYS_close, file);
    if (locking->has_failed)
        syscall(SYS_munlockall);
}

WRAPPER int mlockall(int flags)
{
    struct locking locking = {.flags = flags, .has_failed = true};
    if ((flags & ~(MCL_FUTURE | MCL_ONFAULT)) == MCL_CURRENT &&
        tacho_runtime_hooks_.own_ranges(locking.own))
        tacho_runtime_hooks_.own_stack_call(mappings_lock, &locking);
    if (locking.has_failed)
        return real_mlockall()(flags);
    return flags & MCL_FUTURE ? real_mlockall()(flags & ~MCL_CURRENT) : 0;
}
