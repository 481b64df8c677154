#include "lib/core/sites.h"

#include "lib/api/marker_types.h"
#include "lib/core/budgets.h"
#include "lib/core/catalogue.h"
#include "lib/core/thread.h"
#include "lib/core/throttle.h"

#include <string.h>

_Static_assert((int)TACHO_SITE_ZONE_ == SITE_ZONE && (int)TACHO_SITE_TOTAL_ == SITE_TOTAL &&
                   (int)TACHO_SITE_MARKER_ == SITE_MARKER && (int)TACHO_SITE_GAUGE_ == SITE_GAUGE &&
                   (int)TACHO_SITE_COUNTER_ == SITE_COUNTER,
               "the public header names the same kinds");

struct site_rule site_rules[SITE_ID_LIMIT];

static const struct settings *_Atomic current_settings;
static _Atomic uint32_t settings_generation;

/* What a site with TACHO_SITE_OPTIONS_ keeps if its first options named no category. */
static const tacho_category NO_CATEGORY;

/* What the fast paths have no use for. */
static struct {
    const char *_Atomic type_name; /* in the catalogue; found once a rule could name it */
    _Atomic uint8_t stack;
    _Atomic bool is_scope;
} site_extras[SITE_ID_LIMIT];

struct type_search {
    uint32_t id;
    const char *name;
};

static void type_consider(void *state, uint32_t id, const void *content)
{
    struct type_search *search = state;
    const struct type_entry *entry = content;
    if (id == search->id)
        search->name = (const char *)(entry + 1) + entry->field_count * sizeof(uint32_t);
}

static const char *type_name_find(uint32_t id, const struct site_entry *entry)
{
    struct type_search search = {entry->type, atomic_load(&site_extras[id].type_name)};
    if (search.name == NULL && entry->type != 0) {
        catalogue_visit(CATALOGUE_TYPE, type_consider, &search);
        atomic_store(&site_extras[id].type_name, search.name);
    }
    return search.name != NULL ? search.name : "";
}

/* Returns whether the site's events need the slow path. A counter that lost updates would be wrong,
 * so it is never thinned. */
static bool extras_apply(uint32_t id, enum site_kind kind, const struct rule_values *values)
{
    bool has_records = kind == SITE_ZONE || kind == SITE_MARKER || kind == SITE_GAUGE;
    enum site_stack stack = values->stack ? SITE_STACK_ALWAYS : SITE_STACK_NEVER;
    if (!(values->given & RULE_STACK) || !has_records || kind == SITE_GAUGE)
        stack = SITE_STACK_AS_ASKED;
    if (stack != site_stack(id))
        atomic_store(&site_extras[id].stack, (uint8_t)stack);
    throttle_set(id, has_records ? values->throttle_hz : 0);
    return stack == SITE_STACK_ALWAYS || (has_records && values->throttle_hz != 0);
}

enum site_stack site_stack(uint32_t id)
{
    return atomic_load_explicit(&site_extras[id].stack, memory_order_relaxed);
}

bool site_is_scope(uint32_t id)
{
    return atomic_load_explicit(&site_extras[id].is_scope, memory_order_relaxed);
}

bool site_throttles(uint32_t id, struct live_thread *thread, uint64_t now_ticks)
{
    if (site_is_plain(id) || throttle_keeps(id, now_ticks))
        return false;
    thread_count_loss(thread, LOSS_THROTTLED, 1);
    return true;
}

static void rule_apply(uint32_t id, const struct site_entry *entry, const char *name,
                       const char *category)
{
    const struct settings *settings = atomic_load(&current_settings);
    const char *type = settings->rule_count > 0 ? type_name_find(id, entry) : "";
    struct rule_values values = settings_for_site(settings, name, type, category);
    if (values.budget_ns != 0 && values.budget_ns < values.threshold_ns)
        values.threshold_ns = values.budget_ns;
    bool is_in_groups = entry->groups == 0 || (entry->groups & settings->groups) != 0;
    uint64_t threshold = entry->kind == SITE_TOTAL || settings->totals_only
                             ? UINT64_MAX
                             : recorder_ticks_in(values.threshold_ns);
    bool has_histogram = values.given & RULE_HISTOGRAM
                             ? values.histogram
                             : (entry->flags & TACHO_SITE_HISTOGRAM_) != 0;
    int32_t unusual_bits = budget_set(id, values.budget_ns);
    bool has_extras = extras_apply(id, entry->kind, &values);
    bool is_enabled = is_in_groups && values.enabled;

    struct site_rule *rule = &site_rules[id];
    atomic_store(&rule->threshold_ticks, threshold);
    atomic_store(&rule->has_histogram, has_histogram);
    atomic_store(&rule->unusual_bits, has_histogram || has_extras ? -1 : unusual_bits);
    atomic_store(&rule->is_plain, is_enabled && !has_extras);
    atomic_store(&rule->enabled, is_enabled);
}

static uint32_t site_register(tacho_site_ *site)
{
    tacho_marker_type type = marker_type_read(site->type);
    const tacho_category *sub = __atomic_load_n(&site->category, __ATOMIC_RELAXED);
    if (sub == NULL || sub == &NO_CATEGORY)
        sub = type.category;
    /* Tracks of equal name are one, wherever they stand in the source. */
    bool has_place = site->kind != SITE_GAUGE && site->kind != SITE_COUNTER;
    const tacho_category *category = sub != NULL && sub->parent != NULL ? sub->parent : sub;
    struct site_entry entry = {
        .kind = site->kind,
        .color = category != NULL ? (uint8_t)category->color : 0,
        .flags = site->flags,
        .line = has_place ? site->line : 0,
        .type = site->type != NULL ? marker_type_intern(&type) : 0,
        .groups = type.groups,
    };
    if (site->type != NULL && entry.type == 0)
        return 0;

    struct iovec parts[9] = {{&entry, sizeof entry}};
    catalogue_text(&parts[1], site->name);
    catalogue_text(&parts[3], category != NULL ? category->name : NULL);
    catalogue_text(&parts[5], sub != category ? sub->name : NULL);
    catalogue_text(&parts[7], has_place ? site->file : NULL);
    uint32_t id = catalogue_intern(CATALOGUE_SITE, parts, 9);
    if (id == 0)
        return 0;

    atomic_store(&site_extras[id].is_scope, (entry.flags & TACHO_SITE_SCOPE_) != 0);
    /* Settings that change meanwhile either find the entry or are seen here. */
    while (!atomic_load_explicit(&site_rules[id].is_ready, memory_order_acquire)) {
        uint32_t generation = atomic_load(&settings_generation);
        rule_apply(id, &entry, parts[1].iov_base, parts[3].iov_base);
        if (generation == atomic_load(&settings_generation))
            atomic_store_explicit(&site_rules[id].is_ready, true, memory_order_release);
    }

    /* Pairs with the acquire in site_id(). */
    __atomic_store_n(&site->id, id, __ATOMIC_RELEASE);
    return id;
}

uint32_t site_admit(tacho_site_ *site, struct live_thread *thread)
{
    uint32_t id = site_id(site);
    if (id == 0)
        id = site_register(site);
    if (id == 0)
        thread_count_loss(thread, LOSS_NO_SITE, 1);
    return site_is_enabled(id) ? id : 0;
}

uint32_t site_admit_in(tacho_site_ *site, const tacho_category *category,
                       struct live_thread *thread)
{
    const tacho_category *kept = __atomic_load_n(&site->category, __ATOMIC_RELAXED);
    if (category == NULL)
        category = site->flags & TACHO_SITE_OPTIONS_ ? &NO_CATEGORY : kept;
    if (kept == NULL && (site->flags & TACHO_SITE_OPTIONS_) &&
        __atomic_compare_exchange_n(&site->category, &kept, category, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED))
        kept = category;
    if (kept == category)
        return site_admit(site, thread);

    tacho_site_ other = {0,          sizeof other, site->kind, site->flags, site->line,
                         site->name, site->file,   category,   site->type};
    return site_admit(&other, thread);
}

static void site_reconfigure(void *state, uint32_t id, const void *content)
{
    (void)state;
    const struct site_entry *entry = content;
    const char *name = (const char *)(entry + 1);
    rule_apply(id, entry, name, name + strlen(name) + 1);
}

void sites_configure(const struct settings *settings)
{
    atomic_store(&current_settings, settings);
    atomic_fetch_add(&settings_generation, 1);
    catalogue_visit(CATALOGUE_SITE, site_reconfigure, NULL);
}
