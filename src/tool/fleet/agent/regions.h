/* The regions that the agent follows, and the state that draining them updates. */
#pragma once

#include "tool/capture/watch.h"
#include "tool/fleet/agent/metrics.h"
#include "tool/fleet/agent/spool.h"

struct agent_options {
    const char *listen;
    const char *state_directory;
    const GArray *labels; /* struct label */
    uint64_t interval_ns;
    uint64_t spool_bytes;
    uint64_t incident_bytes;
    const struct clickhouse_options *clickhouse; /* may be NULL */
};

/* One process image. */
struct followed {
    struct target target;
    struct watch *watch;      /* NULL once the process has ended, or if its region was refused */
    GHashTable *baseline;     /* the figures that have been counted */
    uint64_t skipped_unix_ns; /* an agent that noted no positions counted the events up to this */
    struct levels levels;
    struct interval *unsent; /* may be NULL */
    size_t unread_bytes;
    uint64_t next_read_ns;
};

/* A live profile that is being taken. */
struct listener {
    void *state;
    void (*hear)(void *state, const struct followed *followed, struct recording *recording);
};

struct agent {
    const struct agent_options *options;
    char *region_directory;
    struct agent_spool *spool;
    struct http_server *server;

    GMutex lock; /* guards the rest */
    GCond stopping;
    bool is_stopping;
    struct symbolizer *symbolizer;
    struct resolver resolver;
    uint64_t next_search_ns;
    uint64_t next_batch_ns;
    uint64_t next_checkpoint_ns; /* at the earliest */
    bool wants_checkpoint;       /* a process has begun or ended since the last */
    bool has_checkpoint_failed;
    GHashTable *regions;   /* struct followed, by the name of its file */
    GHashTable *snapshots; /* figures: the names of those that have been picked up */
    struct metrics *metrics;
    struct batch *batch; /* NULL without ClickHouse */
    GVariant *inherited; /* the rows of an earlier agent's checkpoint; may be NULL */
    GPtrArray *listeners;
    uint64_t dropped_batches;
    uint64_t seen_refusals; /* of the spool */
    GHashTable *gaps;       /* by the id of their labels: struct interval, of what was dropped */
};

/* Call these with agent->lock held. */

/* Starts to follow new regions, and forgets those that are gone. `baselines` has what an earlier
 * agent saved of them, and may be NULL. Those of its processes that have vanished count as gaps. */
void regions_search(struct agent *agent, GVariant *baselines);

#define BASELINES_TYPE "a{s" FIGURES_TYPE "}"
GVariant *regions_save(const struct agent *agent);

/* Drains each, and reads those that are due. */
void regions_poll(struct agent *agent);

/* Reads all that they have recorded up to now. */
void regions_read(struct agent *agent);

void followed_free(void *pointer);

void incidents_search_snapshots(struct agent *agent);
