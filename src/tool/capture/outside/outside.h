/* Records processes from outside, with their threads and descendants, present and future.
 *
 * CPU samples come from perf events where those are allowed, and else from ptrace. Waits, usage and
 * names come from /proc. Nothing is injected, and a process is never left stopped.
 *
 * It has no thread that the caller must know of: the caller polls it at the pace that it asks for.
 */
#pragma once

#include "common/format/chunk.h"
#include "common/settings/settings.h"
#include "tool/capture/outside/inside.h"

#include <glib.h>
#include <sys/types.h>

struct outside;

struct outside_options {
    const struct settings *settings; /* rate, wall, usage and sample_threads apply */
    struct chunk_sink sink;
    struct inside *inside; /* what the processes' own recorders know; NULL if they have none */
    /* Brings `inside` up to date. It is called once the time is fixed that events are taken up to,
     * so that no process is seen to end before its region is known. May be NULL. */
    void (*refresh_inside)(void *state);
    void *state;
    /* The one process is the caller's child, which waits to exec, and the caller is its subreaper.
     * Recording starts at the exec. */
    bool is_launched;
    bool ignores_descendants;
};

/* Fails if a process does not exist, or if there is no way to see into it. The message then names
 * the setting or capability that is in the way. */
struct outside *outside_start(const pid_t *pids, size_t count,
                              const struct outside_options *options, GError **error);

/* A sentence on what keeps it from sampling CPU time, or NULL. The recording has it too. */
const char *outside_refusal(const struct outside *outside);

/* Returns the nanoseconds until it should be called again. It flushes about once a second. */
int64_t outside_poll(struct outside *outside);

/* Gives the sink all that is known now, as `tacho top` needs for each screen. */
void outside_flush(struct outside *outside);

/* For the caller's own children, whose status only it can learn. Call it before reaping if the
 * final counts in /proc matter, as waitid() with WNOWAIT allows. */
void outside_note_end(struct outside *outside, pid_t pid, int wait_status);

/* The pid_t of each process that still runs. */
GArray *outside_live_pids(const struct outside *outside);

/* Flushes, lets go of every process and frees it. */
void outside_finish(struct outside *outside);

/* Gives the sink every thread's stack and wait as they are now, with what the deadlock check needs.
 * It takes some tens of milliseconds. */
bool outside_dump(const pid_t *pids, size_t count, const struct outside_options *options,
                  GError **error);

/* Whether it sees all the CPU time of every thread, however short-lived. */
bool outside_follows_threads(const struct outside *outside);
