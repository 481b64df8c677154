/* Where the outside recorder's CPU samples come from: perf events or ptrace.
 *
 * PIDs and tids are the caller's. Times are nanoseconds of CLOCK_MONOTONIC. A source calls its
 * listener only from drain(), in order of time, and what it passes lives only during the call.
 */
#pragma once

#include "tool/capture/process_space.h"

enum source_sample_kind {
    SOURCE_SAMPLE_CPU,
    SOURCE_SAMPLE_FAULT, /* page faults; the weight is their count */
};

struct source_sample {
    enum source_sample_kind kind;
    pid_t pid;
    pid_t tid;
    uint64_t time_ns;
    uint64_t weight; /* nanoseconds of CPU time */
    bool has_registers;
    struct thread_registers registers; /* in user mode */
    struct stack_copy stack;
    bool is_in_kernel;                   /* on behalf of that stack */
    const char *const *kernel_functions; /* outermost first, if the caller is privileged */
    size_t kernel_depth;
    uint64_t fault_address;
    bool is_requested;                          /* the thread was stopped for it */
    const struct interpreted_copy *interpreted; /* made during that stop; or NULL */
    uint64_t sleeps; /* of the thread's own, since the last such sample */
};

struct source_request {
    pid_t pid;
    pid_t tid;
    uint64_t owed_ns;
    const struct interpreter *interpreter; /* whose frames are wanted too; or NULL */
    pid_t own_tid;                         /* by which that knows the thread */
};

struct source_listener {
    void *state;
    void (*sample)(void *state, const struct source_sample *sample);

    /* Only perf events have the rest. */
    void (*forked)(void *state, pid_t pid, pid_t tid, pid_t parent_pid, pid_t parent_tid,
                   uint64_t time_ns); /* a new thread, if the PIDs are equal */
    void (*renamed)(void *state, pid_t pid, pid_t tid, const char *name, bool is_exec,
                    uint64_t time_ns);
    void (*mapped)(void *state, pid_t pid, const struct mapping *mapping, uint64_t time_ns);
    void (*exited)(void *state, pid_t pid, pid_t tid, uint64_t time_ns);
    void (*switched)(void *state, pid_t pid, pid_t tid, int cpu, bool is_out, bool is_preempted,
                     uint64_t time_ns);
    void (*lost)(void *state, uint64_t records, uint64_t time_ns);
    void (*notice)(void *state, const char *sentence);
};

struct source;

struct source_methods {
    /* Follows a thread that exists. With `sees_tasks`, what it starts from now on is followed too.
     * `from_exec` holds sampling back until its exec. */
    bool (*add)(struct source *source, pid_t pid, pid_t tid, bool from_exec, GError **error);
    void (*remove)(struct source *source, pid_t tid); /* it has ended */

    /* NULL with `sees_tasks`. Otherwise the recorder reads the threads' CPU clocks, and asks for a
     * sample of one that is running and has `owed_ns` of unsampled time. None comes if the thread
     * turns out to be waiting. */
    void (*request)(struct source *source, const struct source_request *request);

    /* Delivers what happened before `until_ns`. Returns the longest pause that loses nothing. */
    int64_t (*drain)(struct source *source, uint64_t until_ns,
                     const struct source_listener *listener);
    void (*free)(struct source *source);
};

struct source {
    const struct source_methods *methods;
    bool sees_tasks;  /* it reports forks, execs, mappings, exits and switches */
    bool sees_kernel; /* it takes samples in the kernel too, so its weights cover all CPU time */
};

/* A rate of 0 asks for all but samples. Both fail with the name of what is in the way, as does
 * their add(). */
struct source *perf_source_new(uint32_t rate_hz, bool wants_switches, GError **error);
struct source *ptrace_source_new(GError **error);

/* ptrace_source_new() traces from a child process with this name, which wait() does not see. Where
 * Yama rules that out it uses a thread, and wait() may then report a stop, which is to be ignored.
 */
#define TRACER_NAME "stack-tracer"
struct source *ptrace_source_start(bool is_own_process, GError **error);
