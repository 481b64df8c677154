/* Why a process wrote a snapshot of itself. */
#pragma once

#include "common/format/entries.h"

/* Stored: only append. */
enum trigger_kind {
    TRIGGER_UNKNOWN = 0,
    TRIGGER_CALL = 1,
    TRIGGER_EXIT = 2,
    TRIGGER_SIGNAL = 3,
    TRIGGER_BUDGET = 4,
};

/* The only entry of SECTION_TRIGGER. */
struct trigger_entry {
    uint64_t kind;
    uint64_t ticks;      /* for a budget, when the zone passed it */
    uint64_t from_ticks; /* the window that the snapshot was cut to */
    uint64_t to_ticks;
    uint64_t skipped; /* triggers since the one before that got no snapshot of their own */
    uint64_t thread_id;
    uint64_t signal;
    uint64_t site;
    uint64_t zone_start_ticks;
    uint64_t budget_ns;
    uint64_t was_running; /* the zone had not ended when it was noticed */
    struct cursor reason; /* given to the call */
};

ENTRY_FUNCTIONS(trigger_entry, 1)
