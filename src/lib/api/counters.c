/* Gauges and counters are markers of their own kinds of site. A counter's record has its sum, so
 * the track is right however much history the ring has dropped. */
#include "lib/api/markers.h"
#include "lib/core/registry.h"
#include "lib/core/sites.h"
#include "lib/core/sparse.h"

#include <tacho/counters.h>

static _Atomic uint64_t sums[SITE_ID_LIMIT] SPARSE;

void tacho_track_(tacho_site_ *site, const tacho_value *value)
{
    if (site->kind != TACHO_SITE_COUNTER_) {
        tacho_mark(site, NULL, value, 1);
        return;
    }
    struct live_thread *thread = thread_current();
    uint32_t id = registry_is_current() ? site_admit(site, thread) : 0;
    if (id == 0)
        return;
    /* The sum is read after the clock, so of updates that race, the latest has them all. */
    atomic_fetch_add(&sums[id], value->bits_);
    uint64_t ticks = recorder_now();
    tacho_value values[] = {tacho_int((int64_t)atomic_load(&sums[id])), *value};
    marker_emit_at(site, ticks, values, 2);
}
