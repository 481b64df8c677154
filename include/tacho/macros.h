/* Preprocessor plumbing for the other headers. Nothing here is for direct use. */
#ifndef TACHO_MACROS_H
#define TACHO_MACROS_H

#include <tacho/base.h>

#define TACHO_INLINE_ static inline __attribute__((always_inline, unused))

#define TACHO_OPENED_(...) __VA_ARGS__
#define TACHO_CALL_(macro, ...) macro(__VA_ARGS__)
#define TACHO_FIRST_(...) TACHO_FIRST_OF_(__VA_ARGS__, ~)
#define TACHO_FIRST_OF_(first, ...) first

/* TACHO_COUNT_(x, a, b) is 2, and TACHO_EACH_(m, x, a, b) is m(x, 2, a) m(x, 1, b). */
/* clang-format off */
#define TACHO_COUNT_(...) \
    TACHO_PICK_(__VA_ARGS__, 20, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)
#define TACHO_PICK_(x, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, count, ...) count
#define TACHO_EACH_(m, ...) TACHO_JOIN_(TACHO_EACH_, TACHO_COUNT_(__VA_ARGS__))(m, __VA_ARGS__)
#define TACHO_EACH_0(m, x)
#define TACHO_EACH_1(m, x, a) m(x, 1, a)
#define TACHO_EACH_2(m, x, a, ...) m(x, 2, a) TACHO_EACH_1(m, x, __VA_ARGS__)
#define TACHO_EACH_3(m, x, a, ...) m(x, 3, a) TACHO_EACH_2(m, x, __VA_ARGS__)
#define TACHO_EACH_4(m, x, a, ...) m(x, 4, a) TACHO_EACH_3(m, x, __VA_ARGS__)
#define TACHO_EACH_5(m, x, a, ...) m(x, 5, a) TACHO_EACH_4(m, x, __VA_ARGS__)
#define TACHO_EACH_6(m, x, a, ...) m(x, 6, a) TACHO_EACH_5(m, x, __VA_ARGS__)
#define TACHO_EACH_7(m, x, a, ...) m(x, 7, a) TACHO_EACH_6(m, x, __VA_ARGS__)
#define TACHO_EACH_8(m, x, a, ...) m(x, 8, a) TACHO_EACH_7(m, x, __VA_ARGS__)
#define TACHO_EACH_9(m, x, a, ...) m(x, 9, a) TACHO_EACH_8(m, x, __VA_ARGS__)
#define TACHO_EACH_10(m, x, a, ...) m(x, 10, a) TACHO_EACH_9(m, x, __VA_ARGS__)
#define TACHO_EACH_11(m, x, a, ...) m(x, 11, a) TACHO_EACH_10(m, x, __VA_ARGS__)
#define TACHO_EACH_12(m, x, a, ...) m(x, 12, a) TACHO_EACH_11(m, x, __VA_ARGS__)
#define TACHO_EACH_13(m, x, a, ...) m(x, 13, a) TACHO_EACH_12(m, x, __VA_ARGS__)
#define TACHO_EACH_14(m, x, a, ...) m(x, 14, a) TACHO_EACH_13(m, x, __VA_ARGS__)
#define TACHO_EACH_15(m, x, a, ...) m(x, 15, a) TACHO_EACH_14(m, x, __VA_ARGS__)
#define TACHO_EACH_16(m, x, a, ...) m(x, 16, a) TACHO_EACH_15(m, x, __VA_ARGS__)
#define TACHO_EACH_17(m, x, a, ...) m(x, 17, a) TACHO_EACH_16(m, x, __VA_ARGS__)
#define TACHO_EACH_18(m, x, a, ...) m(x, 18, a) TACHO_EACH_17(m, x, __VA_ARGS__)
#define TACHO_EACH_19(m, x, a, ...) m(x, 19, a) TACHO_EACH_18(m, x, __VA_ARGS__)
#define TACHO_EACH_20(m, x, a, ...) m(x, 20, a) TACHO_EACH_19(m, x, __VA_ARGS__)
/* clang-format on */

/* Settings are written `.member = value`. C++ wants such initialisers in order and C++17 has none,
 * so they become assignments. TACHO_ASSIGN_ leaves a comma for the expression that follows it. */
#define TACHO_ASSIGN_(...) TACHO_EACH_(TACHO_ASSIGN_ONE_, __VA_ARGS__)
#define TACHO_ASSIGN_ONE_(object, n, setting) (void)(object setting),

#ifdef __cplusplus
#define TACHO_ASSERT_ static_assert
#define TACHO_CAST_(type, value) static_cast<type>(value)
#define TACHO_ZEROED_(type, variable) type variable = {}
#define TACHO_CONSTANT_(type, ...)                                  \
    [] {                                                            \
        type tacho_made_ = {};                                      \
        return TACHO_ASSIGN_(tacho_made_, __VA_ARGS__) tacho_made_; \
    }()
#define TACHO_STATIC_ __attribute__((unused)) static constexpr
#else
#define TACHO_ASSERT_ _Static_assert
#define TACHO_CAST_(type, value) ((type)(value))
#define TACHO_ZEROED_(type, variable) type variable = {0}
#define TACHO_CONSTANT_(type, ...) \
    {                              \
        __VA_ARGS__                \
    }
#define TACHO_STATIC_ __attribute__((unused)) static const
#endif

#endif
