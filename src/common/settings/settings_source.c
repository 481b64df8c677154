#include "common/settings/settings_source.h"

#include "common/settings/settings_file.h"
#include "common/settings/spelling.h"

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
