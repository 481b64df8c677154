/* The tables of native allocations. */
#pragma once

#include "tool/analysis/scope.h"
#include "tool/export/firefox/table.h"

struct allocations {
    struct spool *rows;          /* a stream for each process */
    const struct thread **homes; /* by process: the thread that shows its table, or NULL */
};

struct allocations allocations_new(const struct recording *recording, const struct scope *scope,
                                   size_t memory_bytes);
void allocations_clear(struct allocations *allocations);

/* Reads the recording, if it has heap samples. */
bool allocations_gather(struct allocations *allocations, struct recording *recording,
                        const struct scope *scope, GError **error);

/* Puts `nativeAllocations` in a thread's object, if it has any. */
void allocations_put(struct json *json, const struct allocations *allocations,
                     const struct thread *thread);
