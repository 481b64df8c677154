#include "tool/cli/fleet_options.h"

#include "common/settings/quantity.h"
#include "tool/cli/option_values.h"
#include "tool/fleet/labels.h"
#include "tool/util/text.h"

#include <stdlib.h>

enum key {
    KEY_CLICKHOUSE = 0x300,
    KEY_DATABASE,
    KEY_PASSWORD_FILE,
    KEY_CA_FILE,
    KEY_SINCE,
    KEY_UNTIL,
};

enum {
    DEFAULT_WINDOW_S = 3600
};

static const struct argp_option SERVER_OPTIONS[] = {
    {"clickhouse", KEY_CLICKHOUSE, "URL", 0,
     "The server's HTTP interface (default: $TACHO_CLICKHOUSE). The user is $TACHO_CLICKHOUSE_USER",
     0},
    {"database", KEY_DATABASE, "DATABASE", 0, "The database (default: tacho)", 0},
    {"password-file", KEY_PASSWORD_FILE, "PATH", 0,
     "Its first line is the password (default: $TACHO_CLICKHOUSE_PASSWORD)", 0},
    {"ca-file", KEY_CA_FILE, "PATH", 0,
     "The authorities to trust for https, instead of the system's", 0},
    {0},
};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t parse_server_option(int key, char *argument, struct argp_state *state)
{
    struct clickhouse_options *options = state->input;
    const char *preset = getenv("TACHO_CLICKHOUSE");
    switch (key) {
    case ARGP_KEY_INIT:
        options->url = preset && *preset ? preset : NULL;
        return 0;
    case KEY_CLICKHOUSE:
        options->url = argument;
        return 0;
    case KEY_DATABASE:
        options->database = argument;
        return 0;
    case KEY_PASSWORD_FILE:
        options->password_file = argument;
        return 0;
    case KEY_CA_FILE:
        options->ca_file = argument;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp clickhouse_argp = {.options = SERVER_OPTIONS, .parser = parse_server_option};

void option_require_clickhouse(const struct argp_state *state,
                               const struct clickhouse_options *options)
{
    if (!options->url)
        argp_error(state, "name the server with --clickhouse URL, or set TACHO_CLICKHOUSE");
}

void option_label(const struct argp_state *state, GArray *labels, const char *text)
{
    g_autoptr(GError) error = NULL;
    if (!label_list_add(labels, text, &error)) {
        g_autofree char *safe = text_safe(error->message);
        argp_error(state, "%s", safe);
    }
}

void option_match(const struct argp_state *state, GArray *labels, const char *text)
{
    option_label(state, labels, text);
    if (g_array_index(labels, struct label, labels->len - 1).program)
        option_refuse(state, "the label", text,
                      "KEY=VALUE alone; a program is chosen by service=NAME");
}

/* ISO 8601 wants a T and seconds, which people leave out. */
static GDateTime *date_parse(const char *text)
{
    g_autoptr(GRegex) form = g_regex_new(
        "^(\\d{4}-\\d\\d-\\d\\d)(?:[ T]+(\\d\\d:\\d\\d)(:[\\d.]+)?)? *(Z|UTC|[-+][\\d:]+)?$",
        G_REGEX_RAW, 0, NULL);
    g_autofree char *upper = g_ascii_strup(text, -1);
    g_auto(GStrv) parts = g_regex_split(form, upper, 0);
    guint count = g_strv_length(parts);
    if (count < 3)
        return NULL;
    const char *zone = count > 5 ? parts[4] : "";
    g_autofree char *iso = g_strconcat(parts[1], "T", *parts[2] ? parts[2] : "00:00",
                                       count > 4 && *parts[3] ? parts[3] : ":00",
                                       g_str_equal(zone, "UTC") ? "Z" : zone, NULL);
    g_autoptr(GTimeZone) local = g_time_zone_new_local();
    return g_date_time_new_from_iso8601(iso, local);
}

int64_t option_moment(const struct argp_state *state, const char *option, const char *text)
{
    g_autofree char *word = g_strstrip(g_ascii_strdown(text, -1));
    if (g_str_has_suffix(word, " ago"))
        word[strlen(word) - strlen(" ago")] = '\0';
    g_autoptr(GDateTime) date = date_parse(word);
    uint64_t ago_ns = 0;
    if (!date && !g_str_equal(word, "now") && quantity_parse_duration(word, &ago_ns))
        option_refuse(state, option, text,
                      "a time ago such as 2h, or a date such as '2026-12-24 22:00'");
    /* The second that has begun is part of the past. */
    int64_t unix_s = date ? g_date_time_to_unix(date)
                          : g_get_real_time() / G_USEC_PER_SEC + 1 - (int64_t)(ago_ns / 1000000000);
    return CLAMP(unix_s, 1, UINT32_MAX);
}

static const struct argp_option SELECTION_OPTIONS[] = {
    {"label", 'l', "KEY=VALUE", 0,
     "Only processes with this label, such as service=api or host='web*'. Repeatable", 0},
    {"since", KEY_SINCE, "WHEN", 0,
     "A time ago such as 12h, or a date such as '2026-12-24 22:00' (default: 1h before the end)",
     0},
    {"until", KEY_UNTIL, "WHEN", 0, "Likewise (default: now)", 0},
    {0},
};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t parse_selection_option(int key, char *argument, struct argp_state *state)
{
    struct selection *selection = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        selection->labels = label_list_new();
        selection->to_unix_s = option_moment(state, "", "now");
        return 0;
    case 'l':
        option_match(state, selection->labels, argument);
        return 0;
    case KEY_SINCE:
        selection->from_unix_s = option_moment(state, "--since", argument);
        return 0;
    case KEY_UNTIL:
        selection->to_unix_s = option_moment(state, "--until", argument);
        return 0;
    case ARGP_KEY_END:
        selection->from_unix_s =
            selection->from_unix_s ?: MAX(selection->to_unix_s - DEFAULT_WINDOW_S, 0);
        if (selection->from_unix_s >= selection->to_unix_s)
            argp_error(state, "--since must be earlier than --until");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp selection_argp = {.options = SELECTION_OPTIONS, .parser = parse_selection_option};
