/* Who waited for whom, and when each thread stood at the end of a chain of waits.
 *
 * Time is passed on along the links, as in wPerf (OSDI 2018): while A waits for B and B for C, both
 * wait for C.
 */
#pragma once

#include "tool/analysis/links/link.h"
#include "tool/analysis/wall.h"

/* What a thread does while it waits for no other. */
enum doing {
    DOING_CPU,
    DOING_RUNNABLE,
    DOING_IO,
    DOING_SLEEP,
    DOING_EVENT,
    DOING_LOCK, /* for these two, whoever ended the wait is not known */
    DOING_OTHER,
    DOING_COUNT
};

/* A sample. Once there are too many, light ones are drawn by lot, and weigh more than they last. */
struct graph_sample {
    const struct stack *stack;
    int64_t start_ns;
    int64_t end_ns;
    uint64_t weight_ns;
    uint32_t thread;
    uint8_t doing;
    bool is_for_input; /* a read or a poll */
    bool is_idle;
};

/* All of one thread's waits for another, by one kind of link. */
struct graph_edge {
    const struct thread *waiter;
    const struct thread *waker; /* NULL if it is outside the recording */
    const char *peer;           /* then its name; may be NULL */
    enum link_kind kind;
    uint64_t count;
    uint64_t total_ns;
    uint64_t sampled_ns;       /* of the total */
    uint64_t idle_ns;          /* of the sampled: the waiter had nothing to do */
    uint64_t starved_ns;       /* that, or it waited for input */
    const struct stack *stack; /* where it waited, by a majority vote; may be NULL */
    uint64_t lead_ns;          /* in that vote */
};

/* A time for which a thread waited for none, and others for it. */
struct awaited {
    int64_t start_ns;
    int64_t end_ns;
    bool delays_work; /* one of them was neither idle nor waiting for input */
};

struct wait_graph {
    const struct recording *recording;
    int64_t from_ns;
    int64_t to_ns;
    bool is_cut_short;

    /* These are complete once it is finished. */
    GArray *samples;  /* struct graph_sample, by thread */
    GPtrArray *edges; /* struct graph_edge */
    GArray **awaited; /* by thread index: struct awaited, in order and apart; or NULL */
    GArray **linked;  /* likewise, the times for which it waited by a link */

    uint64_t least_weight_ns;
    GRand *random;
    GArray *stretches;
    GHashTable *edge_set;
};

struct wait_graph *wait_graph_new(const struct recording *recording, const struct filter *filter);
void wait_graph_free(struct wait_graph *graph);

void wait_graph_add_sample(struct wait_graph *graph, const struct sample_event *sample);

/* Borrows the link's text. */
void wait_graph_add_link(struct wait_graph *graph, const struct link *link);

/* Call once. `wall` has had the same samples, and has found which are idle. */
void wait_graph_finish(struct wait_graph *graph, const struct wall *wall);

/* The sample's weight within `times`, an array of struct awaited that may be NULL: [1] of those
 * that delay work, and [0] of the others. */
void graph_sample_overlap(const struct graph_sample *sample, const GArray *times,
                          uint64_t weight_ns[2]);
