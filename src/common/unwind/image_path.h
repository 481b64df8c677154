/* Finds the absolute path of a loaded image. Safe in a signal handler except for
 * image_path_init().
 */
#pragma once

#include "common/unwind/image.h"

#include <limits.h>
#include <stdatomic.h>

/* A path is too large for a handler's stack, so it is lent from a small pool. */
struct image_path {
    atomic_bool is_claimed;
    char text[PATH_MAX];
};

void image_path_init(void);

/* NULL if the pool is empty. Without a build id, nothing could tell a replaced file from the loaded
 * one later, so such a path ends in " (deleted)". */
struct image_path *image_path_claim(const struct elf_image *image, bool has_build_id);

void image_path_release(struct image_path *path);
