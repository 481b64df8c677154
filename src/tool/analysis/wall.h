/* Adds up where threads spent their wall-clock time. */
#pragma once

#include "tool/analysis/wait_kind.h"
#include "tool/recording/read/recording.h"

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
