/* Finds the whole chunks of a file, past any damage. The file may still be growing; what is
 * appended after it was opened is left out. A directory of parts is read as if they were joined. */
#pragma once

#include "common/format/buffer.h"
#include "common/format/cursor.h"
#include "tool/util/error.h"

#include <stdio.h>

#define PART_PREFIX "part-"
#define PART_SUFFIX ".tacho"

/* The paths of a directory's parts, oldest first. */
GPtrArray *parts_list(const char *directory);

/* Fails if writing to `path` would replace the recording, or one of its parts. */
bool parts_check_apart(const char *path, const char *recording, GError **error);

struct chunk_file {
    char *path;
    GArray *parts;
    uint64_t size_bytes;
    uint64_t next_offset;
    uint64_t chunk_offset;  /* of the latest chunk found */
    uint64_t damaged_bytes; /* stepped over so far */
    uint64_t cut_bytes;     /* of a last chunk that lacks its end */
    uint32_t searches_left;
    struct buffer body;
};

/* Fails for a file that is empty or something else than a recording. Close it either way. */
bool chunk_file_open(struct chunk_file *file, const char *path, GError **error);
void chunk_file_close(struct chunk_file *file);

/* Gives the sections of the next whole chunk, valid until the next call. Returns false at the end,
 * and also with *error set. */
bool chunk_file_next(struct chunk_file *file, struct cursor *body, GError **error);

/* Gives a chunk again by its `chunk_offset`. Fails if it is no longer whole. */
bool chunk_file_reread(struct chunk_file *file, uint64_t offset, struct cursor *body,
                       GError **error);

/* Writes the bytes from `begin` up to `end`, whatever they are. The caller checks `stream`. */
bool chunk_file_copy(const struct chunk_file *file, uint64_t begin, uint64_t end, FILE *stream,
                     GError **error);
