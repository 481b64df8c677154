/* Fetches debug files from the servers in DEBUGINFOD_URLS, on threads of its own. How long callers
 * wait is set for the whole process; until it is, none waits at all. */
#pragma once

#include "tool/symbols/elf_file.h"

struct download;

bool debuginfod_is_set(void);

/* From now on, callers wait while data arrives, and for `silence_s` in all while none does.
 * DEBUGINFOD_TIMEOUT takes the place of that figure. Only the first call counts. */
void debuginfod_allow_silence(int silence_s);

/* Waits for the downloads under way, none of them for longer than `limit_ms` from when it was asked
 * for. Later callers wait until `limit_ms` from now. Returns whether a file has arrived that a
 * caller had to do without. */
bool debuginfod_await(int limit_ms);

/* The file from the cache or a server, not yet checked; or NULL. */
struct elf_file *debuginfod_fetch(struct build_id id);

/* The download that this thread last chose not to wait for, or NULL; only once. It is never freed.
 */
const struct download *debuginfod_take_deferred(void);
bool download_has_arrived(const struct download *download);

/* Whether a caller has given up on a download. */
bool debuginfod_is_late(void);

/* Why files that a server may have did not come, as part of a sentence; or NULL. */
const char *debuginfod_problem(void);

/* Call it before exiting. If it returns true, threads are still inside curl and a TLS library,
 * whose destructors must not run: leave by _exit(). */
bool debuginfod_abandon(void);
