/* Times waits for file locks, and sees them taken and released. */
#include "lib/interpose/essential/file_locks.h"

#include <sys/file.h>

_Atomic bool has_locked_files;

typedef int lock_function(long descriptor, long command, long argument);

/* `lock` is NULL for flock. The kernel has read it if the call succeeds. */
static inline __attribute__((always_inline)) int lock_change(lock_function *next,
                                                             enum wait_call call, long descriptor,
                                                             long command, const struct flock *lock,
                                                             bool may_wait)
{
    struct timed_call timed;
    timed_init(&timed, CALL_FILE_LOCK, call, (uintptr_t)descriptor);
    timed.has_marker = true;
    timed.detail = (uintptr_t)lock;
    bool is_timed = timed.threshold_ticks != 0;
    timed.start_ticks = is_timed && !may_wait ? call_now() : 0;
    int result = may_wait && (is_timed || calls_are_noted())
                     ? CALL_TIMED(&timed, false, next(descriptor, command, (long)lock))
                     : SLEEP_GUARDED(false, next(descriptor, command, (long)lock));
    if (result != 0 || !is_timed)
        return result;
    struct file_range range = lock != NULL ? file_range_of(lock) : FILE_RANGE_OF_FLOCK;
    if (lock != NULL ? lock->l_type == F_UNLCK : command & LOCK_UN) {
        tacho_runtime_hooks_.file_lock_released((int)descriptor, range,
                                                lock != NULL ? "fcntl" : "flock", timed.start_ticks,
                                                timed.caller_sp);
    } else {
        if (!has_locked_files)
            has_locked_files = true;
        tacho_runtime_hooks_.file_lock_taken((int)descriptor, range);
    }
    return 0;
}

REAL(flock)

WRAPPER int wrapper_flock(int descriptor, int command) __asm__("flock");
int wrapper_flock(int descriptor, int command)
{
    return lock_change((lock_function *)(void (*)(void))real_flock(), WAIT_CALL_flock, descriptor,
                       command, NULL, !(command & (LOCK_NB | LOCK_UN)));
}

static __attribute__((noinline)) int
range_lock_change(long descriptor, long command, const struct flock *lock, lock_function *next)
{
    return lock_change(next, WAIT_CALL_fcntl, descriptor, command, lock,
                       (int)command == F_SETLKW || (int)command == F_OFD_SETLKW);
}

static inline bool command_locks(int command)
{
    return command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
           command == F_OFD_SETLKW;
}

#define WRAP_FCNTL(name)                                                                      \
    static lock_function *_Atomic next_##name;                                                \
    WRAPPER int wrapper_##name(long descriptor, long command, void *argument) __asm__(#name); \
    int wrapper_##name(long descriptor, long command, void *argument)                         \
    {                                                                                         \
        if (next_##name == NULL)                                                              \
            next_##name = real_find(#name);                                                   \
        lock_function *next = next_##name;                                                    \
        return command_locks((int)command)                                                    \
                   ? range_lock_change(descriptor, command, argument, next)                   \
                   : next(descriptor, command, (long)argument);                               \
    }

WRAP_FCNTL(fcntl)
WRAP_FCNTL(fcntl64)
