/* Call sites: copies their marker types into the catalogue, holds their time budgets, and
 * registers them on first use. */
#include "lib/core/sites.h"

#include "common/format/record.h"
#include "lib/core/catalogue.h"
#include "lib/core/sized.h"
#include "lib/core/sparse.h"
#include "lib/core/thread.h"
#include "lib/core/throttle.h"

#include <tacho/marker_types.h>

#include <string.h>
#include <sys/param.h>

/* Copies marker types into the catalogue. */

/* The caller's version of the struct as this one. NULL gives zeroes. */
static tacho_marker_type marker_type_read(const tacho_marker_type *given)
{
    tacho_marker_type type;
    sized_copy(&type, sizeof type, given, FIRST_MARKER_TYPE_BYTES);
    if (type.field_size == 0)
        type.field_size = FIRST_FIELD_BYTES;
    return type;
}

static uint32_t field_intern(const tacho_marker_type *type, size_t index)
{
    tacho_field field = {0};
    memcpy(&field, (const char *)type->fields + index * type->field_size,
           MIN(sizeof field, type->field_size));
    struct field_entry entry = {
        .type = (uint8_t)field.type,
        .format = (uint8_t)field.format,
        .graph = (uint8_t)field.graph,
        .color = (uint8_t)field.color,
        .is_searchable = field.searchable,
    };

    struct iovec parts[7] = {{&entry, sizeof entry}};
    catalogue_text(&parts[1], field.key);
    catalogue_text(&parts[3], field.label);
    catalogue_text(&parts[5], field.text);
    return catalogue_intern(CATALOGUE_FIELD, parts, 7);
}

/* Returns its id, or 0 if there is no room. */
static uint32_t marker_type_intern(const tacho_marker_type *type)
{
    _Static_assert(TACHO_MAX_FIELDS == 32, "the notice states the limit");
    if (type->field_count > TACHO_MAX_FIELDS)
        catalogue_notice("A marker type has more than 32 fields, and the rest are left out.");
    struct type_entry entry = {
        .locations = type->locations,
        .groups = type->groups,
        .field_count = (uint32_t)MIN(type->field_count, TACHO_MAX_FIELDS),
    };
    uint32_t fields[TACHO_MAX_FIELDS];
    for (size_t i = 0; i < entry.field_count; i++) {
        fields[i] = field_intern(type, i);
        if (fields[i] == 0)
            return 0;
    }

    struct iovec parts[12] = {{&entry, sizeof entry}, {fields, entry.field_count * sizeof *fields}};
    catalogue_text(&parts[2], type->name);
    catalogue_text(&parts[4], type->description);
    catalogue_text(&parts[6], type->chart_label);
    catalogue_text(&parts[8], type->tooltip_label);
    catalogue_text(&parts[10], type->table_label);
    return catalogue_intern(CATALOGUE_TYPE, parts, 12);
}

static struct {
    _Atomic uint64_t ticks;
    _Atomic uint64_t length_ns;
} budgets[SITE_ID_LIMIT] SPARSE;

static _Atomic bool are_used;

int32_t budget_set(uint32_t site, uint64_t length_ns)
{
    uint64_t ticks = length_ns != 0 ? MAX(recorder_ticks_in(length_ns), 1) : 0;
    /* Pages that only ever hold zeroes stay untouched. */
    if (ticks != budget_ticks(site)) {
        atomic_store(&budgets[site].length_ns, length_ns);
        atomic_store(&budgets[site].ticks, ticks);
        atomic_store(&are_used, true);
    }
    int usual_bits = ticks != 0 ? 63 - __builtin_clzll(ticks) : SHORT_ZONE_TICK_BITS;
    return -(1 << MIN(usual_bits, SHORT_ZONE_TICK_BITS));
}

uint64_t budget_ticks(uint32_t site)
{
    return atomic_load_explicit(&budgets[site].ticks, memory_order_relaxed);
}

uint64_t budget_ns(uint32_t site)
{
    return atomic_load_explicit(&budgets[site].length_ns, memory_order_relaxed);
}

bool budgets_are_used(void)
{
    return atomic_load_explicit(&are_used, memory_order_relaxed);
}

bool budget_check(const struct live_thread *thread, uint32_t site, uint64_t end_ticks,
                  uint64_t duration_ticks)
{
    uint64_t ticks = budget_ticks(site);
    bool is_over = ticks != 0 && duration_ticks > ticks;
    if (is_over)
        recorder.hooks->over_budget(thread != NULL ? mount_id(thread) : 0, site,
                                    end_ticks - duration_ticks);
    return is_over;
}

_Static_assert((int)TACHO_SITE_ZONE_ == SITE_ZONE && (int)TACHO_SITE_TOTAL_ == SITE_TOTAL &&
                   (int)TACHO_SITE_MARKER_ == SITE_MARKER && (int)TACHO_SITE_GAUGE_ == SITE_GAUGE &&
                   (int)TACHO_SITE_COUNTER_ == SITE_COUNTER,
               "the public header names the same kinds");

struct site_rule site_rules[SITE_ID_LIMIT] SPARSE;

static const struct settings *_Atomic current_settings;
static _Atomic uint32_t settings_generation;

const tacho_category NO_CATEGORY = {0};

/* What the fast paths have no use for. */
static struct {
    const char *_Atomic type_name; /* in the catalogue; found once a rule could name it */
    _Atomic uint8_t stack;
    _Atomic bool is_scope;
} site_extras[SITE_ID_LIMIT] SPARSE;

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
