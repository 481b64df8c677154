#include "lib/interpose/essential/futexes.h"

#include "lib/interpose/essential/awaited.h"

#include <linux/futex.h>

#define FUTEX() real_syscall()(SYS_futex, address, operation, value, timeout, other, bits)

REAL(syscall)

long futex_call(long address, long operation, long value, long timeout, long other, long bits)
{
    int command = (int)operation & FUTEX_CMD_MASK;
    if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET) {
        struct wake wake =
            WAKE_OF(WAKE_FUTEX, futex, address, .is_shared = !(operation & FUTEX_PRIVATE_FLAG));
        bool is_due = tacho_runtime_hooks_.wake_prepare(&wake);
        long woken = FUTEX();
        wake.wakes_all = woken > 1;
        if (is_due && woken > 0)
            tacho_runtime_hooks_.wake_record(&wake);
        return woken;
    }
    if ((command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) || call_threshold(CALL_FUTEX) == 0)
        return SLEEP_GUARDED(false, FUTEX());
    struct timed_call timed;
    timed_init(&timed, CALL_FUTEX, WAIT_CALL_futex, (uintptr_t)address);
    timed.has_marker = true;
    return CALL_TIMED(&timed, false, AWAITED(timed, 0, FUTEX()));
}
