/* Opens a region's file for reading. */
#pragma once

#include "common/format/region.h"
#include "tool/util/error.h"

struct region_file {
    const struct region_header *header; /* mapped read-only; the process may still be writing */
    size_t size_bytes;
    int fd;
};

enum region_opening {
    REGION_OPENED,
    REGION_UNBORN, /* its process has not finished setting it up, or died doing so: try later */
    REGION_REFUSED,
};

enum region_state {
    REGION_RUNNING,
    REGION_STOPPED, /* by a signal or a debugger */
    REGION_DEAD,    /* crashed or killed */
    REGION_ENDED,   /* it exited or called exec, and nobody has removed the region yet */
};

/* Sets *error unless the result is REGION_OPENED. Refuses a file that another user owns or can
 * write: it chooses the files that symbols are read from, and can be cut short under a reader. */
enum region_opening region_file_open(struct region_file *file, const char *path, GError **error);
void region_file_close(struct region_file *file);

/* False once the process has exited, been killed or called exec. */
bool region_file_is_alive(const struct region_file *file);

enum region_state region_file_state(const struct region_file *file);
