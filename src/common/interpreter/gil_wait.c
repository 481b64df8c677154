#include "common/interpreter/gil_wait.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

/* Where glibc keeps the id in what a pthread_t points to. */
#ifdef __x86_64__
#define THREAD_ID_OFFSET 720
#else
#define THREAD_ID_OFFSET 208
#endif

static uint32_t holder_id(const struct interpreter_lock *lock, const struct process_reader *reader)
{
    if (lock->holder_tid != 0 || lock->holder_handle == 0)
        return (uint32_t)lock->holder_tid;
    struct glibc_thread thread;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    struct iovec piece = {(void *)(lock->holder_handle + THREAD_ID_OFFSET), sizeof thread};
    bool is_read = reader->gather(reader, &thread, &piece, 1) == sizeof thread;
    return is_read && glibc_thread_is_plausible(&thread) ? thread.tid : 0;
}

bool gil_wait_decode(const struct interpreter *interpreter, const struct process_reader *reader,
                     const struct blocked_call *call, pid_t waiter, struct blocker *blocker)
{
    struct interpreter_lock lock;
    if (interpreter == NULL || call->number != SYS_futex ||
        !interpreter_lock_find(interpreter, reader, call->arguments[0], &lock))
        return false;
    *blocker =
        (struct blocker){.kind = BLOCKER_GIL, .descriptor = -1, .holder = holder_id(&lock, reader)};
    /* On its way in or out, the holder can wait for a mutex that is part of the lock. */
    if (blocker->holder == (uint32_t)waiter)
        blocker->holder = 0;
    return true;
}

uint64_t gil_holder_sleeps(const char *status)
{
    static const char LABEL[] = "\nvoluntary_ctxt_switches:";
    const char *at = strstr(status, LABEL);
    return at != NULL ? 1 + strtoull(at + sizeof LABEL - 1, NULL, 10) : 0;
}

/* A holder that hands the lock to a waiter sleeps before it has it again. */
void gil_round_follow(struct gil_round *latest, struct gil_round next)
{
    bool is_same = next.holder_sleeps != 0 && next.holder_sleeps == latest->holder_sleeps &&
                   next.holder == latest->holder && next.sp == latest->sp;
    next.since = is_same ? latest->since : next.read_from;
    next.held_from = is_same ? latest->read_from : 0;
    next.held_to = is_same ? latest->read_to : 0;
    *latest = next;
}
