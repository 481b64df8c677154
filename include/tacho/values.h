/* The values that markers and zones carry. Include <tacho.h> instead.
 *
 * The macros take plain C and C++ values. The functions here serve text that has a length, and
 * tacho_mark(), whose types are not known to the compiler.
 */
#ifndef TACHO_VALUES_H
#define TACHO_VALUES_H

#include <tacho/macros.h>

/* A moment. Zeroed, it stands for "now" or "not given". */
typedef struct tacho_time {
    uint64_t bits_;
} tacho_time;

/* The moment at which CLOCK_MONOTONIC, which is also std::chrono::steady_clock, read `ns`. */
TACHO_INLINE_ tacho_time tacho_time_from_monotonic(uint64_t ns)
{
    tacho_time moment = {ns | UINT64_C(1) << 63};
    return moment;
}

#ifndef TACHO_DISABLE
/* Works whether or not anything is recording. Safe in a signal handler. */
TACHO_API tacho_time tacho_now(void);
#else
TACHO_INLINE_ tacho_time tacho_now(void)
{
    return tacho_time_from_monotonic(0);
}
#endif

typedef enum tacho_value_kind {
    TACHO_VALUE_NULL,
    TACHO_VALUE_INT,
    TACHO_VALUE_UINT,
    TACHO_VALUE_BOOL,
    TACHO_VALUE_DOUBLE,
    TACHO_VALUE_POINTER,
    TACHO_VALUE_TIME,
    TACHO_VALUE_DURATION,
    TACHO_VALUE_TEXT,
    TACHO_VALUE_TEXT16
} tacho_value_kind;

typedef struct tacho_value {
    uint64_t head_; /* bytes of text << 8 | tacho_value_kind */
    union {
        uint64_t bits_;
        double real_;
        const void *text_;
    };
} tacho_value;

TACHO_INLINE_ tacho_value tacho_value_(uint64_t head, uint64_t bits)
{
    tacho_value value = {head, {bits}};
    return value;
}

TACHO_INLINE_ tacho_value tacho_null(void)
{
    return tacho_value_(TACHO_VALUE_NULL, 0);
}

TACHO_INLINE_ tacho_value tacho_int(int64_t number)
{
    return tacho_value_(TACHO_VALUE_INT, TACHO_CAST_(uint64_t, number));
}

TACHO_INLINE_ tacho_value tacho_uint(uint64_t number)
{
    return tacho_value_(TACHO_VALUE_UINT, number);
}

TACHO_INLINE_ tacho_value tacho_bool(bool truth)
{
    return tacho_value_(TACHO_VALUE_BOOL, truth);
}

TACHO_INLINE_ tacho_value tacho_double(double number)
{
    tacho_value value = tacho_value_(TACHO_VALUE_DOUBLE, 0);
    value.real_ = number;
    return value;
}

TACHO_INLINE_ tacho_value tacho_pointer(const volatile void *pointer)
{
    uint64_t address;
    __builtin_memcpy(&address, &pointer, sizeof address);
    return tacho_value_(TACHO_VALUE_POINTER, address);
}

TACHO_INLINE_ tacho_value tacho_moment(tacho_time moment)
{
    return tacho_value_(moment.bits_ ? TACHO_VALUE_TIME : TACHO_VALUE_NULL, moment.bits_);
}

TACHO_INLINE_ tacho_value tacho_duration(int64_t ns)
{
    return tacho_value_(TACHO_VALUE_DURATION, TACHO_CAST_(uint64_t, ns));
}

TACHO_INLINE_ tacho_value tacho_bytes_(tacho_value_kind kind, const void *text, uint64_t bytes)
{
    tacho_value value = tacho_value_(text ? bytes << 8 | kind : 0, 0);
    value.text_ = text;
    return value;
}

/* Text is copied when the marker is made. NULL is recorded as null. */
TACHO_INLINE_ tacho_value tacho_text_n(const char *text, size_t bytes)
{
    return tacho_bytes_(TACHO_VALUE_TEXT, text, bytes);
}

TACHO_INLINE_ tacho_value tacho_text(const char *text)
{
    return tacho_text_n(text, text ? __builtin_strlen(text) : 0);
}

#ifdef __cplusplus
typedef char16_t tacho_char16;
#else
typedef uint_least16_t tacho_char16;
#endif

TACHO_INLINE_ tacho_value tacho_text16_n(const tacho_char16 *text, size_t units)
{
    return tacho_bytes_(TACHO_VALUE_TEXT16, text, units * sizeof *text);
}

TACHO_INLINE_ tacho_value tacho_text16(const tacho_char16 *text)
{
    size_t units = 0;
    while (text && text[units])
        units++;
    return tacho_text16_n(text, units);
}

#endif
