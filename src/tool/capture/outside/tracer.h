/* The loop that stops a thread, copies its registers, stack and interpreted frames, and lets go.
 *
 * It runs apart from the recorder, so that nothing that befalls the recorder leaves a thread
 * stopped, and no thread that is slow to stop holds the recorder up. Requests come over a socket.
 * Each gets one answer in shared memory, and no more than TRACER_SLOTS are ever unanswered or
 * unread. Safe in the child of a fork.
 */
#pragma once

#include "tool/capture/process_space.h"

#include <stdatomic.h>

enum {
    TRACER_SLOTS = 256,
    TRACER_STACK_BYTES = 64 << 10,
};

struct tracer_request {
    pid_t pid;
    pid_t tid;
    uint64_t owed_ns;
    pid_t own_tid;
    struct interpreter interpreter;
};

struct tracer_answer {
    struct tracer_request request;
    uint64_t time_ns;
    bool has_sample;
    bool is_refused; /* the thread has a debugger, or is no longer ours to trace */
    bool is_in_kernel;
    uint64_t sleeps; /* of the thread's own, since its last sample */
    struct thread_registers registers;
    size_t stack_bytes;
    uint8_t stack[TRACER_STACK_BYTES];
    struct interpreted_copy interpreted; /* if the request has an interpreter */
};

struct tracer_link {
    int socket;
    bool is_own_process;
    _Atomic uint64_t answered;
    struct tracer_answer answers[TRACER_SLOTS];
};

/* Call it with all signals blocked. It returns once the other end of the socket has been closed. */
void tracer_serve(struct tracer_link *link);
