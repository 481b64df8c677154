#include "recorder/sites.h"

#include "format/record.h"
#include "recorder/catalogue.h"
#include "recorder/thread.h"

#include <string.h>

_Static_assert((int)TACHO_SITE_ZONE_ == SITE_ZONE && (int)TACHO_SITE_TOTAL_ == SITE_TOTAL &&
                   (int)TACHO_SITE_MARKER_ == SITE_MARKER,
               "the public header names the same kinds");

struct site_rule site_rules[SITE_ID_LIMIT];

static const struct settings *_Atomic current_settings;
static _Atomic uint32_t settings_generation;

static void rule_apply(uint32_t id, enum site_kind kind, const char *name, const char *category)
{
    struct rule_values values = settings_for_site(atomic_load(&current_settings), name, category);
    uint64_t threshold = kind == SITE_TOTAL ? UINT64_MAX : recorder_ticks_in(values.threshold_ns);

    struct site_rule *rule = &site_rules[id];
    atomic_store(&rule->threshold_ticks, threshold);
    atomic_store(&rule->unusual_bits, -(1 << SHORT_ZONE_TICK_BITS));
    atomic_store(&rule->enabled, !(values.given & RULE_ENABLED) || values.enabled);
}

static uint32_t site_register(tacho_site_ *site)
{
    const tacho_category *sub = site->category;
    const tacho_category *category = sub != NULL && sub->parent != NULL ? sub->parent : sub;
    struct site_entry entry = {
        .kind = site->kind,
        .color = category != NULL ? (uint8_t)category->color : 0,
        .flags = site->flags,
        .line = site->line,
    };

    struct iovec parts[9] = {{&entry, sizeof entry}};
    catalogue_text(&parts[1], site->name);
    catalogue_text(&parts[3], category != NULL ? category->name : NULL);
    catalogue_text(&parts[5], sub != category ? sub->name : NULL);
    catalogue_text(&parts[7], site->file);
    uint32_t id = catalogue_intern(CATALOGUE_SITE, parts, 9);
    if (id == 0)
        return 0;

    /* Settings that change meanwhile either find the entry or are seen here. */
    uint32_t generation;
    do {
        generation = atomic_load(&settings_generation);
        rule_apply(id, site->kind, parts[1].iov_base, parts[3].iov_base);
    } while (generation != atomic_load(&settings_generation));

    /* Pairs with the acquire in site_id(). */
    __atomic_store_n(&site->id, id, __ATOMIC_RELEASE);
    return id;
}

uint32_t site_admit(tacho_site_ *site, struct thread *thread)
{
    uint32_t id = site_id(site);
    if (id == 0)
        id = site_register(site);
    if (id == 0)
        thread_count_loss(thread, LOSS_NO_SITE, 1);
    return site_is_enabled(id) ? id : 0;
}

static void site_reconfigure(void *state, uint32_t id, const void *content)
{
    (void)state;
    const struct site_entry *entry = content;
    const char *name = (const char *)(entry + 1);
    rule_apply(id, entry->kind, name, name + strlen(name) + 1);
}

void sites_configure(const struct settings *settings)
{
    atomic_store(&current_settings, settings);
    atomic_fetch_add(&settings_generation, 1);
    catalogue_visit(CATALOGUE_SITE, site_reconfigure, NULL);
}
