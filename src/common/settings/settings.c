/* The table of keys, and the parser and formatter that it drives.
 *
 * A new setting is a member in settings.h and a line in SETTINGS_KEYS. Parsing, formatting, merging
 * and suggestions follow from that.
 */
#include "common/settings/settings.h"

#include "common/format/frame.h"
#include "common/format/region.h"
#include "common/format/requests.h"
#include "common/settings/spelling.h"
#include "common/settings/syntax.h"

#include <signal.h>

#define OF_PROCESS(member) offsetof(struct settings, member), 0
#define OF_NAME(member, field) offsetof(struct rule_values, member), field

const struct settings_key SETTINGS_KEYS[] = {
    {"rate", &SETTINGS_RATE, OF_PROCESS(rate_hz)},
    {"wall", &SETTINGS_CHOICE, OF_PROCESS(wall)},
    {"crashes", &SETTINGS_SWITCH, OF_PROCESS(crashes)},
    {"size", &SETTINGS_REGION_SIZE, OF_PROCESS(size_bytes)},
    {"signal", &SETTINGS_SIGNAL, OF_PROCESS(signal)},
    {"service", &SETTINGS_CHOICE, OF_PROCESS(service)},
    {"clock", &SETTINGS_CLOCK, OF_PROCESS(avoids_counter)},
    {"totals", &SETTINGS_TOTALS, OF_PROCESS(totals_only)},
    {"paused", &SETTINGS_SWITCH, OF_PROCESS(paused)},
    {"sample_threads", &SETTINGS_FILTER, OF_PROCESS(sample_threads)},
    {"marker_threads", &SETTINGS_FILTER, OF_PROCESS(marker_threads)},
    {"groups", &SETTINGS_MASK, OF_PROCESS(groups)},
    {"usage", &SETTINGS_PERIOD, OF_PROCESS(usage_ns)},
    {"heap", &SETTINGS_SWITCH, OF_PROCESS(heap)},
    {"heap_interval", &SETTINGS_HEAP_INTERVAL, OF_PROCESS(heap_interval_bytes)},
    {"snapshot_signal", &SETTINGS_OPTIONAL_SIGNAL, OF_PROCESS(snapshot.signal)},
    {"snapshot_at_exit", &SETTINGS_SWITCH, OF_PROCESS(snapshot.at_exit)},
    {"snapshot_before", &SETTINGS_DURATION, OF_PROCESS(snapshot.before_ns)},
    {"snapshot_after", &SETTINGS_DURATION, OF_PROCESS(snapshot.after_ns)},
    {"snapshot_interval", &SETTINGS_DURATION, OF_PROCESS(snapshot.interval_ns)},
    {"snapshot_disk", &SETTINGS_DISK, OF_PROCESS(snapshot.disk_bytes)},
    {"stack_depth", &SETTINGS_DEPTH, OF_PROCESS(stack_depth)},
    {"enabled", &SETTINGS_SWITCH, OF_NAME(enabled, RULE_ENABLED)},
    {"threshold", &SETTINGS_DURATION, OF_NAME(threshold_ns, RULE_THRESHOLD)},
    {"histogram", &SETTINGS_SWITCH, OF_NAME(histogram, RULE_HISTOGRAM)},
    {"budget", &SETTINGS_BUDGET, OF_NAME(budget_ns, RULE_BUDGET)},
    {"throttle", &SETTINGS_THROTTLE, OF_NAME(throttle_hz, RULE_THROTTLE)},
    {"stack", &SETTINGS_SWITCH, OF_NAME(stack, RULE_STACK)},
    {"period", &SETTINGS_PERIOD, OF_NAME(period_ns, RULE_PERIOD)},
    {0},
};

void settings_init_zeroed(struct settings *settings)
{
    settings->on = true;
    settings->rate_hz = 100;
    settings->size_bytes = SETTINGS_DEFAULT_SIZE_BYTES;
    settings->signal = SIGURG;
    settings->service = CHOICE_AUTO;
    settings->usage_ns = 1000000000;
    settings->wall = CHOICE_AUTO;
    settings->crashes = true;
    settings->heap_interval_bytes = 128 << 10;
    settings->stack_depth = STACK_MAX_FRAMES;
    settings->groups = UINT32_MAX;
    settings->sample_threads[0] = '*';
    settings->marker_threads[0] = '*';
    settings->snapshot = (struct snapshot_settings){
        .before_ns = UINT64_C(10000000000),
        .after_ns = 500000000,
        .interval_ns = UINT64_C(10000000000),
        .disk_bytes = 256 << 20,
    };
}

void settings_init(struct settings *settings)
{
    memset(settings, 0, sizeof *settings);
    settings_init_zeroed(settings);
}

static size_t settings_used_bytes(const struct settings *settings)
{
    return offsetof(struct settings, rules) + settings->rule_count * sizeof *settings->rules;
}

void settings_copy(struct settings *to, const struct settings *from)
{
    memcpy(to, from, settings_used_bytes(from));
}

bool settings_are_same(const struct settings *copy, const struct settings *settings)
{
    return memcmp(copy, settings, settings_used_bytes(settings)) == 0;
}

/* rule_count if there is none. */
static size_t rule_find(const struct settings *settings, const char *name)
{
    size_t length = strlen(name);
    size_t index = 0;
    while (index < settings->rule_count && !spelling_is(name, length, settings->rules[index].name))
        index++;
    return index;
}

/* A rule that has no values left makes room for another. */
static void rule_forget(struct settings *settings, const struct settings_key *key, size_t index)
{
    struct settings_rule *rule = &settings->rules[index];
    memset((char *)&rule->values + key->offset, 0, key->type->size_bytes);
    rule->values.given &= ~key->rule_field;
    if (rule->values.given != 0)
        return;
    memmove(rule, rule + 1, (--settings->rule_count - index) * sizeof *rule);
    memset(&settings->rules[settings->rule_count], 0, sizeof *rule);
}

static const char *rule_apply(struct settings *settings, const struct settings_key *key,
                              const struct settings_item *item)
{
    _Static_assert(SETTINGS_MAX_RULES == 64, "the message states the limit");
    size_t index = rule_find(settings, item->name);
    if (spelling_is(item->value, strlen(item->value), "default")) {
        if (index < settings->rule_count)
            rule_forget(settings, key, index);
        return NULL;
    }
    if (index == SETTINGS_MAX_RULES)
        return "at most 64 names can have settings; name a category, or * for every site";
    struct settings_rule *rule = &settings->rules[index];
    if (index == settings->rule_count) {
        *rule = (struct settings_rule){0};
        memcpy(rule->name, item->name, sizeof rule->name);
        settings->rule_count++;
    }
    rule->values.given |= key->rule_field;
    return key->type->parse(item->value, (char *)&rule->values + key->offset);
}

static const char *key_apply(struct settings *settings, const struct settings_key *key,
                             const struct settings_item *item)
{
    if (settings_item_is_bare(item) && key->offset == offsetof(struct settings, paused))
        return key->type->parse("on", &settings->paused);
    if (!item->has_value)
        return "it has no value; write key=value";
    if (key->rule_field == 0 && item->has_name)
        return "that key is for the whole process; write it without a name and a dot";
    if (key->rule_field == 0)
        return key->type->parse(item->value, (char *)settings + key->offset);
    if (item->name[0] == '\0')
        return "that key is for a site or a category; put NAME. before it, or *. for every site";
    return rule_apply(settings, key, item);
}

static const struct settings_key *key_find(const char *name)
{
    for (const struct settings_key *key = SETTINGS_KEYS; key->name; key++)
        if (spelling_is(name, strlen(name), key->name))
            return key;
    return NULL;
}

static void key_suggest(const struct settings_item *item, struct line *message)
{
    struct spelling spelling = {.typed = item->key};
    for (const struct settings_key *key = SETTINGS_KEYS; key->name; key++)
        spelling_offer(&spelling, key->name);
    static const char *const BARE_WORDS[] = {"on", "off", "default", "profile", NULL};
    static const char *const SOURCES[] = {"file", "preset", NULL};
    for (const char *const *word = item->has_value ? SOURCES : BARE_WORDS; *word; word++)
        if (!item->has_name)
            spelling_offer(&spelling, *word);
    if (spelling.nearest) {
        line_add(message, "there is no such key; did you mean '%s'?", spelling.nearest);
        return;
    }
    line_add(message, "there is no such key; write on, off, or key=value with one of");
    for (const struct settings_key *key = SETTINGS_KEYS; key->name; key++)
        line_add(message, " %s%s%s", key->rule_field ? "NAME." : "", key->name,
                 key[1].name ? "," : "");
}

static bool item_apply(void *state, const struct settings_item *item, struct line *message)
{
    struct settings *settings = state;
    if (settings_item_is_bare(item) && !SETTINGS_SWITCH.parse(item->key, &settings->on))
        return true;
    const struct settings_key *key = key_find(item->key);
    if (!key) {
        key_suggest(item, message);
        return false;
    }
    const char *problem = key_apply(settings, key, item);
    if (problem)
        line_add(message, "%s", problem);
    return !problem;
}

static void text_write(const char *text, struct line *line)
{
    if (!strpbrk(text, BLANKS NO_BREAK_SPACE ",;=#\"'\xef")) {
        line_add(line, "%s", text);
        return;
    }
    line_add(line, "\"");
    for (; *text; text++)
        line_add(line, "%s%c", strchr("\"\\", *text) ? "\\" : "", *text);
    line_add(line, "\"");
}

static void key_write(const struct settings_key *key, const void *values, struct line *line)
{
    const char *value = (const char *)values + key->offset;
    line_add(line, "%s=", key->name);
    if (key->type->format == NULL) {
        text_write(value, line);
        return;
    }
    char text[QUANTITY_TEXT_BYTES];
    key->type->format(value, text);
    line_add(line, "%s", text);
}

static void settings_write(const struct settings *settings, struct line *line)
{
    line_add(line, "%s", settings->on ? "on" : "off");
    for (const struct settings_key *key = SETTINGS_KEYS; key->name; key++) {
        if (key->rule_field == 0) {
            line_add(line, ",");
            key_write(key, settings, line);
        }
    }
    for (size_t i = 0; i < settings->rule_count; i++) {
        const struct settings_rule *rule = &settings->rules[i];
        for (const struct settings_key *key = SETTINGS_KEYS; key->name; key++) {
            if (rule->values.given & key->rule_field) {
                line_add(line, ",");
                text_write(rule->name, line);
                line_add(line, ".");
                key_write(key, &rule->values, line);
            }
        }
    }
}

bool settings_parse(struct settings *settings, const char *text, char error[SETTINGS_ERROR_BYTES])
{
    if (!settings_walk(text, item_apply, settings, error))
        return false;

    struct line measured = {0};
    settings_write(settings, &measured);
    if (measured.length < REGION_SETTINGS_BYTES)
        return true;
    struct line message = {.text = error, .capacity = SETTINGS_ERROR_BYTES};
    line_add(&message, "the settings take %zu bytes and the limit is %d; name categories instead",
             measured.length, REGION_SETTINGS_BYTES - 1);
    return false;
}

const char *settings_change_obstacle(const struct settings *now, const struct settings *next)
{
    if (next->size_bytes != now->size_bytes)
        return "size= cannot change: a region keeps the size that it started with";
    if (next->avoids_counter != now->avoids_counter)
        return "clock= cannot change: a region keeps the clock that it started with";
    return NULL;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): written through `line`. */
size_t settings_format(const struct settings *settings, char *text, size_t capacity)
{
    struct line line = {.text = text, .capacity = capacity};
    settings_write(settings, &line);
    return line.length;
}

static void rule_merge(const struct settings *settings, const char *name, struct rule_values *into)
{
    size_t index = rule_find(settings, name);
    if (index == settings->rule_count)
        return;
    const struct rule_values *from = &settings->rules[index].values;
    for (const struct settings_key *key = SETTINGS_KEYS; key->name; key++)
        if (from->given & key->rule_field)
            memcpy((char *)into + key->offset, (const char *)from + key->offset,
                   key->type->size_bytes);
    into->given |= from->given;
}

struct rule_values settings_for_site(const struct settings *settings, const char *name,
                                     const char *type, const char *category)
{
    struct rule_values values = {.enabled = true};
    rule_merge(settings, "*", &values);
    /* `*.budget` is for what the program has marked, and must not save snapshots of more. */
    if (strcmp(type, REQUEST_TYPE) == 0)
        values.budget_ns = 0;
    rule_merge(settings, category, &values);
    rule_merge(settings, type, &values);
    rule_merge(settings, name, &values);
    return values;
}
