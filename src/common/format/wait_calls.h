/* The functions of libc whose wrappers note a wait. */
#pragma once

#include "common/format/blocker.h"

#ifdef __x86_64__
#define OLD_OR_NEW_CALL(old, new) old
#else
#define OLD_OR_NEW_CALL(old, new) new
#endif

/* X(function, enum blocker_kind, the system call that it sleeps in). Stored: only append. */
#define WAIT_CALLS(X)                                                         \
    X(read, BLOCKER_READ, "read")                                             \
    X(pread, BLOCKER_READ, "pread64")                                         \
    X(readv, BLOCKER_READ, "readv")                                           \
    X(preadv, BLOCKER_READ, "preadv")                                         \
    X(preadv2, BLOCKER_READ, "preadv2")                                       \
    X(recv, BLOCKER_READ, "recvfrom")                                         \
    X(recvfrom, BLOCKER_READ, "recvfrom")                                     \
    X(recvmsg, BLOCKER_READ, "recvmsg")                                       \
    X(write, BLOCKER_WRITE, "write")                                          \
    X(pwrite, BLOCKER_WRITE, "pwrite64")                                      \
    X(writev, BLOCKER_WRITE, "writev")                                        \
    X(pwritev, BLOCKER_WRITE, "pwritev")                                      \
    X(pwritev2, BLOCKER_WRITE, "pwritev2")                                    \
    X(send, BLOCKER_WRITE, "sendto")                                          \
    X(sendto, BLOCKER_WRITE, "sendto")                                        \
    X(sendmsg, BLOCKER_WRITE, "sendmsg")                                      \
    X(sendfile, BLOCKER_WRITE, "sendfile")                                    \
    X(fsync, BLOCKER_SYNC, "fsync")                                           \
    X(fdatasync, BLOCKER_SYNC, "fdatasync")                                   \
    X(sync_file_range, BLOCKER_SYNC, "sync_file_range")                       \
    X(open, BLOCKER_OPEN, "openat")                                           \
    X(openat, BLOCKER_OPEN, "openat")                                         \
    X(connect, BLOCKER_CONNECT, "connect")                                    \
    X(accept, BLOCKER_ACCEPT, "accept")                                       \
    X(accept4, BLOCKER_ACCEPT, "accept4")                                     \
    X(epoll_wait, BLOCKER_POLL, OLD_OR_NEW_CALL("epoll_wait", "epoll_pwait")) \
    X(epoll_pwait, BLOCKER_POLL, "epoll_pwait")                               \
    X(epoll_pwait2, BLOCKER_POLL, "epoll_pwait2")                             \
    X(poll, BLOCKER_POLL, OLD_OR_NEW_CALL("poll", "ppoll"))                   \
    X(ppoll, BLOCKER_POLL, "ppoll")                                           \
    X(select, BLOCKER_POLL, "pselect6")                                       \
    X(pselect, BLOCKER_POLL, "pselect6")                                      \
    X(sleep, BLOCKER_SLEEP, "clock_nanosleep")                                \
    X(usleep, BLOCKER_SLEEP, "clock_nanosleep")                               \
    X(nanosleep, BLOCKER_SLEEP, "clock_nanosleep")                            \
    X(thrd_sleep, BLOCKER_SLEEP, "clock_nanosleep")                           \
    X(clock_nanosleep, BLOCKER_SLEEP, "clock_nanosleep")                      \
    X(pthread_cond_wait, BLOCKER_CONDITION, "futex")                          \
    X(pthread_cond_timedwait, BLOCKER_CONDITION, "futex")                     \
    X(pthread_cond_clockwait, BLOCKER_CONDITION, "futex")                     \
    X(cnd_wait, BLOCKER_CONDITION, "futex")                                   \
    X(cnd_timedwait, BLOCKER_CONDITION, "futex")                              \
    X(pthread_mutex_lock, BLOCKER_MUTEX, "futex")                             \
    X(pthread_mutex_timedlock, BLOCKER_MUTEX, "futex")                        \
    X(pthread_mutex_clocklock, BLOCKER_MUTEX, "futex")                        \
    X(mtx_lock, BLOCKER_MUTEX, "futex")                                       \
    X(mtx_timedlock, BLOCKER_MUTEX, "futex")                                  \
    X(pthread_rwlock_rdlock, BLOCKER_RWLOCK, "futex")                         \
    X(pthread_rwlock_timedrdlock, BLOCKER_RWLOCK, "futex")                    \
    X(pthread_rwlock_clockrdlock, BLOCKER_RWLOCK, "futex")                    \
    X(pthread_rwlock_wrlock, BLOCKER_RWLOCK, "futex")                         \
    X(pthread_rwlock_timedwrlock, BLOCKER_RWLOCK, "futex")                    \
    X(pthread_rwlock_clockwrlock, BLOCKER_RWLOCK, "futex")                    \
    X(sem_wait, BLOCKER_SEMAPHORE, "futex")                                   \
    X(sem_timedwait, BLOCKER_SEMAPHORE, "futex")                              \
    X(sem_clockwait, BLOCKER_SEMAPHORE, "futex")                              \
    X(wait4, BLOCKER_CHILD, "wait4")                                          \
    X(waitid, BLOCKER_CHILD, "waitid")                                        \
    X(flock, BLOCKER_FILE_LOCK, "flock")                                      \
    X(fcntl, BLOCKER_FILE_LOCK, "fcntl")                                      \
    X(pause, BLOCKER_SIGNAL, OLD_OR_NEW_CALL("pause", "ppoll"))               \
    X(sigsuspend, BLOCKER_SIGNAL, "rt_sigsuspend")                            \
    X(sigtimedwait, BLOCKER_SIGNAL, "rt_sigtimedwait")                        \
    X(semop, BLOCKER_UNKNOWN, "semtimedop")                                   \
    X(msgrcv, BLOCKER_UNKNOWN, "msgrcv")                                      \
    X(msgsnd, BLOCKER_UNKNOWN, "msgsnd")                                      \
    X(recvmmsg, BLOCKER_READ, "recvmmsg")                                     \
    X(sendmmsg, BLOCKER_WRITE, "sendmmsg")                                    \
    X(futex, BLOCKER_FUTEX, "futex")                                          \
    X(pthread_spin_lock, BLOCKER_UNKNOWN, "")                                 \
    X(pthread_barrier_wait, BLOCKER_FUTEX, "futex")                           \
    X(pthread_join, BLOCKER_JOIN, "futex")                                    \
    X(pthread_timedjoin_np, BLOCKER_JOIN, "futex")                            \
    X(pthread_clockjoin_np, BLOCKER_JOIN, "futex")                            \
    X(thrd_join, BLOCKER_JOIN, "futex")                                       \
    X(system, BLOCKER_CHILD, "wait4")                                         \
    X(pclose, BLOCKER_CHILD, "wait4")                                         \
    X(lockf, BLOCKER_FILE_LOCK, "fcntl")

#define WAIT_CALL_ENUMERATOR(function, ...) WAIT_CALL_##function,

enum wait_call {
    WAIT_CALLS(WAIT_CALL_ENUMERATOR) WAIT_CALL_COUNT
};

const char *wait_call_function(enum wait_call call);
const char *wait_call_system_call(enum wait_call call);

/* `object` is the call's descriptor, lock or child, by its kind. */
struct blocker wait_call_blocker(enum wait_call call, uint64_t object);

#define WAIT_CALL_KIND_OF(function, kind, ...) kind,

static inline enum blocker_kind wait_call_kind(enum wait_call call)
{
    static const uint8_t KINDS[] = {WAIT_CALLS(WAIT_CALL_KIND_OF)};
    return KINDS[call];
}
