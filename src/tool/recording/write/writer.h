/* Writes a recording. Raw chunks are packed, given symbols and written on the writer's own thread,
 * so that loading debug information does not hold up the draining of regions. */
#pragma once

#include "common/region/consumer.h"
#include "tool/symbols/resolver.h"
#include "tool/util/error.h"

struct writer;

/* Appends to `fd`, which stays the caller's. `name` is for messages. `resolver` may be NULL, and
 * must outlive the writer. The new thread blocks every signal. */
struct writer *writer_start(int fd, const char *name, const struct resolver *resolver);

/* Takes each packed chunk, on the writer's thread. */
struct destination {
    void *state;
    bool (*append)(void *state, const struct buffer *chunk, GError **error);
};

struct writer *writer_start_to(struct destination destination, const char *name,
                               const struct resolver *resolver);

/* Writes all of it, or returns false with errno set. */
bool chunk_write(int fd, const struct buffer *chunk);

/* For any number of consumers. Taking a chunk waits only if 256 MiB are already queued. */
struct chunk_sink writer_sink(struct writer *writer);

/* After a failure, chunks are dropped and the file opens up to the last one that was written. */
bool writer_has_failed(struct writer *writer);

/* Writes what is queued and frees the writer. Reports the first failure, if there was one. */
bool writer_finish(struct writer *writer, GError **error);
