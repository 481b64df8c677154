#include "tool/query/payload.h"

#include "tool/util/json.h"

#include <glib.h>
#include <inttypes.h>

static void value_write(const struct value *value, struct json *json)
{
    char address[sizeof "0x0123456789abcdef"];
    switch (value->kind) {
    case TACHO_VALUE_INT:
    case TACHO_VALUE_TIME:
    case TACHO_VALUE_DURATION:
        json_int(json, value->integer);
        break;
    case TACHO_VALUE_UINT:
        json_uint(json, value->natural);
        break;
    case TACHO_VALUE_BOOL:
        json_bool(json, value->natural != 0);
        break;
    case TACHO_VALUE_DOUBLE:
        json_double(json, value->real);
        break;
    case TACHO_VALUE_POINTER:
        g_snprintf(address, sizeof address, "0x%" PRIx64, value->natural);
        json_string(json, address);
        break;
    case TACHO_VALUE_TEXT:
        json_string(json, value->text);
        break;
    default:
        json_null(json);
    }
}

void payload_write(const struct payload *payload, struct json *json)
{
    json_begin_object(json);
    for (uint32_t i = 0; i < payload->type->field_count; i++) {
        json_key(json, payload->type->fields[i].key);
        value_write(&payload->values[i], json);
    }
    json_end_object(json);
}

/* open_memstream() would clear 8 KiB for each of millions of rows. */
static ssize_t text_append(void *text, const char *bytes, size_t size)
{
    g_string_append_len(text, bytes, (gssize)size);
    return (ssize_t)size;
}

char *payload_to_json(const struct payload *payload)
{
    if (!payload->type)
        return g_strdup("{}");
    GString *text = g_string_new(NULL);
    char buffer[512];
    FILE *stream = fopencookie(text, "w", (cookie_io_functions_t){.write = text_append});
    setvbuf(stream, buffer, _IOFBF, sizeof buffer);

    struct json *json = json_new(stream, JSON_COMPACT);
    payload_write(payload, json);
    json_finish(json);
    fclose(stream);
    return g_string_free(text, false);
}
