#include "tool/cli/option_values.h"

#include "common/settings/quantity.h"
#include "tool/analysis/stack_views.h"
#include "tool/util/text.h"

#include <stdbool.h>
#include <unistd.h>

char *option_path_new(const char *typed)
{
    if (access(typed, F_OK) == 0)
        return g_strdup(typed);
    g_autofree char *path = g_strstrip(g_strdup(typed));
    return g_str_has_prefix(path, "~/") ? g_build_filename(g_get_home_dir(), path + 2, NULL)
                                        : g_steal_pointer(&path);
}

void option_refuse(const struct argp_state *state, const char *option, const char *typed,
                   const char *expected)
{
    g_autofree char *safe = text_safe(typed);
    argp_error(state, "%s '%s': give %s", option, safe, expected);
}

static void refuse_if(const char *problem, const struct argp_state *state, const char *option,
                      const char *text)
{
    g_autofree char *safe = text_safe(text);
    if (problem)
        argp_error(state, "%s '%s': %s", option, safe, problem);
}

uint64_t option_duration(const struct argp_state *state, const char *option, const char *text)
{
    uint64_t duration_ns = 0;
    refuse_if(quantity_parse_duration(text, &duration_ns), state, option, text);
    return duration_ns;
}

uint64_t option_positive_duration(const struct argp_state *state, const char *option,
                                  const char *text)
{
    uint64_t duration_ns = option_duration(state, option, text);
    refuse_if(duration_ns == 0 ? "give a time above 0, such as 10s" : NULL, state, option, text);
    return duration_ns;
}

uint64_t option_size(const struct argp_state *state, const char *option, const char *text)
{
    uint64_t size_bytes = 0;
    refuse_if(quantity_parse_size(text, &size_bytes), state, option, text);
    return size_bytes;
}

uint64_t option_count(const struct argp_state *state, const char *option, const char *text)
{
    g_autofree char *word = g_strstrip(g_strdup(text));
    guint64 count = 0;
    if (!g_ascii_string_to_unsigned(word, 10, 1, INT64_MAX, &count, NULL))
        refuse_if("give a number from 1 up", state, option, text);
    return count;
}

double option_percent(const struct argp_state *state, const char *option, const char *text,
                      double max)
{
    g_autofree char *word = g_strstrip(g_strdup(text));
    char *end;
    double percent = g_ascii_strtod(word, &end);
    bool is_number = end != word && (*end == '\0' || g_str_equal(g_strchug(end), "%"));
    if (!is_number || !(percent >= 0 && percent <= max)) {
        g_autofree char *expected = g_strdup_printf("a number from 0 to %.0f, such as 2.5", max);
        option_refuse(state, option, text, expected);
    }
    return percent;
}

size_t option_limit(const struct argp_state *state, const char *option, const char *text)
{
    g_autofree char *word = g_strstrip(g_strdup(text));
    guint64 limit = SIZE_MAX;
    if (g_ascii_strcasecmp(word, "all") != 0 &&
        !g_ascii_string_to_unsigned(word, 10, 1, SIZE_MAX, &limit, NULL))
        option_refuse(state, option, text, "a number from 1 up, or all");
    return limit;
}

error_t option_recording(int key, const char *value, const struct argp_state *state,
                         const char **path)
{
    if (key == ARGP_KEY_NO_ARGS)
        argp_error(state, "name a recording; `tacho run -- COMMAND` makes one");
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    if (*path)
        option_refuse(state, "extra argument", value,
                      "one recording; to filter, use --thread NAME or --process NAME");
    *path = value;
    return 0;
}

const struct stack_view *option_view(const struct argp_state *state, const char *text)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const struct stack_view *view = stack_views; view->name; view++)
        g_ptr_array_add(names, (char *)view->name);
    g_autofree char *list = names_list(names);
    g_autofree char *safe = text_safe(text);
    if (!stack_view_named(text))
        argp_error(state, "there is no view '%s'; choose from %s", safe, list);
    return stack_view_named(text);
}
