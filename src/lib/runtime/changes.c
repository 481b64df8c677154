/* Changes go in the catalogue, because what they explain can outlive any record in a ring. */
#include "lib/runtime/changes.h"

#include "common/settings/settings_source.h"
#include "lib/core/catalogue.h"
#include "lib/core/recorder.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    NOTICE_BYTES = 1024,
    MAX_SPENT_BYTES = 32768
};

static size_t spent_bytes;

void changes_reset(void)
{
    spent_bytes = 0;
}

void changes_record(void)
{
    const struct region_header *region = recorder.region;
    uint64_t count = atomic_load(&region->settings_count);
    uint64_t age_ms = (clock_ns(CLOCK_MONOTONIC) - region->identity.started.monotonic_ns) / 1000000;

    char text[NOTICE_BYTES];
    struct line line = {.text = text, .capacity = sizeof text};
    line_add(&line, "Process %u changed its settings after %" PRIu64 ".%03" PRIu64 " s: ",
             region->identity.pid, age_ms / 1000, age_ms % 1000);
    size_t start = line.length;
    settings_describe_change(region->settings[(count - 1) % 2], region->settings[count % 2], &line);
    if (line.length == start)
        return;
    line_add(&line, ".");

    spent_bytes += MIN(line.length, sizeof text);
    bool has_room = spent_bytes <= MIN(region->catalogue.size_bytes / 8, MAX_SPENT_BYTES);
    catalogue_notice(has_room ? text : "Settings changed more often than is listed here.");
}
