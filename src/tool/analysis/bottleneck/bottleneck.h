/* The bottleneck is a knot of the wait-for graph: a thread, or a group of them, that others wait
 * for while it works and waits for nobody. */
#pragma once

#include "tool/analysis/bottleneck/occupation.h"

/* A thread, a pool, or the threads that take turns at a lock. */
struct party {
    GPtrArray *threads;
    char *label;
};

/* One party's waits for another by one kind of link, not passed on. */
struct party_wait {
    const struct party *waiter;
    const struct party *waker; /* NULL if it is outside the recording */
    const char *peer;          /* then its name; may be NULL */
    enum link_kind kind;
    uint64_t total_ns;
    bool is_idle;
    const struct stack *stack; /* may be NULL */
};

struct knot {
    const struct party *party;
    uint64_t awaited_ns;  /* elapsed, while it worked and at least one thread waited for it */
    uint64_t delaying_ns; /* of that, while one of them had work to go on with */
    const struct party_wait *through;           /* the weightiest wait for one of its threads */
    struct occupation occupations[DOING_COUNT]; /* meanwhile, longest first */
};

enum bottleneck_verdict {
    BOTTLENECK_FOUND,   /* the first knot */
    BOTTLENECK_LOCK,    /* a lock whose holders are not known, in `unlinked` */
    BOTTLENECK_NONE,    /* threads work, and do not hold each other up for long */
    BOTTLENECK_IDLE,    /* they hardly work */
    BOTTLENECK_UNKNOWN, /* too much of the waiting has no link */
};

struct bottleneck {
    enum bottleneck_verdict verdict;
    uint64_t elapsed_ns;
    GArray *knots;    /* struct knot: the few that matter, weightiest first */
    GPtrArray *waits; /* struct party_wait; idle last, else longest first */

    uint64_t waiting_ns; /* sampled, without sleeps and without idle waits that have no link */
    uint64_t linked_ns;  /* of that */
    struct occupation unlinked; /* the longest kind of the rest */
    bool is_cut_short;

    /* If the verdict is unknown: the label of the thread that was busy the longest, or NULL. */
    char *busiest;
    struct occupation busiest_occupations[DOING_COUNT];

    GPtrArray *parties;
};

/* Borrows from the recording and the links, but not from the graph, which is finished. */
struct bottleneck *bottleneck_find(const struct wait_graph *graph);
void bottleneck_free(struct bottleneck *bottleneck);

/* What the bottleneck does is not idle, whatever its stack suggests. */
void bottleneck_tell_wall(const struct bottleneck *bottleneck, struct wall *wall);
