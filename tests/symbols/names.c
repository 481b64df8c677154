/* Functions get the names that their authors know, and never a neighbour's. */
#include "fixture.h"

#include "tool/symbols/names.h"

#include <stdlib.h>
#include <string.h>

static void assert_name(const struct module_identity *module, const char *symbol, const char *name)
{
    struct span span = symbol_span(module->path, symbol);
    struct resolved_address answer = resolve_found(module, span.start + span.size_bytes - 1);
    assert_true(answer.named);
    assert_string_equal(answer.levels[0].function, name);
    assert_int_equal(answer.function_start, span.start);
    assert_int_equal(answer.function_bytes, span.size_bytes);
}

static void test_clones_aliases_and_rust(void **state G_GNUC_UNUSED)
{
    struct module_identity module = subject_copy("c_gcc", "app");
    assert_name(&module, "exported.cold", "exported");
    assert_name(&module, "work.constprop.0.isra.0", "work");
    assert_name(&module, "main.partition", "main.partition");
    assert_name(&module, "__GI___lib_fetch", "fetch");
    assert_name(&module, "__GI___lib_fetch.part.0", "fetch");
    assert_name(&module, "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write");
    assert_name(&module, "_ZN3app4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.llvm.42",
                "app::main::{{closure}}");
    assert_name(&module, "_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar");
}

static void test_libc_has_public_names(void **state G_GNUC_UNUSED)
{
    static const char *const names[] = {"read", "malloc", "free",  "open",
                                        "puts", "printf", "fopen", "pthread_mutex_lock"};
    struct module_identity libc = identify(libc_path());
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        assert_name(&libc, names[i], names[i]);
}

static void test_cxx_names_are_qualified(void **state G_GNUC_UNUSED)
{
    static const char *const subjects[] = {"cxx_gcc", "cxx_gcc_lto", "cxx_clang"};
    for (size_t i = 0; i < G_N_ELEMENTS(subjects); i++) {
        struct module_identity module = subject_copy(subjects[i], subjects[i]);
        assert_true(has_chain(&module, section_span(module.path, ".text"),
                              "shop::checkout;shop::checkout*::operator();shop::Cart<int>::add;"
                              "shop::(anonymous namespace)::Till::ring"));
    }
}

static void test_long_symbols_are_demangled_and_cut(void **state G_GNUC_UNUSED)
{
    g_autofree char *word = g_strnfill(2000, 'a');
    g_autofree char *symbol = g_strdup_printf("_ZN2000%s3runEv", word);
    g_autofree char *name = name_from_symbol(symbol);
    assert_string_equal(name + strlen(word), "::run");

    /* Each template argument holds the one before it twice. */
    g_autoptr(GString) doubling = g_string_new("_Z1fI1AIiE");
    for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
        g_string_append_printf(doubling, "S0_IS%c_S%c_E", *digit, *digit);
    g_autofree char *cut = name_from_symbol(g_string_append(doubling, "Evv")->str);
    assert_in_range(strlen(cut), NAME_MAX_BYTES, 2 * NAME_MAX_BYTES);
}

static void test_stripped_functions_are_grouped(void **state G_GNUC_UNUSED)
{
    struct module_identity module = subject_copy("c_gcc", "app");
    struct span private = symbol_span("app", "private");
    shell("strip app");
    assert_name(&module, "exported", "exported");
    for (uint64_t i = 0; i < private.size_bytes; i++) {
        struct resolved_address answer = resolve_found(&module, private.start + i);
        assert_unnamed(&answer, "app", private.start);
        assert_int_equal(answer.function_bytes, private.size_bytes);
    }
    uint64_t data = section_span("app", ".data").start + 1;
    struct resolved_address answer = resolve_found(&module, data);
    assert_unnamed(&answer, "app", data);
}

static void test_functions_with_exception_tables_are_grouped(void **state G_GNUC_UNUSED)
{
    struct module_identity module = subject_copy("cxx_gcc", "app");
    struct span main = symbol_span("app", "main");
    shell("strip app");
    struct resolved_address answer = resolve_found(&module, main.start + main.size_bytes - 1);
    assert_unnamed(&answer, "app", main.start);
}

static void test_dropped_code_lends_nothing(void **state G_GNUC_UNUSED)
{
    struct module_identity module = subject_copy("c_dropped_code", "app");
    struct span text = section_span("app", ".text");
    assert_true(has_chain(&module, text, "exported;middle;inner"));
    assert_false(has_chain(&module, text, "*dropped*"));
    struct span private = symbol_span("app", "private");
    for (uint64_t i = 0; i < private.size_bytes; i++)
        assert_in_range(resolve_found(&module, private.start + i).levels[0].line, 42, 45);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SYMBOLS_TEST(test_clones_aliases_and_rust),
        SYMBOLS_TEST(test_libc_has_public_names),
        SYMBOLS_TEST(test_cxx_names_are_qualified),
        SYMBOLS_TEST(test_long_symbols_are_demangled_and_cut),
        SYMBOLS_TEST(test_stripped_functions_are_grouped),
        SYMBOLS_TEST(test_functions_with_exception_tables_are_grouped),
        SYMBOLS_TEST(test_dropped_code_lends_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
