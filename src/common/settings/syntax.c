/* Splits text into items, reads the files that file= names, and walks the items of both. */
#include "common/settings/syntax.h"
#include "common/settings/spelling.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SETTINGS_FILE_BYTES = 65536
};

void line_add(struct line *line, const char *format, ...)
{
    size_t room = line->length < line->capacity ? line->capacity - line->length : 0;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(room ? line->text + line->length : NULL, room, format, arguments);
    va_end(arguments);
    line->length += (size_t)length;
}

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

enum {
    MAPPED_BYTES = SETTINGS_FILE_BYTES + 2
};

static const char *text_read(int descriptor, char *text)
{
    _Static_assert(SETTINGS_FILE_BYTES == 64 << 10, "the message states the limit");
    struct stat status;
    if (fstat(descriptor, &status) == 0 && !S_ISREG(status.st_mode))
        return "it is not a regular file";
    ssize_t size = read(descriptor, text, SETTINGS_FILE_BYTES + 1);
    if (size < 0)
        return strerrordesc_np(errno);
    if (size > SETTINGS_FILE_BYTES)
        return "the file is larger than the limit, 64 KiB";
    return strlen(text) < (size_t)size ? "the file has NUL bytes; save it as UTF-8" : NULL;
}

static void settings_file_free(char *text)
{
    munmap(text, MAPPED_BYTES);
}

/* Returns NULL and sets *text, or a clause that says what is wrong. */
static const char *settings_file_read(const char *path, char **text)
{
    *text = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (*text == MAP_FAILED)
        return strerrordesc_np(errno);
    /* Opening a pipe that nobody writes to must not hold up the host. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    const char *problem = descriptor >= 0 ? text_read(descriptor, *text) : strerrordesc_np(errno);
    if (descriptor >= 0)
        close(descriptor);
    if (problem)
        settings_file_free(*text);
    return problem;
}

enum {
    QUOTED_SOURCE_BYTES = 80
};

/* Each gives the same keys, so that one undoes the other. */
static const struct {
    const char *name;
    const char *settings;
} PRESETS[] = {
    {"default", "rate=100,usage=1s"},
    {"profile", "rate=1000,usage=100ms"},
};

struct walk {
    settings_visitor *visit;
    void *state;
    const char *path; /* of the file being read, or NULL */
    struct line message;
};

static bool is_word(const char *typed, const char *word)
{
    return spelling_is(typed, strlen(typed), word);
}

static const char *preset_find(const char *name)
{
    for (size_t i = 0; i < sizeof PRESETS / sizeof *PRESETS; i++)
        if (is_word(name, PRESETS[i].name))
            return PRESETS[i].settings;
    return NULL;
}

static size_t line_number(const char *text, const char *at)
{
    size_t number = 1;
    for (; text < at; text++)
        number += *text == '\n' || (*text == '\r' && text[1] != '\n');
    return number;
}

static bool refuse(struct walk *walk, const char *text, const struct settings_item *item,
                   const char *problem)
{
    bool is_long = item->source_length > QUOTED_SOURCE_BYTES;
    line_add(&walk->message, "bad setting '%.*s%s'",
             is_long ? QUOTED_SOURCE_BYTES : (int)item->source_length, item->source,
             is_long ? "..." : "");
    if (walk->path)
        line_add(&walk->message, " in line %zu of %s", line_number(text, item->source), walk->path);
    line_add(&walk->message, ": %s", problem);
    return false;
}

/* NOLINTBEGIN(misc-no-recursion): a file names no file, and a preset names neither. */
static bool text_walk(struct walk *walk, const char *text);

static bool file_walk(struct walk *walk, const char *text, const struct settings_item *item)
{
    char *content;
    const char *problem =
        walk->path ? "one file cannot name another" : settings_file_read(item->value, &content);
    if (problem)
        return refuse(walk, text, item, problem);
    walk->path = item->value;
    bool is_walked = text_walk(walk, content);
    walk->path = NULL;
    settings_file_free(content);
    return is_walked;
}

static bool item_walk(struct walk *walk, const char *text, const struct settings_item *item)
{
    if (settings_item_is(item, "file"))
        return file_walk(walk, text, item);

    bool is_preset = settings_item_is(item, "preset");
    const char *preset = preset_find(is_preset ? item->value : item->key);
    if (preset && (is_preset || settings_item_is_bare(item)))
        return text_walk(walk, preset);
    if (is_preset)
        return refuse(walk, text, item, "there is no such preset; write default or profile");

    char problem[SETTINGS_ERROR_BYTES];
    return walk->visit(walk->state, item, &(struct line){problem, sizeof problem, 0}) ||
           refuse(walk, text, item, problem);
}

static bool text_walk(struct walk *walk, const char *text)
{
    for (const char *at = settings_item_find(text); *at; at = settings_item_find(at)) {
        struct settings_item item;
        const char *problem = settings_item_read(&at, &item);
        if (problem ? !refuse(walk, text, &item, problem) : !item_walk(walk, text, &item))
            return false;
    }
    return true;
}
/* NOLINTEND(misc-no-recursion) */

bool settings_walk(const char *text, settings_visitor *visit, void *state,
                   char error[SETTINGS_ERROR_BYTES])
{
    error[0] = '\0';
    struct walk walk = {visit, state, NULL, {error, SETTINGS_ERROR_BYTES, 0}};
    return text_walk(&walk, text);
}

static bool partner_find(const char *text, const struct settings_item *item,
                         struct settings_item *partner)
{
    while (settings_item_next(&text, partner))
        if (strcmp(partner->key, item->key) == 0 && is_word(partner->name, item->name))
            return true;
    return false;
}

void settings_describe_change(const char *before, const char *after, struct line *line)
{
    size_t start = line->length;
    struct settings_item item;
    struct settings_item partner;
    for (const char *at = after; settings_item_next(&at, &item);) {
        bool was_given = partner_find(before, &item, &partner);
        if (!item.has_value || (was_given && strcmp(item.value, partner.value) == 0))
            continue;
        line_add(line, "%s%.*s", line->length > start ? ", " : "", (int)item.source_length,
                 item.source);
        if (was_given)
            line_add(line, " (was %s)", partner.value);
    }
    for (const char *at = before; settings_item_next(&at, &item);)
        if (item.has_value && !partner_find(after, &item, &partner))
            line_add(line, "%s%s%s%s=default (was %s)", line->length > start ? ", " : "", item.name,
                     item.has_name ? "." : "", item.key, item.value);
}
