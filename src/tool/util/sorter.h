/* A stable sort of any number of records, of any sizes, in bounded memory. What does not fit goes
 * to a scratch file. Records are moved as bytes, so they cannot point into themselves.
 */
#pragma once

#include "tool/util/error.h"

struct sorter *sorter_new(GCompareFunc compare, size_t memory_bytes);

/* Room for a record, zeroed and aligned to 8 bytes. Fill it in before the next call. */
void *sorter_add(struct sorter *sorter, size_t bytes);

/* The records in order, each valid until the next call, and then NULL. The first call ends adding.
 */
void *sorter_next(struct sorter *sorter);

/* Frees the sorter. Returns false if records were lost because the scratch file failed. */
bool sorter_finish(struct sorter *sorter, GError **error);
