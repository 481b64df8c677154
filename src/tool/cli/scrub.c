/* `tacho scrub`: removes what is private from a recording. */
#include "tool/cli/command.h"
#include "tool/cli/rewrite.h"
#include "tool/util/text.h"

#include <stdlib.h>

enum {
    KEY_KEEP = 0x100,
    KEY_DROP_THREAD,
    KEY_DROP_TYPE,
    KEY_DROP_FIELD
};

struct scrub_options {
    struct rewrite_paths paths;
    unsigned removals;
    GPtrArray *threads; /* patterns as typed */
    GPtrArray *types;
    GPtrArray *fields;
};

static const struct {
    const char *word;
    enum removal removal;
    const char *noun;
} REMOVALS[] = {
    {"urls", REMOVE_URLS, "URLs"},
    {"paths", REMOVE_PATHS, "file paths"},
    {"commands", REMOVE_COMMANDS, "command lines"},
    {"host", REMOVE_HOST, "the host's name"},
};

static const char DESCRIPTION[] =
    "Copy a recording for sharing, without URL and file-path fields, directories, command lines "
    "and the host's name. Names and other text stay unless you drop them.\n"
    "\n"
    "Examples:\n"
    "  tacho scrub server.tacho -o shared.tacho\n"
    "  tacho scrub server.tacho -o shared.tacho --drop-thread 'auth*' \\\n"
    "      --drop-type Login --drop-field sql --keep paths";

static const struct argp_option OPTIONS[] = {
    REWRITE_OUTPUT_OPTION,
    {"keep", KEY_KEEP, "WHAT", 0, "Leave in urls, paths, commands or host; several with commas", 0},
    {NULL, 0, NULL, 0, "Each is repeatable. A name may be in any case and contain * and ?:", 1},
    {"drop-thread", KEY_DROP_THREAD, "NAME|TID", 0, "Remove these threads and their events", 1},
    {"drop-type", KEY_DROP_TYPE, "NAME", 0,
     "Remove the markers, zones and counters of this type or name", 1},
    {"drop-field", KEY_DROP_FIELD, "KEY", 0, "Remove the values of the fields with this key", 1},
    {0},
};

static void keep_parse(const struct argp_state *state, const char *list)
{
    struct scrub_options *options = state->input;
    g_auto(GStrv) words = g_strsplit(list, ",", -1);
    for (char **word = words; *word; word++) {
        size_t i = 0;
        while (i < G_N_ELEMENTS(REMOVALS) &&
               g_ascii_strcasecmp(g_strstrip(*word), REMOVALS[i].word))
            i++;
        g_autofree char *safe = text_safe(*word);
        if (i == G_N_ELEMENTS(REMOVALS))
            argp_error(state, "--keep takes urls, paths, commands or host, not '%s'", safe);
        else
            options->removals &= ~REMOVALS[i].removal;
    }
}

static error_t option_parse(int key, char *argument, struct argp_state *state)
{
    struct scrub_options *options = state->input;
    switch (key) {
    case KEY_KEEP:
        keep_parse(state, argument);
        return 0;
    case KEY_DROP_THREAD:
        g_ptr_array_add(options->threads, argument);
        return 0;
    case KEY_DROP_TYPE:
        g_ptr_array_add(options->types, argument);
        return 0;
    case KEY_DROP_FIELD:
        g_ptr_array_add(options->fields, argument);
        return 0;
    default:
        return rewrite_parse(key, argument, state, &options->paths);
    }
}

/* A mistyped name must not pass for a removal, so each pattern has to match. */
static bool names_choose(const GPtrArray *names, const GPtrArray *patterns, const char *noun,
                         GHashTable *chosen, GError **error)
{
    for (guint i = 0; i < patterns->len; i++) {
        const char *pattern = patterns->pdata[i];
        bool has_match = false;
        for (guint j = 0; j < names->len; j++) {
            if (!input_name_matches(pattern, names->pdata[j]))
                continue;
            g_hash_table_add(chosen, names->pdata[j]);
            has_match = true;
        }
        if (has_match)
            continue;
        g_autofree char *list = names_list(names);
        return fail(error, "no %s matches '%s'; the recording has %s", noun, pattern,
                    names->len > 0 ? list : "none");
    }
    return true;
}

static bool sites_choose(const struct recording *recording, const GPtrArray *patterns,
                         bool *dropped, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < recording->marker_types->len; i++)
        g_ptr_array_add(names,
                        (char *)((struct marker_type *)recording->marker_types->pdata[i])->name);
    for (guint i = 0; i < recording->sites->len; i++)
        g_ptr_array_add(names, (char *)((struct site *)recording->sites->pdata[i])->name);

    g_autoptr(GHashTable) chosen = g_hash_table_new(g_str_hash, g_str_equal);
    if (!names_choose(names, patterns, "type or name", chosen, error))
        return false;
    for (guint i = 0; i < recording->sites->len; i++) {
        const struct site *site = recording->sites->pdata[i];
        dropped[i] = g_hash_table_contains(chosen, site->name) ||
                     (site->type && g_hash_table_contains(chosen, site->type->name));
    }
    return true;
}

static bool fields_choose(const struct recording *recording, const GPtrArray *patterns,
                          GHashTable *keys, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < recording->marker_types->len; i++) {
        const struct marker_type *type = recording->marker_types->pdata[i];
        for (uint32_t j = 0; j < type->field_count; j++)
            g_ptr_array_add(names, (char *)type->fields[j].key);
    }
    return names_choose(names, patterns, "field", keys, error);
}

static char *notice_new(const struct scrub_options *options)
{
    g_autoptr(GPtrArray) nouns = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(REMOVALS); i++) {
        if (options->removals & REMOVALS[i].removal)
            g_ptr_array_add(nouns, (char *)REMOVALS[i].noun);
    }
    if (options->fields->len > 0)
        g_ptr_array_add(nouns, "some fields");
    if (options->types->len > 0)
        g_ptr_array_add(nouns, "some types of event");
    if (options->threads->len > 0)
        g_ptr_array_add(nouns, "some threads, whose calls still count in the totals");
    if (nouns->len == 0)
        return NULL;
    g_ptr_array_add(nouns, NULL);
    g_autofree char *list = g_strjoinv(", ", (char **)nouns->pdata);
    return g_strdup_printf("Removed from this file: %s.", list);
}

/* The input's scope is the threads to drop. */
static bool scrub(struct input *input, const struct scrub_options *options, GError **error)
{
    const struct recording *recording = input->recording;
    g_autofree bool *sites = g_new0(bool, recording->sites->len);
    g_autoptr(GHashTable) keys = g_hash_table_new(g_str_hash, g_str_equal);
    if (!sites_choose(recording, options->types, sites, error) ||
        !fields_choose(recording, options->fields, keys, error))
        return false;

    g_autofree bool *threads = g_new0(bool, recording->threads->len);
    for (guint i = 0; i < recording->threads->len; i++) {
        if (input->scope.picks_threads &&
            ((struct thread *)recording->threads->pdata[i])->folded_count)
            return fail(error, "the recording has too many threads to drop some by name; scrub "
                               "shorter parts of it, from `tacho cut`");
        threads[i] = !input->scope.picks_threads || !input->scope.filter.threads[i];
    }

    g_autofree char *notice = notice_new(options);
    struct edit edit = {.filter = FILTER_ALL,
                        .hides_threads = input->scope.picks_threads,
                        .removals = options->removals,
                        .dropped_sites = options->types->len > 0 ? sites : NULL,
                        .dropped_fields = keys,
                        .notice = notice};
    edit.filter.threads = threads;
    return rewrite(input, &edit, options->paths.output, error);
}

int command_scrub(int argc, char **argv, GError **error)
{
    const struct argp argp = {OPTIONS, option_parse, "FILE -o OUT", DESCRIPTION, NULL, NULL, NULL};
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    g_autoptr(GPtrArray) types = g_ptr_array_new();
    g_autoptr(GPtrArray) fields = g_ptr_array_new();
    struct scrub_options options = {
        .removals = REMOVE_URLS | REMOVE_PATHS | REMOVE_COMMANDS | REMOVE_HOST,
        .threads = threads,
        .types = types,
        .fields = fields,
    };
    arguments_parse(&argp, argc, argv, 0, &options);

    struct input_options dropped = {.threads = threads->len > 0 ? threads : NULL,
                                    .adds_no_symbols = true};
    struct input *input = input_open(options.paths.input, &dropped, error);
    bool is_written = input && scrub(input, &options, error);
    g_clear_pointer(&input, input_close);
    return is_written ? EXIT_SUCCESS : EXIT_FAILURE;
}
