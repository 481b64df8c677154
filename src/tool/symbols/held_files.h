/* Descriptors that keep modules readable after their files are deleted or replaced. Any thread may
 * call these. */
#pragma once

#include "common/format/module.h"

/* A quarter of the usual limit on open files. */
enum {
    HELD_FILES_MAX = 256
};

struct held_files;

struct held_files *held_files_new(void);
void held_files_free(struct held_files *held);

/* Opens the module's file, unless `key` is held already or was taken. If the path leads to another
 * build or to nothing, it turns to the module's process: see loaded_image.h. */
void held_files_add(struct held_files *held, const char *key, const struct module_identity *module);

/* Hands over the descriptor of `key`, or returns -1. The key is never held again. */
int held_files_take(struct held_files *held, const char *key);
