/* Shared by the commands that attach to a live process. */
#pragma once

#include <argp.h>

#include "tool/capture/family.h"
#include "tool/cli/option_values.h"
#include "tool/recording/model.h"

/* What the commands that attach to a process share in their arguments. */

/* Takes the one PID argument into *typed. Returns ARGP_ERR_UNKNOWN for any key but its own. */
error_t option_target(int key, const char *value, const struct argp_state *state,
                      const char **typed);

/* The PIDs, --set and --no-children. Its input is a struct attachment. */
extern const struct argp_child ATTACHMENT_OPTIONS[];

struct attachment {
    uint32_t rate_hz; /* the command's default */
    bool accepts_dead;

    GPtrArray *words;
    struct settings settings;
    struct family_options options;
};

/* Call it once, after parsing. The attachment must outlive the family. */
struct family *attachment_open(struct attachment *attachment, GError **error);

/* Tells standard error what the family's recording lacks, if anything, and only once. */
void family_notice_announce(const struct family *family);

/* `pattern` with %p as the PID, %t as the local time and %% as itself. NULL stands for
 * "PROGRAM-%p-%t.tacho". Free it with g_free(). */
char *output_path_expand(const char *pattern, const struct family_head *head);

/* Tells standard error where a recording is and how to read it. `live_count` is 0 if unknown. */
void output_path_announce(const char *path, const struct family_head *head, guint live_count);

/* If the process has ended, tells standard error how and returns true. */
bool process_end_announce(const struct process *process);

/* Sleeping between polls of a process, until the user interrupts. */

/* From now on SIGINT, SIGTERM and SIGHUP only end a pause. Call it before starting threads. */
void pacing_catch_signals(void);

/* Returns false if one of those signals has come. */
bool pacing_pause(uint64_t pause_ns);

uint64_t pacing_now_ns(void);
