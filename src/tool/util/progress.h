/* One updating line on standard error for long work. It appears only on a terminal, and only once
 * the work has taken a moment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *label;
    uint64_t total;
    int64_t next_draw_us;
    bool is_drawn;
};

/* `label`, such as "Reading", must outlast the work. With a `total` of 0, the line shows a count
 * instead of a percentage. */
struct progress progress_begin(const char *label, uint64_t total);

/* Costs one clock read at most. */
void progress_update(struct progress *progress, uint64_t done);

/* Erases the line. Call it before printing anything else. */
void progress_end(struct progress *progress);

/* Erases any line and shows no more, for a command that prints while another thread works. */
void progress_silence(void);
