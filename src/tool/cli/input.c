/* Parses the filters, and turns them into a scope once the recording is open. */
#include "tool/cli/input.h"

#include "tool/cli/option_values.h"
#include "tool/cli/symbol_sources.h"
#include "tool/recording/read/folding.h"
#include "tool/symbols/debuginfod.h"
#include "tool/util/text.h"

#include <string.h>

enum {
    SERVER_SILENCE_S = 3
};

enum {
    KEY_THREAD = 0x1000,
    KEY_PROCESS,
    KEY_FROM,
    KEY_TO,
    KEY_FOCUS,
    KEY_HIDE,
    KEY_GROUP_BY,
    KEY_INTERPRETER_FRAMES
};

static const struct argp_option OPTIONS[] = {
    {"thread", KEY_THREAD, "NAME|TID", 0,
     "Only these threads. NAME may be in any case and contain * and ?. Repeatable", 1},
    {"process", KEY_PROCESS, "NAME|PID", 0, "Only these processes, in the same way", 1},
    {"from", KEY_FROM, "TIME", 0, "Only from this long after the start, such as 1.5s", 2},
    {"to", KEY_TO, "TIME", 0, "Only up to this long after the start", 2},
    {0},
};

static void add_pattern(GPtrArray **patterns, char *pattern)
{
    if (!*patterns)
        *patterns = g_ptr_array_new();
    g_ptr_array_add(*patterns, pattern);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct input_options *options = state->input;
    switch (key) {
    case KEY_THREAD:
        add_pattern(&options->threads, argument);
        return 0;
    case KEY_PROCESS:
        add_pattern(&options->processes, argument);
        return 0;
    case KEY_FROM:
        options->from = argument;
        options->from_ns = (int64_t)option_duration(state, "--from", argument);
        return 0;
    case KEY_TO:
        options->to = argument;
        options->to_ns = (int64_t)option_duration(state, "--to", argument);
        return 0;
    case ARGP_KEY_END:
        if (options->to && options->to_ns <= options->from_ns)
            argp_error(state, "--to must be later than --from; both count from the start");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t parse_interpreter_option(int key, char *argument, struct argp_state *state)
{
    (void)argument, (void)state;
    if (key != KEY_INTERPRETER_FRAMES)
        return ARGP_ERR_UNKNOWN;
    folding_turn_off();
    return 0;
}

const struct argp interpreter_frames_argp = {
    .options =
        (const struct argp_option[]){
            {"interpreter-frames", KEY_INTERPRETER_FRAMES, NULL, 0,
             "Keep the interpreter's own native frames in stacks that have Python frames", 5},
            {0}},
    .parser = parse_interpreter_option,
};

static const struct argp_child CHILDREN[] = {{&symbol_sources_argp, 0, "Symbols:", 9}, {0}};

const struct argp input_argp = {.options = OPTIONS, .parser = parse_option, .children = CHILDREN};

static const struct argp_option STACK_OPTIONS[] = {
    {"focus", KEY_FOCUS, "PATTERN", 0,
     "Only stacks with this function, module or source file, such as 'Parser::*' or module:libz. "
     "Repeatable",
     3},
    {"hide", KEY_HIDE, "PATTERN", 0,
     "Take such frames out of stacks, and give their time to the callers. Repeatable", 3},
    {"group-by", KEY_GROUP_BY, "module", 0, "Show executables and libraries in place of functions",
     4},
    {0},
};

static void add_frame_pattern(const struct argp_state *state, const char *option,
                              GPtrArray **patterns, const char *typed)
{
    struct pattern *pattern = pattern_new(typed);
    if (!pattern)
        option_refuse(state, option, typed, "the name of a function, a module or a source file");
    *patterns = *patterns ?: g_ptr_array_new_with_free_func((GDestroyNotify)pattern_free);
    g_ptr_array_add(*patterns, pattern);
}

static bool parse_grouping(const struct argp_state *state, const char *typed)
{
    if (input_name_matches("module", typed) || input_name_matches("modules", typed))
        return true;
    if (!input_name_matches("function", typed) && !input_name_matches("functions", typed))
        option_refuse(state, "--group-by", typed, "module, or function, which is the default");
    return false;
}

static error_t parse_stack_option(int key, char *argument, struct argp_state *state)
{
    struct input_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options;
        return 0;
    case KEY_FOCUS:
        add_frame_pattern(state, "--focus", &options->focus, argument);
        return 0;
    case KEY_HIDE:
        add_frame_pattern(state, "--hide", &options->hide, argument);
        return 0;
    case KEY_GROUP_BY:
        options->groups_by_module = parse_grouping(state, argument);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp input_stacks_argp = {
    .options = STACK_OPTIONS,
    .parser = parse_stack_option,
    .children =
        (const struct argp_child[]){{.argp = &input_argp}, {.argp = &interpreter_frames_argp}, {0}},
};

void input_options_clear(struct input_options *options)
{
    g_clear_pointer(&options->focus, g_ptr_array_unref);
    g_clear_pointer(&options->hide, g_ptr_array_unref);
    g_clear_pointer(&options->threads, g_ptr_array_unref);
    g_clear_pointer(&options->processes, g_ptr_array_unref);
}

/* A thread or a process, as a pattern sees it. */
struct candidate {
    const char *name;
    uint32_t id;
    guint index;
};

static char *fold(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return g_utf8_casefold(g_strstrip(valid), -1);
}

bool input_name_matches(const char *typed, const char *name)
{
    g_autofree char *pattern = fold(typed);
    g_autofree char *folded = fold(name);
    return g_pattern_match_simple(pattern, folded);
}

static bool choose_matches(const GArray *candidates, const char *typed, bool *chosen)
{
    g_autofree char *pattern = fold(typed);
    guint64 id;
    bool is_id = g_ascii_string_to_unsigned(pattern, 10, 0, UINT32_MAX, &id, NULL);
    bool has_match = false;
    for (guint i = 0; i < candidates->len; i++) {
        const struct candidate *candidate = &g_array_index(candidates, struct candidate, i);
        if ((is_id && id == candidate->id) || input_name_matches(typed, candidate->name))
            has_match = chosen[candidate->index] = true;
    }
    return has_match;
}

static bool refuse_pattern(const GArray *candidates, const char *noun, const char *typed,
                           GError **error)
{
    if (candidates->len == 0)
        return fail(error, "no %s matches '%s', because none was recorded", noun, typed);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < candidates->len; i++)
        g_ptr_array_add(names, (char *)g_array_index(candidates, struct candidate, i).name);
    g_autofree char *list = names_list(names);
    return fail(error, "no %s matches '%s'; choose from %s, or give an id from `tacho report`",
                noun, typed, list);
}

/* Without patterns, all are chosen. */
static bool choose(const GArray *candidates, const GPtrArray *patterns, const char *noun,
                   bool *chosen, GError **error)
{
    if (!patterns)
        choose_matches(candidates, "*", chosen);
    for (guint i = 0; patterns && i < patterns->len; i++) {
        if (!choose_matches(candidates, patterns->pdata[i], chosen))
            return refuse_pattern(candidates, noun, patterns->pdata[i], error);
    }
    return true;
}

static bool choose_processes(const struct recording *recording, const GPtrArray *patterns,
                             bool *processes, GError **error)
{
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct candidate));
    for (guint i = 0; i < recording->processes->len; i++) {
        const struct process *process = recording->processes->pdata[i];
        struct candidate candidate = {process->name, process->pid, i};
        g_array_append_val(candidates, candidate);
    }
    return choose(candidates, patterns, "process", processes, error);
}

static bool choose_threads(const struct recording *recording, const GPtrArray *patterns,
                           const bool *processes, bool *threads, GError **error)
{
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct candidate));
    for (guint i = 0; i < recording->threads->len; i++) {
        const struct thread *thread = recording->threads->pdata[i];
        struct candidate candidate = {thread->name, thread->tid, i};
        if (processes[thread->process->index])
            g_array_append_val(candidates, candidate);
    }
    return choose(candidates, patterns, "thread", threads, error);
}

static void keep_processes_of(const struct recording *recording, const bool *threads,
                              bool *processes)
{
    memset(processes, 0, recording->processes->len * sizeof *processes);
    for (guint i = 0; i < recording->threads->len; i++) {
        const struct thread *thread = recording->threads->pdata[i];
        processes[thread->process->index] |= threads[i];
    }
}

static bool narrow_threads(struct input *input, const struct input_options *options, GError **error)
{
    if (!options->threads && !options->processes)
        return true;
    const struct recording *recording = input->recording;
    bool *processes = g_new0(bool, recording->processes->len);
    bool *threads = g_new0(bool, recording->threads->len);
    input->scope.processes = processes;
    input->scope.filter.threads = threads;
    input->scope.picks_threads = options->threads != NULL;

    if (!choose_processes(recording, options->processes, processes, error) ||
        !choose_threads(recording, options->threads, processes, threads, error))
        return false;
    if (options->threads)
        keep_processes_of(recording, threads, processes);
    return true;
}

static bool narrow_time(struct input *input, const struct input_options *options, GError **error)
{
    int64_t duration_ns = input->recording->duration_ns;
    if (options->from && options->from_ns > duration_ns)
        return fail(error, "--from %s is past the end of the recording, which lasts %s",
                    options->from, text_duration(duration_ns).text);
    if (options->from)
        input->scope.filter.from_ns = options->from_ns;
    if (options->to)
        input->scope.filter.to_ns = options->to_ns;
    return true;
}

static void drop_threads_cut_away(struct input *input)
{
    const GPtrArray *all = input->recording->threads;
    for (guint i = 0; i < all->len; i++) {
        if (!((const struct thread *)all->pdata[i])->is_cut_away)
            continue;
        if (!input->scope.filter.threads)
            input->scope.filter.threads = memset(g_new(bool, all->len), true, all->len);
        ((bool *)input->scope.filter.threads)[i] = false;
    }
}

/* A file that was cut reads as its original does with the filters of that cut. */
static bool narrow_to_cuts(struct input *input, GError **error)
{
    struct scope *scope = &input->scope;
    int64_t from_ns = INT64_MAX;
    int64_t to_ns = INT64_MIN;
    for (guint i = 0; i < input->recording->processes->len; i++) {
        const struct process *process = input->recording->processes->pdata[i];
        if (!scope_has_process(scope, process))
            continue;
        scope->is_cut |= cut_is_made(&process->cut);
        from_ns = MIN(from_ns, process->cut.has_from ? process->cut.from_ns : INT64_MIN);
        to_ns = MAX(to_ns, process->cut.has_to ? process->cut.to_ns : INT64_MAX);
    }
    if (!scope->is_cut)
        return true;
    if (!scope->picks_threads)
        drop_threads_cut_away(input);
    scope->filter.from_ns = MAX(scope->filter.from_ns, from_ns);
    scope->filter.to_ns = MIN(scope->filter.to_ns, to_ns);
    return scope->filter.from_ns <= scope->filter.to_ns ||
           fail(error, "the recording was cut to the time from %s to %s; choose a part of that",
                text_duration(MAX(from_ns, 0)).text,
                text_duration(MIN(to_ns, input->recording->duration_ns)).text);
}

static struct lens lens_of(const struct input_options *options)
{
    return (struct lens){options->focus, options->hide,
                         .groups_by_module = options->groups_by_module};
}

static bool narrow_stacks(struct input *input, const struct input_options *options, GError **error)
{
    struct lens lens = lens_of(options);
    return !(lens.focus || lens.hide || lens.groups_by_module) ||
           recording_set_lens(input->recording, &lens, &input->scope.filter, error);
}

struct input *input_open_unchecked(const char *path, const struct input_options *options,
                                   GError **error)
{
    struct input *input = g_new0(struct input, 1);
    input->scope = SCOPE_ALL;
    input->symbolizer = symbolizer_new();
    input->resolver = symbolizer_resolver(input->symbolizer);
    input->resolver.adds_to_stored = !options->adds_no_symbols && symbol_sources_exist();
    debuginfod_allow_silence(SERVER_SILENCE_S);
    input->recording = recording_open(path, &input->resolver, error);
    if (input->recording && input->resolver.adds_to_stored)
        symbol_sources_tell(input->symbolizer, input->recording);
    if (!input->recording || !narrow_threads(input, options, error) ||
        !narrow_time(input, options, error) || !narrow_to_cuts(input, error) ||
        !narrow_stacks(input, options, error))
        g_clear_pointer(&input, input_close);
    return input;
}

struct pattern_check *input_check_new(const struct input_options *options)
{
    struct lens lens = lens_of(options);
    return pattern_check_new(&lens);
}

struct input *input_open(const char *path, const struct input_options *options, GError **error)
{
    struct input *input = input_open_unchecked(path, options, error);
    if (!input)
        return NULL;
    struct pattern_check *check = input_check_new(options);
    pattern_check_add(check, input->recording);
    if (!pattern_check_finish(check, error))
        g_clear_pointer(&input, input_close);
    pattern_check_free(check);
    return input;
}

void input_close(struct input *input)
{
    g_clear_pointer(&input->recording, recording_close);
    symbolizer_free(input->symbolizer);
    g_free((bool *)input->scope.processes);
    g_free((bool *)input->scope.filter.threads);
    g_free(input);
}
