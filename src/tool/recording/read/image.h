/* What the reader gathers about one process image from its chunks: the meaning of its ids, its
 * threads, and its state as of its newest chunk. */
#pragma once

#include "common/format/entries.h"
#include "tool/recording/chunks/sections.h"
#include "tool/recording/read/pool.h"
#include "tool/recording/read/range_set.h"
#include "tool/recording/read/timeline.h"

struct process_image {
    struct process process;
    struct timeline *timeline;
    GPtrArray *sites;    /* by id, with gaps */
    GPtrArray *fields;   /* likewise; see tool/recording/read/marker_types.h */
    GPtrArray *types;    /* likewise */
    GPtrArray *modules;  /* struct known_module, likewise */
    GPtrArray *stacks;   /* likewise; see tool/recording/read/named_stacks.h */
    GPtrArray *triggers; /* see tool/recording/read/triggers.h */
    GHashTable
        *threads; /* by the id that the program saw; see tool/recording/read/image_threads.h */
    const struct thread *main_thread; /* may be NULL */
    uint64_t last_ticks;              /* of any record */
    uint64_t after_ticks;             /* the earliest of any chunk */

    GHashTable *loss_histories;               /* see tool/recording/read/loss_history.h */
    uint64_t owned_loss[LOSS_CAUSE_CAPACITY]; /* the sum over its threads */

    /* See tool/recording/read/overlap.h. */
    uint64_t consumer_id;
    uint64_t chunk_number;
    bool overlaps;
    struct range_set
        *events; /* that some chunk has, or had before an edit; NULL unless it overlaps */
    struct range_set *unwindowed; /* records of chunks not cut to a window; may be NULL */

    /* From the newest chunk. */
    struct process_entry entry; /* without its texts */
    struct buffer totals;
    struct buffer open_zones;
    struct buffer open_waits;
    struct buffer heap;
    struct buffer faults;
    struct buffer live_threads;
};

struct process_image *image_new(struct timeline *timeline);
void image_free(struct process_image *image);

/* Takes in all of a chunk but its events. `entry` is its SECTION_PROCESS. */
void image_add_chunk(struct process_image *image, struct pool *pool,
                     const struct process_entry *entry, struct sections *sections);

/* Adds the process, its threads, totals and loss to the recording. Its timeline must be settled. */
void image_publish(struct process_image *image, struct pool *pool);
