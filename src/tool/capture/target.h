/* Opens the region that a user names: by a PID, a region's id or the path of its file. */
#pragma once

#include "common/region/consumer.h"
#include "tool/capture/region_file.h"

struct target {
    struct region_file file;
    char *path;
    char *name; /* for messages: "server (pid 12)" */
};

/* Of the images that had a PID, a live one is chosen, and else the newest. Fails if there is no
 * region, or it is another user's. */
bool target_open(struct target *target, const char *typed, GError **error);

/* The same, but fails for a process that is dead. */
bool target_open_live(struct target *target, const char *typed, GError **error);

enum region_opening target_open_path(struct target *target, const char *path, GError **error);

/* The running process that `typed` names by its PID or a thread's, if no region answers to that;
 * else 0. With `accepts_dead`, one that crashed or failed answers too. */
pid_t target_bare_pid(const char *typed, bool accepts_dead);

/* The longest pause in which a flood of records cannot overwrite unread blocks of its ring. */
uint64_t target_poll_ns(const struct target *target);

/* A consumer that takes the history that the rings hold, and counts what it misses from then on as
 * loss. Unless `last_ns` is ALL_HISTORY, it takes only that much, up to now or the process's end.
 */
#define ALL_HISTORY UINT64_MAX
struct consumer *target_follow(const struct target *target, uint64_t last_ns,
                               struct chunk_sink sink, GError **error);

/* Flushes a consumer of the target, and returns whether the process was still alive. */
bool target_flush(const struct target *target, struct consumer *consumer);

/* Whether `path` leads to the region's own file. */
bool target_is_at(const struct target *target, const char *path);

/* Only for a target that was opened. */
void target_close(struct target *target);

/* Has a live process apply `settings`, and waits until it has. Returns what the process says had
 * no effect, which is usually "", or NULL if it refused or did not answer in time. A process that
 * has no service thread is not woken: if it sleeps, the request stays with it and *is_pending is
 * set. */
char *request_send(const struct target *target, const char *settings, uint64_t timeout_ns,
                   bool *is_pending, GError **error);
