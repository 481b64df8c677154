/* The C++ half of tacho/checks.h. It knows strings and durations by their members, so that it need
 * not include their headers. */
#ifndef TACHO_CHECKS_CXX_H
#define TACHO_CHECKS_CXX_H

#include <tacho/stacks.h>

extern "C++" {
#include <type_traits>

namespace tacho_detail
{

template <class T, class Unit, class = void> constexpr bool is_view = false;
template <class T, class Unit>
constexpr bool is_view<T, Unit, std::void_t<decltype(&*T().data() + T().size())>> =
    std::is_convertible_v<decltype(T().data()), const Unit *>;

template <class T, class = void> constexpr bool is_duration = false;
template <class T>
constexpr bool is_duration<T, std::void_t<typename T::period, decltype(T().count())>> = true;

template <class T, class = void> constexpr bool is_steady_time = false;
template <class T> constexpr bool is_steady_time<T, std::enable_if_t<T::clock::is_steady>> = true;

template <class T> int64_t nanoseconds(const T &duration)
{
    return static_cast<int64_t>(static_cast<long double>(duration.count()) * T::period::num *
                                1000000000 / T::period::den);
}

template <class Unit, class T>
constexpr bool is_text = std::is_convertible_v<T, const Unit *> || is_view<T, Unit>;

/* An empty view may have no data, and is still not null. */
template <class Unit, class T>
inline __attribute__((always_inline)) tacho_value convert_text(tacho_value_kind kind, const T &x)
{
    if constexpr (!std::is_convertible_v<T, const Unit *>)
        return tacho_bytes_(kind, x.size() ? static_cast<const void *>(x.data()) : "",
                            x.size() * sizeof(Unit));
    else if constexpr (std::is_same_v<Unit, char>)
        return tacho_text(x);
    else
        return tacho_text16(x);
}

template <int type, class Given>
inline __attribute__((always_inline)) tacho_value convert([[maybe_unused]] const Given &x)
{
    using T = std::decay_t<const Given>;
    constexpr bool is_integer = std::is_integral_v<T> || std::is_enum_v<T>;

    if constexpr (std::is_null_pointer_v<T>)
        return tacho_null();
    else if constexpr (TACHO_TAKES_INTEGER_(type) && is_integer)
        return tacho_integer_(type, static_cast<uint64_t>(x));
    else if constexpr (type == TACHO_FIELD_DOUBLE && std::is_arithmetic_v<T>)
        return tacho_double(static_cast<double>(x));
    else if constexpr (type == TACHO_FIELD_POINTER && std::is_pointer_v<T>)
        return tacho_value_(TACHO_VALUE_POINTER, reinterpret_cast<uintptr_t>(x));
    else if constexpr (type == TACHO_FIELD_TIME && std::is_same_v<T, tacho_time>)
        return tacho_moment(x);
    else if constexpr (type == TACHO_FIELD_TIME && is_steady_time<T>)
        return tacho_moment(
            tacho_time_from_monotonic(static_cast<uint64_t>(nanoseconds(x.time_since_epoch()))));
    else if constexpr (type == TACHO_FIELD_DURATION && is_duration<T>)
        return tacho_duration(nanoseconds(x));
    else if constexpr (type == TACHO_FIELD_TEXT && is_text<char, T>)
        return convert_text<char>(TACHO_VALUE_TEXT, x);
    else if constexpr (type == TACHO_FIELD_TEXT16 && is_text<char16_t, T>)
        return convert_text<char16_t>(TACHO_VALUE_TEXT16, x);
    else if constexpr (TACHO_TAKES_VALUE_(type) && std::is_same_v<T, tacho_value>)
        return x;
    else
        static_assert(sizeof(T) == 0, TACHO_WRONG_VALUE_);
}

template <size_t count> struct values {
    tacho_value items[count ? count : 1];

    const tacho_value *get() const
    {
        return items;
    }
};

template <class T> constexpr bool is_taken(T *)
{
    return std::is_same_v<T, tacho_stack *>;
}

} // namespace tacho_detail
}

#define TACHO_VALUE_ONE_(variable, n, x) tacho_detail::convert<TACHO_TYPE_AT_(variable, n)>(x),
#define TACHO_CHECK_(...) TACHO_CHECK_COUNT_(__VA_ARGS__)
#define TACHO_VALUES_(...)                                                                         \
    (tacho_detail::values<TACHO_COUNT_(__VA_ARGS__)>{{TACHO_EACH_(TACHO_VALUE_ONE_, __VA_ARGS__)}} \
         .get())

#endif
