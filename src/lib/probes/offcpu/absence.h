/* Finds when the service thread was held up, and so could not poll.
 *
 * It sleeps once between two polls. A stop of the process puts it to sleep once more, and so does
 * the mmap lock. Only the latter comes with a page fault, or outside that sleep.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* It ended at `to_ticks`, and began no earlier than `from_ticks`. */
struct absence {
    uint64_t from_ticks;
    uint64_t to_ticks;
    bool is_stop;
};

/* Start it zeroed. */
struct absence_finder {
    struct absence latest;
    uint64_t woken_ticks; /* 0 unless the counts are from before a sleep that ended then */
    uint64_t slept_ticks;
    long sleeps;
    long faults;
};

/* Around a sleep of at most `timeout_ns`. */
void absence_before_sleep(struct absence_finder *finder);
void absence_after_sleep(struct absence_finder *finder, uint64_t timeout_ns);
