/* The threads that lie between a cause and its root. */
#pragma once

#include "tool/analysis/links/link.h"
#include "tool/analysis/why/finding.h"

/* How a hop is known. */
enum hop_basis {
    HOP_LINK,
    HOP_CONTEXT,   /* it worked in the instance's context */
    HOP_MEANWHILE, /* a coincidence in time */
};

struct why_hop {
    enum hop_basis basis;
    enum link_kind via;          /* of HOP_LINK */
    const char *object;          /* may be NULL */
    const struct thread *thread; /* NULL if the cause's own wait was for `peer` */
    const char *peer;            /* outside the recording, whom it waited for; may be NULL */
    struct why_place place;      /* its wait for the next hop, or what the last was doing */
    bool is_unseen; /* no sample tells that, and the place is where it ended the wait */
};

struct why_chain {
    GArray *hops; /* struct why_hop, at least one; the last is the root */
    struct why_example example;
    double wait_ns;      /* for the first hop, in the mean instance that waited for it */
    double share;        /* of the cause's time, that the root accounts for */
    double queued_share; /* of the same, for which the root's thread waited for a CPU besides */
    double usual_share;  /* of other time; only if the root is HOP_MEANWHILE */
    guint other_threads; /* that were at the root's place too */
    bool has_other_processes; /* the recording has several */
    bool shares_mmap_lock;    /* a root that is HOP_MEANWHILE and the wait before it both need it */
    bool is_distinct; /* many samples show the root, and typical instances hardly wait for it */
    bool is_circle;   /* the root waited for a thread that is earlier in the chain */
};

static inline struct why_hop *chain_hop(const struct why_chain *chain, guint index)
{
    return &g_array_index(chain->hops, struct why_hop, index);
}

static inline struct why_hop *chain_root(const struct why_chain *chain)
{
    return chain_hop(chain, chain->hops->len - 1);
}

/* The links' text goes with them, so a chain that outlives them needs its own. */
static inline void chain_keep_texts(struct why_chain *chain, const struct recording *recording,
                                    GStringChunk *texts)
{
    for (guint i = 0; i < chain->hops->len; i++) {
        struct why_hop *hop = chain_hop(chain, i);
        hop->peer = hop->peer ? g_string_chunk_insert_const(texts, hop->peer) : NULL;
        hop->object = hop->object ? g_string_chunk_insert_const(texts, hop->object) : NULL;
    }
    chain->has_other_processes = recording->processes->len > 1;
}

/* NULL if the cause is its own root. */
static inline const struct why_chain *cause_heaviest_chain(const struct why_cause *cause)
{
    return cause->chains && cause->chains->len > 0
               ? &g_array_index(cause->chains, struct why_chain, 0)
               : NULL;
}
