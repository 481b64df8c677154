/* What the reader gathers about one process image from its chunks: the meaning of its ids, its
 * threads, and its state as of its newest chunk.
 *
 * An image that was recorded both in its region and from outside has two of these halves, each with
 * its own ids, streams and clock. They are published as one process, which the inside half owns.
 * Each dump or recording that looked from outside adds an outside half.
 *
 * A build or a forking server has hundreds of thousands of images, so each is kept small. */
#pragma once

#include "common/format/entries.h"
#include "tool/recording/chunks/sections.h"
#include "tool/recording/read/packed.h"
#include "tool/recording/read/pool.h"
#include "tool/recording/read/range_set.h"
#include "tool/recording/read/timeline.h"
#include "tool/util/error.h"

/* What most images lack. Those share one that is empty: write only through image_extras(). */
struct image_extras {
    struct interpreted_names *interpreted; /* may be NULL */
    GPtrArray *stacks;                     /* by id, with gaps; see tool/recording/read/stacks.h */
    GPtrArray *triggers;
    GPtrArray *losses;          /* the recording's that are of this half */
    struct folded_ids *folded;  /* of threads that the image does not list; may be NULL */
    GHashTable *loss_histories; /* may be NULL */
    uint64_t owned_loss[LOSS_CAUSE_CAPACITY]; /* the sum over its threads */

    /* As in struct process_entry, for all its chunks together. */
    struct image_cut {
        bool picks_threads;
        uint64_t from_ns;
        uint64_t to_ns;
        uint64_t loss[LOSS_CAUSE_CAPACITY];
    } cut;

    /* See tool/recording/read/overlap.h. */
    struct range_set
        *events; /* that some chunk has, or had before an edit; NULL unless it overlaps */
    struct range_set *unwindowed; /* records of chunks not cut to a window; may be NULL */

    /* From the newest chunk. */
    struct buffer open_zones;
    struct buffer open_waits;
    struct buffer heap;
    struct buffer heap_peaks;
    struct buffer faults;
};

/* What is needed only until the image is published. */
struct image_draft {
    struct process process;
    uint64_t last_ticks;  /* of any record */
    uint64_t after_ticks; /* the earliest of any chunk */

    /* See tool/recording/read/overlap.h. */
    uint64_t consumer_id;
    uint64_t chunk_number;

    /* From the newest chunk. */
    struct process_entry entry; /* without its texts and limits */
    struct cursor totals;       /* owned, like the next */
    struct cursor live_threads; /* empty if there is no fiber among them */
};

struct process_image {
    struct process *process;       /* NULL until it is published; the same for all its halves */
    struct process_image *inside;  /* of an outside half, if the file has both */
    struct process_image *outside; /* the reverse; of several, the one that ends last */
    struct process_image *earlier; /* of an outside half: the next of those several */
    struct timeline *timeline;
    struct id_tables *ids;
    const struct image_extras *extras;
    struct image_draft *draft;   /* while it is being worked on */
    struct packed *packed_draft; /* in between */
    uint64_t region_id;
    uint64_t pid_namespace;

    /* By the id that the program saw. Most images have one. */
    uint64_t first_thread_id;
    struct thread *first_thread;
    GHashTable *later_threads;        /* may be NULL */
    const struct thread *main_thread; /* may be NULL */

    int64_t
        watched_from_ns; /* of an outside half: the time that it covers, from its first thread on */
    int64_t watched_to_ns;

    uint32_t index; /* among the reader's images */
    bool is_outside;
    bool has_chunk;
    bool overlaps; /* see tool/recording/read/overlap.h */
};

/* Each process of a file is in one of these. */
struct published_process {
    struct process process;
    const struct process_image *image;
};

struct image_extras *image_extras(struct process_image *image);

/* Unpacks the draft if need be. It lasts until image_rest(), which is due before turning to other
 * images. */
struct image_draft *image_draft(struct process_image *image);
void image_rest(struct process_image *image);

/* A copy of the draft, for an image that may stay at rest. */
struct image_draft image_draft_copy(const struct process_image *image);

/* Whether it is an outside half whose process was looked at again, by a later dump or recording. */
static inline bool image_is_superseded(const struct process_image *image)
{
    return image->inside && image->inside->outside != image;
}

/* One for a recording, which bounds its threads: see late_threads.c. */
struct late_threads *late_threads_new(void);
void late_threads_free(struct late_threads *late);

/* Adds a run of thread entries to the image, or keeps them for later. */
void late_threads_add(struct late_threads *late, struct process_image *image, struct pool *pool,
                      struct cursor entries);

/* Call it once, after the last chunk. */
bool late_threads_settle(struct late_threads *late, struct pool *pool, GError **error);

struct process_image *image_new(struct timeline *timeline, uint64_t region_id);
void image_free(struct process_image *image);

/* Takes in all of a chunk but its events. `entry` is its SECTION_PROCESS. */
void image_add_chunk(struct process_image *image, struct pool *pool, struct late_threads *late,
                     const struct process_entry *entry, struct sections *sections);

/* Adds the process, its threads, totals and loss to the recording, with those of its outside half.
 * The timelines must be settled. */
void image_publish(struct process_image *image, struct pool *pool);

/* Frees the drafts of a published image and of its outside halves. */
void image_finish(struct process_image *image);

/* How the entries of one thread add up, but for its name. */
void thread_facts_merge(struct thread_entry *facts, const struct thread_entry *entry);
uint64_t thread_loss_merge(enum loss_cause cause, uint64_t known, uint64_t told);

void image_thread_add(struct process_image *image, struct pool *pool,
                      const struct thread_entry *entry);

/* Takes all that is known of a thread, and makes its id name "(other threads)" or "(other fibers)".
 */
void image_thread_fold(struct process_image *image, const struct thread_entry *facts);
const struct thread *image_folded_thread(const struct process_image *image, uint64_t id);
/* Frees the threads of an image that was never published. */
void image_threads_discard(struct process_image *image);
void folded_ids_free(struct folded_ids *folded);

/* Call once a chunk's threads are all in. */
void image_threads_note_unowned_loss(struct process_image *image);

/* Sets each thread's LOSS_READER_BEHIND back to 0, and adds to one's. */
void image_threads_forget_missed(struct process_image *image);
void image_thread_add_missed(struct process_image *image, uint64_t id, uint64_t events);

/* Adds the threads, and the loss of the whole image, to the recording. */
void image_threads_publish(struct process_image *image, struct pool *pool);

/* Leaves out those that are folded. */
static inline struct thread *image_listed_thread(const struct process_image *image, uint64_t id)
{
    if (id == image->first_thread_id)
        return image->first_thread;
    return image->later_threads ? g_hash_table_lookup(image->later_threads, GSIZE_TO_POINTER(id))
                                : NULL;
}

/* By the id that the program saw. NULL if there is none. */
static inline const struct thread *image_thread(const struct process_image *image, uint64_t id)
{
    const struct thread *thread = image_listed_thread(image, id);
    return thread || !image->extras->folded ? thread : image_folded_thread(image, id);
}

static inline const struct process *image_process(const struct process_image *image)
{
    return image->process;
}

/* The half whose ids name fibers and open zones. NULL if the file lacks it. */
static inline const struct process_image *image_labeller(const struct process_image *image)
{
    return image->is_outside ? image->inside : image;
}

/* The fiber of a wait. NULL if there is none. */
static inline const struct thread *image_fiber(const struct process_image *image, uint64_t id)
{
    return image_labeller(image) ? image_thread(image_labeller(image), id) : NULL;
}
