/* Copies some of the records of stored blocks (common/format/decode.h), and no byte of the others.
 *
 * Each run of kept records becomes a stored block that decodes alone and knows its place in the
 * block that it came from. So a record keeps its identity through any number of edits.
 */
#pragma once

#include "common/format/buffer.h"
#include "common/format/decode.h"

struct record_filter {
    void *state;
    /* Is asked about each record that has a time; `index` counts those of its original block. It
     * may point *fields at others to take their place, unless the record has a stack field. */
    bool (*keeps)(void *state, const struct record_walk *walk, uint32_t index,
                  struct cursor *fields);
    /* May be NULL. Gives the name to store for a thread, or NULL to store the recorded one. */
    const char *(*thread_name)(void *state, uint64_t id);
};

/* Appends what is kept. Returns false if some records made no sense; they are left out. */
bool record_filter_apply(struct cursor blocks, struct record_filter filter, struct buffer *kept);
