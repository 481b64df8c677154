/* What lies behind a struct recording: recording.c opens it, and events.c reads from it. */
#pragma once

#include "store/chunk_file.h"
#include "store/image.h"
#include "store/stacks.h"

struct chunk_place {
    uint64_t offset;
    const struct image *image;
    bool has_given_symbols;
};

struct reader {
    struct recording recording;
    struct pool pool;
    struct chunk_file file;
    struct sections sections;
    struct stacks *stacks;
    GArray *chunks;    /* struct chunk_place, in the order of the file */
    GPtrArray *images; /* by process index, once it is open */
};

static inline struct reader *reader_of(struct recording *recording)
{
    return (struct reader *)recording;
}
