#include "lib/runtime/region_hold.h"

#include "common/region/directory.h"
#include "lib/core/lock.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

_Static_assert(REGION_HELD_DESCRIPTOR == 0, "it is the first in an empty table");

/* The starter may hold a lock of the loader's that the thread needs, so it cannot wait for ever. */
enum {
    TAKE_WAIT_NS = 1000000000
};

enum offer {
    OFFER_NONE,
    OFFER_OPEN,
    OFFER_TAKEN
};

static _Atomic uint32_t offer;
static int offered = -1;

void region_hold_offer(int descriptor)
{
    offered = descriptor;
    atomic_store(&offer, descriptor >= 0 ? OFFER_OPEN : OFFER_NONE);
}

void region_hold_settle(bool has_service)
{
    if (atomic_load(&offer) == OFFER_NONE)
        return;
    if (has_service)
        futex_wait(&offer, OFFER_OPEN, TAKE_WAIT_NS);
    atomic_store(&offer, OFFER_NONE);
    close(offered);
}

/* These are raw calls, since a sanitizer would take the numbers for the host's. */
bool region_hold_take(const char *path)
{
    int kept = atomic_load(&offer) == OFFER_OPEN ? offered : -1;
    bool has_table = syscall(SYS_close_range, kept + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0;
    /* If the offer still stands, the number was the region's when the table was copied. */
    bool has_copy =
        kept >= 0 && atomic_compare_exchange_strong(&offer, &(uint32_t){OFFER_OPEN}, OFFER_TAKEN);
    if (has_copy)
        futex_wake(&offer, 1);
    if (!has_table)
        return false;

    if (has_copy && kept != REGION_HELD_DESCRIPTOR) {
        syscall(SYS_close_range, 0, kept - 1, 0);
        syscall(SYS_fcntl, kept, F_DUPFD, REGION_HELD_DESCRIPTOR);
    }
    if (kept >= 0)
        syscall(SYS_close_range, has_copy, ~0U, 0);
    if (!has_copy)
        syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    return true;
}
