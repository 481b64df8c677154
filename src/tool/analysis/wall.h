/* Wall-clock time: on-CPU, runnable, or off-CPU in a wait of some kind. */
#pragma once

#include "tool/recording/model.h"
#include "tool/recording/read/recording.h"

/* What a waiting thread waits for. */

enum wait_kind {
    WAIT_LOCK,  /* a mutex, a read-write lock or a file lock */
    WAIT_IO,    /* a file, pipe or socket, or a page fault */
    WAIT_SLEEP, /* a time to pass */
    WAIT_EVENT, /* new work, as an event loop does in epoll, poll, select or accept */
    WAIT_OTHER, /* a condition, a semaphore, a thread, a child, a signal, or something unknown */
    WAIT_KIND_COUNT
};

/* For a sample whose state is SAMPLE_WAIT. Goes by its system call and its innermost functions. */
enum wait_kind wait_kind_of(const struct sample_event *sample);

/* The stack from the function that asked to wait, without the libraries' frames inside it. */
const struct stack *stack_skip_waiting(const struct stack *stack);

/* "lock", "io", "sleep", "event" or "other" */
const char *wait_kind_name(enum wait_kind kind);

/* A constant that stands for the sample's state among function names: "[wait: lock]" or
 * "[runnable]". NULL on the CPU. */
const char *sample_state_label(const struct sample_event *sample);

/* Adds up where threads spent their wall-clock time. */

struct thread_wall {
    const struct thread *thread;
    uint64_t running_ns;
    uint64_t runnable_ns;
    uint64_t waiting_ns[WAIT_KIND_COUNT];
    uint64_t total_ns;
};

/* The samples off the CPU that have one stack, state and system call. */
struct wait_total {
    const struct stack *stack;
    const char *call; /* may be NULL */
    enum sample_state state;
    enum wait_kind kind; /* for SAMPLE_WAIT */
    uint64_t samples;
    uint64_t open_samples;
    uint64_t total_ns;
    uint64_t max_ns;
};

struct wall {
    GArray *threads;  /* struct thread_wall; once ranked, those with samples, least idle first */
    GPtrArray *waits; /* struct wait_total; once ranked, longest total first */
    GHashTable *index;
};

struct wall *wall_new(const struct recording *recording);
void wall_free(struct wall *wall);

void wall_add(struct wall *wall, const struct sample_event *sample);

/* Call once, after the last sample. */
void wall_rank(struct wall *wall);
