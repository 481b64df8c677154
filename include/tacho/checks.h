/* Turns the macros' arguments into values, and refuses those that do not suit their field. Nothing
 * here is for direct use. */
#ifndef TACHO_CHECKS_H
#define TACHO_CHECKS_H

#include <tacho/marker_types.h>
#include <tacho/values.h>

/* Converts as an assignment to the field's type would. */
TACHO_INLINE_ tacho_value tacho_integer_(int type, uint64_t bits)
{
    int spare_bits = 64 - (8 << ((type + 3) & 3));
    if (type == TACHO_FIELD_BOOL)
        return tacho_bool(bits != 0);
    if (type == TACHO_FIELD_DURATION)
        return tacho_value_(TACHO_VALUE_DURATION, bits);
    if (type >= TACHO_FIELD_U8)
        return tacho_uint(bits << spare_bits >> spare_bits);
    return tacho_int(TACHO_CAST_(int64_t, bits << spare_bits) >> spare_bits);
}

#define TACHO_TAKES_INTEGER_(type) \
    (((type) >= TACHO_FIELD_I8 && (type) <= TACHO_FIELD_BOOL) || (type) == TACHO_FIELD_DURATION)
#define TACHO_TAKES_VALUE_(type) ((type) == TACHO_FIELD_ANY || (type) >= TACHO_FIELD_TEXT)
#define TACHO_WRONG_VALUE_ "this value does not suit the type of its field"

#define TACHO_CHECK_COUNT_(...)                                                                    \
    TACHO_ASSERT_(TACHO_JOIN_(TACHO_FIRST_(__VA_ARGS__), _values_) == TACHO_COUNT_(__VA_ARGS__) && \
                      TACHO_COUNT_(__VA_ARGS__) <= 16,                                             \
                  "give one value for each field of the marker type, and at most 16")

#ifdef __cplusplus
#include <tacho/checks_cxx.h>
#else

/* Each of these is a constant, and none evaluates x. */
#define TACHO_IS_(x, type) __builtin_types_compatible_p(__typeof__((void)0, (x)), type)
#define TACHO_IS_STRING_(x, unit) \
    (TACHO_IS_(x, __typeof__(unit) *) || TACHO_IS_(x, const __typeof__(unit) *))
#define TACHO_IS_INTEGER_(x) (__builtin_classify_type(x) >= 1 && __builtin_classify_type(x) <= 4)
#define TACHO_IS_POINTER_(x) (__builtin_classify_type(x) == 5)
#define TACHO_IS_REAL_(x) (__builtin_classify_type(x) == 8)
/* Only a null pointer constant takes on the type of the other branch. */
#define TACHO_IS_NULL_(x) \
    TACHO_IS_(1 ? __builtin_choose_expr(TACHO_IS_(x, void *), (x), (void *)1) : (int *)1, int *)

#define TACHO_AS_INTEGER_(type, x) (TACHO_TAKES_INTEGER_(type) && TACHO_IS_INTEGER_(x))
#define TACHO_AS_DOUBLE_(type, x) \
    ((type) == TACHO_FIELD_DOUBLE && (TACHO_IS_INTEGER_(x) || TACHO_IS_REAL_(x)))
#define TACHO_AS_POINTER_(type, x) ((type) == TACHO_FIELD_POINTER && TACHO_IS_POINTER_(x))
#define TACHO_AS_TIME_(type, x) ((type) == TACHO_FIELD_TIME && TACHO_IS_(x, tacho_time))
#define TACHO_AS_TEXT_(type, x) ((type) == TACHO_FIELD_TEXT && TACHO_IS_STRING_(x, char))
#define TACHO_AS_TEXT16_(type, x) \
    ((type) == TACHO_FIELD_TEXT16 && TACHO_IS_STRING_(x, tacho_char16))
#define TACHO_AS_VALUE_(type, x) (TACHO_TAKES_VALUE_(type) && TACHO_IS_(x, tacho_value))

#define TACHO_SUITS_(type, x)                                                                 \
    (TACHO_AS_INTEGER_(type, x) || TACHO_AS_DOUBLE_(type, x) || TACHO_AS_POINTER_(type, x) || \
     TACHO_AS_TIME_(type, x) || TACHO_AS_TEXT_(type, x) || TACHO_AS_TEXT16_(type, x) ||       \
     TACHO_AS_VALUE_(type, x) || TACHO_IS_NULL_(x))

/* A branch that is not chosen must still compile, so it gets a stand-in for x. */
/* clang-format off */
#define TACHO_IF_(test, x, stand_in) __builtin_choose_expr(test, (x), stand_in)
#define TACHO_CONVERT_(type, x)                                                       \
    __builtin_choose_expr(TACHO_AS_INTEGER_(type, x),                                 \
        tacho_integer_(type, (uint64_t)TACHO_IF_(TACHO_IS_INTEGER_(x), x, 0)),        \
    __builtin_choose_expr(TACHO_AS_DOUBLE_(type, x),                                  \
        tacho_double((double)TACHO_IF_(TACHO_AS_DOUBLE_(type, x), x, 0)),             \
    __builtin_choose_expr(TACHO_AS_POINTER_(type, x),                                 \
        tacho_value_(TACHO_VALUE_POINTER, (uintptr_t)TACHO_IF_(TACHO_IS_POINTER_(x), x, 0)), \
    __builtin_choose_expr(TACHO_AS_TIME_(type, x),                                    \
        tacho_moment(TACHO_IF_(TACHO_IS_(x, tacho_time), x, tacho_now())),            \
    __builtin_choose_expr(TACHO_AS_TEXT_(type, x),                                    \
        tacho_text(TACHO_IF_(TACHO_IS_STRING_(x, char), x, NULL)),                    \
    __builtin_choose_expr(TACHO_AS_TEXT16_(type, x),                                  \
        tacho_text16(TACHO_IF_(TACHO_IS_STRING_(x, tacho_char16), x, NULL)),          \
    TACHO_IF_(TACHO_IS_(x, tacho_value), x, tacho_null())))))))
/* clang-format on */

#define TACHO_CHECK_ONE_(variable, n, x) \
    __extension__ _Static_assert(TACHO_SUITS_(TACHO_TYPE_AT_(variable, n), x), TACHO_WRONG_VALUE_);
#define TACHO_VALUE_ONE_(variable, n, x) TACHO_CONVERT_(TACHO_TYPE_AT_(variable, n), x),

/* Each takes a type and its values. The array lasts through the call that it is given to. */
#define TACHO_CHECK_(...) TACHO_EACH_(TACHO_CHECK_ONE_, __VA_ARGS__) TACHO_CHECK_COUNT_(__VA_ARGS__)
#define TACHO_VALUES_(...) \
    (__extension__(const tacho_value[]){TACHO_EACH_(TACHO_VALUE_ONE_, __VA_ARGS__)})

#endif
#endif
