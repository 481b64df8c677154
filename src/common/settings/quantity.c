#include "common/settings/quantity.h"

#include "common/settings/spelling.h"

#include <inttypes.h>
#include <stdio.h>

#define SECOND_NS UINT64_C(1000000000)

enum {
    MAX_DIGITS = 19 /* what a uint64_t always holds */
};

/* Tables run from the smallest unit to the largest, and end with a scale of 0. */
struct unit {
    uint64_t scale;
    const char *names[7]; /* the first is the one to write */
};

static const struct unit DURATION_UNITS[] = {
    {1, {"ns", "nsec", "nanosecond", "nanoseconds"}},
    {1000, {"us", "\u00b5s", "\u03bcs", "usec", "microsecond", "microseconds"}},
    {1000000, {"ms", "msec", "millisecond", "milliseconds"}},
    {SECOND_NS, {"s", "sec", "secs", "second", "seconds"}},
    {60 * SECOND_NS, {"min", "m", "mins", "minute", "minutes"}},
    {3600 * SECOND_NS, {"h", "hr", "hour", "hours"}},
    {86400 * SECOND_NS, {"d", "day", "days"}},
    {0},
};

static const struct unit SIZE_UNITS[] = {
    {1, {"", "B", "byte", "bytes"}},
    {UINT64_C(1) << 10, {"K", "KB", "KiB", "Ki"}},
    {UINT64_C(1) << 20, {"M", "MB", "MiB", "Mi"}},
    {UINT64_C(1) << 30, {"G", "GB", "GiB", "Gi"}},
    {UINT64_C(1) << 40, {"T", "TB", "TiB", "Ti"}},
    {0},
};

static const struct unit RATE_UNITS[] = {
    {1, {"", "Hz", "/s", "/ s", "/sec", "/second"}},
    {1000, {"kHz", "k", "k/s"}},
    {0},
};

static const struct unit FRAME_UNITS[] = {
    {1, {"", "frame", "frames"}},
    {0},
};

/* digits / divisor, and what was written after it. */
struct number {
    uint64_t digits;
    uint64_t divisor;
    const char *unit;
    size_t unit_length;
};

static bool number_read(const char *text, struct number *number)
{
    *number = (struct number){.divisor = 1};
    int digit_count = 0;
    bool has_point = false;
    for (text += blank_span(text);; text++) {
        if (*text == '.' && !has_point) {
            has_point = true;
            continue;
        }
        if (*text < '0' || *text > '9')
            break;
        if (++digit_count > MAX_DIGITS)
            return false;
        number->digits = number->digits * 10 + (uint64_t)(*text - '0');
        number->divisor *= has_point ? 10 : 1;
    }
    number->unit = text + blank_span(text);
    number->unit_length = blank_trim(number->unit, strlen(number->unit));
    return digit_count > 0;
}

/* 0 if the number's unit is not in the table. */
static uint64_t number_unit_scale(const struct number *number, const struct unit *units)
{
    for (; units->scale; units++)
        for (const char *const *name = units->names; *name; name++)
            if (spelling_is(number->unit, number->unit_length, *name))
                return units->scale;
    return 0;
}

/* Rounds up, so that only zero gives zero. */
static const char *number_multiply(const struct number *number, uint64_t scale, uint64_t *value)
{
    unsigned __int128 product =
        ((unsigned __int128)number->digits * scale + number->divisor - 1) / number->divisor;
    if (product > INT64_MAX)
        return "it is too large; write a smaller number";
    *value = (uint64_t)product;
    return NULL;
}

const char *quantity_parse_duration(const char *text, uint64_t *duration_ns)
{
    static const char NOT_A_DURATION[] =
        "it is not a duration; write a number and ns, us, ms, s, min or h, as in 1.5ms";
    struct number number;
    if (!number_read(text, &number))
        return NOT_A_DURATION;
    if (number.unit_length == 0 && number.digits != 0)
        return "a duration needs a unit; add ns, us, ms, s, min or h, as in 1.5ms";
    uint64_t scale = number.unit_length == 0 ? 1 : number_unit_scale(&number, DURATION_UNITS);
    return scale ? number_multiply(&number, scale, duration_ns) : NOT_A_DURATION;
}

const char *quantity_parse_size(const char *text, uint64_t *size_bytes)
{
    struct number number;
    uint64_t scale = number_read(text, &number) ? number_unit_scale(&number, SIZE_UNITS) : 0;
    if (scale == 0 || (scale == 1 && number.divisor != 1))
        return "it is not a size; write a number and K, M or G, as in 32M";
    return number_multiply(&number, scale, size_bytes);
}

const char *quantity_parse_rate(const char *text, uint64_t *rate_hz)
{
    text += blank_span(text);
    if (spelling_is(text, blank_trim(text, strlen(text)), "off"))
        text = "0";
    struct number number;
    uint64_t scale = number_read(text, &number) ? number_unit_scale(&number, RATE_UNITS) : 0;
    if (scale == 0)
        return "it is not a rate; write 1000, 1kHz or off";
    /* This also refuses 1.000, which much of the world writes for a thousand. */
    if (number.divisor > scale)
        return "a rate is a whole number of hertz; write it without a point, as in 1000";
    return number_multiply(&number, scale, rate_hz);
}

const char *quantity_parse_frames(const char *text, uint64_t *frames)
{
    struct number number;
    if (!number_read(text, &number) || number_unit_scale(&number, FRAME_UNITS) == 0 ||
        number.divisor != 1)
        return "it is not a count of frames; write a whole number, as in 64";
    return number_multiply(&number, 1, frames);
}

static void quantity_format(uint64_t value, const struct unit *units, char *text)
{
    while (value != 0 && units[1].scale != 0 && value % units[1].scale == 0)
        units++;
    snprintf(text, QUANTITY_TEXT_BYTES, "%" PRIu64 "%s", value / units->scale, units->names[0]);
}

void quantity_format_duration(uint64_t duration_ns, char text[QUANTITY_TEXT_BYTES])
{
    quantity_format(duration_ns, DURATION_UNITS, text);
}

void quantity_format_size(uint64_t size_bytes, char text[QUANTITY_TEXT_BYTES])
{
    quantity_format(size_bytes, SIZE_UNITS, text);
}
