/* Overloads, lambdas and closures have names of their own, and other functions keep plain ones. */
#include "fixture.h"

static void assert_chains(const struct module_identity *module, const char *const *chains)
{
    struct span text = section_span(module->path, ".text");
    for (; *chains; chains++) {
        if (!has_chain(module, text, *chains))
            fail_msg("%s has no %s", module->path, *chains);
    }
}

#define ASSERT_CHAINS(module, ...) assert_chains(module, (const char *const[]){__VA_ARGS__, NULL})

static void test_symbols_tell_overloads_apart(void **state G_GNUC_UNUSED)
{
    struct module_identity module = subject_copy("overloads_gcc", "app");
    shell("strip --strip-debug app");
    ASSERT_CHAINS(&module, "encode(int)", "encode(char const*)", "Row::get()", "Row::get() const",
                  "Row::alone", "generic<int>", "lambdas::{lambda(int)#3}::operator()", "hidden");
}

static void test_inlined_overloads_are_told_apart(void **state G_GNUC_UNUSED)
{
    static const char *const subjects[] = {"overloads_gcc", "overloads_clang"};
    for (size_t i = 0; i < G_N_ELEMENTS(subjects); i++) {
        struct module_identity module = subject_copy(subjects[i], subjects[i]);
        ASSERT_CHAINS(&module, "encode(int)", "encode(char const*)", "Row::put(int)",
                      "main;Row::put(Row const&)", "hidden(long)",
                      "main;hidden(Row const*, double)", "Row::alone", "generic<int>");
    }
}

static void test_inlined_lambdas_are_numbered(void **state G_GNUC_UNUSED)
{
    struct module_identity gcc = subject_copy("overloads_gcc", "gcc");
    ASSERT_CHAINS(&gcc, "lambdas;lambdas::{lambda#1}::operator()",
                  "lambdas;lambdas::{lambda#2}::operator()",
                  "lambdas::{lambda(int)#3}::operator()");
    struct resolved_address first = resolve_found(&gcc, symbol_span("gcc", "lambdas").start);
    assert_string_equal(first.levels[1].function, "lambdas::{lambda#2}::operator()");

    struct module_identity clang = subject_copy("overloads_clang", "clang");
    ASSERT_CHAINS(&clang, "lambdas;lambdas::$_0::operator()", "lambdas;lambdas::$_1::operator()");
}

static void test_rust_closures_are_numbered(void **state G_GNUC_UNUSED)
{
    require_program("rustc");
    shell("rustc -g -o app '%s'", RUST_SUBJECT);
    struct module_identity module = identify("app");
    ASSERT_CHAINS(&module, "closures::main::{{closure}}", "closures::main::{{closure}}#1",
                  "closures::main::{{closure}}#1::{{closure}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SYMBOLS_TEST(test_symbols_tell_overloads_apart),
        SYMBOLS_TEST(test_inlined_overloads_are_told_apart),
        SYMBOLS_TEST(test_inlined_lambdas_are_numbered),
        SYMBOLS_TEST(test_rust_closures_are_numbered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
