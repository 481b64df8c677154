#include "tool/analysis/function_search.h"

#include "tool/analysis/rankings.h"
#include "tool/recording/ownership.h"
#include "tool/util/short_names.h"
#include "tool/util/text.h"

#include <string.h>

enum {
    LISTED_COLUMNS = 100
};

typedef bool name_test(const char *name, const char *typed);

/* In lower case and without spaces. A fold, typed as "…" or "...", is a newline. */
static char *normalise(const char *name)
{
    GString *text = g_string_new(NULL);
    for (const char *at = name; *at; at++) {
        if (!g_ascii_isspace(*at))
            g_string_append_c(text, g_ascii_tolower(*at));
    }
    g_string_replace(text, "…", "\n", 0);
    g_string_replace(text, "...", "\n", 0);
    return g_string_free(text, false);
}

/* Each fold in `typed` stands for any text. */
static bool fits(const char *name, const char *typed)
{
    g_autofree char *text = normalise(name);
    g_autofree char *pattern = normalise(typed);
    g_auto(GStrv) pieces = g_strsplit(pattern, "\n", -1);
    if (!pieces[0] || !pieces[1])
        return g_str_equal(text, pattern);
    const char *at = g_str_has_prefix(text, pieces[0]) ? text + strlen(pieces[0]) : NULL;
    char **piece = pieces + 1;
    for (; at && piece[1]; piece++) {
        at = strstr(at, *piece);
        at = at ? at + strlen(*piece) : NULL;
    }
    return at && g_str_has_suffix(at, *piece);
}

static bool is_equal(const char *name, const char *typed)
{
    return strcmp(name, typed) == 0;
}

static bool is_nearly_equal(const char *name, const char *typed)
{
    size_t length = strlen(typed);
    return g_ascii_strncasecmp(name, typed, length) == 0 &&
           (name[length] == '\0' ||
            (name[length] == '(' && name_length_before_parameters(name) == length));
}

/* "sum<…>" is not "sum<int>::step<char>". */
static bool is_shown_as(const char *name, const char *typed)
{
    if (!fits(name, typed))
        return false;
    g_autofree char *stem = name_stem(name);
    g_autofree char *typed_stem = name_stem(typed);
    return fits(stem, typed_stem);
}

static bool has_stem(const char *name, const char *typed)
{
    g_autofree char *stem = name_stem(name);
    g_autofree char *called = g_strconcat(stem, "()", NULL);
    return fits(stem, typed) || fits(called, typed);
}

static bool has_last_parts(const char *name, const char *typed)
{
    g_autofree char *pattern = g_strconcat("…::", typed, NULL);
    g_autofree char *dotted = g_strconcat("….", typed, NULL); /* as in Python */
    return is_shown_as(name, pattern) || has_stem(name, pattern) || fits(name, dotted);
}

static bool contains(const char *name, const char *typed)
{
    g_autofree char *pattern = g_strconcat("…", typed, "…", NULL);
    return fits(name, pattern);
}

static GPtrArray *select_functions(const GArray *weights, name_test *test, const char *typed)
{
    GPtrArray *functions = g_ptr_array_new();
    for (guint i = 0; i < weights->len; i++) {
        const struct function *function =
            g_array_index(weights, struct function_weight, i).function;
        if (test(function->name, typed))
            g_ptr_array_add(functions, (void *)function);
    }
    return functions;
}

static char *list_names(const GPtrArray *functions)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < functions->len; i++) {
        const char *name = ((const struct function *)functions->pdata[i])->name;
        bool is_long = text_width(name) > LISTED_COLUMNS;
        g_ptr_array_add(names, is_long ? names_shorten(name, LISTED_COLUMNS) : g_strdup(name));
    }
    return names_list(names);
}

static GPtrArray *find_matches(const struct call_tree *tree, const char *typed,
                               enum function_order order, GError **error)
{
    static name_test *const TESTS[] = {is_equal, is_nearly_equal, is_shown_as,
                                       has_stem, has_last_parts,  contains};
    g_autoptr(GArray) weights = functions_rank(tree, order);
    for (size_t i = 0; i < G_N_ELEMENTS(TESTS); i++) {
        g_autoptr(GPtrArray) functions = select_functions(weights, TESTS[i], typed);
        if (functions->len > 0)
            return g_steal_pointer(&functions);
    }

    g_autoptr(GArray) own = functions_rank_own(tree, FUNCTIONS_BY_SELF, false);
    g_autoptr(GPtrArray) hottest = g_ptr_array_new();
    for (guint i = 0; i < own->len; i++)
        g_ptr_array_add(hottest, (void *)g_array_index(own, struct own_weight, i).function);
    g_ptr_array_extend_and_steal(hottest, select_functions(weights, contains, ""));
    g_autofree char *list = list_names(hottest);
    if (hottest->len == 0)
        fail(error, "no sampled function matches '%s', because there are no CPU samples", typed);
    else
        fail(error, "no sampled function matches '%s'; the hottest are %s", typed, list);
    return NULL;
}

/* Whether `key` makes the same of every function's name. */
static bool are_one(const GPtrArray *functions, char *(*key)(const char *name), const char *typed,
                    GError **error)
{
    g_autofree char *first = key(((const struct function *)functions->pdata[0])->name);
    for (guint i = 1; i < functions->len; i++) {
        g_autofree char *other = key(((const struct function *)functions->pdata[i])->name);
        if (!is_equal(first, other)) {
            g_autofree char *list = list_names(functions);
            return fail(error, "'%s' matches several functions; give one of %s", typed, list);
        }
    }
    return true;
}

/* Several modules can each have a function of one name. */
const char *functions_find_name(const struct call_tree *tree, const char *typed, GError **error)
{
    g_autoptr(GPtrArray) functions = find_matches(tree, typed, FUNCTIONS_BY_SELF, error);
    if (!functions || !are_one(functions, g_strdup, typed, error))
        return NULL;
    return ((const struct function *)functions->pdata[0])->name;
}

/* Those that are the user's and have lines. */
static GPtrArray *select_own(const GPtrArray *functions)
{
    GPtrArray *own = g_ptr_array_new();
    for (guint i = 0; functions && i < functions->len; i++) {
        const struct function *function = functions->pdata[i];
        if (function->file && function_source_ownership(function) == OWNER_USER)
            g_ptr_array_add(own, (void *)function);
    }
    return own;
}

GPtrArray *functions_find_family(const struct call_tree *tree, const char *typed, GError **error)
{
    g_autoptr(GPtrArray) functions = find_matches(tree, typed, FUNCTIONS_BY_TOTAL, error);
    if (!functions)
        return NULL;
    /* A Rust program's main is "crate::main". The compiler makes the other, without lines. */
    const struct function *first = functions->pdata[0];
    bool is_bare_main = !first->file && is_equal(first->name, "main");
    if (!is_bare_main && are_one(functions, name_stem, typed, NULL))
        return g_steal_pointer(&functions);
    g_autoptr(GPtrArray) mains =
        is_bare_main ? find_matches(tree, "…::main", FUNCTIONS_BY_TOTAL, NULL) : NULL;
    g_autoptr(GPtrArray) own = select_own(is_bare_main ? mains : functions);
    GPtrArray *chosen = own->len > 0 ? own : functions;
    return are_one(chosen, name_stem, typed, error) ? g_ptr_array_ref(chosen) : NULL;
}
