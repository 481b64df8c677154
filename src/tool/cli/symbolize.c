/* `tacho symbolize`: adds names and lines to a recording, and says how each module fared. */
#include "tool/recording/edit/symbolize.h"
#include "tool/cli/command.h"
#include "tool/cli/symbol_sources.h"
#include "tool/recording/chunks/digest.h"
#include "tool/symbols/debuginfod.h"
#include "tool/util/output.h"
#include "tool/util/page.h"
#include "tool/util/text.h"

#include <stdlib.h>

enum {
    SERVER_SILENCE_S = 15 /* a server may have to unpack a package first */
};

struct symbolize_options {
    const char *path;
    const char *output;
};

static const char DESCRIPTION[] =
    "Add the names, inlined calls and lines that a recording lacks, and store them in it. Files "
    "are "
    "matched by build id: from --symbols, TACHO_DEBUG_PATH, this machine's own binaries and debug "
    "files, and the servers in DEBUGINFOD_URLS.\n"
    "\n"
    "Examples:\n"
    "  tacho symbolize server.tacho --symbols build/\n"
    "  tacho symbolize server.tacho --symbols server.debug -o named.tacho";

static const struct argp_option OPTIONS[] = {
    {"output", 'o', "OUT", 0, "Leave FILE as it is and write this, or - for standard output", 0},
    {0},
};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp chooses the type */
static error_t option_parse(int key, char *argument, struct argp_state *state)
{
    struct symbolize_options *options = state->input;
    switch (key) {
    case 'o':
        options->output = argument;
        return 0;
    case ARGP_KEY_ARG:
        if (options->path)
            argp_error(state, "give one recording, and name debug files with --symbols");
        options->path = argument;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name the recording");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* Of one module's distinct addresses. */
struct outcome {
    const struct module_source *source;
    GHashTable *addresses;
    uint64_t named;
    uint64_t with_lines;
    bool is_improved;
};

struct outcomes {
    struct symbolizer *symbolizer;
    GHashTable *by_source;
};

static void outcome_free(void *pointer)
{
    struct outcome *outcome = pointer;
    g_hash_table_unref(outcome->addresses);
    g_free(outcome);
}

static void observe(void *state, const struct module_identity *module, uint64_t address,
                    const struct resolved_address *resolved, bool is_improved)
{
    struct outcomes *outcomes = state;
    const struct module_source *source = symbolizer_source(outcomes->symbolizer, module);
    struct outcome *outcome = g_hash_table_lookup(outcomes->by_source, source);
    if (!outcome) {
        outcome = g_new(struct outcome, 1);
        *outcome = (struct outcome){source, .addresses = g_hash_table_new(number_hash, NULL)};
        g_hash_table_insert(outcomes->by_source, (void *)source, outcome);
    }
    outcome->is_improved |= is_improved;
    if (g_hash_table_add(outcome->addresses, GSIZE_TO_POINTER(address))) {
        outcome->named += resolved->named;
        outcome->with_lines += resolved->levels[resolved->level_count - 1].file != NULL;
    }
}

static int outcome_compare(const void *a, const void *b)
{
    return strcmp(((const struct outcome *)a)->source->identity.path,
                  ((const struct outcome *)b)->source->identity.path);
}

/* Stubs and start-up code have no lines in any build, so a few that lack them mean nothing. */
static const char *outcome_lack(const struct outcome *outcome)
{
    if (outcome->with_lines > 0 || outcome->source->has_lines)
        return NULL;
    return outcome->named < g_hash_table_size(outcome->addresses) ? "names and lines" : "lines";
}

static void outcome_print(const struct outcome *outcome, struct page *page)
{
    const struct module_source *source = outcome->source;
    g_autofree char *build_id = build_id_hexadecimal(module_build_id(&source->identity));
    page_print(page, "", "%s, %s%s", source->identity.path, *build_id ? "build id " : "no build id",
               build_id);
    if (outcome->is_improved)
        page_print(page, "  ", "added from %s", source->path ?: "this machine's kernel");
    page_print(page, "  ", "%s of %s addresses have names, and %s have lines",
               text_count(outcome->named).text,
               text_count(g_hash_table_size(outcome->addresses)).text,
               text_count(outcome->with_lines).text);
    const char *lack = outcome_lack(outcome);
    if (lack)
        page_print(page, "  ", "still missing: %s; %s", lack,
                   source->is_replaced ? "the file at that path is of another build"
                   : *build_id         ? "no debug file with this build id was found"
                                       : "only its own file, unchanged at that path, can match");
}

static void outcomes_print(GHashTable *by_source, const struct symbolize_options *options)
{
    const char *written = options->output ?: options->path;
    bool is_piped = g_str_equal(written, "-") || output_is_same_file(written, "/dev/stdout");
    struct page page = page_open(is_piped ? stderr : stdout);
    g_autoptr(GList) outcomes = g_list_sort(g_hash_table_get_values(by_source), outcome_compare);
    bool has_gain = false;
    for (const GList *link = outcomes; link; link = link->next) {
        outcome_print(link->data, &page);
        has_gain |= ((const struct outcome *)link->data)->is_improved;
    }
    page_gap(&page);
    if (has_gain)
        page_print(&page, "", "Saved %s with the added symbols.", written);
    else
        page_print(&page, "", "Found nothing to add; %s is %s.", written,
                   options->output ? "a plain copy" : "unchanged");
}

int command_symbolize(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {{&symbol_sources_argp, 0, NULL, 0}, {0}};
    const struct argp argp = {OPTIONS, option_parse, "FILE", DESCRIPTION, children, NULL, NULL};
    struct symbolize_options options = {0};
    arguments_parse(&argp, argc, argv, 0, &options);

    debuginfod_allow_silence(SERVER_SILENCE_S);
    g_autoptr(GHashTable) by_source = g_hash_table_new_full(NULL, NULL, NULL, outcome_free);
    struct outcomes outcomes = {symbolizer_new(), by_source};
    struct resolver resolver = symbolizer_resolver(outcomes.symbolizer);
    struct added_symbols added = {
        .resolver = &resolver, .is_thorough = true, .observe = observe, .state = &outcomes};
    bool is_done = symbolize(options.path, options.output, &added, error);
    if (is_done) {
        symbol_sources_tell(outcomes.symbolizer, NULL);
        outcomes_print(by_source, &options);
    }
    added_symbols_clear(&added);
    symbolizer_free(outcomes.symbolizer);
    return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}
