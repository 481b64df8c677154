/* The names of C++ exception types, which come from a crashed process and cannot be trusted. */
#include "tool/symbols/names.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void a_type_is_demangled(void **state)
{
    (void)state;
    g_autofree char *name = name_from_type("St13runtime_error");
    assert_string_equal(name, "std::runtime_error");
    assert_null(name_from_type("?"));
}

/* Each level is A<T, T> of the one before, so 200 bytes stand for gigabytes. */
static void a_type_that_expands_is_cut(void **state)
{
    (void)state;
    static const char LEVELS[] = "0123456789ABCDEFGHIJKLMNOPQRS";
    g_autoptr(GString) mangled = g_string_new("1AI");
    for (const char *level = LEVELS; *level; level++)
        g_string_append(mangled, "S_I");
    g_string_append(mangled, "iiE");
    for (const char *level = LEVELS; *level; level++)
        g_string_append_printf(mangled, "S%c_E", *level);

    g_autofree char *name = name_from_type(mangled->str);
    assert_true(g_str_has_prefix(name, "A<A<A<"));
    assert_in_range(strlen(name), NAME_MAX_BYTES, 2 * NAME_MAX_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_type_is_demangled),
        cmocka_unit_test(a_type_that_expands_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
