/* The JSON writer. It remembers only the kind of each open container. */
#include "tool/util/json.h"

#include "tool/util/text.h"

#include <glib.h>
#include <math.h>
#include <string.h>

enum {
    MAX_DEPTH = 127
};

/* What comes next at one level of nesting. */
enum expected {
    EXPECT_DOCUMENT,
    EXPECT_NOTHING,
    EXPECT_FIRST_ELEMENT,
    EXPECT_ELEMENT,
    EXPECT_FIRST_KEY,
    EXPECT_KEY,
    EXPECT_VALUE,
};

struct json {
    FILE *stream;
    bool is_indented;
    int depth;
    enum expected expected[MAX_DEPTH + 1];
};

static void require(bool condition, const char *mistake)
{
    if (!condition)
        g_error("the JSON writer was misused: %s", mistake);
}

struct json *json_new(FILE *stream, enum json_layout layout)
{
    struct json *json = g_new0(struct json, 1);
    json->stream = stream;
    json->is_indented = layout == JSON_INDENTED;
    return json;
}

void json_finish(struct json *json)
{
    g_free(json);
}

static void put_char(struct json *json, char character)
{
    putc_unlocked(character, json->stream);
}

static void put_space(struct json *json, char space)
{
    if (json->is_indented)
        put_char(json, space);
}

static void put_indent(struct json *json)
{
    for (int i = 0; json->is_indented && i < 2 * json->depth; i++)
        put_char(json, ' ');
}

/* Writes what goes before a key or a value. */
static void begin_item(struct json *json, bool is_string)
{
    static const enum expected after[] = {
        [EXPECT_DOCUMENT] = EXPECT_NOTHING, [EXPECT_FIRST_ELEMENT] = EXPECT_ELEMENT,
        [EXPECT_ELEMENT] = EXPECT_ELEMENT,  [EXPECT_FIRST_KEY] = EXPECT_VALUE,
        [EXPECT_KEY] = EXPECT_VALUE,        [EXPECT_VALUE] = EXPECT_KEY,
    };
    enum expected expected = json->expected[json->depth];
    require(expected != EXPECT_NOTHING, "the document is complete");
    require(is_string || after[expected] != EXPECT_VALUE, "a key must be a string");
    json->expected[json->depth] = after[expected];
    if (expected == EXPECT_VALUE) {
        put_char(json, ':');
        put_space(json, ' ');
        return;
    }
    if (expected == EXPECT_ELEMENT || expected == EXPECT_KEY) {
        put_char(json, ',');
        put_space(json, '\n');
    }
    put_indent(json);
}

static void end_item(struct json *json)
{
    if (json->depth == 0)
        put_space(json, '\n');
}

static void write_literal(struct json *json, const char *text, size_t length)
{
    begin_item(json, false);
    fwrite_unlocked(text, 1, length, json->stream);
    end_item(json);
}

static void begin_container(struct json *json, char bracket, enum expected first)
{
    require(json->depth < MAX_DEPTH, "nested too deeply");
    begin_item(json, false);
    json->expected[++json->depth] = first;
    put_char(json, bracket);
    put_space(json, '\n');
}

static void end_container(struct json *json, char bracket, enum expected first, enum expected later)
{
    enum expected expected = json->expected[json->depth];
    require(expected == first || expected == later, "an end does not match its beginning");
    json->depth--;
    put_space(json, '\n');
    put_indent(json);
    put_char(json, bracket);
    end_item(json);
}

void json_begin_object(struct json *json)
{
    begin_container(json, '{', EXPECT_FIRST_KEY);
}

void json_end_object(struct json *json)
{
    end_container(json, '}', EXPECT_FIRST_KEY, EXPECT_KEY);
}

void json_begin_array(struct json *json)
{
    begin_container(json, '[', EXPECT_FIRST_ELEMENT);
}

void json_end_array(struct json *json)
{
    end_container(json, ']', EXPECT_FIRST_ELEMENT, EXPECT_ELEMENT);
}

static void put_escape(struct json *json, gunichar character)
{
    static const char special[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    const char *found = character < 0x80 ? strchr(special, (int)character) : NULL;
    if (found)
        fprintf(json->stream, "\\%c", letters[found - special]);
    else if (character <= 0xffff)
        fprintf(json->stream, "\\u%04X", character);
    else /* a surrogate pair */
        fprintf(json->stream, "\\u%04X\\u%04X", 0xd800 + ((character - 0x10000) >> 10),
                0xdc00 + (character & 0x3ff));
}

/* `text` is valid UTF-8. */
static void put_escaped(struct json *json, const char *text)
{
    const char *plain = text;
    while (*text) {
        if (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\') {
            text++;
            continue;
        }
        gunichar character = g_utf8_get_char(text);
        const char *next = g_utf8_next_char(text);
        if (character < 0x80 || character_is_hidden(character)) {
            fwrite_unlocked(plain, 1, (size_t)(text - plain), json->stream);
            put_escape(json, character);
            plain = next;
        }
        text = next;
    }
    fwrite_unlocked(plain, 1, (size_t)(text - plain), json->stream);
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
    begin_item(json, true);
    put_char(json, '"');
    put_escaped(json, repaired ?: text);
    put_char(json, '"');
    end_item(json);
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
    write_literal(json, start, (size_t)(end - start));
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
    write_literal(json, text, strlen(text));
}

void json_bool(struct json *json, bool value)
{
    const char *text = value ? "true" : "false";
    write_literal(json, text, strlen(text));
}

void json_null(struct json *json)
{
    write_literal(json, "null", strlen("null"));
}

void json_put_string(struct json *json, const char *key, const char *text)
{
    json_key(json, key);
    json_string(json, text);
}

void json_put_taken(struct json *json, const char *key, char *text)
{
    json_put_string(json, key, text);
    g_free(text);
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
