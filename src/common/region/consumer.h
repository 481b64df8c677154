/* The ring consumer: turns a region, live or dead, into raw chunks (common/format/chunk.h).
 *
 * Each event that was committed is delivered once or counted as missed; none is torn or doubled.
 * Nothing in the region is trusted, and it is never written. One thread at a time uses a consumer.
 */
#pragma once

#include "common/format/buffer.h"
#include "common/format/chunk.h"
#include "common/format/module.h"
#include "common/format/region.h"
#include "common/region/drain.h"

/* What the caller knows about the end of a process. The rest is taken from what the process
 * recorded about its exit or exec. All zeroes mean "dead, cause unknown". */
struct process_death {
    uint64_t monotonic_ns; /* when it was found dead, if that was at once; else 0 */
    bool has_wait_status;
    int wait_status; /* from waitpid(); ignored if this image was replaced by exec */
};

struct consumer;

/* `region` has its magic set and stays mapped until consumer_destroy(). Returns NULL with errno
 * EINVAL if its layout does not fit `size_bytes`, or with ENOMEM. */
struct consumer *consumer_create(const struct region_header *region, size_t size_bytes,
                                 enum follow_mode mode, struct chunk_sink sink);

/* Drops whatever was not flushed. */
void consumer_destroy(struct consumer *consumer);

/* Leaves out the records that are older. Call it before the first poll. */
void consumer_skip_before(struct consumer *consumer, uint64_t ticks);

/* How many CPUs the process inherited. */
void consumer_set_cpu_count(struct consumer *consumer, uint32_t cpu_count);

/* With these a consumer goes on where another left off. Tell after a flush, and seek before the
 * first poll. Both return false past the last stream. */
bool consumer_tell(const struct consumer *consumer, size_t stream,
                   struct stream_position *position);
bool consumer_seek(struct consumer *consumer, size_t stream,
                   const struct stream_position *position);

/* Drains both rings, and gives the sink a chunk whenever a few megabytes have gathered. Costs a few
 * loads when there is nothing new. Returns the bytes drained. */
size_t consumer_poll(struct consumer *consumer);

/* Gives the sink everything up to now, open blocks included. `death` is NULL while the process
 * lives; find it dead before the call, not after. A flush repeats the names and symbols in use, so
 * about one a second is the most that is worth while. */
void consumer_flush(struct consumer *consumer, const struct process_death *death);

/* Adds a sentence for the reader of a report to the next chunk. */
void consumer_add_notice(struct consumer *consumer, const char *sentence);

/* Drops each block's records up to the first that is stamped `from_ticks` or later. `chunk` comes
 * from a consumer, before chunk_end(). Returns whether any record is left. */
bool chunk_trim(struct buffer *chunk, uint64_t from_ticks);
