/* Starts a consumer on a target, and finds where a window of its history begins. */
#include "tool/capture/target.h"

#include "common/format/clock.h"
#include "common/format/entries.h"
#include "common/region/locality.h"
#include "common/region/view.h"
#include "tool/recording/chunks/digest.h"
#include "tool/recording/chunks/sections.h"
#include "tool/recording/read/timeline.h"

#include <errno.h>

static struct consumer *consumer_of(const struct target *target, struct chunk_sink sink,
                                    GError **error)
{
    struct consumer *consumer =
        consumer_create(target->file.header, target->file.size_bytes, FOLLOW_FROM_NOW, sink);
    if (!consumer)
        fail(error, "cannot read the region of %s: %s", target->name,
             errno == EINVAL ? "the process wrote over it" : g_strerror(errno));
    return consumer;
}

static void raise_to_last_record(void *state, struct buffer chunk)
{
    uint64_t *last_ticks = state;
    struct sections sections = {0};
    struct buffer digest = {0};
    struct cursor body = cursor_make(chunk.data, chunk.size);
    cursor_take(&body, sizeof(struct chunk_header));
    if (sections_parse(&sections, body))
        digest_blocks(sections_blocks(&sections), &digest, NULL);
    struct cursor entries = cursor_make(digest.data, digest.size);
    struct span_entry span;
    if (span_entry_get(&entries, &span))
        *last_ticks = MAX(*last_ticks, span.last_ticks);
    buffer_free(&digest);
    sections_free(&sections);
    buffer_free(&chunk);
}

/* A dead process may have gone on recording long after its last check. */
static uint64_t last_sign_of_life(const struct target *target, uint64_t checked_ticks)
{
    uint64_t ticks = checked_ticks;
    struct chunk_sink sink = {.state = &ticks, .chunk = raise_to_last_record};
    struct consumer *consumer = consumer_of(target, sink, NULL);
    if (consumer)
        consumer_flush(consumer, NULL);
    consumer_destroy(consumer);
    return ticks;
}

static uint64_t window_start_ticks(const struct target *target, uint64_t last_ns)
{
    const struct region_header *region = target->file.header;
    struct process_status status;
    view_copy_newest(&region->status_count, region->status, &status, sizeof status);
    struct timeline timeline = {0};
    timeline_add(&timeline, region->identity.started);
    timeline_add(&timeline, status.now);
    if (identity_is_of_this_boot(&region->identity))
        timeline_add(&timeline, clock_read(region->identity.clock_kind));
    timeline_settle(&timeline, region->identity.clock_kind, 0);

    uint64_t end_ticks = region_file_is_alive(&target->file)
                             ? timeline.last.ticks
                             : last_sign_of_life(target, status.now.ticks);
    __uint128_t ticks = ((__uint128_t)last_ns << TICK_FRACTION_BITS) / MAX(timeline.tick_length, 1);
    return ticks < end_ticks ? end_ticks - (uint64_t)ticks : 0;
}

struct consumer *target_follow(const struct target *target, uint64_t last_ns,
                               struct chunk_sink sink, GError **error)
{
    struct consumer *consumer = consumer_of(target, sink, error);
    if (consumer && last_ns != ALL_HISTORY)
        consumer_skip_before(consumer, window_start_ticks(target, last_ns));
    return consumer;
}

bool target_flush(const struct target *target, struct consumer *consumer)
{
    bool is_alive = region_file_is_alive(&target->file);
    consumer_flush(consumer, is_alive ? NULL : &(struct process_death){0});
    return is_alive;
}
