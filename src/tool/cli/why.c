/* `tacho why`: says what the slow instances of a zone did that the typical ones did not. */
#include "tool/report/text/why.h"
#include "tool/cli/command.h"
#include "tool/cli/input.h"
#include "tool/cli/option_values.h"

#include <stdlib.h>

enum key {
    KEY_PERCENTILE = 0x100,
    KEY_OVER,
    KEY_BUDGET,
    KEY_CONTEXT,
    KEY_JSON,
};

struct why_options {
    const char *path;
    struct why_question question;
    bool is_json;
    struct input_options input;
};

static const char DESCRIPTION[] =
    "Say what the slow instances of a zone or interval marker did that typical ones did not, and "
    "follow their waits to the root cause. With no ZONE, explain those with the worst tails, or "
    "else the requests on sockets or the stalls of an event loop.\n"
    "\n"
    "Examples:\n"
    "  tacho why server.tacho\n"
    "  tacho why server.tacho request\n"
    "  tacho why server.tacho request --over 20ms\n"
    "  tacho why server.tacho request --context 4711 --json";

static const struct argp_option OPTIONS[] = {
    {NULL, 0, NULL, 0,
     "Which are slow; by default those past the budget, or apart from the rest:", 1},
    {"percentile", KEY_PERCENTILE, "P", 0, "Those past a percentile, such as 99.9", 0},
    {"over", KEY_OVER, "TIME", 0, "Those that took longer than this, such as 20ms", 0},
    {"budget", KEY_BUDGET, NULL, 0, "Those past the setting ZONE.budget", 0},
    {"context", KEY_CONTEXT, "ID", 0, "Those with this context id", 0},
    {NULL, 0, NULL, 0, "Output:", 2},
    {"json", KEY_JSON, NULL, 0, "Print JSON", 0},
    {0},
};

static uint64_t parse_context(const struct argp_state *state, const char *text)
{
    bool is_hex = g_ascii_strncasecmp(text, "0x", 2) == 0;
    guint64 context = 0;
    if (!g_ascii_string_to_unsigned(text + (is_hex ? 2 : 0), is_hex ? 16 : 10, 1, G_MAXUINT64,
                                    &context, NULL))
        option_refuse(state, "--context", text, "a number from 1 up, such as 4711 or 0x1267");
    return context;
}

static double parse_percentile(const struct argp_state *state, const char *text)
{
    return option_percent(state, "--percentile", text + (g_ascii_tolower(*text) == 'p'), 100);
}

static error_t choose(const struct argp_state *state, struct why_question *question,
                      enum why_criterion criterion)
{
    if (question->criterion != WHY_AUTOMATIC)
        argp_error(state, "give only one of --percentile, --over, --budget and --context");
    question->criterion = criterion;
    return 0;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct why_options *options = state->input;
    struct why_question *question = &options->question;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->input;
        return 0;
    case KEY_PERCENTILE:
        question->percentile = parse_percentile(state, g_strstrip(argument));
        return choose(state, question, WHY_PERCENTILE);
    case KEY_OVER:
        question->over_ns = (int64_t)option_duration(state, "--over", argument);
        return choose(state, question, WHY_DURATION);
    case KEY_BUDGET:
        return choose(state, question, WHY_BUDGET);
    case KEY_CONTEXT:
        question->context = parse_context(state, g_strstrip(argument));
        return choose(state, question, WHY_CONTEXT);
    case KEY_JSON:
        options->is_json = true;
        return 0;
    case ARGP_KEY_ARG:
        if (question->name)
            option_refuse(state, "extra argument", argument,
                          "one recording and one zone, and quote a name that has spaces");
        *(options->path ? &question->name : &options->path) = argument;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name a recording; `tacho run -- COMMAND` makes one");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static void print_text(const struct why *why, const struct report *report)
{
    struct page page = page_open(stdout);
    REPORT_LENS.print(report, &page);
    REPORT_TRIGGERS.print(report, &page);
    why_print(why, &page);
    REPORT_NOTES.print(report, &page);
}

static void print_json(const struct why *why, const struct report *report)
{
    struct json *json = json_new(stdout, JSON_INDENTED);
    json_begin_object(json);
    why_write(why, json);
    REPORT_LENS.write(report, json);
    REPORT_TRIGGERS.write(report, json);
    REPORT_NOTES.write(report, json);
    json_end_object(json);
    json_finish(json);
}

static bool answer(struct input *input, const struct why_options *options, GError **error)
{
    struct why *why = why_new(input->recording, &input->scope, &options->question, error);
    struct summary *summary = why ? summary_new(input->recording, &input->scope, 0, error) : NULL;
    if (summary) {
        struct report report = {.summary = summary, .detail = DETAIL_OVERVIEW, .limit = SIZE_MAX};
        (options->is_json ? print_json : print_text)(why, &report);
        summary_free(summary);
    }
    g_clear_pointer(&why, why_free);
    return summary != NULL;
}

int command_why(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {{&input_stacks_argp, 0, "Filters:", 3}, {0}};
    const struct argp argp = {OPTIONS,  parse_option, "FILE [ZONE]", DESCRIPTION,
                              children, NULL,         NULL};
    struct why_options options = {0};
    arguments_parse(&argp, argc, argv, 0, &options);

    struct input *input = input_open(options.path, &options.input, error);
    bool is_answered = input && answer(input, &options, error);
    g_clear_pointer(&input, input_close);
    input_options_clear(&options.input);
    return is_answered ? EXIT_SUCCESS : EXIT_FAILURE;
}
