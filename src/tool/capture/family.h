/* The processes that a user names, with their descendants, as one source of chunks.
 *
 * Those that have a region are read from it. The outside recorder takes the rest, and the waits of
 * those that have no service thread. It starts only once a process needs it, so a family that
 * records itself is only read.
 */
#pragma once

#include "common/settings/settings.h"
#include "tool/capture/process_tree.h"
#include "tool/capture/target.h"

struct family_options {
    const struct settings *settings; /* for the outside recorder; they outlive the family */
    bool wants_outside;              /* from the start, even if no process needs it yet */
    bool ignores_descendants;
    bool accepts_dead;
};

/* The first that was named. */
struct family_head {
    uint32_t pid;
    char *program; /* the executable's base name */
    char *name;    /* for messages: "server (pid 12)" */
};

struct family;

/* Each word is a PID, a region's id or the path of its file. Nothing is attached to yet. */
struct family *family_open(const GPtrArray *words, const struct family_options *options,
                           GError **error);
void family_free(struct family *family);

const struct family_head *family_head(const struct family *family);
bool family_is_alive(struct family *family);

/* Whether `path` leads to the file of one of its regions. */
bool family_is_at(const struct family *family, const char *path);

/* Why a part of it cannot be recorded, or NULL. */
const char *family_notice(const struct family *family);

/* Deletes the regions that were named. Only for a family that is dead. */
bool family_remove(const struct family *family, GError **error);

/* Gives the sink the regions' history, as for target_follow(), and every thread's wait now. */
bool family_dump(struct family *family, uint64_t last_ns, struct chunk_sink sink, GError **error);

/* Starts to follow it. The sink must last until family_finish(), which is due even if this fails.
 */
bool family_follow(struct family *family, uint64_t last_ns, struct chunk_sink sink, GError **error);

/* Finds new processes and runs the outside recorder. Returns the nanoseconds until it is due again,
 * as does the next. */
uint64_t family_poll(struct family *family);

/* Drains the rings. Without it, a flush has only what they still hold. */
uint64_t family_drain(struct family *family);

/* Gives the sink what the regions hold. The outside recorder flushes itself once a second. */
void family_flush_regions(struct family *family);
void family_flush(struct family *family);

/* Flushes, and lets go of every process. */
void family_finish(struct family *family);

/* Those that run now. */
const struct process_tree *family_processes(struct family *family);
