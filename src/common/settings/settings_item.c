#include "common/settings/settings_item.h"

#include "common/settings/spelling.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define LINE_ENDS "\r\n"
#define SEPARATORS "," LINE_ENDS

_Static_assert(SETTINGS_NAME_BYTES == 128 && SETTINGS_PATH_BYTES == 1024,
               "the message states the limits");
static const char TOO_LONG[] =
    "it is too long; a name or a value has at most 127 bytes, and file= 1023";

const char *settings_item_find(const char *text)
{
    for (;;) {
        text += blank_span(text);
        if (*text == ',')
            text++;
        else if (*text == '#')
            text += strcspn(text, LINE_ENDS);
        else if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
            text += strlen(BYTE_ORDER_MARK);
        else
            return text;
    }
}

static bool is_quote(char character)
{
    return character == '"' || character == '\'';
}

static size_t line_blank_span(const char *text)
{
    size_t span = 0;
    for (size_t blanks = blank_span(text); span < blanks && !strchr(LINE_ENDS, text[span]);)
        span++;
    return span;
}

static bool part_copy(char *part, size_t capacity, const char *start, const char *end)
{
    size_t length = blank_trim(start, (size_t)(end - start));
    size_t leading = length > 0 ? blank_span(start) : 0;
    start += leading;
    length -= leading;
    if (length >= capacity)
        return false;
    *(char *)mempcpy(part, start, length) = '\0';
    return true;
}

/* Copies from the quote at *text to its partner, and steps over that. */
static const char *part_unquote(char *part, size_t capacity, const char **text)
{
    const char *at = *text;
    char quote = *at++;
    size_t length = 0;
    for (; *at != quote; at++) {
        if (*at == '\\' && (at[1] == '\\' || is_quote(at[1])))
            at++;
        if (*at == '\0' || strchr(LINE_ENDS, *at))
            return "its quote is never closed; close it on the same line";
        if (length + 1 == capacity)
            return TOO_LONG;
        part[length++] = *at;
    }
    part[length] = '\0';
    *text = at + 1 + line_blank_span(at + 1);
    return NULL;
}

static const char *name_read(const char **text, struct settings_item *item)
{
    const char *start = *text;
    if (is_quote(*start)) {
        item->has_name = true;
        const char *problem = part_unquote(item->name, sizeof item->name, text);
        if (!problem && *(*text)++ != '.')
            return "only a name goes in quotes; write \"NAME\".key=value";
        return problem;
    }
    const char *dot = memrchr(start, '.', strcspn(start, "=" SEPARATORS));
    if (!dot)
        return NULL;
    item->has_name = true;
    *text = dot + 1;
    return part_copy(item->name, sizeof item->name, start, dot) ? NULL : TOO_LONG;
}

/* Copies up to the first of `stops`, and steps to it. */
static const char *part_read(char *part, size_t capacity, const char **text, const char *stops)
{
    const char *start = *text;
    *text += strcspn(start, stops);
    return part_copy(part, capacity, start, *text) ? NULL : TOO_LONG;
}

static const char *value_read(const char **text, struct settings_item *item)
{
    item->has_value = true;
    size_t capacity = settings_item_is(item, "file") ? SETTINGS_PATH_BYTES : SETTINGS_NAME_BYTES;
    *text += line_blank_span(*text);
    if (is_quote(**text))
        return part_unquote(item->value, capacity, text);
    const char *problem = part_read(item->value, capacity, text, "#" SEPARATORS);
    if (!problem && strpbrk(item->value, "=;"))
        return "settings are separated by commas; write them as in rate=100,size=32M";
    return problem;
}

const char *settings_item_read(const char **text, struct settings_item *item)
{
    *item = (struct settings_item){.source = *text};
    const char *problem = name_read(text, item);
    if (!problem)
        problem = part_read(item->key, sizeof item->key, text, "=#" SEPARATORS);
    if (!problem && **text == '=') {
        ++*text;
        problem = value_read(text, item);
    }
    size_t length = problem ? strcspn(item->source, SEPARATORS) : (size_t)(*text - item->source);
    item->source_length = blank_trim(item->source, length);
    return problem;
}

bool settings_item_next(const char **text, struct settings_item *item)
{
    *text = settings_item_find(*text);
    return **text != '\0' && !settings_item_read(text, item);
}

bool settings_item_is(const struct settings_item *item, const char *key)
{
    return !item->has_name && item->has_value && spelling_is(item->key, strlen(item->key), key);
}
