/* `tacho query`: runs SQL on a recording. */
#include "tool/cli/command.h"
#include "tool/cli/input.h"
#include "tool/export/warnings.h"
#include "tool/query/results.h"
#include "tool/util/log.h"
#include "tool/util/page.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    KEY_JSON = 0x100,
    KEY_CSV,
    HELP_COLUMNS = 78,
    SQL_MAX_BYTES = 1 << 20
};

struct query_options {
    const char *path;
    const char *sql;
    enum results_format format;
    struct input_options input;
};

static const char DESCRIPTION[] =
    "Run one SELECT, in SQLite's SQL, on a recording. If SQL is -, it is read from standard "
    "input.\n"
    "\n"
    "Examples:\n"
    "  tacho query server.tacho 'select * from totals order by total_ns desc'\n"
    "  tacho query server.tacho 'select name, median(duration_ns),\n"
    "      percentile(duration_ns, 99) from zones where not open group by name'\n"
    "  tacho query server.tacho --csv 'select function, sum(weight_ns) / 1e6 as ms\n"
    "      from samples group by function order by ms desc limit 10'\n"
    "  tacho query server.tacho --json \"select name, start_ns from markers\n"
    "      where json_extract(data, '$.status') >= 500\""
    "\v";

static const struct argp_option OPTIONS[] = {
    {"json", KEY_JSON, NULL, 0, "Print an array of objects", 0},
    {"csv", KEY_CSV, NULL, 0, "Print comma-separated values, with a header", 0},
    {0},
};

static char *help_filter(int key, const char *text, void *input)
{
    (void)input;
    if (key != ARGP_KEY_HELP_POST_DOC)
        return (char *)text;
    char *schema = NULL;
    size_t size;
    struct page page = {.stream = open_memstream(&schema, &size), .columns = HELP_COLUMNS};
    page_print(&page, "", "Tables (times count from the start of the recording):");
    for (size_t i = 0; i < QUERY_TABLE_COUNT; i++) {
        g_autofree char *lead = g_strdup_printf("  %s(", query_tables[i]->name);
        g_autofree char *columns = query_column_list(query_tables[i], UINT64_MAX, false);
        page_gap(&page);
        page_print(&page, lead, "%s)", columns);
        page_print(&page, "    ", "%s", query_tables[i]->summary);
    }
    fclose(page.stream);
    return schema;
}

static void choose_format(const struct argp_state *state, enum results_format format)
{
    struct query_options *options = state->input;
    if (options->format != RESULTS_TABLE && options->format != format)
        argp_error(state, "give --json or --csv, not both");
    options->format = format;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t option_parse(int key, char *argument, struct argp_state *state)
{
    struct query_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->input;
        return 0;
    case KEY_JSON:
    case KEY_CSV:
        choose_format(state, key == KEY_JSON ? RESULTS_JSON : RESULTS_CSV);
        return 0;
    case ARGP_KEY_ARG:
        if (options->sql)
            argp_error(state, "query takes one recording and one query; put the SQL in quotes");
        *(options->path ? &options->sql : &options->path) = argument;
        return 0;
    case ARGP_KEY_END:
        if (!options->sql)
            argp_error(state, "give a recording and a query, as in: "
                              "tacho query server.tacho 'select * from totals'");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static char *sql_read(const char *argument, GError **error)
{
    if (!g_str_equal(argument, "-"))
        return g_strdup(argument);
    g_autofree char *sql = g_malloc0(SQL_MAX_BYTES + 2);
    size_t size = fread(sql, 1, SQL_MAX_BYTES + 1, stdin);
    if (ferror(stdin))
        fail(error, "cannot read the query from standard input: %s", g_strerror(errno));
    else if (size > SQL_MAX_BYTES)
        fail(error, "the query on standard input is longer than the limit, 1 MiB");
    else if (strlen(sql) < size)
        fail(error, "the query on standard input has NUL bytes; save it as UTF-8");
    else
        return g_steal_pointer(&sql);
    return NULL;
}

/* Pasted from the output, half of all random 64-bit ids would silently match nothing. */
static void warn_of_large_number(GPtrArray *warnings, const char *sql)
{
    g_autoptr(GRegex) regex = g_regex_new("(?<![\\w.])\\d{19,20}(?![\\w.])", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(regex, sql, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *digits = g_match_info_fetch(match, 0);
        guint64 number;
        if (g_ascii_string_to_unsigned(digits, 10, (guint64)INT64_MAX + 2, UINT64_MAX, &number,
                                       NULL))
            g_ptr_array_add(warnings, g_strdup_printf("SQLite rounds %s; to match an id, write "
                                                      "0x%" PRIx64,
                                                      digits, (uint64_t)number));
    }
}

static void gaps_tell(const struct query *query, const struct input *input, const char *sql)
{
    g_autoptr(GPtrArray) warnings = warnings_new(input->recording, &input->scope);
    if (!scope_is_whole_processes(&input->scope) && input->recording->totals->len > 0 &&
        (query_uses(query, QUERY_INDEX_totals) || query_uses(query, QUERY_INDEX_site_totals) ||
         query_uses(query, QUERY_INDEX_histograms)))
        g_ptr_array_add(warnings, g_strdup("totals count every thread and the whole run; --thread, "
                                           "--from and --to narrow the table of zones"));
    warn_of_large_number(warnings, sql);
    fflush(stdout);
    for (guint i = 0; i < warnings->len; i++)
        log_print("%s", (const char *)warnings->pdata[i]);
}

static bool query_run(const struct query_options *options, GError **error)
{
    g_autofree char *sql = sql_read(options->sql, error);
    struct input *input = sql ? input_open(options->path, &options->input, error) : NULL;
    if (!input)
        return false;
    struct query *query = query_new(input->recording, &input->scope, sql, error);
    bool is_printed = query && results_print(query, options->format, stdout, error);
    if (is_printed)
        gaps_tell(query, input, sql);
    g_clear_pointer(&query, query_free);
    input_close(input);
    return is_printed;
}

int command_query(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {{&input_stacks_argp, 0, "Filters:", 0}, {0}};
    const struct argp argp = {OPTIONS,  option_parse, "FILE SQL", DESCRIPTION,
                              children, help_filter,  NULL};
    struct query_options options = {0};
    arguments_parse(&argp, argc, argv, 0, &options);
    bool is_printed = query_run(&options, error);
    input_options_clear(&options.input);
    return is_printed ? EXIT_SUCCESS : EXIT_FAILURE;
}
