/* Snapshots in TACHO_DIR: their names, and the bound on the space that those of one program take.
 * For one thread at a time. */
#pragma once

#include "common/format/trigger.h"

/* Notes where they go. For the first start, as the program may change directory later. */
void snapshot_folder_locate(void);

/* Writes a snapshot, with less history if that is needed to stay within `disk_bytes`, and then
 * removes the program's oldest until all of them do. A failure becomes a notice. */
void snapshot_folder_add(struct trigger_entry *trigger, bool has_ended, uint64_t disk_bytes);
