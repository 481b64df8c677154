#include "lib/probes/offcpu/log.h"

#include "lib/core/registry.h"

bool wait_log_open(struct wait_log *log)
{
    struct slot *slot = log->channel.slot == NULL ? registry_spare_slot() : NULL;
    if (slot != NULL)
        channel_open(&log->channel, slot, CHANNEL_SAMPLES);
    return log->channel.slot != NULL;
}

static size_t wait_encode(struct wait_log *log, const struct wait_place *place,
                          enum sample_state state, uint64_t start_ticks, uint64_t end_ticks)
{
    uint8_t *at = log->record + RECORD_HEAD_BYTES;
    at = encode_time(at, &log->channel.clock_ticks, end_ticks, 0);
    at = encode_uint(at, end_ticks - start_ticks);
    at = encode_uint(at, place->thread_id);
    at = encode_uint(at, place->fiber_id);
    at = encode_uint(at, place->context);
    at = encode_uint(at, state);
    at = encode_text(at, place->call,
                     state == SAMPLE_WAIT ? strnlen(place->call, sizeof place->call) : 0);
    at = channel_encode_stack(&log->channel, at, place->frames, place->frame_count, place->end);
    return (size_t)(encode_head(log->record, RECORD_WAIT, at) - log->record);
}

void wait_log_write(struct wait_log *log, const struct wait_place *place, enum sample_state state,
                    uint64_t start_ticks, uint64_t end_ticks)
{
    if (end_ticks <= start_ticks || place->thread_id == 0)
        return;
    size_t size_bytes = wait_encode(log, place, state, start_ticks, end_ticks);
    if (!channel_has_room(&log->channel, size_bytes)) {
        channel_flush(&log->channel);
        size_bytes = wait_encode(log, place, state, start_ticks, end_ticks);
    }
    if (!channel_write_copy(&log->channel, log->record, size_bytes))
        thread_count_loss(NULL, LOSS_TOO_LARGE, 1);
}
