/* Turns a region, live or dead, into raw chunks (format/chunk.h).
 *
 * Each event that was committed is delivered once or counted as missed; none is torn or doubled.
 * Nothing in the region is trusted, and it is never written. One thread at a time uses a follower.
 */
#pragma once

#include "format/buffer.h"
#include "format/module.h"
#include "format/region.h"

/* Both functions are called from follower_poll() and follower_flush(). */
struct chunk_sink {
    void *state;
    /* Takes over the chunk's memory. If `failed` is set, memory ran out and it is not whole.
     * A sink that stores the chunk as it is calls chunk_end() first. */
    void (*chunk)(void *state, struct buffer chunk);
    /* Told of each module as soon as the follower sees it. May be NULL. */
    void (*module)(void *state, const struct module_identity *module);
};

/* Decides which of the events that were overwritten unread count as loss. The others are history
 * that ended. */
enum follow_mode {
    FOLLOW_FROM_START, /* all of them */
    FOLLOW_FROM_NOW,   /* those that follow a block that it has read */
    FOLLOW_ONCE,       /* none */
};

/* What the caller knows about the end of a process. The region's own word on exit and exec is used
 * for the rest, so zeroes mean "dead, and that is all I know". */
struct process_death {
    uint64_t monotonic_ns; /* when it was found dead, if that was at once; else 0 */
    bool has_wait_status;
    int wait_status; /* from waitpid(); ignored if this image was replaced by exec */
};

struct follower;

/* `region` has its magic set and stays mapped until follower_destroy(). Returns NULL with errno
 * EINVAL if its layout does not fit `size_bytes`, or with ENOMEM. */
struct follower *follower_create(const struct region_header *region, size_t size_bytes,
                                 enum follow_mode mode, struct chunk_sink sink);

/* Drops whatever was not flushed. */
void follower_destroy(struct follower *follower);

/* Leaves out the records that are older. Call it before the first poll. */
void follower_skip_before(struct follower *follower, uint64_t ticks);

/* Drains both rings, and gives the sink a chunk whenever a few megabytes have gathered. Costs a few
 * loads when there is nothing new. Returns the bytes drained. */
size_t follower_poll(struct follower *follower);

/* Gives the sink everything up to now, open blocks included. `death` is NULL while the process
 * lives; find it dead before the call, not after. A flush repeats the names and symbols in use, so
 * about one a second is the most that is worth while. */
void follower_flush(struct follower *follower, const struct process_death *death);

/* Adds a sentence for the reader of a report to the next chunk. */
void follower_add_notice(struct follower *follower, const char *sentence);
