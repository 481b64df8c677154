#include "lib/probes/file_locks.h"

#include "lib/core/registry.h"
#include "lib/core/sparse.h"
#include "lib/probes/timed_call.h"

enum {
    HOLDS = 32,
    FREE = 0,
    CHANGING = -1,
};

/* Whoever makes `key` CHANGING may write the rest. */
static struct hold {
    _Atomic int key; /* the descriptor + 1 */
    _Atomic int64_t offset;
    _Atomic int64_t length;
    _Atomic uint64_t ticks;
} holds[HOLDS] SPARSE;

static _Atomic int holds_used;

static bool hold_claim(struct hold *hold, int key)
{
    return key != CHANGING && atomic_compare_exchange_strong(&hold->key, &key, CHANGING);
}

/* A forked child has its parent's table. */
static bool hold_is_own(const struct hold *hold)
{
    return hold->ticks >= recorder.region->identity.started.ticks;
}

static bool range_covers(struct file_range range, int64_t offset)
{
    if (range.offset == FILE_RANGE_ALL.offset)
        return true;
    if (range.offset < 0 || offset < 0)
        return range.offset == offset;
    return offset >= range.offset && (range.length == 0 || offset - range.offset < range.length);
}

void file_lock_taken(int descriptor, struct file_range range)
{
    if (call_rules.threshold_ticks[CALL_FILE_LOCK] == 0 || !registry_is_current())
        return;
    for (struct hold *hold = holds; hold < holds + holds_used; hold++) {
        if (hold->key == descriptor + 1 && hold->offset == range.offset && hold_is_own(hold))
            return;
    }
    for (int i = 0; i < HOLDS; i++) {
        struct hold *hold = &holds[i];
        int key = hold->key;
        if ((key != FREE && hold_is_own(hold)) || !hold_claim(hold, key))
            continue;
        hold->offset = range.offset;
        hold->length = range.length;
        hold->ticks = recorder_now();
        hold->key = descriptor + 1;
        for (int used = holds_used; used <= i;)
            atomic_compare_exchange_weak(&holds_used, &used, i + 1);
        return;
    }
}

bool file_lock_is_held(int descriptor)
{
    for (const struct hold *hold = holds; hold < holds + holds_used; hold++) {
        if (descriptor >= 0 && hold->key - 1 == descriptor)
            /* A child of vfork closes its own copy. */
            return registry_owns_region();
    }
    return false;
}

void file_lock_released(int descriptor, struct file_range range, const char *call, uint64_t ticks,
                        uintptr_t caller_sp)
{
    for (struct hold *hold = holds; hold < holds + holds_used; hold++) {
        if (hold->key != descriptor + 1 || !range_covers(range, hold->offset) ||
            !hold_claim(hold, descriptor + 1))
            continue;
        struct wake wake = {.kind = WAKE_FILE_LOCK,
                            .is_minor = true,
                            .call = call,
                            .caller_sp = caller_sp,
                            .object = (uintptr_t)descriptor,
                            .ticks = ticks,
                            .held_ticks = hold->ticks,
                            .range = {hold->offset, hold->length}};
        bool is_own = registry_is_current() && hold_is_own(hold);
        hold->key = FREE;
        if (is_own &&
            call_is_long(wake.held_ticks, ticks, call_rules.threshold_ticks[CALL_FILE_LOCK]))
            wake_record(&wake);
    }
}

void file_locks_release_all(void)
{
    for (struct hold *hold = holds; hold < holds + holds_used; hold++) {
        int key = hold->key;
        if (key > FREE)
            file_lock_released(key - 1, FILE_RANGE_ALL, "exit", recorder_now(), 0);
    }
}
