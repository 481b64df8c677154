#include "tool/report/text/attribution.h"

#include "tool/recording/lens.h"
#include "tool/recording/python.h"

enum {
    MIN_PART_PERCENT = 20 /* a smaller part does not explain its row */
};

char *cell_line(const char *file, uint32_t line)
{
    if (!file)
        return g_strdup("(no line)");
    return g_strdup_printf("%s:%u", source_short_name(file), line);
}

const char *missing_lines_advice(const struct recording *recording)
{
    return recording->lens && recording->lens->groups_by_module
               ? "Modules have no lines; leave out --group-by to see them."
               : "Code has lines if it was built with -g, or has its debug symbols.";
}

char *own_function_remark(const struct own_weight *row, bool is_brief)
{
    double percent = row->part_weight > 0 ? 100.0 * row->part_weight / row->own : 0;
    if (percent < MIN_PART_PERCENT)
        return NULL;
    const struct attribution *part = &row->part;
    bool has_line = part->user.file && part->user.line > 0;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%.0f%%", percent);
    if (!part->inlined && !(is_brief && has_line))
        g_string_append_printf(text, " from %s", part->user.function->name);
    if (has_line) {
        g_autofree char *line = cell_line(part->user.file, part->user.line);
        g_string_append_printf(text, " at %s", line);
    }
    /* Last, since a narrow terminal cuts the end. */
    if (part->inlined && !(is_brief && has_line))
        g_string_append_printf(text, " in inlined %s", part->inlined->name);
    if (part->called && part->called != part->host && !is_brief) {
        g_autofree char *called = python_dotted_name(part->called);
        g_string_append_printf(text, " in %s", called);
    }
    return g_string_free(text, false);
}

void keys_of_user(struct json *json, const struct attribution_sum *sum)
{
    bool is_known = sum && sum->part_weight > 0;
    struct source_place user = is_known ? sum->part.user : (struct source_place){0};
    json_put_string(json, "user_function", is_known ? user.function->name : NULL);
    json_put_string(json, "user_file", user.file);
    json_put_uint_or_null(json, "user_line", user.file && user.line > 0, user.line);
    json_put_uint_or_null(json, "user_ns", is_known, is_known ? sum->part_weight : 0);
}

struct function_keys function_keys_new(const struct profile *profile)
{
    GArray *by_host = profile_sum_attributions(profile, BY_HOST);
    GArray *by_leaf = profile_sum_attributions(profile, BY_LEAF_FUNCTION);
    return (struct function_keys){
        {by_host, by_leaf}, attribution_sums_index(by_host), attribution_sums_index(by_leaf)};
}

void function_keys_clear(struct function_keys *keys)
{
    g_hash_table_destroy(keys->by_host);
    g_hash_table_destroy(keys->by_leaf);
    g_array_unref(keys->sums[0]);
    g_array_unref(keys->sums[1]);
}

void function_keys_put(const struct function_keys *keys, struct json *json,
                       const struct function *function)
{
    const struct attribution_sum *own =
        g_hash_table_lookup(keys->by_host, &(struct attribution){.host = function});
    json_put_uint(json, "own_ns", own ? own->weight : 0);
    keys_of_user(
        json, g_hash_table_lookup(keys->by_leaf, &(struct attribution){.leaf.function = function}));
}
