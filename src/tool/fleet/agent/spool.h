/* The agent's directory: batches that wait to be sent, and the state that they follow from.
 *
 * A batch is written under a temporary name, then the state with the batch's number, and then the
 * batch gets its real name. So after a kill there are both or neither, and an agent that goes on
 * from the state neither repeats nor skips anything.
 *
 * Between batches there may be a checkpoint: a newer state, with the rows that are in no batch yet.
 * It has the number of the latest batch, so the next batch outdates it even before it is removed.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "tool/fleet/batch.h"

/* The files of a folder that have one ending. */

/* Their paths, in the order of their names. */
GPtrArray *folder_list(const char *directory, const char *suffix);

/* 0 if the file is gone. */
uint64_t file_size_bytes(const char *path);

/* Locks the directory. Sets *state to what was last saved, if it has this type, and *rows to those
 * of a checkpoint. Either may be set to NULL. */
struct agent_spool *agent_spool_open(const char *directory, uint64_t max_bytes, const char *type,
                                     GVariant **state, GVariant **rows, GError **error);

/* Tries for a moment to send what is left. */
void agent_spool_close(struct agent_spool *spool);

/* Starts a thread that sends the batches, oldest first. One that can never be sent is set aside in
 * refused/, which keeps the newest within a quarter of `max_bytes`; the others are retried for
 * ever. Takes the server. */
void agent_spool_send_to(struct agent_spool *spool, struct clickhouse *server);

bool agent_spool_has_room(struct agent_spool *spool, size_t size_bytes);

/* `rows` may be NULL. */
bool agent_spool_save(struct agent_spool *spool, GVariant *rows, GVariant *state, GError **error);

/* Outlives a kill, but does not wait for the disk. `rows` may be NULL. */
bool agent_spool_checkpoint(struct agent_spool *spool, GVariant *rows, GVariant *state,
                            GError **error);

uint64_t agent_spool_bytes(struct agent_spool *spool);
uint64_t agent_spool_failures(struct agent_spool *spool);

/* Batches that were given up: refused, unreadable, damaged or gone. */
uint64_t agent_spool_refusals(struct agent_spool *spool);
