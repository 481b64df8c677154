/* Where the time of one cause's waits ends up, once they are followed: the paths from thread to
 * thread, and the leaves at which no link leads on. The heaviest place among the leaves is the
 * root.
 */
#pragma once

#include "tool/analysis/why/chain.h"
#include "tool/analysis/why/intervals.h"

/* The hops that lead to a thread. */
struct path {
    const struct path *parent;
    const struct thread *thread;
    enum hop_basis basis;
    enum link_kind via;
    struct interval wait; /* the parent's; only its stack tells paths apart */

    const char *object;
    guint hops;
    bool is_starved; /* it begins with a wait for a CPU, some way down */
    double slow_ns;
    uint64_t slow_instances;
    const struct why_instance *last_instance;
    int64_t from_ns; /* the stretch that was added last */
    int64_t to_ns;
};

enum leaf_evidence {
    EVIDENCE_EXACT,
    EVIDENCE_CPU_SAMPLE,
    EVIDENCE_BRIEF_WAIT,
    EVIDENCE_ROOM,
    EVIDENCE_COUNT
};

struct leaf {
    const struct path *path; /* NULL for the cause's own wait for a peer */
    enum leaf_evidence evidence;
    struct interval what; /* only its kind and stack tell leaves apart */
    const char *peer;
    enum link_kind peer_via;

    bool was_idle; /* it may have had its work already, and only been waiting for a CPU */
    bool is_circle;
    bool is_taken;
    double time_ns[2]; /* by is_slow; once finished, a mean over the instances */
    struct why_example example;
    double misfit; /* of that */
};

struct cascade;

struct cascade *cascade_new(void);
void cascade_free(struct cascade *cascade);

/* What is added next is for this part. Those of one instance must come together. */
void cascade_begin_part(struct cascade *cascade, const struct why_part *part);

/* Both take the members that tell one from another. NULL if there is no room for another path. */
const struct path *cascade_add_path(struct cascade *cascade, struct path like, int64_t time_ns);
void cascade_add_leaf(struct cascade *cascade, struct leaf like, int64_t time_ns);

/* Call once, after the last part. Returns false if there was no room for all. */
bool cascade_finish(struct cascade *cascade, const struct why_cause *cause);

/* The share of the slow parts' time that leads anywhere. */
double cascade_linked_share(const struct cascade *cascade);

/* The thread that most of the slow parts' time was spent behind, and its share; or NULL. */
const struct thread *cascade_first_thread(const struct cascade *cascade, double *share);

/* Each call gives the chain to the next heaviest root. False if that has under `min_share`. */
bool cascade_take_chain(struct cascade *cascade, double min_share, struct why_chain *chain);
