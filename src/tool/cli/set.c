/* tacho set: shows and changes the settings of a live process. */
#include <argp.h>
#include <stdlib.h>

#include "common/format/catalogue.h"
#include "common/region/state_dump.h"
#include "common/region/view.h"
#include "common/settings/name_filter.h"
#include "common/settings/settings.h"
#include "common/settings/syntax.h"
#include "tool/analysis/unmatched.h"
#include "tool/capture/region_file.h"
#include "tool/capture/target.h"
#include "tool/cli/command.h"
#include "tool/util/json.h"
#include "tool/util/text.h"

/* Catches a misspelt name in `tacho set`, which would else be accepted and do nothing. */

struct live_names {
    struct known_names *sites;
    GHashTable *patterns; /* of thread filters, that have matched */
};

static void names_add(struct live_names *names, struct name_entry *entry)
{
    struct cursor *content = &entry->content;
    if (entry->kind == CATALOGUE_SITE) {
        cursor_take(content, sizeof(struct site_entry));
        known_names_add(names->sites, cursor_string(content));
        known_names_add(names->sites, cursor_string(content)); /* its category */
    } else if (entry->kind == CATALOGUE_TYPE) {
        struct type_entry type;
        cursor_copy(content, &type, sizeof type);
        cursor_take(content, type.field_count * sizeof(uint32_t));
        known_names_add(names->sites, cursor_string(content));
    } else if (entry->kind == CATALOGUE_CALLBACK) {
        known_names_add(names->sites, cursor_string(content));
    } else if (entry->kind == CATALOGUE_THREAD_PATTERN) {
        g_hash_table_add(names->patterns, g_strdup(cursor_string(content)));
    }
}

static struct live_names names_read(const struct region_file *file)
{
    struct live_names names = {known_names_new(),
                               g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    struct region_view view;
    struct catalogue_copy copy = {0};
    if (view_init(&view, file->header, file->size_bytes))
        state_dump_catalogue(&view, &copy, &(struct chunk_sink){0});
    struct cursor entries = cursor_make(copy.section.data, copy.section.size);
    for (struct name_entry entry; name_entry_get(&entries, &entry);)
        names_add(&names, &entry);
    buffer_free(&copy.section);
    buffer_free(&copy.unfinished);
    return names;
}

static char *remark_make(const struct known_names *names, const char *name)
{
    const char *nearest = known_names_nearest(names, name);
    if (nearest)
        return g_strdup_printf("nothing named '%s' has been recorded yet; did you mean '%s'?", name,
                               nearest);
    return g_strdup_printf("nothing named '%s' has been recorded yet; it applies once there is",
                           name);
}

static void patterns_check(GHashTable *matched, const char *filter, GPtrArray *remarks)
{
    for (struct name_pattern pattern; name_pattern_next(&filter, &pattern);) {
        char *text = g_strndup(pattern.text, pattern.length);
        bool is_all = g_str_equal(text, "*");
        if (g_hash_table_add(matched, text) && !is_all)
            g_ptr_array_add(remarks, g_strdup_printf("no thread matches '%s' yet", text));
    }
}

/* A sentence for each name in `settings` that the process has not used so far. It lists its
 * callbacks and threads' patterns only as it applies them. */
static GPtrArray *names_check(const struct region_file *file, const char *settings, bool is_pending)
{
    GPtrArray *remarks = g_ptr_array_new_with_free_func(g_free);
    struct live_names names = names_read(file);
    bool is_listed = file->header->lists_names && !is_pending;
    for (struct settings_item item; settings_item_next(&settings, &item);) {
        if (is_listed && settings_item_is_filter(&item))
            patterns_check(names.patterns, item.value, remarks);
        if (!item.has_name || known_names_has(names.sites, item.name) ||
            g_ascii_strcasecmp(item.value, "default") == 0 ||
            (!is_listed && g_ascii_strcasecmp(item.key, "period") == 0))
            continue;
        g_ptr_array_add(remarks, remark_make(names.sites, item.name));
        known_names_add(names.sites, item.name);
    }
    known_names_free(names.sites);
    g_hash_table_destroy(names.patterns);
    return remarks;
}

/* The command. */

enum {
    KEY_JSON = 256,
    KEY_TIMEOUT
};

static const uint64_t DEFAULT_TIMEOUT_NS = 10000000000;

struct set_options {
    const char *target;
    char **texts;
    uint64_t timeout_ns;
    bool is_json;
};

static const struct argp_option OPTIONS[] = {
    {"json", KEY_JSON, NULL, 0, "Print the settings in force as a JSON object", 0},
    {"timeout", KEY_TIMEOUT, "TIME", 0, "How long to wait for the process (default: 10s)", 0},
    {0},
};

static const char HELP[] =
    "Examples:\n"
    "  tacho set 4242                           show the settings in force\n"
    "  tacho set 4242 profile                   sample faster; `default` goes back\n"
    "  tacho set 4242 parse.throttle=100/s      keep a fair sample of a busy zone\n"
    "  tacho set 4242 parse.throttle=default    take that back\n"
    "  tacho set 4242 file=tacho.conf\n"
    "  tacho set 4242 on                        resume; `off` pauses\n"
    "\n"
    "Changes the settings of a running process, and returns once they are in force. Either all "
    "are applied or none is. A process with no thread of Tacho's is not woken: if it sleeps, "
    "they are left pending, and it applies them when it next records. A region's id also serves "
    "as PID.\v"
    "For the process:\n"
    "  rate=100             samples per second of each thread's CPU time, or off\n"
    "  crashes=on           whether a fault is recorded with its stack\n"
    "  wall=auto            whether waits are sampled too; on polls them from a thread\n"
    "  usage=1s             how often CPU time, memory and faults are read, or off\n"
    "  heap=off             whether allocations are sampled\n"
    "  heap_interval=128K   the bytes allocated for each sample\n"
    "  stack_depth=1024     the innermost frames that a stack keeps, from 1 to 1024\n"
    "  paused=off           on records nothing for now\n"
    "  totals=on            only keeps totals and nothing else\n"
    "  sample_threads=*     names joined by |; a minus excludes\n"
    "  marker_threads=*     the same, for markers\n"
    "  groups=all           a mask of the marker types' groups\n"
    "  signal=URG           the signal that sampling uses\n"
    "  size=64M             memory for each process; only at the start\n"
    "  clock=auto           or monotonic, for machines that move; only at the start\n"
    "  service=auto         whether Tacho runs a thread; auto: not beside a single one\n"
    "\n"
    "For snapshots:\n"
    "  snapshot_signal=off  snapshot_at_exit=off  snapshot_before=10s\n"
    "  snapshot_after=500ms  snapshot_interval=10s  snapshot_disk=256M\n"
    "\n"
    "For a zone, marker, marker type, category or *:\n"
    "  NAME.enabled=off     record none\n"
    "  NAME.threshold=1ms   record only those that last this long\n"
    "  NAME.throttle=100/s  record a random sample\n"
    "  NAME.stack=on        record their stacks\n"
    "  NAME.budget=5ms      take a snapshot when a zone lasts longer\n"
    "  NAME.histogram=on    keep percentiles of every call\n"
    "  NAME.period=1s       how often a periodic callback runs";

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t option_parse(int key, char *value, struct argp_state *state)
{
    struct set_options *options = state->input;
    const char *problem;
    switch (key) {
    case KEY_JSON:
        options->is_json = true;
        return 0;
    case KEY_TIMEOUT:
        if ((problem = quantity_parse_duration(value, &options->timeout_ns)))
            argp_error(state, "bad --timeout: %s", problem);
        return 0;
    case ARGP_KEY_ARGS:
        options->target = state->argv[state->next];
        options->texts = state->argv + state->next + 1;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "give a PID, as in: tacho set 4242 rate=1000; `tacho ps` lists them");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* `off` would end the thread that takes requests, so from outside it means a pause. */
static bool request_add(void *request, const struct settings_item *item,
                        G_GNUC_UNUSED struct line *problem)
{
    bool is_on;
    if (settings_item_is_bare(item) && !SETTINGS_SWITCH.parse(item->key, &is_on))
        g_string_append(request, is_on ? "paused=off" : "paused=on");
    else
        g_string_append_len(request, item->source, (gssize)item->source_length);
    g_string_append_c(request, '\n');
    return true;
}

/* Files are read here, where the user's folder is. The process judges the keys, since it may have
 * another version of Tacho. */
static bool request_build(char **texts, GString *request, GError **error)
{
    char problem[SETTINGS_ERROR_BYTES];
    for (; *texts; texts++)
        if (!settings_walk(*texts, request_add, request, problem))
            return fail(error, "%s", problem);
    return request->len < MAILBOX_REQUEST_BYTES ||
           fail(error, "the settings take %zu bytes and the limit is %d; name categories instead",
                request->len, MAILBOX_REQUEST_BYTES - 1);
}

static void settings_read(const struct target *target, char text[REGION_SETTINGS_BYTES])
{
    const struct region_header *region = target->file.header;
    view_copy_newest(&region->settings_count, region->settings, text, REGION_SETTINGS_BYTES);
    text[REGION_SETTINGS_BYTES - 1] = '\0';
}

static void line_print(FILE *stream, const char *lead, const char *text)
{
    g_autofree char *safe = text_safe(text);
    fprintf(stream, "%s%s\n", lead, safe);
}

/* One to a line, which makes a file for file=. */
static void settings_print(const char *text)
{
    for (struct settings_item item; settings_item_next(&text, &item);) {
        g_autofree char *source = g_strndup(item.source, item.source_length);
        if (item.has_value || !g_str_equal(source, "on"))
            line_print(stdout, "", source);
    }
}

static void settings_print_json(const char *text)
{
    struct json *json = json_new(stdout, JSON_INDENTED);
    json_begin_object(json);
    for (struct settings_item item; settings_item_next(&text, &item);) {
        g_autofree char *key = g_strconcat(item.name, item.has_name ? "." : "", item.key, NULL);
        if (item.has_value)
            json_put_string(json, key, item.value);
        else
            json_put_bool(json, "on", g_str_equal(key, "on"));
    }
    json_end_object(json);
    json_finish(json);
}

static void change_print(const struct target *target, const char *before, const char *after)
{
    char text[3 * REGION_SETTINGS_BYTES];
    struct line line = {.text = text, .capacity = sizeof text};
    line_add(&line, "%s: ", target->name);
    size_t start = line.length;
    settings_describe_change(before, after, &line);
    if (line.length == start)
        line_add(&line, "already set");
    line_print(stdout, "", text);
}

/* The settings in force, with a request that the process has not taken yet. */
static bool settings_foresee(const struct target *target, struct settings *settings,
                             char problem[SETTINGS_ERROR_BYTES])
{
    const struct mailbox *mailbox = &target->file.header->mailbox;
    g_autofree char *left = atomic_load(&mailbox->state) == MAILBOX_LEFT
                                ? g_strndup(mailbox->request, sizeof mailbox->request)
                                : g_strdup("");
    char text[REGION_SETTINGS_BYTES];
    settings_read(target, text);
    settings_init(settings);
    return settings_parse(settings, text, problem) && settings_parse(settings, left, problem);
}

/* A process with no thread of Tacho's may judge a request long after its sender has gone, so it is
 * judged here too. Fills in the settings before and after it. */
static bool request_check(const struct target *target, const char *request,
                          char before[REGION_SETTINGS_BYTES], char after[REGION_SETTINGS_BYTES],
                          GError **error)
{
    if (atomic_load(&target->file.header->mailbox.is_served)) {
        settings_read(target, before);
        settings_read(target, after);
        return true;
    }
    g_autofree struct settings *now = g_new(struct settings, 1);
    g_autofree struct settings *next = g_new(struct settings, 1);
    char problem[SETTINGS_ERROR_BYTES];
    const char *obstacle = problem;
    if (settings_foresee(target, now, problem)) {
        settings_copy(next, now);
        if (settings_parse(next, request, problem))
            obstacle = settings_change_obstacle(now, next);
    }
    if (obstacle)
        return fail(error, "%s changed nothing: %s", target->name, obstacle);
    settings_format(now, before, REGION_SETTINGS_BYTES);
    settings_format(next, after, REGION_SETTINGS_BYTES);
    return true;
}

static bool change_run(const struct target *target, const struct set_options *options,
                       GError **error)
{
    g_autoptr(GString) request = g_string_new(NULL);
    char before[REGION_SETTINGS_BYTES];
    char after[REGION_SETTINGS_BYTES];
    if (!request_build(options->texts, request, error) ||
        !request_check(target, request->str, before, after, error))
        return false;
    bool is_pending;
    g_autofree char *remark =
        request_send(target, request->str, options->timeout_ns, &is_pending, error);
    if (!remark)
        return false;

    if (!is_pending)
        settings_read(target, after);
    if (options->is_json)
        settings_print_json(after);
    else
        change_print(target, before, after);
    fflush(stdout);
    g_autoptr(GPtrArray) remarks = names_check(&target->file, request->str, is_pending);
    if (is_pending)
        g_ptr_array_add(
            remarks,
            g_strdup(
                "the change is pending: the process is idle, and makes it when it next records"));
    if (*remark)
        g_ptr_array_add(remarks, g_steal_pointer(&remark));
    for (guint i = 0; i < remarks->len; i++)
        line_print(stderr, "tacho: ", remarks->pdata[i]);
    return true;
}

int command_set(int argc, char **argv, GError **error)
{
    const struct argp argp = {OPTIONS, option_parse, "PID [SETTINGS...]", HELP, NULL, NULL, NULL};
    struct set_options options = {.timeout_ns = DEFAULT_TIMEOUT_NS};
    arguments_parse(&argp, argc, argv, 0, &options);

    struct target target;
    if (!(*options.texts ? target_open_live : target_open)(&target, options.target, error))
        return EXIT_FAILURE;
    bool is_done = true;
    if (*options.texts) {
        is_done = change_run(&target, &options, error);
    } else {
        char text[REGION_SETTINGS_BYTES];
        settings_read(&target, text);
        (options.is_json ? settings_print_json : settings_print)(text);
    }
    target_close(&target);
    return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}
