#include "lib/runtime/watchdog.h"

#include "common/region/state_dump.h"
#include "lib/core/budgets.h"

struct search {
    uint64_t since_ticks;
    uint64_t deadline_ticks; /* of the zone found; at first, now */
    struct open_zone_entry zone;
};

static void consider(void *state, const struct open_zone_entry *zone)
{
    struct search *search = state;
    uint64_t ticks = zone->site < SITE_ID_LIMIT ? budget_ticks((uint32_t)zone->site) : 0;
    uint64_t deadline_ticks;
    if (ticks == 0 || __builtin_add_overflow(zone->start_ticks, ticks, &deadline_ticks) ||
        deadline_ticks <= search->since_ticks || deadline_ticks >= search->deadline_ticks)
        return;
    search->deadline_ticks = deadline_ticks;
    search->zone = *zone;
}

bool watchdog_check(uint64_t since_ticks, struct open_zone_entry *zone)
{
    struct search search = {.since_ticks = since_ticks, .deadline_ticks = recorder_now()};
    struct region_view view;
    struct buffer open_zones = {0};
    if (view_init(&view, recorder.region, recorder.region->size_bytes))
        state_dump_open_zones(&view, &open_zones);
    struct cursor rest = cursor_make(open_zones.data, open_zones.size);
    for (struct open_zone_entry entry; open_zone_entry_get(&rest, &entry);)
        consider(&search, &entry);
    buffer_free(&open_zones);
    *zone = search.zone;
    return zone->site != 0;
}
