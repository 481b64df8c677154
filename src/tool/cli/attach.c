/* What the commands that attach to a live process share: naming it, naming their output, and
 * polling until interrupted. */
#include "tool/cli/attach.h"

#include <inttypes.h>
#include <signal.h>

#include "common/format/clock.h"
#include "tool/report/text/section.h"
#include "tool/util/text.h"

/* The PID argument and output paths. */

error_t option_target(int key, const char *value, const struct argp_state *state,
                      const char **typed)
{
    if (key == ARGP_KEY_NO_ARGS || (key == ARGP_KEY_ARG && *typed))
        argp_error(state, "name one process, by its PID or ID; `tacho ps` lists them");
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    *typed = value;
    return 0;
}

char *output_path_expand(const char *pattern, const struct target *target)
{
    const struct process_identity *identity = &target->file.header->identity;
    GString *path = g_string_new(NULL);
    if (!pattern) {
        g_autofree char *executable = g_strndup(identity->executable, sizeof identity->executable);
        g_autofree char *name = g_path_get_basename(executable);
        g_string_append(path,
                        g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+.", '_'));
        pattern = "-%p-%t.tacho";
    }
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%Y%m%d-%H%M%S");
    for (const char *at = pattern; *at; at++) {
        bool is_escape = at[0] == '%' && at[1] != '\0' && strchr("pt%", at[1]);
        at += is_escape;
        if (is_escape && *at == 'p')
            g_string_append_printf(path, "%" PRIu32, identity->pid);
        else if (is_escape && *at == 't')
            g_string_append(path, time);
        else
            g_string_append_c(path, *at);
    }
    return g_string_free(path, false);
}

void output_path_announce(const char *path, const struct target *target)
{
    g_autofree char *name = text_safe(target->name);
    g_autofree char *word = text_shell_path(path);
    fprintf(stderr, "Saved %s. To read it:\n  tacho report %s\n", name, word);
}

bool process_end_announce(const struct process *process)
{
    if (process->fate == FATE_RUNNING)
        return false;
    g_autofree char *name = text_safe(process->name);
    g_autofree char *fate = cell_fate(process);
    fprintf(stderr, "tacho: %s (pid %" PRIu32 ") %s\n", name, process->pid, fate);
    return true;
}

/* Polling. */

enum {
    REGION_BYTES_PER_NS = 8, /* a flood is 1 byte a nanosecond, and this thread can be late */
    MIN_POLL_NS = 500000,
    MAX_POLL_NS = 50000000,
};

static sigset_t endings;

void pacing_catch_signals(void)
{
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
        sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &endings, NULL);
}

bool pacing_pause(uint64_t pause_ns)
{
    struct timespec pause = {(time_t)(pause_ns / 1000000000), (long)(pause_ns % 1000000000)};
    return sigtimedwait(&endings, NULL, &pause) < 0;
}

uint64_t pacing_poll_ns(const struct target *target)
{
    return CLAMP(target->file.size_bytes / REGION_BYTES_PER_NS, MIN_POLL_NS, MAX_POLL_NS);
}

uint64_t pacing_now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}
