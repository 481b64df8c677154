/* Sums weights by line of text, and gives the lines in byte order. What does not fit in memory goes
 * to sorted files in TMPDIR, which are merged at the end. */
#pragma once

#include <stdint.h>

#include "tool/util/error.h"

struct line_sums *line_sums_new(size_t memory_bytes);

/* `text` has no newline. */
void line_sums_add(struct line_sums *sums, const char *text, uint64_t weight);

typedef void line_taker(void *state, const char *text, uint64_t weight);

/* Gives each distinct line once, and frees the sums. */
bool line_sums_finish(struct line_sums *sums, line_taker *take, void *state, GError **error);
