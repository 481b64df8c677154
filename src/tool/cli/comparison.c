#include "tool/cli/comparison.h"

#include "tool/cli/option_values.h"
#include "tool/report/html/html.h"
#include "tool/report/text/diff.h"

#include <stdlib.h>

enum {
    TEXT_ROWS = 20,
    MAX_LIMIT_PERCENT = 10000
};

enum key {
    KEY_PER = 0x200,
    KEY_FAIL_OVER,
    KEY_LIMIT,
    KEY_HTML,
    KEY_JSON
};

static const struct argp_option OPTIONS[] = {
    {"per", KEY_PER, "BASIS", 0,
     "Divide times, calls and allocations by this: run, second, cpu, socket.request, or a "
     "zone's name for its calls",
     0},
    {"fail-over", KEY_FAIL_OVER, "PERCENT", 0,
     "Exit with status 3 if time or memory grew by more than this and by more than noise, if a "
     "process newly failed, or if the two cannot be compared",
     0},
    {"limit", KEY_LIMIT, "N|all", 0, "Rows in a table (default: 20)", 0},
    {"html", KEY_HTML, "OUT", 0, "Write a page with a differential flame graph", 0},
    {"json", KEY_JSON, NULL, 0, "Print JSON", 0},
    {0},
};

static void parse_basis(struct diff_question *question, const char *text)
{
    static const char *const WORDS[] = {
        [DIFF_PER_RUN] = "run", [DIFF_PER_SECOND] = "second", [DIFF_PER_CPU_SECOND] = "cpu"};
    question->is_basis_chosen = true;
    question->zone = text;
    question->basis = DIFF_PER_RUN;
    while (question->basis < DIFF_PER_CALL && g_ascii_strcasecmp(text, WORDS[question->basis]) != 0)
        question->basis++;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct comparison_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        options->question.limit_percent = -1;
        return 0;
    case KEY_PER:
        parse_basis(&options->question, g_strstrip(argument));
        return 0;
    case KEY_FAIL_OVER:
        options->question.limit_percent =
            option_percent(state, "--fail-over", argument, MAX_LIMIT_PERCENT);
        return 0;
    case KEY_LIMIT:
        options->limit = option_limit(state, "--limit", argument);
        return 0;
    case KEY_HTML:
        options->html = argument;
        return 0;
    case KEY_JSON:
        options->is_json = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp comparison_argp = {.options = OPTIONS, .parser = parse_option};

static void print_failures(const struct diff *diff)
{
    guint failures = 0;
    while (failures < diff->endings->len &&
           g_array_index(diff->endings, struct ending_change, failures).is_new_failure)
        failures++;
    for (guint i = 0; i < diff->regressions->len; i++) {
        g_autofree char *safe = text_safe(diff->regressions->pdata[i]);
        if (i < failures)
            fprintf(stderr, "tacho: new failure: %s\n", safe);
        else
            fprintf(stderr, "tacho: over the limit of %g%%: %s\n", diff->question.limit_percent,
                    safe);
    }
    for (guint i = 0; i < diff->obstacles->len; i++) {
        g_autofree char *safe = text_safe(g_array_index(diff->obstacles, struct caveat, i).text);
        fprintf(stderr, "tacho: cannot compare: %s\n", safe);
    }
}

static int show(const struct diff *diff, const char *const names[2],
                const struct comparison_options *options, GError **error)
{
    if (options->html && !html_save_diff(diff, names, options->html, error))
        return EXIT_FAILURE;
    if (options->is_json) {
        struct json *json = json_new(stdout, JSON_INDENTED);
        json_begin_object(json);
        diff_write(diff, names, options->limit ?: SIZE_MAX, json);
        json_end_object(json);
        json_finish(json);
    } else if (!options->html) {
        struct page page = page_open(stdout);
        diff_print(diff, names, options->limit ?: TEXT_ROWS, &page);
    }
    fflush(stdout);
    if (!diff_fails(diff))
        return EXIT_SUCCESS;
    print_failures(diff);
    return EXIT_REGRESSION;
}

static char *side_name(const struct diff_side *side)
{
    const char *first = side->names->pdata[0];
    return side->names->len == 1
               ? g_strdup(first)
               : g_strdup_printf("the mean of %s and %u more", first, side->names->len - 1);
}

int comparison_show(struct diff_side *const sides[2], const struct comparison_options *options,
                    GError **error)
{
    g_autofree char *before = side_name(sides[0]);
    g_autofree char *after = side_name(sides[1]);
    struct diff *diff = diff_new(sides[0], sides[1]);
    int status = show(diff, (const char *[]){before, after}, options, error);
    diff_free(diff);
    return status;
}
