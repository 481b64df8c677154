/* Value types, the table of keys, and the parser and formatter that the table drives.
 *
 * A new setting is a member in settings.h and a line in SETTINGS_KEYS. Parsing, formatting, merging
 * and suggestions follow from that.
 */
#include "common/settings/settings.h"

#include "common/format/region.h"
#include "common/format/requests.h"
#include "common/settings/name_filter.h"
#include "common/settings/spelling.h"
#include "common/settings/syntax.h"

#include <signal.h>
#include <stdio.h>

static const char *switch_parse(const char *text, void *value)
{
    static const char *const WORDS[] = {"off", "on", "0", "1", "false", "true", "no", "yes"};
    for (size_t i = 0; i < sizeof WORDS / sizeof *WORDS; i++) {
        if (spelling_is(text, strlen(text), WORDS[i])) {
            *(bool *)value = i % 2 == 1;
            return NULL;
        }
    }
    return "it is a switch; write on or off";
}

static void switch_format(const void *value, char text[QUANTITY_TEXT_BYTES])
{
    snprintf(text, QUANTITY_TEXT_BYTES, "%s", *(const bool *)value ? "on" : "off");
}

static const char *choice_parse(const char *text, void *value)
{
    bool is_on = false;
    if (spelling_is(text, strlen(text), "auto"))
        *(enum choice *)value = CHOICE_AUTO;
    else if (switch_parse(text, &is_on) == NULL)
        *(enum choice *)value = is_on ? CHOICE_ON : CHOICE_OFF;
    else
        return "it is a switch; write auto, on or off";
    return NULL;
}

static void choice_format(const void *value, char text[QUANTITY_TEXT_BYTES])
{
    static const char *const WORDS[] = {
        [CHOICE_OFF] = "off", [CHOICE_AUTO] = "auto", [CHOICE_ON] = "on"};
    snprintf(text, QUANTITY_TEXT_BYTES, "%s", WORDS[*(const enum choice *)value]);
}

static const char *totals_parse(const char *text, void *value)
{
    bool is_only = spelling_is(text, strlen(text), "only");
    bool is_on = false;
    *(bool *)value = is_only;
    if (is_only || (!switch_parse(text, &is_on) && is_on))
        return NULL;
    return "totals are always kept; write only to keep nothing else, or on";
}

static void totals_format(const void *value, char text[QUANTITY_TEXT_BYTES])
{
    snprintf(text, QUANTITY_TEXT_BYTES, "%s", *(const bool *)value ? "only" : "on");
}

static const char *clock_parse(const char *text, void *value)
{
    *(bool *)value = spelling_is(text, strlen(text), "monotonic");
    return *(bool *)value || spelling_is(text, strlen(text), "auto")
               ? NULL
               : "it is not a choice of clock; write auto or monotonic";
}

static void clock_format(const void *value, char text[QUANTITY_TEXT_BYTES])
{
    snprintf(text, QUANTITY_TEXT_BYTES, "%s", *(const bool *)value ? "monotonic" : "auto");
}

static bool is_off(const char *text)
{
    bool is_on = true;
    return !switch_parse(text, &is_on) && !is_on;
}

static const char *duration_parse(const char *text, void *value)
{
    return quantity_parse_duration(text, value);
}

static void duration_format(const void *value, char text[QUANTITY_TEXT_BYTES])
{
    quantity_format_duration(*(const uint64_t *)value, text);
}

static const char *rate_parse(const char *text, void *value)
{
    _Static_assert(SETTINGS_MAX_RATE_HZ == 10000, "the message states the limit");
    uint64_t rate_hz = 0;
    const char *problem = quantity_parse_rate(text, &rate_hz);
    if (rate_hz > SETTINGS_MAX_RATE_HZ)
        return "sampling that fast would swamp the program; write at most 10000";
    *(uint32_t *)value = (uint32_t)rate_hz;
    return problem;
}

static void rate_format(const void *value, char text[QUANTITY_TEXT_BYTES])
{
    snprintf(text, QUANTITY_TEXT_BYTES, "%u", *(const uint32_t *)value);
}

static const char *region_size_parse(const char *text, void *value)
{
    _Static_assert(REGION_MIN_BYTES >> 20 == 1 && REGION_MAX_BYTES >> 30 == 2,
                   "the message states the limits");
    uint64_t *size_bytes = value;
    const char *problem = quantity_parse_size(text, size_bytes);
    if (!problem && (*size_bytes < REGION_MIN_BYTES || *size_bytes > REGION_MAX_BYTES))
        return "it is out of range; write a size from 1M to 2G, with its unit";
    return problem;
}

static const char *heap_interval_parse(const char *text, void *value)
{
    uint64_t *size_bytes = value;
    const char *problem = quantity_parse_size(text, size_bytes);
    if (!problem && (*size_bytes < 16 || *size_bytes > 64 << 20))
        return "it is out of range; write a size from 16 bytes to 64M";
    return problem;
}

static void size_format(const void *value, char text[QUANTITY_TEXT_BYTES])
{
    quantity_format_size(*(const uint64_t *)value, text);
}

static int digit_value(char digit)
{
    int letter = (digit | 0x20) - 'a';
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return letter >= 0 && letter < 6 ? 10 + letter : 16;
}

static const char *mask_parse(const char *text, void *value)
{
    bool is_all = spelling_is(text, strlen(text), "all");
    if (is_all || spelling_is(text, strlen(text), "none")) {
        *(uint32_t *)value = is_all ? UINT32_MAX : 0;
        return NULL;
    }
    int base = spelling_is(text, 2, "0x") ? 16 : spelling_is(text, 2, "0b") ? 2 : 10;
    const char *digits = base == 10 ? text : text + 2;
    const char *at = digits;
    uint64_t mask = 0;
    for (; digit_value(*at) < base && mask <= UINT32_MAX; at++)
        mask = mask * (uint64_t)base + (uint64_t)digit_value(*at);
    *(uint32_t *)value = (uint32_t)mask;
    if (at == digits || *at != '\0' || mask > UINT32_MAX)
        return "it is not a mask of 32 bits; write all, none, or a number such as 0x5";
    return NULL;
}

static void mask_format(const void *value, char text[QUANTITY_TEXT_BYTES])
{
    uint32_t mask = *(const uint32_t *)value;
    snprintf(text, QUANTITY_TEXT_BYTES, mask == UINT32_MAX ? "all" : "0x%x", mask);
}

/* A number below NSIG, or NSIG. */
static int signal_digits_read(const char *text)
{
    int number = 0;
    const char *at = text;
    for (; *at >= '0' && *at <= '9' && number < NSIG; at++)
        number = number * 10 + (*at - '0');
    return at > text && *at == '\0' && number < NSIG ? number : NSIG;
}

/* What follows RTMIN or RTMAX. NSIG if it is anything but nothing, or `sign` and a number. */
static int signal_step_read(const char *text, char sign)
{
    text += blank_span(text);
    if (*text == '\0')
        return 0;
    return *text == sign ? signal_digits_read(text + 1 + blank_span(text + 1)) : NSIG;
}

/* Outside 1 to SIGRTMAX if `text` names no signal. */
static int signal_read(const char *text)
{
    if (spelling_is(text, 3, "SIG"))
        text += 3;
    if (spelling_is(text, 5, "RTMIN"))
        return SIGRTMIN + signal_step_read(text + 5, '+');
    if (spelling_is(text, 5, "RTMAX")) {
        int number = SIGRTMAX - signal_step_read(text + 5, '-');
        return number >= SIGRTMIN ? number : NSIG;
    }
    if (spelling_is(text, strlen(text), "IO")) /* the C library knows it as POLL */
        return SIGIO;
    for (int number = 1; number < SIGRTMIN; number++)
        if (sigabbrev_np(number) && spelling_is(text, strlen(text), sigabbrev_np(number)))
            return number;
    return signal_digits_read(text);
}

/* The others cannot be caught, report faults, end or stop programs, or belong to the C library. */
static bool signal_is_spare(int number)
{
    static const int SPARE[] = {SIGURG,  SIGPROF,  SIGVTALRM, SIGALRM, SIGUSR1,
                                SIGUSR2, SIGWINCH, SIGIO,     SIGPWR,  SIGSTKFLT};
    for (size_t i = 0; i < sizeof SPARE / sizeof *SPARE; i++)
        if (number == SPARE[i])
            return true;
    return number >= SIGRTMIN;
}

static const char *signal_parse(const char *text, void *value)
{
    int number = signal_read(text);
    if (number < 1 || number > SIGRTMAX)
        return "it is not a signal; write one such as URG, USR2 or RTMIN+3";
    if (!signal_is_spare(number))
        return "the system needs that signal; choose a spare one such as URG, USR2 or RTMIN+3";
    *(int *)value = number;
    return NULL;
}

static void signal_format(const void *value, char text[QUANTITY_TEXT_BYTES])
{
    int number = *(const int *)value;
    if (number >= SIGRTMIN)
        snprintf(text, QUANTITY_TEXT_BYTES, "RTMIN+%d", number - SIGRTMIN);
    else
        snprintf(text, QUANTITY_TEXT_BYTES, "%s", sigabbrev_np(number));
}

static const char *optional_signal_parse(const char *text, void *value)
{
    *(int *)value = 0;
    return is_off(text) ? NULL : signal_parse(text, value);
}

static void optional_signal_format(const void *value, char text[QUANTITY_TEXT_BYTES])
{
    if (*(const int *)value != 0)
        signal_format(value, text);
    else
        switch_format(&(bool){false}, text);
}

static const char *optional_duration_parse(const char *text, void *value)
{
    *(uint64_t *)value = 0;
    return is_off(text) ? NULL : duration_parse(text, value);
}

static const char *period_parse(const char *text, void *value)
{
    const char *problem = optional_duration_parse(text, value);
    uint64_t period_ns = *(uint64_t *)value;
    return !problem && period_ns != 0 && period_ns < 1000000
               ? "it is too short; write at least 1ms, or off"
               : problem;
}

static void optional_duration_format(const void *value, char text[QUANTITY_TEXT_BYTES])
{
    if (*(const uint64_t *)value != 0)
        duration_format(value, text);
    else
        switch_format(&(bool){false}, text);
}

static const char *throttle_parse(const char *text, void *value)
{
    uint64_t rate_hz = 0;
    bool is_none = spelling_is(text, strlen(text), "off");
    if (!is_none && (quantity_parse_rate(text, &rate_hz) || rate_hz == 0 || rate_hz > 100000000))
        return "write a whole number a second, from 1/s to 100000000/s, or off for no limit";
    *(uint32_t *)value = (uint32_t)rate_hz;
    return NULL;
}

static void throttle_format(const void *value, char text[QUANTITY_TEXT_BYTES])
{
    if (*(const uint32_t *)value != 0)
        snprintf(text, QUANTITY_TEXT_BYTES, "%u/s", *(const uint32_t *)value);
    else
        switch_format(&(bool){false}, text);
}

static const char *disk_parse(const char *text, void *value)
{
    uint64_t *size_bytes = value;
    *size_bytes = 0;
    const char *problem = is_off(text) ? NULL : quantity_parse_size(text, size_bytes);
    if (!problem && *size_bytes != 0 && *size_bytes < 64 << 10)
        return "no snapshot is that small; write at least 64K, with its unit, or off";
    return problem;
}

static const char *filter_parse(const char *text, void *value)
{
    memset(value, 0, SETTINGS_NAME_BYTES);
    memcpy(value, text, strnlen(text, SETTINGS_NAME_BYTES - 1));
    return name_filter_check(value);
}

const struct value_type SETTINGS_SWITCH = {sizeof(bool), switch_parse, switch_format};
static const struct value_type TOTALS = {sizeof(bool), totals_parse, totals_format};
static const struct value_type CLOCK = {sizeof(bool), clock_parse, clock_format};
static const struct value_type DURATION = {sizeof(uint64_t), duration_parse, duration_format};
static const struct value_type RATE = {sizeof(uint32_t), rate_parse, rate_format};
static const struct value_type REGION_SIZE = {sizeof(uint64_t), region_size_parse, size_format};
static const struct value_type HEAP_INTERVAL = {sizeof(uint64_t), heap_interval_parse, size_format};
static const struct value_type MASK = {sizeof(uint32_t), mask_parse, mask_format};
static const struct value_type CHOICE = {sizeof(enum choice), choice_parse, choice_format};
static const struct value_type SIGNAL = {sizeof(int), signal_parse, signal_format};
static const struct value_type OPTIONAL_SIGNAL = {sizeof(int), optional_signal_parse,
                                                  optional_signal_format};
static const struct value_type BUDGET = {sizeof(uint64_t), optional_duration_parse,
                                         duration_format};
static const struct value_type PERIOD = {sizeof(uint64_t), period_parse, optional_duration_format};
static const struct value_type THROTTLE = {sizeof(uint32_t), throttle_parse, throttle_format};
static const struct value_type DISK = {sizeof(uint64_t), disk_parse, size_format};
static const struct value_type FILTER = {SETTINGS_NAME_BYTES, filter_parse, NULL};

#define OF_PROCESS(member) offsetof(struct settings, member), 0
#define OF_NAME(member, field) offsetof(struct rule_values, member), field

const struct settings_key SETTINGS_KEYS[] = {
    {"rate", &RATE, OF_PROCESS(rate_hz)},
    {"wall", &CHOICE, OF_PROCESS(wall)},
    {"crashes", &SETTINGS_SWITCH, OF_PROCESS(crashes)},
    {"size", &REGION_SIZE, OF_PROCESS(size_bytes)},
    {"signal", &SIGNAL, OF_PROCESS(signal)},
    {"service", &CHOICE, OF_PROCESS(service)},
    {"clock", &CLOCK, OF_PROCESS(avoids_counter)},
    {"totals", &TOTALS, OF_PROCESS(totals_only)},
    {"paused", &SETTINGS_SWITCH, OF_PROCESS(paused)},
    {"sample_threads", &FILTER, OF_PROCESS(sample_threads)},
    {"marker_threads", &FILTER, OF_PROCESS(marker_threads)},
    {"groups", &MASK, OF_PROCESS(groups)},
    {"usage", &PERIOD, OF_PROCESS(usage_ns)},
    {"heap", &SETTINGS_SWITCH, OF_PROCESS(heap)},
    {"heap_interval", &HEAP_INTERVAL, OF_PROCESS(heap_interval_bytes)},
    {"snapshot_signal", &OPTIONAL_SIGNAL, OF_PROCESS(snapshot.signal)},
    {"snapshot_at_exit", &SETTINGS_SWITCH, OF_PROCESS(snapshot.at_exit)},
    {"snapshot_before", &DURATION, OF_PROCESS(snapshot.before_ns)},
    {"snapshot_after", &DURATION, OF_PROCESS(snapshot.after_ns)},
    {"snapshot_interval", &DURATION, OF_PROCESS(snapshot.interval_ns)},
    {"snapshot_disk", &DISK, OF_PROCESS(snapshot.disk_bytes)},
    {"enabled", &SETTINGS_SWITCH, OF_NAME(enabled, RULE_ENABLED)},
    {"threshold", &DURATION, OF_NAME(threshold_ns, RULE_THRESHOLD)},
    {"histogram", &SETTINGS_SWITCH, OF_NAME(histogram, RULE_HISTOGRAM)},
    {"budget", &BUDGET, OF_NAME(budget_ns, RULE_BUDGET)},
    {"throttle", &THROTTLE, OF_NAME(throttle_hz, RULE_THROTTLE)},
    {"stack", &SETTINGS_SWITCH, OF_NAME(stack, RULE_STACK)},
    {"period", &PERIOD, OF_NAME(period_ns, RULE_PERIOD)},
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
