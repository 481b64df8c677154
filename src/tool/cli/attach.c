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

enum {
    KEY_NO_CHILDREN = 0x200
};

static const struct argp_option OPTIONS[] = {
    {"no-children", KEY_NO_CHILDREN, NULL, 0, "Leave out the descendants", 0},
    {"set", 's', "SETTINGS", 0,
     "Set rate, wall, usage or sample_threads for processes that have no region; may be repeated",
     0},
    {0},
};

/* A list of PIDs can come as one word, from "$(pidof nginx)" or as perf takes it. */
static void words_add(GPtrArray *words, const char *typed)
{
    if (!g_regex_match_simple("^[\\s,]*\\d[\\d\\s,]*$", typed, G_REGEX_RAW, 0)) {
        g_ptr_array_add(words, g_strdup(typed));
        return;
    }
    g_auto(GStrv) parts = g_strsplit_set(typed, ", \t\r\n", -1);
    for (char **part = parts; *part; part++)
        if (**part)
            g_ptr_array_add(words, g_strdup(*part));
}

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t attachment_parse(int key, char *value, struct argp_state *state)
{
    struct attachment *attachment = state->input;
    char refusal[SETTINGS_ERROR_BYTES];
    switch (key) {
    case ARGP_KEY_INIT:
        attachment->words = g_ptr_array_new_with_free_func(g_free);
        settings_init(&attachment->settings);
        attachment->settings.rate_hz = attachment->rate_hz;
        return 0;
    case 's':
        if (!settings_parse(&attachment->settings, value, refusal))
            argp_error(state, "--set: %s", refusal);
        attachment->options.wants_outside = true;
        return 0;
    case KEY_NO_CHILDREN:
        attachment->options.ignores_descendants = true;
        return 0;
    case ARGP_KEY_ARG:
        words_add(attachment->words, value);
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name a process by its PID, or by an ID that `tacho ps` lists");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp ARGP = {.options = OPTIONS, .parser = attachment_parse};
const struct argp_child ATTACHMENT_OPTIONS[] = {{.argp = &ARGP}, {0}};

struct family *attachment_open(struct attachment *attachment, GError **error)
{
    g_autoptr(GPtrArray) words = g_steal_pointer(&attachment->words);
    attachment->options.settings = &attachment->settings;
    attachment->options.accepts_dead = attachment->accepts_dead;
    return family_open(words, &attachment->options, error);
}

void family_notice_announce(const struct family *family)
{
    static bool is_told;
    if (is_told || !family_notice(family))
        return;
    is_told = true;
    g_autofree char *notice = text_safe(family_notice(family));
    fprintf(stderr, "tacho: %s\n", notice);
}

char *output_path_expand(const char *pattern, const struct family_head *head)
{
    GString *path = g_string_new(NULL);
    if (!pattern) {
        g_autofree char *name = g_strdup(head->program);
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
            g_string_append_printf(path, "%" PRIu32, head->pid);
        else if (is_escape && *at == 't')
            g_string_append(path, time);
        else
            g_string_append_c(path, *at);
    }
    return g_string_free(path, false);
}

void output_path_announce(const char *path, const struct family_head *head, guint live_count)
{
    g_autofree char *name = text_safe(head->name);
    g_autofree char *word = text_shell_path(path);
    g_autofree char *count =
        live_count > 1 ? g_strdup_printf("%u live processes, starting from ", live_count) : NULL;
    fprintf(stderr, "Saved %s%s. To read it:\n  tacho report %s\n", count ?: "", name, word);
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

uint64_t pacing_now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}
