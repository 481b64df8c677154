/* Times lockf(), which reaches fcntl by an inner call. */
#include "lib/interpose/essential/timed.h"

#include "lib/interpose/essential/file_locks.h"

#include <unistd.h>

/* Its range starts at the file's position, and so is taken for the whole file. */
static inline __attribute__((always_inline)) int lockf_call(__typeof__(&lockf) next, int descriptor,
                                                            int command, off_t length)
{
    static const struct flock WHOLE_FILE = {.l_whence = SEEK_SET};
    if (call_threshold(CALL_FILE_LOCK) == 0 || command == F_TEST)
        return SLEEP_GUARDED(false, next(descriptor, command, length));
    struct timed_call timed;
    timed_init(&timed, CALL_FILE_LOCK, WAIT_CALL_lockf, (uintptr_t)descriptor);
    timed.has_marker = command == F_LOCK;
    timed.detail = (uintptr_t)&WHOLE_FILE;
    int result = CALL_TIMED(&timed, false, next(descriptor, command, length));
    if (result == 0 && command == F_ULOCK) {
        tacho_runtime_hooks_.file_lock_released(descriptor, file_range_of(&WHOLE_FILE), "lockf",
                                                timed.start_ticks, timed.caller_sp);
    } else if (result == 0) {
        has_locked_files = true;
        tacho_runtime_hooks_.file_lock_taken(descriptor, file_range_of(&WHOLE_FILE));
    }
    return result;
}

REAL(lockf)

WRAPPER int lockf(int descriptor, int command, off_t length)
{
    return lockf_call(real_lockf(), descriptor, command, length);
}

WRAPPER int lockf64(int descriptor, int command, off64_t length)
{
    return lockf_call(real_lockf(), descriptor, command, length);
}
