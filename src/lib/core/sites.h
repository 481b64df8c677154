/* Gives call sites their ids, and keeps what the settings say about each in the form that the fast
 * paths want. */
#pragma once

#include "common/format/totals.h"
#include "common/settings/settings.h"
#include "lib/core/thread.h"

#include <tacho/base.h>

enum site_stack {
    SITE_STACK_AS_ASKED,
    SITE_STACK_ALWAYS,
    SITE_STACK_NEVER
};

struct site_rule {
    _Atomic bool enabled;  /* false for id 0, so one test also finds a site that is new */
    _Atomic bool is_plain; /* enabled, with no throttle and no stack by a setting */
    _Atomic bool has_histogram;
    _Atomic bool
        is_ready; /* spares a site that is made anew for each call a search of the settings */
    /* A zone needs more than a short record if its length, or its distance from the record before,
     * has one of these bits. Negative, and so all the higher bits too; 0 for an unused id,
     * and -1 for a site with a histogram, a throttle or stacks, of which the fast path knows
     * nothing. */
    _Atomic int32_t unusual_bits;
    _Atomic uint64_t threshold_ticks; /* UINT64_MAX for a site that only keeps totals */
};

extern __attribute__((visibility("hidden"))) struct site_rule site_rules[SITE_ID_LIMIT];

static inline uint32_t site_id(const tacho_site_ *site)
{
    /* Pairs with the release in site_register(). */
    return __atomic_load_n(&site->id, __ATOMIC_ACQUIRE);
}

static inline bool site_is_enabled(uint32_t id)
{
    return atomic_load_explicit(&site_rules[id].enabled, memory_order_relaxed);
}

static inline bool site_is_plain(uint32_t id)
{
    return atomic_load_explicit(&site_rules[id].is_plain, memory_order_relaxed);
}

/* What a site with TACHO_SITE_OPTIONS_ keeps if its first options named no category. */
extern __attribute__((visibility("hidden"))) const tacho_category NO_CATEGORY;

/* Whether the site's id is the one for options that name this category, which may be NULL. */
static inline bool site_is_in(const tacho_site_ *site, const tacho_category *category)
{
    return __atomic_load_n(&site->category, __ATOMIC_RELAXED) == (category ?: &NO_CATEGORY);
}

enum site_stack site_stack(uint32_t id);

/* Whether its zones end with the scope that began them. */
bool site_is_scope(uint32_t id);

struct live_thread;

/* Whether the site's throttle drops this event, which then counts as loss for `thread`. */
bool site_throttles(uint32_t id, struct live_thread *thread, uint64_t now_ticks);

/* Returns the site's id, registering it on first use. Returns 0 if it is switched off, or if there
 * is no room for it, which counts as loss for `thread`. */
uint32_t site_admit(tacho_site_ *site, struct live_thread *thread);

/* The same for a site whose options name a category, which may be NULL. */
uint32_t site_admit_in(tacho_site_ *site, const tacho_category *category,
                       struct live_thread *thread);

/* Applies settings to every site, now and as they appear. They must stay unchanged until the next
 * call has returned. Not for a signal handler, nor for two threads at once. */
void sites_configure(const struct settings *settings);

/* The time that each site's zones may take. The fast path knows nothing of budgets: a zone that
 * could be over one has an unusual bit, and so ends on the slow path. */

/* 0 is no budget. Returns the site's unusual bits: see struct site_rule. */
int32_t budget_set(uint32_t site, uint64_t budget_ns);

/* Both are 0 if the site has no budget. */
uint64_t budget_ticks(uint32_t site);
uint64_t budget_ns(uint32_t site);

/* Whether any site has had a budget. */
bool budgets_are_used(void);

/* For a zone that has just ended; returns whether it was over. `thread` may be NULL. */
bool budget_check(const struct live_thread *thread, uint32_t site, uint64_t end_ticks,
                  uint64_t duration_ticks);
