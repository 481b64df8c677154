/* `tacho diff`: says what changed between two recordings, or two sets of them. */
#include "tool/cli/command.h"
#include "tool/cli/comparison.h"
#include "tool/cli/input.h"
#include "tool/recording/chunks/chunk_file.h"

#include <stdlib.h>

enum key {
    KEY_BEFORE = 0x300,
    KEY_AFTER
};

struct diff_options {
    GPtrArray *typed[2]; /* files and folders */
    GPtrArray *named;    /* that of the latest --before or --after, which takes what follows */
    GPtrArray *loose;    /* what came before either */
    guint unquoted;      /* how many of those came before -- */
    struct comparison_options comparison;
    struct input_options input;
    struct pattern_check *check;
};

static const struct argp_option OPTIONS[] = {
    {"before", KEY_BEFORE, "FILE...", 0, "Recordings of the earlier side, or folders of them", 0},
    {"after", KEY_AFTER, "FILE...", 0, "Those of the later side", 0},
    {0},
};

static const char DESCRIPTION[] =
    "Say what changed between two recordings by more than noise: CPU and elapsed time, functions, "
    "zones, waits, memory, and how processes ended. With several recordings a side, or a folder of "
    "them, the margin covers how runs differ too.\n"
    "\n"
    "Examples:\n"
    "  tacho diff old.tacho new.tacho\n"
    "  tacho diff old.tacho new.tacho --per request --html diff.html\n"
    "  tacho diff old.tacho new.tacho --fail-over 10%\n"
    "  tacho diff --before old-*.tacho --after new-*.tacho --fail-over 5%";

static void sides_settle(struct diff_options *options, const struct argp_state *state)
{
    const GPtrArray *loose = options->loose;
    guint split = loose->len == 2 ? 1 : options->unquoted;
    if (options->named)
        split = options->typed[0]->len == 0 ? loose->len : 0;
    if (options->typed[0]->len > 0 && options->typed[1]->len > 0 && loose->len > 0)
        argp_error(state, "put each recording after --before or --after");
    for (guint i = 0; i < loose->len; i++)
        g_ptr_array_add(options->typed[i >= split], loose->pdata[i]);
    if (options->typed[0]->len == 0 || options->typed[1]->len == 0)
        argp_error(state, "name two recordings, the earlier one first; for several a side, write "
                          "--before FILE... --after FILE...");
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct diff_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->comparison;
        state->child_inputs[1] = &options->input;
        return 0;
    case KEY_BEFORE:
    case KEY_AFTER:
        options->named = options->typed[key == KEY_AFTER];
        g_ptr_array_add(options->named, argument);
        return 0;
    case ARGP_KEY_ARG:
        g_ptr_array_add(options->named ?: options->loose, argument);
        options->unquoted += !state->quoted;
        return 0;
    case ARGP_KEY_END:
        sides_settle(options, state);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static bool has_parts(const char *path)
{
    g_autoptr(GPtrArray) parts = parts_list(path);
    return parts->len > 0;
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* A folder of parts is one recording, and any other folder holds several. */
static GPtrArray *recordings_at(const char *path)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) folder = has_parts(path) ? NULL : g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *inner = g_build_filename(path, name, NULL);
        if (*name != '.' && (g_str_has_suffix(name, PART_SUFFIX) || has_parts(inner)))
            g_ptr_array_add(paths, g_steal_pointer(&inner));
    }
    g_ptr_array_sort(paths, compare_paths);
    if (paths->len == 0)
        g_ptr_array_add(paths, g_strdup(path));
    return paths;
}

/* Only the side's latest recording stays open, in `input`. */
static bool recording_add(struct diff_side *side, struct input **input, const char *recording,
                          const struct diff_options *options, GError **error)
{
    const char *html = options->comparison.html;
    if (html && !parts_check_apart(html, recording, error))
        return false;
    diff_side_release(side);
    g_clear_pointer(input, input_close);
    *input = input_open_unchecked(recording, &options->input, error);
    if (!*input && !strstr((*error)->message, recording))
        g_prefix_error(error, "%s: ", recording);
    if (*input)
        pattern_check_add(options->check, (*input)->recording);
    return *input && diff_side_add(side, recording, (*input)->recording, &(*input)->scope, error);
}

/* A recording that is named twice counts once, or it would make runs seem to differ less. */
static bool side_read(struct diff_side *side, struct input **input, const GPtrArray *typed,
                      const struct diff_options *options, GError **error)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    for (guint i = 0; i < typed->len; i++) {
        g_autoptr(GPtrArray) paths = recordings_at(typed->pdata[i]);
        for (guint at = 0; at < paths->len; at++) {
            char *real = realpath(paths->pdata[at], NULL);
            if ((!real || g_hash_table_add(seen, real)) &&
                !recording_add(side, input, paths->pdata[at], options, error))
                return false;
        }
    }
    return true;
}

int command_diff(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {
        {&comparison_argp, 0, NULL, 1}, {&input_stacks_argp, 0, "Filters, for all:", 2}, {0}};
    const struct argp argp = {.options = OPTIONS,
                              .parser = parse_option,
                              .args_doc = "BEFORE AFTER\nBEFORE... -- AFTER...",
                              .doc = DESCRIPTION,
                              .children = children};
    g_autoptr(GPtrArray) before = g_ptr_array_new();
    g_autoptr(GPtrArray) after = g_ptr_array_new();
    g_autoptr(GPtrArray) loose = g_ptr_array_new();
    struct diff_options options = {.typed = {before, after}, .loose = loose};
    arguments_parse(&argp, argc, argv, ARGP_IN_ORDER, &options);
    options.check = input_check_new(&options.input);

    struct diff_side *sides[] = {diff_side_new(&options.comparison.question),
                                 diff_side_new(&options.comparison.question)};
    struct input *inputs[2] = {0};
    int status = side_read(sides[0], &inputs[0], before, &options, error) &&
                         side_read(sides[1], &inputs[1], after, &options, error) &&
                         pattern_check_finish(options.check, error)
                     ? comparison_show(sides, &options.comparison, error)
                     : EXIT_FAILURE;
    for (int side = 0; side < 2; side++) {
        diff_side_free(sides[side]);
        g_clear_pointer(&inputs[side], input_close);
    }
    pattern_check_free(options.check);
    input_options_clear(&options.input);
    return status;
}
