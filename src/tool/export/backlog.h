/* Bytes that are built from the end towards the start. Those beyond a memory limit go to a scratch
 * file. Like a stdio stream, a backlog remembers its first failure. */
#pragma once

#include "tool/util/error.h"

#include <stdint.h>
#include <stdio.h>

struct backlog *backlog_new(size_t memory_bytes);
void backlog_free(struct backlog *backlog);

void backlog_prepend(struct backlog *backlog, const uint8_t *bytes, size_t count);

/* Copies it all to `stream`. Call it once. */
bool backlog_write(struct backlog *backlog, FILE *stream, GError **error);
