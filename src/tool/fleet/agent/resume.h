/* What an agent notes in a process's baseline, so that the next one goes on exactly from there.
 *
 * The place is a position in each stream, and not a time: a record can be committed after a reading
 * and yet be stamped before it.
 */
#pragma once

#include "tool/capture/watch.h"
#include "tool/fleet/agent/metrics.h"

/* Call it when all that the watch has drained is counted. */
void resume_note_positions(GHashTable *baseline, const struct watch *watch);

/* Call it before the watch's first poll. Returns false if the baseline has no positions. */
bool resume_seek(GHashTable *baseline, struct watch *watch);

/* The records that set these are not read again. */
void resume_note_levels(GHashTable *baseline, const struct levels *levels);
void resume_restore_levels(GHashTable *baseline, struct levels *levels);

/* The labels that were noted with the levels, or NULL. */
GTree *resume_labels_new(GHashTable *baseline);
