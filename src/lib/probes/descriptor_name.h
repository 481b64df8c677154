/* Says what one of the host's descriptors leads to. Safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    DESCRIPTOR_NAME_BYTES = 512 /* in a marker */
};

/* A file's path, a socket's peer, a listener's own address, or else the kernel's word such as
 * "pipe:[123]". One that is too long ends in "...". Returns false if there is none. */
bool descriptor_name(int descriptor, char *name, size_t size_bytes);

/* The same for a path that the host passed, which may be a bad pointer. */
void path_copy(uintptr_t address, char *name, size_t size_bytes);
