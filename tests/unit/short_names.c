/* However long a name is, the function's own part of it can be seen. */
#include "tool/util/short_names.h"
#include "tool/util/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define STRING "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"

static void assert_short(const char *text, size_t columns, const char *expected)
{
    g_autofree char *shorter = names_shorten(text, columns);
    assert_string_equal(shorter, expected);
}

static void long_template_arguments_fold(G_GNUC_UNUSED void **state)
{
    assert_short("std::map<" STRING ", int>::find", SIZE_MAX, "std::map<…>::find");
    assert_short("max<int>", SIZE_MAX, "max<int>");
    assert_short("put(" STRING " const&) const", SIZE_MAX,
                 "put(std::__cxx11::basic_string<…> const&) const");
    assert_short("std::operator<< <" STRING " >", SIZE_MAX, "std::operator<< <…>");
    assert_short("Set<&Key::operator>, " STRING " >::operator->", SIZE_MAX, "Set<…>::operator->");
    assert_short("Map::operator[]<" STRING " >", SIZE_MAX, "Map::operator[]<…>");
    assert_short("std::operator==<" STRING " >", SIZE_MAX, "std::operator==<…>");
    assert_short("std::operator+<" STRING " >", SIZE_MAX, "std::operator+<…>");
    assert_short("pick<((1)>(2)), " STRING " >", SIZE_MAX, "pick<…>");
    assert_short("core::ptr::drop_in_place<fn(u8) -> alloc::string::String>", SIZE_MAX,
                 "core::ptr::drop_in_place<…>");
    assert_short("<alloc::vec::Vec<alloc::string::String, Global> as core::ops::Drop>::drop",
                 SIZE_MAX, "<alloc::vec::Vec<…> as core::ops::Drop>::drop");
}

static void other_text_stays(G_GNUC_UNUSED void **state)
{
    static const char *const TEXTS[] = {"", "├ table_get (table.c:40) < serve < main",
                                        "open<never, closed, and long enough to fold",
                                        "runtime.(*mheap).alloc", "a > b) :: c"};
    for (size_t i = 0; i < G_N_ELEMENTS(TEXTS); i++)
        assert_short(TEXTS[i], SIZE_MAX, TEXTS[i]);
}

static void qualifiers_give_way_to_the_method(G_GNUC_UNUSED void **state)
{
    const char *name = "rocksdb::(anonymous namespace)::table::Reader<long>::seek(Slice const&)";
    assert_short(name, 45, "…::table::Reader<long>::seek(Slice const&)");
    assert_short(name, 36, "…::Reader<long>::seek(Slice const&)");
    assert_short(name, 12, "…::seek(…)");
    assert_short("server::Pool::start::{lambda#2}::operator()", 10,
                 "…::start::{lambda#2}::operator()");
    assert_short("<app::Parser as core::iter::Iterator>::next (a.rs:3)", 20, "…::next (a.rs:3)");
    assert_short("<core::str::Split<P> as core::iter::Iterator>::next", 30,
                 "<…::Split<P> as …>::next");
}

static void parameters_are_found(G_GNUC_UNUSED void **state)
{
    static const char *const NAMES[][2] = {{"encode", "(void (*)(int))"},
                                           {"Row::get", "() const &"},
                                           {"Less::operator()", "(int)"},
                                           {"Less::operator()", ""},
                                           {"f(int)::{lambda(int)#1}::operator()", ""},
                                           {"call<void (int) const>", ""},
                                           {"(anonymous namespace)::run", ""}};
    for (size_t i = 0; i < G_N_ELEMENTS(NAMES); i++) {
        g_autofree char *name = g_strconcat(NAMES[i][0], NAMES[i][1], NULL);
        assert_int_equal(name_length_before_parameters(name), strlen(NAMES[i][0]));
    }
}

static void any_text_stays_valid_and_grows_no_wider(G_GNUC_UNUSED void **state)
{
    static const char *const PIECES[] = {"<",  ">",        "(", ")",  "::", " ",
                                         "->", "operator", "é", "ab", "{",  "}"};
    g_autoptr(GRand) random = g_rand_new_with_seed(18);
    for (int round = 0; round < 5000; round++) {
        g_autoptr(GString) text = g_string_new(NULL);
        for (int left = g_rand_int_range(random, 0, 40); left > 0; left--)
            g_string_append(text, PIECES[g_rand_int_range(random, 0, G_N_ELEMENTS(PIECES))]);
        g_autofree char *shorter = names_shorten(text->str, g_rand_int_range(random, 0, 60));
        assert_true(g_utf8_validate(shorter, -1, NULL));
        assert_in_range(text_width(shorter), 0, text_width(text->str));
        assert_in_range(name_length_before_parameters(text->str), 0, text->len);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_template_arguments_fold),
        cmocka_unit_test(other_text_stays),
        cmocka_unit_test(qualifiers_give_way_to_the_method),
        cmocka_unit_test(parameters_are_found),
        cmocka_unit_test(any_text_stays_valid_and_grows_no_wider),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
