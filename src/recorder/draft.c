#include "recorder/draft.h"

enum {
    FIRST_PART = 2
};

static uint8_t *draft_end(const struct draft *draft)
{
    return (uint8_t *)draft->numbers->iov_base + draft->numbers->iov_len;
}

static void draft_grow_to(struct draft *draft, const uint8_t *end)
{
    draft->numbers->iov_len = (size_t)(end - (uint8_t *)draft->numbers->iov_base);
}

void draft_init(struct draft *draft)
{
    draft->numbers = &draft->parts[FIRST_PART];
    *draft->numbers = (struct iovec){draft->store, 0};
    draft->text_bytes = 0;
}

void draft_uint(struct draft *draft, uint64_t number)
{
    draft_grow_to(draft, encode_uint(draft_end(draft), number));
}

void draft_bytes(struct draft *draft, const void *bytes, size_t size_bytes)
{
    if (size_bytes == 0)
        return;
    draft->numbers[1] = (struct iovec){(void *)bytes, size_bytes};
    draft->numbers[2] = (struct iovec){draft_end(draft), 0};
    draft->numbers += 2;
    draft->text_bytes += size_bytes;
}

bool draft_values(struct draft *draft, const tacho_value *values, size_t count)
{
    draft_uint(draft, count);
    for (size_t i = 0; i < count; i++) {
        const tacho_value *value = &values[i];
        bool is_text = value_kind_is_text(value_kind(value));
        uint64_t number = is_text ? value_text_bytes(value) : value->bits_;
        draft_grow_to(draft, encode_tagged(draft_end(draft), value_kind(value), number));
        if (is_text)
            draft_bytes(draft, value->text_, number);
    }
    return draft->text_bytes <= MARKER_MAX_TEXT_BYTES;
}

static bool draft_write_large(struct draft *draft, struct lane *lane, enum record_kind kind,
                              uint64_t ticks, size_t size_bytes)
{
    uint8_t start[RECORD_HEAD_BYTES + UINT_MAX_BYTES];
    uint8_t *fields = start + RECORD_HEAD_BYTES;
    size_t time_bytes = (size_t)(encode_time(fields, &lane->clock_ticks, ticks, 0) - fields);
    uint32_t head = record_head(kind, (uint32_t)(time_bytes + size_bytes));
    memcpy(start, &head, sizeof head);

    draft->parts[1] = (struct iovec){start, RECORD_HEAD_BYTES + time_bytes};
    return lane_write_large(lane, draft->parts, (size_t)(draft->numbers + 1 - draft->parts));
}

bool draft_write(struct draft *draft, struct lane *lane, enum record_kind kind, uint64_t ticks)
{
    size_t size_bytes = (size_t)(draft_end(draft) - draft->store) + draft->text_bytes;
    size_t max_bytes = RECORD_HEAD_BYTES + UINT_MAX_BYTES + size_bytes;
    uint8_t *at = lane_reserve(lane, max_bytes) + RECORD_HEAD_BYTES;
    if (!lane_has_room(lane, max_bytes))
        return draft_write_large(draft, lane, kind, ticks, size_bytes);

    at = encode_time(at, &lane->clock_ticks, ticks, 0);
    for (const struct iovec *part = &draft->parts[FIRST_PART]; part <= draft->numbers; part++)
        at = text_copy(at, part->iov_base, part->iov_len);
    lane_commit_record(lane, kind, at, 1);
    return true;
}
