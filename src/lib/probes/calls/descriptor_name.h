/* Says what one of the host's descriptors leads to. Safe in a signal handler. */
#pragma once

#include <stdbool.h>

enum {
    DESCRIPTOR_NAME_BYTES = 512 /* it is on the host's stack */
};

/* A file's path, a socket's peer, a listener's own address, or else the kernel's word such as
 * "pipe:[123]". One that is too long ends in "...". Returns false if there is none. */
bool descriptor_name(int descriptor, char name[DESCRIPTOR_NAME_BYTES]);
