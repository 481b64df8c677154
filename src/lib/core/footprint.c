#include "lib/core/footprint.h"

#include "lib/core/catalogue.h"
#include "lib/core/recorder.h"

#include <sys/param.h>
#include <sys/resource.h>

/* The region may take one such part of a limit, and the signal stacks another. */
enum {
    LIMIT_PARTS = 256,
    MIN_STACKS_BYTES = 1 << 20,
};

uint64_t footprint_region_bytes(uint64_t limit_bytes)
{
    return MAX(limit_bytes / LIMIT_PARTS / REGION_MIN_BYTES, 1) * REGION_MIN_BYTES;
}

static uint64_t limit_read(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

uint64_t footprint_limit_bytes(void)
{
    uint64_t space_bytes = limit_read(RLIMIT_AS);
    uint64_t data_bytes = limit_read(RLIMIT_DATA);
    return MIN(space_bytes, data_bytes);
}

bool footprint_take_stack(size_t size_bytes)
{
    static _Atomic uint64_t taken_bytes;
    uint64_t wanted_bytes = atomic_fetch_add(&taken_bytes, size_bytes) + size_bytes;
    if (wanted_bytes <= MIN_STACKS_BYTES || wanted_bytes <= footprint_limit_bytes() / LIMIT_PARTS)
        return true;
    atomic_fetch_sub(&taken_bytes, size_bytes);
    catalogue_notice("Some threads have no signal stack, because of ulimit -v or ulimit -d, so a "
                     "crash in one of them may lack its stack.");
    return false;
}
