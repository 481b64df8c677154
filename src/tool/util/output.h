/* A file that the user asked for. It is written under a temporary name beside its own and renamed
 * when it is whole, so a failure or a Ctrl-C never destroys an earlier file. If the temporary
 * file or its directory is removed meanwhile, it is made again.
 *
 * "-" is standard output. Devices and FIFOs are written directly, and symbolic links are followed.
 */
#pragma once

#include "tool/util/error.h"

#include <stdio.h>

struct output;

/* Whether writing to `path` would replace the file `other`. */
bool output_is_same_file(const char *path, const char *other);

/* Fails if `path` is the recording that is being read. */
bool output_check_apart(const char *path, const char *recording, GError **error);

/* The temporary files that killed commands left while they wrote `path`. */
GPtrArray *output_list_abandoned(const char *path);

/* Fails now if the file could not be written later. */
struct output *output_open(const char *path, GError **error);

/* Write here without checking: the output remembers its first failure. The stream cannot seek, has
 * no fileno(), and belongs to the output. */
FILE *output_stream(const struct output *output);

/* For a writer that does its own buffering and checking, instead of the stream. */
int output_fd(const struct output *output);

bool output_is_terminal(const struct output *output);

/* Hands what was written to the kernel, and fails if any write has. */
bool output_flush(struct output *output, GError **error);

/* Each ends the output and frees it. Aborting, or a commit after a failed write, removes what was
 * written. A file that only cannot get its name is kept under another, which the error gives.
 * output_abort() accepts NULL. */
bool output_commit(struct output *output, GError **error);
void output_abort(struct output *output);

/* Ends an output that failed with *error but cannot be written again. What it holds is kept under
 * another name, which is added to the error. */
void output_keep_partial(struct output *output, GError **error);
