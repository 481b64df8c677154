#include "common/format/marker_record.h"

struct recorded_value recorded_value_read(struct cursor *values)
{
    uint8_t tag;
    cursor_copy(values, &tag, sizeof tag);
    struct recorded_value value = {.kind = tag >> VALUE_KIND_SHIFT};

    size_t size_bytes = tag & ((1 << VALUE_KIND_SHIFT) - 1);
    if (size_bytes <= sizeof value.bits)
        cursor_copy(values, &value.bits, size_bytes);
    else
        cursor_fail(values);
    if (value_kind_is_text(value.kind))
        value.text = cursor_take(values, value.bits);
    return value;
}

static uint64_t part_read(struct cursor *details, const struct recorded_marker *marker,
                          enum marker_part part)
{
    return marker->parts & part ? cursor_uint(details) : 0;
}

bool recorded_marker_read(const struct record *record, struct recorded_marker *marker)
{
    struct cursor details = record->event.details;
    *marker = (struct recorded_marker){.values = details};
    uint64_t count = cursor_has_more(&details) ? cursor_uint(&details) : 0;
    for (; count > 0 && !details.failed; count--)
        recorded_value_read(&details);
    if (!cursor_has_more(&details))
        return !details.failed;

    marker->parts = cursor_uint(&details);
    if (marker->parts & MARKER_HAS_TIME)
        marker->time = record->ticks + (uint64_t)unzigzag(cursor_uint(&details));
    if (marker->parts & MARKER_HAS_SINCE)
        marker->since = record->ticks + (uint64_t)unzigzag(cursor_uint(&details));
    marker->target = part_read(&details, marker, MARKER_HAS_TARGET);
    marker->flow = part_read(&details, marker, MARKER_HAS_FLOW);
    marker->name = cursor_take(&details, part_read(&details, marker, MARKER_HAS_NAME));
    marker->stack_thread_id = part_read(&details, marker, MARKER_HAS_STACK);
    marker->stack_time = part_read(&details, marker, MARKER_HAS_STACK);
    marker->stack = details;
    return !details.failed;
}

bool recorded_marker_stack(const struct recorded_marker *marker, struct recorded_stack *stack)
{
    struct cursor bytes = marker->stack;
    stack->depth = 0;
    if (marker->parts & MARKER_HAS_STACK)
        recorded_stack_read(stack, &bytes);
    if (bytes.failed)
        stack->depth = 0;
    return !bytes.failed;
}
