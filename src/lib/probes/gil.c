#include "lib/probes/gil.h"

#include "lib/core/interpreted.h"
#include "lib/core/thread.h"

#include <sys/param.h>

enum {
    SIZE_BITS = 16,

    /* What a stack takes from the credit of time, and how far that can be overdrawn. Stalls get
     * more than the turns of threads that share the lock fairly, so they are not crowded out. */
    STACK_COST_NS = 40000000,
    TURN_BURST_STACKS = 32,
    STALL_BURST_STACKS = 128,
    STALL_NS = 20000000,
};

static _Atomic uint64_t known_lock; /* its start, above its size */
static _Atomic uint64_t spent_until_ticks;

bool gil_find(uintptr_t condition, bool *is_held)
{
    const struct interpreter *interpreter = interpreted_current();
    struct interpreter_lock lock;
    if (interpreter == NULL ||
        !interpreter_lock_find(interpreter, &interpreted_reader, condition, &lock))
        return false;
    atomic_store_explicit(&known_lock, lock.start << SIZE_BITS | (uint16_t)(lock.end - lock.start),
                          memory_order_relaxed);
    *is_held = lock.holder_tid != 0 || lock.holder_handle != 0;
    return true;
}

bool gil_is_known(uintptr_t address)
{
    uint64_t lock = atomic_load_explicit(&known_lock, memory_order_relaxed);
    return address - (lock >> SIZE_BITS) < (uint16_t)lock;
}

bool gil_is_stall(uint64_t since_ticks, uint64_t now_ticks)
{
    return call_is_long(since_ticks, now_ticks, recorder_ticks_in(STALL_NS));
}

tacho_stack_mode gil_stack_ration(uint64_t since_ticks, uint64_t now_ticks)
{
    bool is_stall = gil_is_stall(since_ticks, now_ticks);
    uint64_t spent_ticks =
        MAX(atomic_load_explicit(&spent_until_ticks, memory_order_relaxed), now_ticks);
    uint64_t cost_ticks = recorder_ticks_in(STACK_COST_NS);
    if (spent_ticks - now_ticks > cost_ticks * (is_stall ? STALL_BURST_STACKS : TURN_BURST_STACKS))
        return TACHO_STACK_NONE;
    atomic_store_explicit(&spent_until_ticks, spent_ticks + cost_ticks, memory_order_relaxed);
    return TACHO_STACK_FULL;
}
