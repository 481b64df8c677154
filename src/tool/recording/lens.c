/* What users are told of a lens: what it leaves, and which of its patterns match nothing. */
#include "tool/recording/lens.h"

#include "tool/util/error.h"
#include "tool/util/text.h"

#include <limits.h>

static void append_patterns(GString *text, const GPtrArray *patterns, const char *last_word)
{
    for (guint i = 0; i < patterns->len; i++)
        g_string_append_printf(text, "%s'%s'",
                               i == 0                  ? ""
                               : i + 1 < patterns->len ? ", "
                                                       : last_word,
                               pattern_text(patterns->pdata[i]));
}

static void append_share(GString *text, const struct lens_share *share, const char *what)
{
    double percent = 100.0 * (double)share->focused_ns / (double)MAX(share->whole_ns, 1);
    if (percent > 0 && percent < 0.05)
        g_string_append(text, "<0.1%");
    else
        g_string_append_printf(text, "%.1f%%", percent);
    g_string_append_printf(text, " of the %s %s", text_duration((int64_t)share->whole_ns).text,
                           what);
}

static void append_focus(GString *text, const struct lens *lens)
{
    g_string_append(text, "focused on ");
    append_patterns(text, lens->focus, " or ");
    if (lens->cpu.whole_ns > 0)
        append_share(g_string_append(text, ": "), &lens->cpu, "sampled on the CPU");
    if (lens->off_cpu.focused_ns > 0)
        append_share(g_string_append(text, ", "), &lens->off_cpu, "off the CPU");
}

char *lens_describe(const struct lens *lens)
{
    GString *text = g_string_new(NULL);
    if (lens->focus)
        append_focus(text, lens);
    if (lens->hide) {
        g_string_append(text, text->len > 0 ? "; hiding " : "hiding ");
        append_patterns(text, lens->hide, " and ");
        g_string_append(text, ", whose share goes to the callers");
    }
    if (lens->groups_by_module)
        g_string_append(text, text->len > 0 ? "; grouped by module" : "grouped by module");
    text->str[0] = g_ascii_toupper(text->str[0]);
    return g_string_free(text, false);
}

/* Patterns that match nothing. */

enum {
    MAX_CANDIDATES = 5
};

struct candidate {
    unsigned distance;
    char *name;
};

/* A pattern that has matched nothing so far. */
struct miss {
    const char *option;
    const struct pattern *pattern;
    struct candidate nearest[MAX_CANDIDATES]; /* in order; the unused ones have no name */
};

struct pattern_check {
    GArray *misses;
};

static void miss_clear(void *pointer)
{
    struct miss *miss = pointer;
    for (int i = 0; i < MAX_CANDIDATES; i++)
        g_free(miss->nearest[i].name);
}

static void misses_add(GArray *misses, const char *option, const GPtrArray *patterns)
{
    for (guint i = 0; patterns && i < patterns->len; i++)
        g_array_append_vals(misses, &(struct miss){option, .pattern = patterns->pdata[i]}, 1);
}

struct pattern_check *pattern_check_new(const struct lens *lens)
{
    struct pattern_check check = {g_array_new(false, false, sizeof(struct miss))};
    g_array_set_clear_func(check.misses, miss_clear);
    misses_add(check.misses, "--focus", lens->focus);
    misses_add(check.misses, "--hide", lens->hide);
    return g_memdup2(&check, sizeof check);
}

void pattern_check_free(struct pattern_check *check)
{
    g_array_unref(check->misses);
    g_free(check);
}

static void miss_offer(struct miss *miss, unsigned distance, const char *name)
{
    struct candidate *nearest = miss->nearest;
    int at = 0;
    for (; at < MAX_CANDIDATES && nearest[at].name && nearest[at].distance <= distance; at++) {
        if (g_str_equal(nearest[at].name, name))
            return;
    }
    if (at == MAX_CANDIDATES || distance == UINT_MAX)
        return;
    g_free(nearest[MAX_CANDIDATES - 1].name);
    for (int i = MAX_CANDIDATES - 1; i > at; i--)
        nearest[i] = nearest[i - 1];
    nearest[at] = (struct candidate){distance, g_strdup(name)};
}

static void check_name(struct pattern_check *check, enum name_owner owner, const char *name)
{
    if (check->misses->len == 0)
        return;
    g_autoptr(GPtrArray) spellings = spellings_new(owner, name);
    g_autofree char *shown = owner == NAME_OF_FUNCTION ? g_strdup(name) : g_path_get_basename(name);
    for (guint i = check->misses->len; i-- > 0;) {
        struct miss *miss = &g_array_index(check->misses, struct miss, i);
        if (pattern_matches(miss->pattern, owner, spellings))
            g_array_remove_index(check->misses, i);
        else
            miss_offer(miss, pattern_distance(miss->pattern, owner, spellings), shown);
    }
}

void pattern_check_add(struct pattern_check *check, const struct recording *recording)
{
    for (guint i = 0; i < recording->modules->len; i++)
        check_name(check, NAME_OF_MODULE,
                   ((const struct module *)recording->modules->pdata[i])->path);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < recording->frames->len && check->misses->len > 0; i++) {
        const struct frame *frame = recording->frames->pdata[i];
        if (frame->function->kind != FUNCTION_NATIVE)
            continue;
        if (g_hash_table_add(seen, (void *)frame->function)) {
            check_name(check, NAME_OF_FUNCTION, frame->function->name);
            if (function_unqualified(frame->function))
                check_name(check, NAME_OF_FUNCTION, function_unqualified(frame->function));
        }
        if (frame->file && g_hash_table_add(seen, (void *)frame->file))
            check_name(check, NAME_OF_FILE, frame->file);
    }
}

bool pattern_check_finish(const struct pattern_check *check, GError **error)
{
    if (check->misses->len == 0)
        return true;
    const struct miss *miss = &g_array_index(check->misses, struct miss, 0);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (int i = 0; i < MAX_CANDIDATES && miss->nearest[i].name; i++)
        g_ptr_array_add(names, miss->nearest[i].name);
    g_autofree char *list = names_list(names);
    return fail(error, "%s '%s' matches no function, module or source file that was recorded; %s%s",
                miss->option, pattern_text(miss->pattern),
                names->len == 0   ? "`tacho report --functions --lines` lists them"
                : names->len == 1 ? "the nearest is "
                                  : "the nearest are ",
                names->len > 0 ? list : "");
}
