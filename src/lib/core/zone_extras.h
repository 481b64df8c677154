/* The context and values of an open zone. Values wait in a private stack of the thread's or fiber's
 * until the zone ends, so a zone under its threshold leaves nothing in the ring.
 *
 * An entry of the zone stack has flags only while a zone with extras is open in it.
 */
#pragma once

#include "lib/core/thread.h"

#include <tacho/contexts.h>

struct zone_extras {
    uint64_t context;
    const tacho_value *values;
    size_t count;
};

/* For the entry that is about to be pushed, with the event channel held. */
void zone_extras_push(struct live_thread *thread, struct open_zone *zone,
                      const struct zone_extras *extras);

/* For each entry that leaves the stack, innermost first, after its record is written. */
void zone_extras_pop(struct live_thread *thread, struct open_zone *zone);

/* Writes the record of a zone that has ZONE_HAS_VALUES and no other such zone inside it. */
void zone_extras_write(struct live_thread *thread, struct channel *channel,
                       const struct open_zone *zone, uint64_t end_ticks, uint64_t duration_ticks);

/* Frees a fiber's values, if it has any. */
void zone_values_free(struct zone_values **values);

/* Pops the entry just past the stack's depth, where a push or a pop that was cut off leaves one. */
void zone_extras_trim(struct live_thread *thread);

/* Forgets what the slot's previous thread left. */
void zone_extras_reset(struct live_thread *thread);

/* Drops open zones that will never be ended, and counts them as loss. */

/* Drops the calling thread's zones from `depth` inwards. */
void zones_abandon(struct live_thread *thread, uint32_t depth);

/* For just before the calling thread's stack pointer jumps to `sp`. Safe in a signal handler. */
void zones_abandon_scopes(uintptr_t sp);
