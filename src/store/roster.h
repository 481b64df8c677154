/* Which processes a run could not follow to their end, and the notices that say so. */
#pragma once

#include "format/follower.h"

#include <glib.h>

struct roster;

struct roster *roster_new(void);
void roster_free(struct roster *roster);

/* Takes note of a process image, when it is found and again when it is dead. Images may come in any
 * order. */
void roster_add(struct roster *roster, const struct region_header *region, bool is_dead);

/* Takes note of the children that the region says should have regions of their own. */
void roster_expect_children(struct roster *roster, const struct region_header *region);

/* Whether a live process is expected or has called exec, and has no region so far. */
bool roster_awaits_image(const struct roster *roster);

void roster_add_notices(const struct roster *roster, struct follower *follower);
