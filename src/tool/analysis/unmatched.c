/* A site is in the catalogue from its first call on, even if a setting turns it off. All processes
 * count together, since children inherit settings that were meant for one of them. */
#include "tool/analysis/unmatched.h"

#include "common/format/heap_peak.h"
#include "common/format/requests.h"
#include "common/format/scheduling.h"
#include "common/format/timed_calls.h"
#include "common/format/wakes.h"
#include "common/settings/name_filter.h"
#include "common/settings/settings.h"
#include "common/settings/spelling.h"

#define CALL_NAMES(kind, name, type, threshold_us) name, type,
#define WAKE_NAMES(kind, name, call) name,

/* These get a site only once an event passes its threshold, and none while they are off. */
/* clang-format off */
static const char *const OWN_NAMES[] = {
    CALL_KINDS(CALL_NAMES) WAKE_KINDS(WAKE_NAMES)
    REQUEST_NAME, HANDOFF_WAKE_NAME, HANDOFF_WOKEN_NAME, HEAP_ALLOC_NAME, HEAP_FREE_NAME,
    PREEMPTION_NAME, THROTTLED_NAME, STEAL_NAME, USAGE_RESIDENT_NAME, HEAP_TRACK_NAME,
    HEAP_REST_NAME,
    "page.fault", "Thread usage", "Process usage", "User CPU", "System CPU",
    /* Types. */
    REQUEST_TYPE, HANDOFF_TYPE, HEAP_MARKER_TYPE,
    WAKE_TYPE_NAME, (WAKE_TYPE_NAME "_file"), (WAKE_TYPE_NAME "_signal"),
    "Page faults", "Preemption", "Time without a CPU", "Track",
    /* Categories. */
    "I/O", "Locks", "Loop", "Memory", "Requests", "Usage", "Waits", "Wakes",
};
/* clang-format on */

struct known_names {
    GHashTable *folded;
    GPtrArray *spelt; /* as each was first written */
    guint own_count;  /* the first so many are Tacho's */
};

static struct known_names *known_names_new_empty(void)
{
    struct known_names *names = g_new(struct known_names, 1);
    *names = (struct known_names){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                                  g_ptr_array_new_with_free_func(g_free), 0};
    return names;
}

struct known_names *known_names_new(void)
{
    struct known_names *names = known_names_new_empty();
    for (size_t i = 0; i < G_N_ELEMENTS(OWN_NAMES); i++)
        known_names_add(names, OWN_NAMES[i]);
    names->own_count = names->spelt->len;
    return names;
}

void known_names_free(struct known_names *names)
{
    g_hash_table_destroy(names->folded);
    g_ptr_array_unref(names->spelt);
    g_free(names);
}

void known_names_add(struct known_names *names, const char *name)
{
    if (g_hash_table_add(names->folded, g_ascii_strdown(name, -1)))
        g_ptr_array_add(names->spelt, g_strdup(name));
}

bool known_names_has(const struct known_names *names, const char *name)
{
    g_autofree char *folded = g_ascii_strdown(name, -1);
    return g_str_equal(name, "*") || g_hash_table_contains(names->folded, folded);
}

/* Tacho has so many names that one is somewhat like any short word. */
static bool is_close(const char *name, const char *known)
{
    struct spelling spelling = {.typed = name};
    spelling_offer(&spelling, known);
    return spelling.nearest && spelling.edits <= (strlen(known) + 1) / 3;
}

/* From the last, so that of two that are as near the program's own wins. */
const char *known_names_nearest(const struct known_names *names, const char *name)
{
    struct spelling spelling = {.typed = name};
    for (guint i = names->spelt->len; i-- > 0;) {
        const char *known = names->spelt->pdata[i];
        if (strlen(known) > 1 && (i >= names->own_count || is_close(name, known)))
            spelling_offer(&spelling, known);
    }
    return spelling.nearest;
}

struct search {
    const struct recording *recording;
    struct known_names *sites;
    struct known_names *threads;
    struct known_names *patterns; /* those that matched, or that have their sentence */
    struct known_names *told;     /* the names that have theirs */
    bool hides_zones;             /* some may have run and got no site */
    bool hides_markers;
    bool hides_threads;
    GPtrArray *sentences;
};

static void names_gather(struct search *search)
{
    const struct recording *recording = search->recording;
    for (guint i = 0; i < recording->sites->len; i++) {
        const struct site *site = recording->sites->pdata[i];
        known_names_add(search->sites, site->name);
        known_names_add(search->sites, site->category->name);
        if (site->type)
            known_names_add(search->sites, site->type->name);
    }
    for (guint i = 0; i < recording->callback_names->len; i++)
        known_names_add(search->sites, recording->callback_names->pdata[i]);
    for (guint i = 0; i < recording->thread_patterns->len; i++)
        known_names_add(search->patterns, recording->thread_patterns->pdata[i]);
    known_names_add(search->threads, "main");
    for (guint i = 0; i < recording->threads->len; i++) {
        const struct thread *thread = recording->threads->pdata[i];
        if (!thread->is_fiber)
            known_names_add(search->threads, thread->name);
    }
}

static bool item_is(const struct settings_item *item, const char *key, const char *value)
{
    return settings_item_is(item, key) && g_str_equal(item->value, value);
}

/* Reads up to the first item that makes no sense, which only a damaged file has. */
static bool item_next(const char **text, struct settings_item *item)
{
    *text = settings_item_find(*text);
    return **text && !settings_item_read(text, item);
}

static void gaps_gather(struct search *search)
{
    const struct recording *recording = search->recording;
    for (guint i = 0; i < recording->processes->len; i++) {
        const struct process *process = recording->processes->pdata[i];
        search->hides_zones |= !process->lists_names;
        search->hides_threads |= !process->lists_names;
        const char *text = process->settings;
        for (struct settings_item item; item_next(&text, &item);) {
            search->hides_zones |= item_is(&item, "paused", "on");
            search->hides_markers |= item_is(&item, "totals", "only");
            search->hides_threads |= item_is(&item, "totals", "only");
        }
    }
    for (guint i = 0; i < recording->notices->len; i++)
        search->hides_zones |= g_str_equal(recording->notices->pdata[i], PAUSED_NOTICE);
    for (guint i = 0; i < recording->losses->len; i++) {
        const struct loss *loss = recording->losses->pdata[i];
        search->hides_zones |= loss->cause == LOSS_NO_SITE;
        search->hides_threads |= loss->cause == LOSS_NO_SLOT;
    }
}

static void rule_check(struct search *search, const struct settings_item *item)
{
    bool is_for_zones = g_str_equal(item->key, "histogram");
    if (search->hides_zones || (search->hides_markers && !is_for_zones) ||
        known_names_has(search->sites, item->name) || known_names_has(search->told, item->name))
        return;
    known_names_add(search->told, item->name);
    const char *nearest = known_names_nearest(search->sites, item->name);
    g_autofree char *hint =
        nearest ? g_strdup_printf("did you mean '%s'?", nearest)
                : g_strdup("`tacho report --zones --markers` lists them. A subcategory, or a "
                           "marker's name made at run time, takes no settings.");
    g_ptr_array_add(search->sentences,
                    g_strdup_printf("The settings for '%s' matched no zone, marker, counter, type, "
                                    "category or callback in this recording; %s",
                                    item->name, hint));
}

static bool pattern_has_thread(const struct search *search, const struct name_pattern *pattern)
{
    for (guint i = 0; i < search->threads->spelt->len; i++) {
        if (name_pattern_matches(pattern, search->threads->spelt->pdata[i], false))
            return true;
    }
    return false;
}

static void filter_check(struct search *search, const struct settings_item *item)
{
    const char *filter = item->value;
    for (struct name_pattern pattern; name_pattern_next(&filter, &pattern);) {
        g_autofree char *text = g_strndup(pattern.text, pattern.length);
        if (known_names_has(search->patterns, text))
            continue;
        known_names_add(search->patterns, text);
        if (pattern_has_thread(search, &pattern))
            continue;
        const char *nearest = known_names_nearest(search->threads, text);
        g_autofree char *hint = nearest ? g_strdup_printf("did you mean '%s'?", nearest)
                                        : g_strdup("`tacho report --threads` lists them.");
        g_ptr_array_add(search->sentences,
                        g_strdup_printf("In %s=, '%s' matched no thread in this recording; %s",
                                        item->key, text, hint));
    }
}

static void settings_check(struct search *search, const char *text)
{
    for (struct settings_item item; item_next(&text, &item);) {
        if (item.has_name)
            rule_check(search, &item);
        else if (!search->hides_threads && settings_item_is_filter(&item))
            filter_check(search, &item);
    }
}

GPtrArray *unmatched_find(const struct recording *recording)
{
    struct search search = {.recording = recording,
                            .sites = known_names_new(),
                            .threads = known_names_new_empty(),
                            .patterns = known_names_new_empty(),
                            .told = known_names_new_empty(),
                            .sentences = g_ptr_array_new_with_free_func(g_free)};
    names_gather(&search);
    gaps_gather(&search);
    for (guint i = 0; i < recording->processes->len; i++)
        settings_check(&search, ((const struct process *)recording->processes->pdata[i])->settings);
    known_names_free(search.sites);
    known_names_free(search.threads);
    known_names_free(search.patterns);
    known_names_free(search.told);
    return search.sentences;
}
