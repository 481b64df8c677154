/* A link says who kept a thread waiting, on the evidence of records that name both ends. A mere
 * coincidence in time is never a link. */
#pragma once

#include "tool/recording/model.h"

enum link_kind {
    LINK_LOCK, /* a mutex, rwlock or spin lock, or a futex that serves as one */
    LINK_FILE_LOCK,
    LINK_CONDITION,
    LINK_SEMAPHORE,
    LINK_FUTEX,
    LINK_EVENTFD,
    LINK_PIPE,
    LINK_SOCKET,
    LINK_SIGNAL,
    LINK_EXIT,  /* of a child, or of a thread that is joined */
    LINK_START, /* of a thread that did not exist yet */
    LINK_STOP,
    LINK_PREEMPTION,
    LINK_KIND_COUNT
};

/* The start of one socket.request of a thread, which may serve many at once. */
struct link_request {
    bool is_known;
    int64_t start_ns;
};

/* One wait has several links if it was behind several threads in turn. */
struct link {
    enum link_kind kind;
    const struct thread *waiter; /* this and the waker are never fibers */
    const struct thread *waker;  /* NULL if it is outside the recording */
    const char *peer;            /* then, its name for users: "process 4711 (psql)", an address */
    int64_t start_ns;            /* the part of the wait that the waker answers for */
    int64_t end_ns;
    const char *object;              /* a lock's address, a path or an address; may be NULL */
    const struct stack *waker_stack; /* as it ended the wait; may be NULL */

    /* If known, the link holds for that request alone, over all of the waiter's idle waits. */
    struct link_request waiter_request;
    struct link_request waker_request; /* as which the waker did the work */
};
