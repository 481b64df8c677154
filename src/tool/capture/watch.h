/* Reads a process or a family as a series of small recordings, each of what happened since the one
 * before.
 *
 * Those of one process share its start. Totals and loss are those of a whole life so far.
 */
#pragma once

#include "tool/capture/family.h"
#include "tool/recording/read/recording.h"

struct watch;

/* `last_ns` is as for target_follow(). The target and the resolver, which may be NULL, must outlive
 * the watch. */
struct watch *watch_new(const struct target *target, uint64_t last_ns,
                        const struct resolver *resolver, GError **error);

/* The same, from now on. The caller polls the family, and not the watch. */
struct watch *watch_family_new(struct family *family, const struct resolver *resolver,
                               GError **error);
void watch_free(struct watch *watch);

/* NULL for a family. */
struct consumer *watch_consumer(const struct watch *watch);

/* Drains the rings. Without it, a recording has only what they still hold when it is taken.
 * Returns the bytes drained. */
size_t watch_poll(struct watch *watch);

/* Close each recording before the next call to the watch. A process is FATE_RUNNING in all but
 * its last. */
struct recording *watch_take(struct watch *watch, GError **error);
