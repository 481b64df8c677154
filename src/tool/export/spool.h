/* Buffers that spill to disk, for what an export cannot keep in memory. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "tool/util/scratch.h"

/* A spool regroups rows that arrive interleaved into streams that are read one at a time, for
 * formats that keep each thread's events together. Rows beyond a memory limit go to an unlinked
 * file in TMPDIR.
 *
 * Like a stdio stream, a spool remembers its first failure: ask spool_check() after using it. */

struct spool *spool_new(uint32_t stream_count, size_t row_bytes, size_t memory_bytes);
void spool_free(struct spool *spool);

void spool_append(struct spool *spool, uint32_t stream, const void *row);
uint64_t spool_row_count(const struct spool *spool, uint32_t stream);

void spool_empty(struct spool *spool, uint32_t stream);

/* A stable sort, in bounded memory. It ends any reading. */
void spool_sort(struct spool *spool, uint32_t stream, GCompareFunc compare);

/* Starts reading a stream from its first row. It may be read any number of times. */
void spool_rewind(struct spool *spool, uint32_t stream);

/* The next row in order, valid until the next call, or NULL at the end. */
const void *spool_next(struct spool *spool);

bool spool_check(struct spool *spool, GError **error);

/* Bytes that are built from the end towards the start. Those beyond a memory limit go to a scratch
 * file. Like a stdio stream, a backlog remembers its first failure. */

struct backlog *backlog_new(size_t memory_bytes);
void backlog_free(struct backlog *backlog);

void backlog_prepend(struct backlog *backlog, const uint8_t *bytes, size_t count);

/* Copies it all to `stream`. Call it once. */
bool backlog_write(struct backlog *backlog, FILE *stream, GError **error);
