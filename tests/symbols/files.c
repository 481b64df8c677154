/* A module's file is used only if it is the recorded one, whatever happened to its path. */
#include "fixture.h"

#include "tool/symbols/held_files.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

static void assert_main(const struct module_identity *module, struct span main)
{
    struct resolved_address answer = resolve_found(module, main.start);
    assert_string_equal(answer.levels[0].function, "main");
    assert_true(g_str_has_suffix(answer.levels[0].file, "/tests/symbols/subject.c"));
}

static void test_replaced_binary_lends_no_names(void **state G_GNUC_UNUSED)
{
    struct module_identity old = subject_copy("c_gcc", "app");
    struct module_identity new = subject_copy("c_other_build", "app");
    struct span main = symbol_span("app", "main");
    assert_main(&new, main);
    assert_missing(&old, main.start);
}

static void test_without_build_id_size_and_time_decide(void **state G_GNUC_UNUSED)
{
    struct module_identity module = subject_copy("c_no_build_id", "app");
    struct span main = symbol_span("app", "main");
    assert_main(&module, main);
    struct module_identity older = module;
    older.modified_unix_ns--;
    assert_missing(&older, main.start);
    module.file_bytes++;
    assert_missing(&module, main.start);
}

static void test_held_binary_outlives_its_path(void **state G_GNUC_UNUSED)
{
    struct module_identity module = subject_copy("c_gcc", "app");
    struct span main = symbol_span("app", "main");
    resolver.hold(resolver.state, &module);
    shell("rm app");
    subject_copy("c_other_build", "app");
    assert_main(&module, main);
}

static void test_loaded_binary_may_be_cut_short(void **state G_GNUC_UNUSED)
{
    struct module_identity module = subject_copy("c_gcc", "app");
    struct span main = symbol_span("app", "main");
    resolve_found(&module, 0);
    shell(": > app");
    assert_main(&module, main);
}

static void *hold_many_builds(void *original)
{
    struct module_identity module = *(struct module_identity *)original;
    for (int i = 0; i < 4 * HELD_FILES_MAX; i++, module.file_bytes++)
        resolver.hold(resolver.state, &module);
    return NULL;
}

static long open_descriptors(void)
{
    return strtol(shell("ls -l /proc/%d/fd | grep -c tacho-symbols || :", getpid()), NULL, 10);
}

static void test_holding_is_bounded_and_keeps_deleted_files(void **state G_GNUC_UNUSED)
{
    struct module_identity deleted = subject_copy("c_gcc", "deleted");
    struct span main = symbol_span("deleted", "main");
    resolver.hold(resolver.state, &deleted);
    shell("rm deleted");
    struct module_identity other = subject_copy("c_no_build_id", "other");
    struct span other_main = symbol_span("other", "main");
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, hold_many_builds, &other), 0);
    assert_main(&other, other_main);
    pthread_join(thread, NULL);
    assert_in_range(open_descriptors(), HELD_FILES_MAX - 1, HELD_FILES_MAX);
    assert_main(&deleted, main);
    fixture_reset();
    assert_int_equal(open_descriptors(), 0);
}

static void test_paths_that_are_not_binaries(void **state G_GNUC_UNUSED)
{
    struct module_identity module = subject_copy("c_gcc", "app");
    shell("mkfifo fifo; mkdir folder; : > empty; echo text > text; ln -s loop loop");
    static const char *const names[] = {"fifo", "folder", "empty", "text", "loop", "absent"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_canonicalize_filename(names[i], NULL);
        module.path = path;
        resolver.hold(resolver.state, &module);
        assert_missing(&module, 0x1234);
    }
}

static void test_vdso_needs_the_same_kernel(void **state G_GNUC_UNUSED)
{
    const char *image = GSIZE_TO_POINTER(getauxval(AT_SYSINFO_EHDR));
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    gssize size_bytes = (gssize)(header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
    assert_true(g_file_set_contents("vdso", image, size_bytes, NULL));
    struct module_identity module = identify("vdso");
    module.path = "[vdso]";
    struct span text = section_span("vdso", ".text");
    assert_true(has_chain(&module, text, "*clock_gettime"));
    module.build_id[0]++;
    assert_missing(&module, text.start);
}

static void test_unterminated_strings_leave_only_symbols(void **state G_GNUC_UNUSED)
{
    static const char *const sections[] = {".debug_str", ".debug_line_str"};
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        struct module_identity module = subject_copy("c_gcc", sections[i] + 1);
        shell("objcopy --dump-section %1$s=strings %2$s; printf x >> strings;"
              "objcopy --update-section %1$s=strings %2$s",
              sections[i], module.path);
        struct resolved_address answer =
            resolve_found(&module, symbol_span(module.path, "main").start);
        assert_string_equal(answer.levels[0].function, "main");
        assert_null(answer.levels[0].file);
        assert_non_null(answer.unread);
    }
}

static void test_damaged_binaries_still_get_answers(void **state G_GNUC_UNUSED)
{
    enum {
        ROUNDS = 300,
        DAMAGED_BYTES = 20,
        STEP_BYTES = 5
    };
    struct module_identity module = subject_copy("c_gcc", "app");
    struct span text = section_span("app", ".text");
    g_autofree char *whole = NULL;
    gsize size_bytes = 0;
    assert_true(g_file_get_contents("app", &whole, &size_bytes, NULL));
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int found = 0;
    for (int round = 0; round < ROUNDS; round++) {
        g_autofree char *bytes = g_memdup2(whole, size_bytes);
        for (int i = 0; i < DAMAGED_BYTES; i++)
            bytes[g_rand_int(random) % size_bytes] = (char)g_rand_int(random);
        gsize kept_bytes = round % 10 ? size_bytes : g_rand_int(random) % size_bytes;
        assert_true(g_file_set_contents_full("app", bytes, (gssize)kept_bytes, 0, 0600, NULL));
        fixture_reset();
        for (uint64_t at = 0; at < text.size_bytes; at += STEP_BYTES) {
            struct resolved_address answer;
            found += resolver.resolve(resolver.state, &module, text.start + at, &answer);
            assert_in_range(answer.level_count, 1, RESOLVED_MAX_LEVELS);
            for (size_t i = 0; i < answer.level_count; i++)
                assert_true(g_utf8_validate(answer.levels[i].function, -1, NULL));
        }
    }
    assert_true(found > ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SYMBOLS_TEST(test_replaced_binary_lends_no_names),
        SYMBOLS_TEST(test_without_build_id_size_and_time_decide),
        SYMBOLS_TEST(test_held_binary_outlives_its_path),
        SYMBOLS_TEST(test_loaded_binary_may_be_cut_short),
        SYMBOLS_TEST(test_holding_is_bounded_and_keeps_deleted_files),
        SYMBOLS_TEST(test_paths_that_are_not_binaries),
        SYMBOLS_TEST(test_vdso_needs_the_same_kernel),
        SYMBOLS_TEST(test_unterminated_strings_leave_only_symbols),
        SYMBOLS_TEST(test_damaged_binaries_still_get_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
