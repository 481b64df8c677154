/* The JSON writer: yajl places the punctuation and escapes text, and numbers are formatted here,
 * because yajl has no unsigned integers and prints doubles with 20 digits. */
#include "tool/util/json.h"

#include <glib.h>
#include <math.h>
#include <string.h>
#include <yajl/yajl_gen.h>

struct json {
    yajl_gen generator;
};

static void write_bytes(void *stream, const char *bytes, size_t count)
{
    fwrite_unlocked(bytes, 1, count, stream);
}

static void check(yajl_gen_status status)
{
    if (status != yajl_gen_status_ok)
        g_error("the JSON writer was misused (yajl status %d)", status);
}

struct json *json_new(FILE *stream, enum json_layout layout)
{
    struct json *json = g_new(struct json, 1);
    json->generator = yajl_gen_alloc(NULL);
    yajl_gen_config(json->generator, yajl_gen_print_callback, write_bytes, stream);
    yajl_gen_config(json->generator, yajl_gen_beautify, layout == JSON_INDENTED);
    yajl_gen_config(json->generator, yajl_gen_indent_string, "  ");
    return json;
}

void json_finish(struct json *json)
{
    yajl_gen_free(json->generator);
    g_free(json);
}

void json_begin_object(struct json *json)
{
    check(yajl_gen_map_open(json->generator));
}

void json_end_object(struct json *json)
{
    check(yajl_gen_map_close(json->generator));
}

void json_begin_array(struct json *json)
{
    check(yajl_gen_array_open(json->generator));
}

void json_end_array(struct json *json)
{
    check(yajl_gen_array_close(json->generator));
}

void json_key(struct json *json, const char *key)
{
    json_string(json, key);
}

void json_string(struct json *json, const char *text)
{
    if (!text) {
        json_null(json);
        return;
    }
    g_autofree char *repaired =
        g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);
    const char *valid = repaired ?: text;
    check(yajl_gen_string(json->generator, (const unsigned char *)valid, strlen(valid)));
}

/* Exports are mostly numbers, and printf would take most of their time. */
static void write_number(struct json *json, uint64_t magnitude, bool is_negative, int decimals)
{
    for (; decimals > 0 && magnitude % 10 == 0; decimals--)
        magnitude /= 10;

    char digits[sizeof "-9.223372036854775808"];
    char *end = digits + sizeof digits;
    char *start = end;
    do {
        *--start = (char)('0' + magnitude % 10);
        magnitude /= 10;
        if (--decimals == 0)
            *--start = '.';
    } while (magnitude > 0 || decimals >= 0);
    if (is_negative)
        *--start = '-';
    check(yajl_gen_number(json->generator, start, (size_t)(end - start)));
}

void json_decimal(struct json *json, int64_t value, int decimals)
{
    write_number(json, value < 0 ? -(uint64_t)value : (uint64_t)value, value < 0, decimals);
}

void json_int(struct json *json, int64_t value)
{
    json_decimal(json, value, 0);
}

void json_uint(struct json *json, uint64_t value)
{
    write_number(json, value, false, 0);
}

void json_double(struct json *json, double value)
{
    if (!isfinite(value)) {
        json_null(json);
        return;
    }
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    if (g_ascii_strtod(g_ascii_formatd(text, sizeof text, "%.15g", value), NULL) != value)
        g_ascii_dtostr(text, sizeof text, value);
    check(yajl_gen_number(json->generator, text, strlen(text)));
}

void json_bool(struct json *json, bool value)
{
    check(yajl_gen_bool(json->generator, value));
}

void json_null(struct json *json)
{
    check(yajl_gen_null(json->generator));
}

void json_put_string(struct json *json, const char *key, const char *text)
{
    json_key(json, key);
    json_string(json, text);
}

void json_put_int(struct json *json, const char *key, int64_t value)
{
    json_key(json, key);
    json_int(json, value);
}

void json_put_uint(struct json *json, const char *key, uint64_t value)
{
    json_key(json, key);
    json_uint(json, value);
}

void json_put_double(struct json *json, const char *key, double value)
{
    json_key(json, key);
    json_double(json, value);
}

void json_put_bool(struct json *json, const char *key, bool value)
{
    json_key(json, key);
    json_bool(json, value);
}

void json_put_null(struct json *json, const char *key)
{
    json_key(json, key);
    json_null(json);
}

void json_put_uint_or_null(struct json *json, const char *key, bool is_known, uint64_t value)
{
    if (is_known)
        json_put_uint(json, key, value);
    else
        json_put_null(json, key);
}

void json_put_object(struct json *json, const char *key)
{
    json_key(json, key);
    json_begin_object(json);
}

void json_put_array(struct json *json, const char *key)
{
    json_key(json, key);
    json_begin_array(json);
}
