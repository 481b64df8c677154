/* Stands between Tacho's own code and libc, so that no call reaches a seccomp filter that would not
 * allow it (lib/core/sandbox.h). Such a call fails with EPERM.
 *
 * cmake/Library.cmake reads the names from the lines that start with GUARD, and has the linker
 * send the libraries' own references to them here. Most make the system call themselves, so it is
 * known which one that is, and none is a cancellation point or passes through a wrapper.
 */
#undef _FORTIFY_SOURCE

#include "lib/core/sandbox.h"
#include "lib/runtime/hooks.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/utsname.h>
#include <unistd.h>

static long refuse(void)
{
    errno = EPERM;
    return -1;
}

static __attribute__((noinline)) long call(long number, long a, long b, long c, long d, long e,
                                           long f)
{
    long result = tacho_runtime_hooks_.sandbox_syscall(number, (long[6]){a, b, c, d, e, f});
    if (result >= 0 || result < -4095)
        return result;
    errno = (int)-result;
    return -1;
}

#define CALL(...) CALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define CALL_PADDED(number, a, b, c, d, e, f, ...) \
    call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* NOLINTBEGIN(bugprone-macro-parentheses): parameters bring their own. */

/* Opens a definition, in which libc_NAME() is libc's function. */
#define GUARD_WITH(name, type, parameters)                 \
    type libc_##name parameters __asm__("__real_" #name);  \
    type guard_##name parameters __asm__("__wrap_" #name); \
    type guard_##name parameters

#define GUARD(name, type, parameters, ...) \
    GUARD_WITH(name, type, parameters)     \
    {                                      \
        return (type)CALL(__VA_ARGS__);    \
    }

/* Nobody expects these to touch errno, so a refusal only returns -1. */
#define GUARD_ID(name, number)                                                \
    GUARD_WITH(name, pid_t, (void))                                           \
    {                                                                         \
        long id = tacho_runtime_hooks_.sandbox_syscall(number, (long[6]){0}); \
        return id >= 0 ? (pid_t)id : -1;                                      \
    }

/* For what _FORTIFY_SOURCE makes of a call. */
#define GUARD_AS(name, other)                                              \
    extern __typeof__(guard_##other) guard_##name __asm__("__wrap_" #name) \
        __attribute__((alias("__wrap_" #other)));

/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
GUARD(access, int, (const char *path, int mode), SYS_faccessat, AT_FDCWD, path, mode)
GUARD(clock_getres, int, (clockid_t clock, void *step), SYS_clock_getres, clock, step)
GUARD(close, int, (int file), SYS_close, file)
GUARD(connect, int, (int file, const void *to, unsigned size), SYS_connect, file, to, size)
GUARD(fchmod, int, (int file, mode_t mode), SYS_fchmod, file, mode)
GUARD(fcntl, int, (int file, int request, long argument), SYS_fcntl, file, request, argument)
GUARD(flock, int, (int file, int request), SYS_flock, file, request)
GUARD(fstat, int, (int file, void *status), SYS_fstat, file, status)
GUARD(fstatfs, int, (int file, void *status), SYS_fstatfs, file, status)
GUARD(ftruncate, int, (int file, off_t size), SYS_ftruncate, file, size)
GUARD(getdents64, ssize_t, (int file, void *data, size_t size), SYS_getdents64, file, data, size)
GUARD(geteuid, uid_t, (void), SYS_geteuid)
GUARD_ID(getpid, SYS_getpid)
GUARD(getppid, pid_t, (void), SYS_getppid)
GUARD(getrandom, ssize_t, (void *data, size_t size, int flags), SYS_getrandom, data, size, flags)
GUARD(getrlimit, int, (int resource, void *limit), SYS_prlimit64, 0, resource, NULL, limit)
GUARD(getrusage, int, (int who, void *usage), SYS_getrusage, who, usage)
GUARD(getsockopt, int, (int file, int level, int option, void *value, void *size),
      SYS_getsockopt, file, level, option, value, size)
GUARD_ID(gettid, SYS_gettid)
GUARD(kill, int, (pid_t pid, int signal), SYS_kill, pid, signal)
GUARD(lseek, off_t, (int file, off_t offset, int from), SYS_lseek, file, offset, from)
GUARD(lstat, int, (const char *path, void *status),
      SYS_newfstatat, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW)
GUARD(madvise, int, (void *start, size_t size, int advice), SYS_madvise, start, size, advice)
GUARD(memfd_create, int, (const char *name, unsigned flags), SYS_memfd_create, name, flags)
GUARD(mincore, int, (void *start, size_t size, void *states), SYS_mincore, start, size, states)
GUARD(mkdir, int, (const char *path, mode_t mode), SYS_mkdirat, AT_FDCWD, path, mode)
GUARD(mprotect, int, (void *start, size_t size, int access), SYS_mprotect, start, size, access)
GUARD(munlock, int, (const void *start, size_t size), SYS_munlock, start, size)
GUARD(nanosleep, int, (const void *length, void *left),
      SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, length, left)
GUARD(open, int, (const char *path, int flags, mode_t mode),
      SYS_openat, AT_FDCWD, path, flags, flags & O_CREAT ? mode : 0)
GUARD(openat, int, (int directory, const char *path, int flags, mode_t mode),
      SYS_openat, directory, path, flags, flags & O_CREAT ? mode : 0)
GUARD(prctl, int, (int option, long a, long b, long c, long d), SYS_prctl, option, a, b, c, d)
GUARD(pread, ssize_t, (int file, void *data, size_t size, off_t offset),
      SYS_pread64, file, data, size, offset)
GUARD(process_vm_readv, ssize_t, (pid_t pid, void *to, long count, void *from, long pieces),
      SYS_process_vm_readv, pid, to, count, from, pieces)
GUARD(read, ssize_t, (int file, void *data, size_t size), SYS_read, file, data, size)
GUARD(readlink, ssize_t, (const char *path, char *text, size_t size),
      SYS_readlinkat, AT_FDCWD, path, text, size)
GUARD(rename, int, (const char *from, const char *to), SYS_renameat, AT_FDCWD, from, AT_FDCWD, to)
GUARD(sendmsg, ssize_t, (int file, const void *data, int flags), SYS_sendmsg, file, data, flags)
GUARD(socket, int, (int domain, int type, int protocol), SYS_socket, domain, type, protocol)
GUARD(stat, int, (const char *path, void *status), SYS_newfstatat, AT_FDCWD, path, status)
GUARD(syscall, long, (long number, long a, long b, long c, long d, long e, long f),
      number, a, b, c, d, e, f)
GUARD(tgkill, int, (pid_t pid, pid_t tid, int signal), SYS_tgkill, pid, tid, signal)
GUARD(unlink, int, (const char *path), SYS_unlinkat, AT_FDCWD, path)
GUARD(unlinkat, int, (int directory, const char *path, int flags),
      SYS_unlinkat, directory, path, flags)
GUARD(write, ssize_t, (int file, const void *data, size_t size), SYS_write, file, data, size)
/* clang-format on */

GUARD_WITH(getcwd, char *, (char *path, size_t size))
{
    return CALL(SYS_getcwd, path, size) > 0 && path[0] == '/' ? path : NULL;
}

GUARD_WITH(gethostname, int, (char *name, size_t size))
{
    struct utsname names;
    if (CALL(SYS_uname, &names) != 0)
        return -1;
    memcpy(name, names.nodename, MIN(size, strlen(names.nodename) + 1));
    return 0;
}

GUARD_WITH(clock_gettime, int, (clockid_t clock, struct timespec *now))
{
    if (clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID)
        return (int)CALL(SYS_clock_gettime, clock, now);
    return tacho_runtime_hooks_.sandbox_allows_clock(clock) ? libc_clock_gettime(clock, now)
                                                            : (int)refuse();
}

/* Sanitizers must see mappings come and go. */
#define THROUGH_LIBC(name, result, ...)                                          \
    if (!tacho_runtime_hooks_.sandbox_enter(SYS_##name, (long[6]){__VA_ARGS__})) \
        return (__typeof__(result))refuse();                                     \
    __auto_type outcome = result;                                                \
    tacho_runtime_hooks_.sandbox_leave();                                        \
    return outcome

GUARD_WITH(mmap, void *, (void *start, size_t size, int access, int flags, int file, off_t offset))
{
    THROUGH_LIBC(mmap, libc_mmap(start, size, access, flags, file, offset), (long)start, (long)size,
                 access, flags, file, offset);
}

GUARD_WITH(mremap, void *, (void *start, size_t size, size_t new_size, int flags, void *to))
{
    THROUGH_LIBC(mremap, libc_mremap(start, size, new_size, flags, to), (long)start, (long)size,
                 (long)new_size, flags, flags & MREMAP_FIXED ? (long)to : 0);
}

GUARD_WITH(munmap, int, (void *start, size_t size))
{
    THROUGH_LIBC(munmap, libc_munmap(start, size), (long)start, (long)size);
}

GUARD_WITH(scandir, int, (const char *path, void *entries, void *select, void *compare))
{
    /* The last is for qsort(). */
    static const short calls[] = {SYS_openat,     SYS_fstat, SYS_newfstatat,
                                  SYS_getdents64, SYS_close, SYS_sysinfo};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (!tacho_runtime_hooks_.sandbox_allows(calls[i]))
            return (int)refuse();
    return libc_scandir(path, entries, select, compare);
}

GUARD_AS(__getcwd_chk, getcwd)
GUARD_AS(__open_2, open)
GUARD_AS(__openat_2, openat)
GUARD_AS(__pread_chk, pread)
GUARD_AS(__read_chk, read)
GUARD_AS(__readlink_chk, readlink)
