/* A parser and a formatter for each kind of value. */
#include "common/settings/values.h"

#include "common/format/frame.h"
#include "common/format/region.h"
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

static const char *depth_parse(const char *text, void *value)
{
    _Static_assert(STACK_MAX_FRAMES == 1024, "the message states the limit");
    uint64_t frames = 0;
    const char *problem = quantity_parse_frames(text, &frames);
    if (!problem && (frames < 1 || frames > STACK_MAX_FRAMES))
        return "it is out of range; write a depth from 1 to 1024 frames";
    *(uint32_t *)value = (uint32_t)frames;
    return problem;
}

static void count_format(const void *value, char text[QUANTITY_TEXT_BYTES])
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
const struct value_type SETTINGS_TOTALS = {sizeof(bool), totals_parse, totals_format};
const struct value_type SETTINGS_CLOCK = {sizeof(bool), clock_parse, clock_format};
const struct value_type SETTINGS_DURATION = {sizeof(uint64_t), duration_parse, duration_format};
const struct value_type SETTINGS_RATE = {sizeof(uint32_t), rate_parse, count_format};
const struct value_type SETTINGS_DEPTH = {sizeof(uint32_t), depth_parse, count_format};
const struct value_type SETTINGS_REGION_SIZE = {sizeof(uint64_t), region_size_parse, size_format};
const struct value_type SETTINGS_HEAP_INTERVAL = {sizeof(uint64_t), heap_interval_parse,
                                                  size_format};
const struct value_type SETTINGS_MASK = {sizeof(uint32_t), mask_parse, mask_format};
const struct value_type SETTINGS_CHOICE = {sizeof(enum choice), choice_parse, choice_format};
const struct value_type SETTINGS_SIGNAL = {sizeof(int), signal_parse, signal_format};
const struct value_type SETTINGS_OPTIONAL_SIGNAL = {sizeof(int), optional_signal_parse,
                                                    optional_signal_format};
const struct value_type SETTINGS_BUDGET = {sizeof(uint64_t), optional_duration_parse,
                                           duration_format};
const struct value_type SETTINGS_PERIOD = {sizeof(uint64_t), period_parse,
                                           optional_duration_format};
const struct value_type SETTINGS_THROTTLE = {sizeof(uint32_t), throttle_parse, throttle_format};
const struct value_type SETTINGS_DISK = {sizeof(uint64_t), disk_parse, size_format};
const struct value_type SETTINGS_FILTER = {SETTINGS_NAME_BYTES, filter_parse, NULL};
