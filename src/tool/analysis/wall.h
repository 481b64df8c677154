/* Wall-clock time: on-CPU, runnable, or off-CPU in a wait of some kind. */
#pragma once

#include "tool/analysis/idle.h"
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

/* The same for a futex, which has many uses. `stack` may be NULL. */
enum wait_kind wait_kind_of_futex(const struct stack *stack);

/* A hash that is equal for one place in the code. Its frames can be different objects, since the
 * process and the recorder outside it may know a library by different paths. */
uint64_t frame_key(const struct frame *frame);

/* A program can build its locks and sleeps on a poll or a semaphore, as PostgreSQL does. Returns
 * what a caller's name makes of such a wait, and sets `caller`, which may be NULL, if one does. */
enum wait_kind wait_kind_by_callers(enum wait_kind kind, const struct stack *stack,
                                    const struct function **caller);

/* "lock", "io", "sleep", "event" or "other" */
const char *wait_kind_name(enum wait_kind kind);

/* A constant that stands for the sample's state among function names: "[wait: lock]" or
 * "[runnable]". NULL on the CPU. */
const char *sample_state_label(const struct sample_event *sample);

/* The same for a state and a kind that are known. */
const char *state_label(enum sample_state state, enum wait_kind kind);

/* Adds up where threads spent their wall-clock time. */

struct thread_wall {
    const struct thread *thread;
    uint64_t running_ns;
    uint64_t runnable_ns;
    uint64_t waiting_ns[WAIT_KIND_COUNT];
    uint64_t idle_ns; /* of the waiting */
    uint64_t total_ns;
};

/* Whether the thread had nothing to do for nine tenths of its time. */
bool thread_wall_is_idle(const struct thread_wall *row);

/* The samples off the CPU that have one stack, state and system call. */
struct wait_total {
    const struct stack *stack;
    const char *call; /* may be NULL */
    enum sample_state state;
    enum wait_kind kind; /* for SAMPLE_WAIT */
    bool is_of_idle;     /* under a lens, it keeps idle waits apart from others at the same stack */
    uint64_t samples;
    uint64_t open_samples;
    uint64_t total_ns;
    uint64_t max_ns;
    uint64_t idle_ns;
};

static inline bool wait_total_is_idle(const struct wait_total *wait)
{
    return wait->idle_ns > wait->total_ns / 2;
}

/* One thread's part of a wait_total. */
struct stay {
    const struct thread *thread;
    struct wait_total *wait;
    uint64_t total_ns;
    uint64_t max_ns;
    struct idle_place place;
    bool is_idle;
    const struct stay *recorded; /* in a wall of what a lens shows, the one it is a part of */
};

struct wall {
    GArray *threads;  /* struct thread_wall; once ranked, those with samples, least idle first */
    GPtrArray *waits; /* struct wait_total; once ranked, idle last, else longest total first */
    GHashTable *index;
    GHashTable *stays;    /* a set of struct stay, for SAMPLE_WAIT, as far as there is room */
    GHashTable *verdicts; /* by place in the program, where more is known than a stack tells */
    GHashTable *balances; /* by the same: idle time less the other waiting */
};

struct wall *wall_new(const struct recording *recording);
void wall_free(struct wall *wall);

void wall_add(struct wall *wall, const struct sample_event *sample);

/* A wall of what a lens shows. It takes a sample in focus, as SIGHT_BOTH gives it. `recorded` has
 * all samples and its verdicts on what is idle, which this one takes over. */
struct wall *wall_new_shown(const struct recording *recording);
void wall_add_shown(struct wall *wall, const struct wall *recorded,
                    const struct sample_event *sample);

/* Settles whether the waits at that stack's place in the program are idle. Of two, false stands. */
void wall_settle(struct wall *wall, const struct stack *stack, bool is_idle);

/* Call after the last sample, and again if more is settled. */
void wall_find_idle(struct wall *wall);

/* Then, whether most of the sampled waiting at that stack's place was idle. */
bool wall_is_idle(const struct wall *wall, const struct stack *stack);

/* Call once, last. */
void wall_rank(struct wall *wall);
