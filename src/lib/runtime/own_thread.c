#include "lib/runtime/own_thread.h"

#include "lib/core/lock.h"
#include "lib/core/sandbox.h"

#include <limits.h>
#include <stdatomic.h>

/* The starter may hold a lock of the loader's that the thread needs, so it cannot wait for ever. */
enum {
    BEGIN_WAIT_NS = 1000000000
};

extern __attribute__((weak)) char any_sanitizer[] __asm__("__sanitizer_set_report_path");

static _Atomic uint32_t begun_count;

bool own_thread_start(pthread_t *thread, void *(*routine)(void *), void *argument)
{
    uint32_t before = atomic_load(&begun_count);
    if (!sandbox_meets(NEED_THREAD) || pthread_create(thread, NULL, routine, argument) != 0)
        return false;
    if (any_sanitizer != NULL)
        futex_wait(&begun_count, before, BEGIN_WAIT_NS);
    return true;
}

void own_thread_has_begun(void)
{
    atomic_fetch_add(&begun_count, 1);
    if (any_sanitizer != NULL)
        futex_wake(&begun_count, INT_MAX);
}
