#include "lib/core/thread_data.h"

#include <errno.h>
#include <sys/param.h>

/* The lock's word. Above its flags it counts the turns, so a waiter can tell a slow holder from a
 * long queue. */
enum {
    DATA_LOCKED = 1,
    DATA_CONTENDED = 2,
    DATA_ONE_TURN = 4,
};

enum {
    TURN_MAX_NS = 2000000000,
    WAIT_SLICE_NS = 100000000, /* the most that a stop of the whole process counts as */
};

static THREAD_LOCAL _Atomic bool is_updating; /* from before the wait until after the release */
static THREAD_LOCAL struct live_thread *locked;

static uint64_t slice_wait_ns(_Atomic uint32_t *lock, uint32_t word)
{
    int saved_errno = errno;
    uint64_t before_ns = clock_ns(CLOCK_MONOTONIC);
    futex_wait(lock, word, WAIT_SLICE_NS);
    uint64_t waited_ns = before_ns != 0 ? clock_ns(CLOCK_MONOTONIC) - before_ns : WAIT_SLICE_NS;
    errno = saved_errno;
    return MIN(waited_ns, WAIT_SLICE_NS);
}

static bool word_lock(_Atomic uint32_t *lock)
{
    uint32_t flags = DATA_LOCKED;
    uint32_t awaited = 0;
    uint64_t waited_ns = 0;
    for (;;) {
        /* Whoever has slept cannot know that nobody else does. Pairs with word_unlock(). */
        uint32_t word = atomic_fetch_or(lock, flags);
        if (!(word & DATA_LOCKED))
            return true;
        if (flags & DATA_CONTENDED) {
            word |= DATA_CONTENDED;
            waited_ns = word == awaited ? waited_ns : 0;
            if (waited_ns >= TURN_MAX_NS)
                return false;
            waited_ns += slice_wait_ns(lock, awaited = word);
        }
        flags |= DATA_CONTENDED;
    }
}

static void word_unlock(_Atomic uint32_t *lock)
{
    uint32_t turns = atomic_load(lock) & -(uint32_t)DATA_ONE_TURN;
    int saved_errno = errno;
    if (atomic_exchange(lock, turns + DATA_ONE_TURN) & DATA_CONTENDED)
        futex_wake(lock, 1);
    errno = saved_errno;
}

tacho_update_result thread_data_lock(struct live_thread *thread)
{
    bool is_nested = atomic_exchange(&is_updating, true);
    if (!is_nested && word_lock(&thread->data_lock)) {
        locked = thread;
        return TACHO_UPDATE_DONE;
    }
    atomic_store(&is_updating, is_nested);
    thread_unpin(thread);
    return is_nested ? TACHO_UPDATE_NESTED : TACHO_UPDATE_BUSY;
}

/* After a fork in the updater, the entry is in a registry that nobody uses any more. */
void thread_data_unlock(void)
{
    struct live_thread *thread = locked;
    if (thread == NULL)
        return;
    locked = NULL;
    word_unlock(&thread->data_lock);
    if (atomic_load(&thread->pins) != 0)
        thread_unpin(thread);
    atomic_store(&is_updating, false);
}
