/* Temporary files without a name, in TMPDIR, for what does not fit in memory. */
#pragma once

#include "tool/util/error.h"

#include <stdint.h>
#include <stdio.h>

/* Open for reading and writing. Sets errno if it returns NULL. */
FILE *scratch_open(void);

/* Explains an errno value from using one. Returns false. */
bool scratch_fail(int failure, GError **error);

/* A file that is opened by its first use, and only grows. Zeroed, it is empty. Like a stdio stream
 * it remembers its first failure, after which nothing can be read. */
struct scratch {
    FILE *file;
    uint64_t size_bytes;
    int failure; /* an errno value */
};

void scratch_append(struct scratch *scratch, const void *data, size_t bytes);
bool scratch_read(struct scratch *scratch, uint64_t offset, void *data, size_t bytes);
bool scratch_check(struct scratch *scratch, GError **error);
void scratch_close(struct scratch *scratch);

/* The top of a stack of byte strings. Any number of stacks can share a file, and a copy of one can
 * be popped without changing it. Zeroed, it is empty. */
struct scratch_stack {
    uint64_t offset;
    uint64_t size_bytes;
};

void scratch_push(struct scratch *scratch, struct scratch_stack *stack, const void *data,
                  size_t bytes);

/* Removes the top without reading it. The stack is not empty. */
void scratch_drop(struct scratch *scratch, struct scratch_stack *stack);

/* Replaces the content of `top`. Returns false if the stack is empty. */
bool scratch_pop(struct scratch *scratch, struct scratch_stack *stack, GByteArray *top);
