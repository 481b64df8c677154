#include "tool/fleet/labels.h"

enum {
    MAX_LABELS = 64,
    MAX_VALUE_BYTES = 256
};

static void label_clear(void *pointer)
{
    struct label *label = pointer;
    g_free(label->program);
    g_free(label->key);
    g_free(label->value);
}

GArray *label_list_new(void)
{
    GArray *list = g_array_new(false, false, sizeof(struct label));
    g_array_set_clear_func(list, label_clear);
    return list;
}

static bool key_check(const char *key, const char *typed, GError **error)
{
    static const char *const TAKEN[] = {"zone", "le", "cause", "name", "quantile", NULL};
    if (!g_regex_match_simple("^[a-z][a-z0-9_]{0,62}$", key, G_REGEX_RAW, 0))
        return fail(error, "the label '%s' needs a key of letters, digits and _, as in version=1.4",
                    typed);
    return !g_strv_contains(TAKEN, key) ||
           fail(error, "the metrics use the label '%s' themselves; choose another key", key);
}

bool label_list_add(GArray *list, const char *typed, GError **error)
{
    const char *equals = strchr(typed, '=');
    if (!equals)
        return fail(error, "the label '%s' has no value; write KEY=VALUE, as in version=1.4",
                    typed);
    g_autofree char *head = g_strndup(typed, equals - typed);
    g_autofree char *value = g_strstrip(g_strdup(equals + 1));
    char *colon = strrchr(head, ':');
    g_autofree char *key = g_strstrip(g_ascii_strdown(colon ? colon + 1 : head, -1));
    if (!key_check(key, typed, error))
        return false;
    if (strlen(value) > MAX_VALUE_BYTES || !g_utf8_validate(value, -1, NULL))
        return fail(error, "the value of the label '%s' must be UTF-8 of at most %d bytes", key,
                    MAX_VALUE_BYTES);
    if (list->len == MAX_LABELS)
        return fail(error, "there can be at most %d labels", MAX_LABELS);
    struct label label = {colon ? g_strstrip(g_strndup(head, colon - head)) : NULL,
                          g_steal_pointer(&key), g_steal_pointer(&value)};
    g_array_append_val(list, label);
    return true;
}

bool label_is_fixed(const char *key)
{
    return g_strv_contains((const char *const[]){"host", "service", "version", NULL}, key);
}

static int compare_keys(const void *a, const void *b, G_GNUC_UNUSED void *unused)
{
    return strcmp(a, b);
}

GTree *labels_new(void)
{
    return g_tree_new_full(compare_keys, NULL, g_free, g_free);
}

GTree *labels_of(const struct process *process, const GArray *list)
{
    GTree *labels = labels_new();
    g_tree_insert(labels, g_strdup("host"), g_strdup(process->host));
    g_tree_insert(labels, g_strdup("service"), g_strdup(process->name));
    g_tree_insert(labels, g_strdup("version"), g_strdup(""));
    for (guint i = 0; i < list->len; i++) {
        const struct label *label = &g_array_index(list, struct label, i);
        if (!label->program || g_ascii_strcasecmp(label->program, process->name) == 0)
            g_tree_insert(labels, g_strdup(label->key), g_strdup(label->value));
    }
    return labels;
}
