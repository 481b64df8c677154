#include "tool/recording/read/payload.h"

enum {
    REPLACEMENT_CHARACTER = 0xfffd
};

const char *payload_space_text(struct payload_space *space, struct cursor bytes)
{
    return space->texts[space->text_count++] =
               g_utf8_make_valid((const char *)bytes.at, (gssize)bytes.left);
}

void payload_space_clear(struct payload_space *space)
{
    while (space->text_count > 0)
        g_free(space->texts[--space->text_count]);
}

/* GLib's conversion refuses the whole text for one lone surrogate. */
static gunichar utf16_next(struct cursor *bytes)
{
    uint16_t unit;
    cursor_copy(bytes, &unit, sizeof unit);
    if (unit != 0 && (unit & 0xf800) != 0xd800)
        return unit;

    uint16_t low;
    struct cursor ahead = *bytes;
    cursor_copy(&ahead, &low, sizeof low);
    if ((unit & 0xfc00) != 0xd800 || (low & 0xfc00) != 0xdc00)
        return REPLACEMENT_CHARACTER;
    *bytes = ahead;
    return 0x10000 + ((unit & 0x3ffU) << 10 | (low & 0x3ffU));
}

static const char *space_text16(struct payload_space *space, struct cursor bytes)
{
    GString *text = g_string_sized_new(bytes.left);
    while (cursor_has_more(&bytes))
        g_string_append_unichar(text, utf16_next(&bytes));
    return space->texts[space->text_count++] = g_string_free(text, false);
}

static struct value value_read(struct payload_space *space, const struct timeline *timeline,
                               struct cursor *values)
{
    struct recorded_value recorded = recorded_value_read(values);
    if (values->failed || recorded.kind > TACHO_VALUE_TEXT16)
        return (struct value){.kind = TACHO_VALUE_NULL};

    struct value value = {.kind = recorded.kind, .natural = recorded.bits};
    if (value.kind == TACHO_VALUE_TIME)
        value.integer = timeline_moment_ns(timeline, recorded.bits);
    else if (value.kind == TACHO_VALUE_BOOL)
        value.natural = recorded.bits != 0;
    else if (value.kind == TACHO_VALUE_TEXT)
        value.text = payload_space_text(space, recorded.text);
    else if (value.kind == TACHO_VALUE_TEXT16)
        return (struct value){.kind = TACHO_VALUE_TEXT, .text = space_text16(space, recorded.text)};
    return value;
}

struct payload payload_read(struct payload_space *space, const struct timeline *timeline,
                            const struct marker_type *type, struct cursor values)
{
    if (!type)
        return (struct payload){0};
    uint64_t count = cursor_uint(&values);
    for (uint32_t i = 0; i < type->field_count; i++)
        space->values[i] = i < count ? value_read(space, timeline, &values) : (struct value){0};
    return (struct payload){type, space->values};
}

static size_t field_count(const struct marker_type *type)
{
    return type ? type->field_count : 0;
}

size_t payload_packed_size(struct payload payload)
{
    size_t bytes = field_count(payload.type) * sizeof(struct value);
    for (size_t i = 0; i < field_count(payload.type); i++)
        if (payload.values[i].kind == TACHO_VALUE_TEXT)
            bytes += strlen(payload.values[i].text) + 1;
    return bytes;
}

void payload_pack(struct payload payload, void *block)
{
    struct value *values = block;
    char *text = (char *)(values + field_count(payload.type));
    for (size_t i = 0; i < field_count(payload.type); i++) {
        values[i] = payload.values[i];
        if (values[i].kind == TACHO_VALUE_TEXT)
            text = stpcpy(text, values[i].text) + 1;
    }
}

struct payload payload_unpack(const struct marker_type *type, void *block)
{
    struct value *values = block;
    const char *text = (const char *)(values + field_count(type));
    for (size_t i = 0; i < field_count(type); i++) {
        if (values[i].kind == TACHO_VALUE_TEXT) {
            values[i].text = text;
            text += strlen(text) + 1;
        }
    }
    return (struct payload){type, values};
}
