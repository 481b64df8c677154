/* CPU time that a cgroup's quota or the hypervisor withheld from a process, by their counters. */
#pragma once

#include "tool/analysis/spans.h"
#include "tool/recording/model.h"

enum withholder {
    WITHHELD_BY_QUOTA,
    WITHHELD_BY_HYPERVISOR,
    WITHHOLDER_COUNT
};

struct withheld;

/* Keeps the readings that touch `windows`, which it borrows, or all for NULL. */
struct withheld *withheld_new(const struct recording *recording, struct spans *windows);
void withheld_free(struct withheld *withheld);

/* Takes any marker, from a visitor with shows_evidence. False if there was no room for it. */
bool withheld_add(struct withheld *withheld, const struct marker_event *marker);

/* How much of a stretch in which the thread had no CPU the counter accounts for. That much of its
 * rise is then used up for this thread, so ask about each stretch once. */
int64_t withheld_take(struct withheld *withheld, enum withholder by, const struct thread *thread,
                      int64_t from_ns, int64_t to_ns);

/* Undoes all that was used up. */
void withheld_restore(struct withheld *withheld);

/* The same as withheld_take(), without using anything up. */
int64_t withheld_peek(struct withheld *withheld, enum withholder by, const struct thread *thread,
                      int64_t from_ns, int64_t to_ns);
