#include "lib/core/recorder.h"

#include "lib/core/sandbox.h"

#include <tacho/base.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

struct recorder recorder;

/* Every zone reads this, so it shares its cache line with nothing that is written often. */
static _Alignas(64) uint32_t gate[16];

const uint32_t *tacho_gate_ = gate;

void recorder_set_gate(uint32_t bits)
{
    /* The inline gate test is a relaxed load. Callers that pass it synchronise through
     * thread_current(). */
    __atomic_store_n(gate, bits, __ATOMIC_RELEASE);
}

const uint32_t *recorder_gate(void)
{
    return gate;
}

uint64_t recorder_ticks_in(uint64_t duration_ns)
{
    if (duration_ns == 0 || recorder.clock == CLOCK_KIND_MONOTONIC)
        return duration_ns;

    const struct clock_reading *then = &recorder.region->identity.started;
    struct clock_reading now = recorder_read_clock();
    double ticks = (double)duration_ns * (double)(now.ticks - then->ticks) /
                   (double)(now.monotonic_ns - then->monotonic_ns);
    return ticks < 0x1p63 ? (uint64_t)ticks : UINT64_MAX;
}

/* The recorder's private memory, and how much of all that it has mapped exists. */

/* A process makes only a few mappings. Those inherited from ancestors, which fork has wiped, are
 * replaced first. */
enum {
    REMEMBERED_MAPPINGS = 32
};

enum {
    SHARED_MAPPING_BYTES = 48 << 10,
    SHARED_ALIGNMENT_BYTES = 64
};

static struct {
    void *_Atomic start;
    _Atomic size_t size_bytes;
} mappings[REMEMBERED_MAPPINGS];
static _Atomic uint32_t mapping_count;

/* The linker's, or in the static archive those of cmake/zeroed.ld. */
extern __attribute__((visibility("hidden"))) char zeroed_start[] __asm__("__bss_start");
extern __attribute__((visibility("hidden"))) char zeroed_end[] __asm__("_end");

void *recorder_map_private(size_t size_bytes)
{
    void *memory = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    if (madvise(memory, size_bytes, MADV_WIPEONFORK) != 0) {
        munmap(memory, size_bytes);
        return NULL;
    }
    /* Avoid transparent huge pages: one touch would cost two megabytes. */
    madvise(memory, size_bytes, MADV_NOHUGEPAGE);

    uint32_t index = atomic_fetch_add(&mapping_count, 1) % REMEMBERED_MAPPINGS;
    mappings[index].size_bytes = 0;
    mappings[index].start = memory;
    mappings[index].size_bytes = size_bytes;
    return memory;
}

void *recorder_allocate_private(size_t size_bytes)
{
    static char *shared;
    static size_t used_bytes;
    size_bytes = roundup(size_bytes, SHARED_ALIGNMENT_BYTES);
    if (size_bytes > SHARED_MAPPING_BYTES - used_bytes)
        return recorder_map_private(size_bytes);
    if (shared == NULL && (shared = recorder_map_private(SHARED_MAPPING_BYTES)) == NULL)
        return NULL;
    used_bytes += size_bytes;
    return shared + used_bytes - size_bytes;
}

/* For a sandbox that lacks mincore(), as systemd's does. An entry's top bit says "present". */
static size_t present_bytes(const char *start, size_t size_bytes)
{
    size_t page_bytes = (size_t)getpagesize();
    size_t total_bytes = 0;
    uint64_t entries[64];
    size_t end = howmany((uintptr_t)start + size_bytes, page_bytes);
    long map = syscall(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    for (size_t page = (uintptr_t)start / page_bytes; map >= 0 && page < end;) {
        long read_bytes =
            syscall(SYS_pread64, map, entries, MIN(sizeof entries, (end - page) * sizeof *entries),
                    page * sizeof *entries);
        if (read_bytes <= 0)
            break;
        for (size_t i = 0; i < (size_t)read_bytes / sizeof *entries; i++, page++)
            total_bytes += (entries[i] >> 63) * page_bytes;
    }
    if (map >= 0)
        syscall(SYS_close, map);
    return total_bytes;
}

static size_t resident_bytes(char *start, size_t size_bytes)
{
    if (!sandbox_allows(SYS_mincore))
        return present_bytes(start, size_bytes);
    size_t page_bytes = (size_t)getpagesize();
    size_t total_bytes = 0;
    unsigned char states[512];
    const char *end = start + size_bytes;
    for (start -= (uintptr_t)start % page_bytes; start < end; start += sizeof states * page_bytes) {
        size_t count = MIN(sizeof states, howmany((size_t)(end - start), page_bytes));
        if (mincore(start, count * page_bytes, states) != 0)
            break;
        for (size_t i = 0; i < count; i++)
            total_bytes += (states[i] & 1) * page_bytes;
    }
    return total_bytes;
}

size_t recorder_resident_bytes(bool has_region)
{
    int saved_errno = errno;
    size_t total_bytes = resident_bytes(zeroed_start, (size_t)(zeroed_end - zeroed_start));
    for (int i = 0; i < REMEMBERED_MAPPINGS; i++) {
        size_t size_bytes = mappings[i].size_bytes;
        if (size_bytes != 0)
            total_bytes += resident_bytes(mappings[i].start, size_bytes);
    }
    if (has_region)
        total_bytes += resident_bytes((char *)recorder.region, recorder.region->size_bytes);
    errno = saved_errno;
    return total_bytes;
}

bool recorder_own_ranges(struct address_range ranges[OWN_RANGE_COUNT])
{
    const struct region_header *region = recorder.region;
    if (region == NULL)
        return false;
    uintptr_t page_bytes = (uintptr_t)getpagesize();
    ranges[0] = (struct address_range){(uintptr_t)region, (uintptr_t)region + region->size_bytes};
    ranges[1] = (struct address_range){roundup((uintptr_t)zeroed_start, page_bytes),
                                       (uintptr_t)zeroed_end & -page_bytes};
    return true;
}

void recorder_wake_service(void)
{
    mailbox_ring(&recorder.region->mailbox);
}
