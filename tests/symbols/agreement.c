/* Inlined frames, files and lines agree with llvm-symbolizer at thousands of addresses. */
#include "fixture.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_ADDRESSES = 5000
};

static void assert_place(const struct resolved_level *level, const char *place, uint64_t address)
{
    g_autofree char *name = g_path_get_basename(level->file ? level->file : "??");
    g_autofree char *ours = g_strdup_printf("%s:%u:", name, level->line);
    g_autofree char *theirs = g_path_get_basename(place);
    if (!g_str_has_prefix(theirs, ours))
        fail_msg("0x%" PRIx64 " is at %s, not %s", address, place, ours);
}

/* `report` has two lines for each level, innermost first: a function and its place. */
static void assert_levels(const struct resolved_address *answer, const char *report,
                          uint64_t address, bool same_names)
{
    g_auto(GStrv) lines = g_strsplit(report, "\n", -1);
    if (g_strv_length(lines) != 2 * answer->level_count)
        fail_msg("0x%" PRIx64 " has %zu levels, not\n%s", address, answer->level_count, report);
    for (size_t i = 0; i < answer->level_count; i++) {
        const struct resolved_level *level = &answer->levels[answer->level_count - 1 - i];
        assert_place(level, lines[2 * i + 1], address);
        /* Theirs are unqualified. Templates are spelt differently by compiler and demangler. */
        g_autofree char *name = g_strndup(lines[2 * i], strcspn(lines[2 * i], "< "));
        if (same_names && i + 1 < answer->level_count && !strstr(level->function, name))
            fail_msg("0x%" PRIx64 " is in %s, not %s", address, name, level->function);
    }
}

static void assert_agreement(const struct module_identity *module, bool same_names)
{
    require_program("llvm-symbolizer");
    struct span text = section_span(module->path, ".text");
    uint64_t step = text.size_bytes / MAX_ADDRESSES + 1;
    const char *output = shell("seq %" PRIu64 " %" PRIu64 " %" PRIu64
                               " | llvm-symbolizer --functions=short --obj='%s'",
                               text.start, step, text.start + text.size_bytes - 1, module->path);
    g_auto(GStrv) reports = g_strsplit(output, "\n\n", -1);
    size_t inlined = 0;
    for (size_t i = 0; reports[i]; i++) {
        uint64_t address = text.start + i * step;
        struct resolved_address answer = resolve_found(module, address);
        /* Start-up code and padding have no DWARF of their own. */
        if (g_str_has_prefix(reports[i], "??\n") && answer.level_count == 1)
            continue;
        assert_levels(&answer, reports[i], address, same_names);
        inlined += answer.level_count > 1;
    }
    assert_true(inlined > 10);
}

static void test_compilers_and_dwarf_versions(void **state G_GNUC_UNUSED)
{
    static const char *const subjects[] = {"c_gcc",           "c_dwarf4_fixed", "c_no_build_id",
                                           "c_clang",         "cxx_gcc",        "cxx_clang",
                                           "cxx_clang_dwarf4"};
    for (size_t i = 0; i < G_N_ELEMENTS(subjects); i++) {
        print_message("%s\n", subjects[i]);
        struct module_identity module = subject_copy(subjects[i], subjects[i]);
        assert_agreement(&module, true);
    }
}

static void test_distribution_libc(void **state G_GNUC_UNUSED)
{
    const char *id = build_id_text(libc_path());
    g_autofree char *debug = g_strdup_printf("/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2);
    require(g_file_test(debug, G_FILE_TEST_EXISTS), "libc6-dbg");
    struct module_identity libc = identify(libc_path());
    assert_agreement(&libc, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SYMBOLS_TEST(test_compilers_and_dwarf_versions),
        SYMBOLS_TEST(test_distribution_libc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
