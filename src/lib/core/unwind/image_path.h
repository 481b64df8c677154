/* Where the file of a loaded image is, and what identifies it. Safe in a signal handler. */
#pragma once

#include "lib/core/unwind/loader.h"

#include <stdatomic.h>

/* A path is too large for a handler's stack, so it is lent from a small pool. */
struct image_path {
    atomic_bool is_claimed;
    char text[PATH_MAX];
};

/* Not for a signal handler. */
void image_path_init(void);

/* Fills the identity, and returns the path that it borrows; NULL if the pool is empty.
 * `is_loading` says that dlopen() has not returned yet. */
struct image_path *image_path_claim(const struct elf_image *image, bool is_loading,
                                    struct module_identity *identity);

void image_path_release(struct image_path *path);

/* What may lead to the file even if it has no name any more; else NULL. */
const char *image_path_link(const struct elf_image *image);

/* Whether the file has the size and time of an identity that has no build id. */
bool image_file_matches(const char *path, const struct module_identity *identity);

/* Appends what fits before `end`, and returns the new terminator. */
char *path_append(char *at, const char *end, const char *text);

/* The same for bytes, as two hexadecimal digits each. */
char *path_append_hex(char *at, const char *end, const uint8_t *bytes, size_t size_bytes);
