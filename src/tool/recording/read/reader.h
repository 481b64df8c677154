/* What lies behind a struct recording: recording.c opens it, and events.c reads from it. */
#pragma once

#include "tool/recording/chunks/chunk_file.h"
#include "tool/recording/read/added_symbols.h"
#include "tool/recording/read/image.h"
#include "tool/recording/read/shown_stacks.h"
#include "tool/recording/read/stacks.h"

/* Chunks that are compared field by field are in the order in which they were made. */
struct chunk_origin {
    uint64_t followed_ns;
    uint64_t consumer_id;
    uint64_t chunk_number;
    uint64_t window_ticks;
};

struct chunk_place {
    uint64_t offset;
    struct chunk_origin origin;
    const struct process_image *image;
    bool has_given_symbols;
};

/* A stack of an assembled recording. */
struct summed_sample {
    struct sample_event sample; /* without its stack */
    uint32_t depth;
    const uint32_t *frames; /* their indexes, root first */
};

struct reader {
    struct recording recording;
    struct pool pool;
    struct chunk_file file;
    struct sections sections;
    struct added_symbols added; /* without a resolver, nothing is added */
    struct stacks *stacks;
    struct shown_stacks *shown; /* NULL without a lens */
    struct late_threads *late_threads;
    GArray *chunks;         /* struct chunk_place, in the order to read them */
    GArray *summed_samples; /* struct summed_sample */
    size_t summed_frames;
    GHashTable *images_by_region; /* while it is being opened */
    GPtrArray *images;            /* by their index, once it is open */
    uint64_t abridged_count;      /* the most stacks that one pass abridged */
    const char *abridging_notice; /* may be NULL */
};

static inline struct reader *reader_of(struct recording *recording)
{
    return (struct reader *)recording;
}

/* One without a file. */
struct reader *reader_new(const struct resolver *resolver);

/* Reads the chunk into the reader's `sections`, and marks them damaged if they make no sense. */
bool reader_load(struct reader *reader, const struct chunk_place *place, GError **error);
