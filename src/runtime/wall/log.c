#include "runtime/wall/log.h"

#include "recorder/registry.h"

bool wait_log_open(struct wait_log *log)
{
    struct slot *slot = log->lane.slot == NULL ? registry_spare_slot() : NULL;
    if (slot != NULL)
        lane_open(&log->lane, slot, LANE_SAMPLES);
    return log->lane.slot != NULL;
}

static size_t wait_encode(struct wait_log *log, const struct wait_place *place,
                          enum sample_state state, uint64_t start_ticks, uint64_t end_ticks)
{
    uint8_t *at = log->record + RECORD_HEAD_BYTES;
    at = encode_time(at, &log->lane.clock_ticks, end_ticks, 0);
    at = encode_uint(at, end_ticks - start_ticks);
    at = encode_uint(at, place->thread_id);
    at = encode_uint(at, place->fiber_id);
    at = encode_uint(at, place->context);
    at = encode_uint(at, state);
    at = encode_text(at, place->call,
                     state == SAMPLE_WAIT ? strnlen(place->call, sizeof place->call) : 0);
    at = lane_encode_stack(&log->lane, at, place->frames, place->frame_count, place->end);
    return (size_t)(encode_head(log->record, RECORD_WAIT, at) - log->record);
}

void wait_log_write(struct wait_log *log, const struct wait_place *place, enum sample_state state,
                    uint64_t start_ticks, uint64_t end_ticks)
{
    if (end_ticks <= start_ticks || place->thread_id == 0)
        return;
    size_t size_bytes = wait_encode(log, place, state, start_ticks, end_ticks);
    if (!lane_has_room(&log->lane, size_bytes)) {
        lane_flush(&log->lane);
        size_bytes = wait_encode(log, place, state, start_ticks, end_ticks);
    }
    if (!lane_write_copy(&log->lane, log->record, size_bytes))
        thread_count_loss(NULL, LOSS_TOO_LARGE, 1);
}
