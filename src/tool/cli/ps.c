/* tacho ps: lists the user's recorded processes, live and dead. */
#include "tool/capture/region_list.h"
#include "tool/cli/command.h"
#include "tool/recording/read/crashes.h"
#include "tool/util/json.h"
#include "tool/util/page.h"
#include "tool/util/text.h"

#include <argp.h>
#include <inttypes.h>

enum {
    KEY_JSON = 0x100
};

static const struct argp_option OPTIONS[] = {
    {"json", KEY_JSON, NULL, 0, "Print an array of objects", 0},
    {0},
};

static const char HELP[] =
    "Examples:\n"
    "  tacho ps\n"
    "  TACHO_DIR=/run/server tacho ps --json\n"
    "\n"
    "Lists your processes that have the flight recorder on, and the dead ones that left a region.\v"
    "States:\n"
    "  running\n"
    "  stopped   by a signal or a debugger\n"
    "  dead      crashed or killed\n"
    "  exited    with a status other than 0\n"
    "\n"
    "The other commands take a PID or an ID.";

static const char *const STATE_NAMES[] = {
    [REGION_RUNNING] = "running",
    [REGION_STOPPED] = "stopped",
    [REGION_DEAD] = "dead",
    [REGION_ENDED] = "exited",
};

static const struct column COLUMNS[] = {
    {"PID", COLUMN_NUMBER},    {"State", COLUMN_NUMBER},    {"ID", COLUMN_NUMBER},
    {"Age", COLUMN_NUMBER},    {"Dead for", COLUMN_NUMBER}, {"Memory", COLUMN_NUMBER},
    {"Signal", COLUMN_NUMBER}, {"Command", COLUMN_TEXT},    {0},
};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t option_parse(int key, char *value, struct argp_state *state)
{
    (void)value;
    if (key != KEY_JSON)
        return ARGP_ERR_UNKNOWN;
    *(bool *)state->input = true;
    return 0;
}

static char *command_of(const struct process_identity *identity)
{
    char *command = g_malloc0(identity->command_bytes + 1);
    for (uint32_t i = 0; i + 1 < identity->command_bytes; i++)
        command[i] = (char)(identity->command[i] ?: ' ');
    return command;
}

/* A live process may yet recover from its fault. */
static char *crash_signal_of(const struct listed_region *region)
{
    bool is_alive = region->state == REGION_RUNNING || region->state == REGION_STOPPED;
    return region->crash_signal != 0 && !is_alive ? signal_name(region->crash_signal) : NULL;
}

static struct number_text id_of(const struct listed_region *region)
{
    struct number_text id;
    g_snprintf(id.text, sizeof id.text, "%016" PRIx64, region->identity.region_id);
    return id;
}

static struct number_text time_between(uint64_t from_unix_ns, uint64_t to_unix_ns)
{
    return text_duration(MAX((int64_t)(to_unix_ns - from_unix_ns), 0));
}

static void regions_print(const GPtrArray *regions)
{
    uint64_t now_ns = (uint64_t)g_get_real_time() * 1000;
    struct table *table = table_new(COLUMNS);
    for (guint i = 0; i < regions->len; i++) {
        const struct listed_region *region = regions->pdata[i];
        bool is_alive = region->state == REGION_RUNNING || region->state == REGION_STOPPED;
        uint64_t end_ns = is_alive ? now_ns : region->checked_unix_ns;
        g_autofree char *pid = g_strdup_printf("%" PRIu32, region->identity.pid);
        g_autofree char *command = command_of(&region->identity);
        g_autofree char *signal = crash_signal_of(region);
        TABLE_ADD(table, pid, STATE_NAMES[region->state], id_of(region).text,
                  time_between(region->identity.started.unix_ns, end_ns).text,
                  is_alive ? "" : time_between(end_ns, now_ns).text,
                  text_bytes(region->memory_bytes).text, signal ?: "", command);
    }
    struct page page = page_open(stdout);
    table_finish(table, &page);
}

static void regions_write(const GPtrArray *regions)
{
    struct json *json = json_new(stdout, JSON_INDENTED);
    json_begin_array(json);
    for (guint i = 0; i < regions->len; i++) {
        const struct listed_region *region = regions->pdata[i];
        g_autofree char *command = command_of(&region->identity);
        g_autofree char *signal = crash_signal_of(region);
        json_begin_object(json);
        json_put_uint(json, "pid", region->identity.pid);
        json_put_uint(json, "parent_pid", region->identity.parent_pid);
        json_put_string(json, "state", STATE_NAMES[region->state]);
        json_put_string(json, "signal", signal);
        json_put_string(json, "id", id_of(region).text);
        json_put_uint(json, "start_unix_ns", region->identity.started.unix_ns);
        json_put_uint(json, "seen_unix_ns", region->checked_unix_ns);
        json_put_uint(json, "memory_bytes", region->memory_bytes);
        json_put_string(json, "executable", region->identity.executable);
        json_put_string(json, "command", command);
        json_put_string(json, "host", region->identity.host);
        json_put_string(json, "path", region->path);
        json_end_object(json);
    }
    json_end_array(json);
    json_finish(json);
}

int command_ps(int argc, char **argv, GError **error)
{
    static const struct argp ARGP = {.options = OPTIONS, .parser = option_parse, .doc = HELP};
    bool is_json = false;
    arguments_parse(&ARGP, argc, argv, 0, &is_json);
    struct region_list *list = region_list_new(error);
    if (!list)
        return EXIT_FAILURE;

    g_autoptr(GPtrArray) regions = g_ptr_array_new();
    for (guint i = 0; i < list->regions->len; i++) {
        struct listed_region *region = &g_array_index(list->regions, struct listed_region, i);
        if (!region->is_spent)
            g_ptr_array_add(regions, region);
    }
    struct page messages = page_open(stderr);
    if (is_json)
        regions_write(regions);
    else if (regions->len > 0)
        regions_print(regions);
    else
        page_print(&messages,
                   "tacho: ", "no regions in %s; start a program with `tacho exec` or TACHO=on",
                   list->directory);
    for (guint i = 0; i < list->refusals->len; i++)
        page_print(&messages, "tacho: ", "%s", (const char *)list->refusals->pdata[i]);
    region_list_free(list);
    return EXIT_SUCCESS;
}
