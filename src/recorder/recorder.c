#include "recorder/recorder.h"

#include <sys/mman.h>
#include <tacho/base.h>

struct recorder recorder;

/* Every zone reads this, so it shares its cache line with nothing that is written often. */
static _Alignas(64) uint32_t gate[16];

const uint32_t *tacho_gate_ = gate;

void recorder_set_gate(uint32_t bits)
{
    /* The inline test is relaxed. What it lets in finds the recorder through thread_current(). */
    __atomic_store_n(gate, bits, __ATOMIC_RELEASE);
}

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
    /* One touch must not cost two megabytes. */
    madvise(memory, size_bytes, MADV_NOHUGEPAGE);
    return memory;
}

uint64_t recorder_ticks_in(uint64_t duration_ns)
{
    if (duration_ns == 0 || recorder.clock == CLOCK_KIND_MONOTONIC)
        return duration_ns;

    const struct clock_reading *then = &recorder.region->identity.started;
    struct clock_reading now = clock_read(recorder.clock);
    double ticks = (double)duration_ns * (double)(now.ticks - then->ticks) /
                   (double)(now.monotonic_ns - then->monotonic_ns);
    return ticks < 0x1p63 ? (uint64_t)ticks : UINT64_MAX;
}
