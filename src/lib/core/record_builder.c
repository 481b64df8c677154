#include "lib/core/record_builder.h"

enum {
    FIRST_PART = 2
};

static uint8_t *builder_end(const struct record_builder *builder)
{
    return (uint8_t *)builder->numbers->iov_base + builder->numbers->iov_len;
}

static void builder_grow_to(struct record_builder *builder, const uint8_t *end)
{
    builder->numbers->iov_len = (size_t)(end - (uint8_t *)builder->numbers->iov_base);
}

void builder_init(struct record_builder *builder)
{
    builder->numbers = &builder->parts[FIRST_PART];
    *builder->numbers = (struct iovec){builder->store, 0};
    builder->text_bytes = 0;
}

void builder_uint(struct record_builder *builder, uint64_t number)
{
    builder_grow_to(builder, encode_uint(builder_end(builder), number));
}

void builder_bytes(struct record_builder *builder, const void *bytes, size_t size_bytes)
{
    if (size_bytes == 0)
        return;
    builder->numbers[1] = (struct iovec){(void *)bytes, size_bytes};
    builder->numbers[2] = (struct iovec){builder_end(builder), 0};
    builder->numbers += 2;
    builder->text_bytes += size_bytes;
}

bool builder_values(struct record_builder *builder, const tacho_value *values, size_t count)
{
    builder_uint(builder, count);
    for (size_t i = 0; i < count; i++) {
        const tacho_value *value = &values[i];
        bool is_text = value_kind_is_text(value_kind(value));
        uint64_t number = is_text ? value_text_bytes(value) : value->bits_;
        builder_grow_to(builder, encode_tagged(builder_end(builder), value_kind(value), number));
        if (is_text)
            builder_bytes(builder, value->text_, number);
    }
    return builder->text_bytes <= MARKER_MAX_TEXT_BYTES;
}

static bool builder_write_large(struct record_builder *builder, struct channel *channel,
                                enum record_kind kind, uint64_t ticks, size_t size_bytes)
{
    uint8_t start[RECORD_HEAD_BYTES + UINT_MAX_BYTES];
    uint8_t *fields = start + RECORD_HEAD_BYTES;
    size_t time_bytes = (size_t)(encode_time(fields, &channel->clock_ticks, ticks, 0) - fields);
    uint32_t head = record_head(kind, (uint32_t)(time_bytes + size_bytes));
    memcpy(start, &head, sizeof head);

    builder->parts[1] = (struct iovec){start, RECORD_HEAD_BYTES + time_bytes};
    return channel_write_large(channel, builder->parts,
                               (size_t)(builder->numbers + 1 - builder->parts));
}

bool builder_write(struct record_builder *builder, struct channel *channel, enum record_kind kind,
                   uint64_t ticks)
{
    size_t size_bytes = (size_t)(builder_end(builder) - builder->store) + builder->text_bytes;
    size_t max_bytes = RECORD_HEAD_BYTES + UINT_MAX_BYTES + size_bytes;
    uint8_t *at = channel_reserve(channel, max_bytes) + RECORD_HEAD_BYTES;
    if (!channel_has_room(channel, max_bytes))
        return builder_write_large(builder, channel, kind, ticks, size_bytes);

    at = encode_time(at, &channel->clock_ticks, ticks, 0);
    for (const struct iovec *part = &builder->parts[FIRST_PART]; part <= builder->numbers; part++)
        at = text_copy(at, part->iov_base, part->iov_len);
    channel_commit_record(channel, kind, at, 1);
    return true;
}
