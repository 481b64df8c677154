/* Writes the process's own region to a file, which gets its name only when it is whole. These
 * allocate and wait for the disk. */
#pragma once

#include "common/format/trigger.h"

struct snapshot_file {
    const char *path;
    uint64_t max_bytes;
    struct trigger_entry *trigger; /* NULL for the whole recording; its to_ticks is filled in */
    bool has_ended;                /* the region says how */

    uint64_t size_bytes; /* a result: what it took, or with EFBIG would have taken */
};

/* Returns 0 or an errno. On failure, what was at the path is unchanged. */
int snapshot_file_write(struct snapshot_file *file);

/* What a file's name ends in while it is written, after its final name, a dot and a number. */
#define SNAPSHOT_PART_SUFFIX ".part"

/* Snapshots in TACHO_DIR: their names, and the bound on the space that those of one program take.
 * For one thread at a time. */

/* Notes where they go. For the first start, as the program may change directory later. */
void snapshot_folder_locate(void);

/* Writes a snapshot, with less history if that is needed to stay within `disk_bytes`, and then
 * removes the program's oldest until all of them do. A failure becomes a notice. */
void snapshot_folder_add(struct trigger_entry *trigger, bool has_ended, uint64_t disk_bytes);
