/* A process names thousands of interpreted functions over its life, and every chunk has a copy of
 * the catalogue. A stored chunk keeps only those that it uses. */
#pragma once

#include "common/format/buffer.h"
#include "common/format/cursor.h"

#include <glib.h>

/* Appends the catalogue, less the interpreted functions and files that none of `frames` is in. That
 * is a set as in tool/recording/chunks/digest.h. */
void catalogue_copy_used(struct cursor catalogue, GHashTable *frames, struct buffer *out);
