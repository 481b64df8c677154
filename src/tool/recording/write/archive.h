/* Where `tacho record` keeps its chunks: one file, or a directory of numbered parts whose oldest
 * are deleted. Either opens at any moment, and whatever was appended stays if the writer dies.
 * An earlier file stays until there is a chunk to replace it. */
#pragma once

#include "tool/recording/write/writer.h"

/* 0 is no limit. The newest chunk is always kept. */
struct archive_limits {
    uint64_t max_bytes;
    uint64_t max_age_ns;
};

struct archive;

/* `path` is a directory if there is a limit, if it ends in a slash, or if it is one already. "-" is
 * standard output. Fails if another archive is using it, or if a directory already has parts. */
struct archive *archive_open(const char *path, struct archive_limits limits, GError **error);

struct destination archive_destination(struct archive *archive);

/* Saves again whatever was removed meanwhile, and frees the archive. If another file has taken its
 * place, it fails, and the error says where the recording is instead. An error that is already in
 * *error is added to. */
bool archive_close(struct archive *archive, GError **error);
