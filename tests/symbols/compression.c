/* Compressed DWARF gives the answers of plain DWARF, wherever it is; what cannot be read is said.
 */
#include "fixture.h"

#include "tool/symbols/spill.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const char *const METHODS[] = {"zstd", "zlib", "zlib-gnu"};

/* Every level of every address in `text`, from a fresh symbolizer. */
static char *answers_new(const struct module_identity *module, struct span text)
{
    fixture_reset();
    GString *all = g_string_new(NULL);
    for (uint64_t address = text.start; address < text.start + text.size_bytes; address++) {
        struct resolved_address answer = resolve_found(module, address);
        assert_null(answer.unread);
        for (struct resolved_level *level = answer.levels; answer.level_count--; level++)
            g_string_append_printf(all, "%s %s:%u;", level->function, level->file ?: "",
                                   level->line);
    }
    return g_string_free(all, false);
}

static void assert_answers(const struct module_identity *module, struct span text,
                           const char *expected)
{
    g_autofree char *answers = answers_new(module, text);
    assert_true(g_str_equal(answers, expected));
}

static void compress(const char *method, const char *from, const char *to)
{
    shell("objcopy --compress-debug-sections=%1$s %2$s %3$s; ! cmp -s %2$s %3$s", method, from, to);
}

static void test_in_binary_debug_file_and_shared_file(void **state G_GNUC_UNUSED)
{
    require_program("dwz");
    struct module_identity module = subject_copy("cxx_gcc", "app");
    struct span text = section_span("app", ".text");
    g_autofree char *plain = answers_new(&module, text);
    assert_non_null(strstr(plain, "Till::ring"));
    shell("cp app plain; cp app one; cp app two; dwz -m shared -M shared.debug one two");
    for (size_t i = 0; i < G_N_ELEMENTS(METHODS); i++) {
        compress(METHODS[i], "plain", "app");
        assert_answers(&module, text, plain);
        shell("objcopy --only-keep-debug one debug");
        compress(METHODS[i], "debug", "app.debug");
        compress(METHODS[i], "shared", "shared.debug");
        shell("objcopy --strip-all --add-gnu-debuglink=app.debug plain app");
        assert_answers(&module, text, plain);
    }
}

static void test_zstd_lines_are_those_of_addr2line(void **state G_GNUC_UNUSED)
{
    subject_copy("c_gcc", "plain");
    compress("zstd", "plain", "app");
    struct module_identity module = identify("app");
    struct span code = symbol_span("app", "exported");
    g_auto(GStrv) places = g_strsplit(shell("printf '%%x\\n' $(seq %" PRIu64 " %" PRIu64
                                            ") | addr2line -e app | cut -d' ' -f1",
                                            code.start, code.start + code.size_bytes - 1),
                                      "\n", -1);
    assert_int_equal(g_strv_length(places), code.size_bytes);
    for (size_t i = 0; places[i]; i++) {
        struct resolved_address answer = resolve_found(&module, code.start + i);
        const struct resolved_level *level = &answer.levels[answer.level_count - 1];
        g_autofree char *place = g_strdup_printf("%s:%u", level->file, level->line);
        assert_string_equal(place, places[i]);
    }
}

static void test_32_bit_file(void **state G_GNUC_UNUSED)
{
    require_program("x86_64-linux-gnu-gcc");
    shell("echo 'static int hidden(void) { return 1; } int shown(void) { return hidden(); }' > a.c;"
          "seq -f 'int filler%%g(void) { return 0; }' 50 >> a.c;"
          "x86_64-linux-gnu-gcc -m32 -g -shared -nostdlib -Wl,--build-id a.c -o plain;"
          "objcopy --redefine-sym hidden=renamed plain");
    compress("zstd", "plain", "app");
    struct module_identity module = identify("app");
    struct resolved_address answer = resolve_found(&module, symbol_span("app", "renamed").start);
    assert_string_equal(answer.levels[0].function, "renamed");
    assert_int_equal(answer.levels[0].line, 1);
}

/* Changes 4 bytes of .debug_info, in a copy of the subject, and expects symbols and a reason. */
static void assert_unread(const char *method, off_t at, uint32_t value, const char *reason)
{
    subject_copy("c_gcc", "plain");
    compress(method, "plain", "app");
    struct module_identity module = identify("app");
    struct span main = symbol_span("app", "main");
    at +=
        strtol(shell("readelf -SW app | sed 's/.*]//' | awk '$1 == \".debug_info\" { print $4 }'"),
               NULL, 16);
    int fd = open("app", O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, &value, sizeof value, at), sizeof value);
    close(fd);
    fixture_reset();
    struct resolved_address answer = resolve_found(&module, main.start);
    assert_string_equal(answer.levels[0].function, "main");
    assert_null(answer.levels[0].file);
    assert_string_equal(answer.unread ?: "", reason);
}

static void test_what_cannot_be_expanded_is_said(void **state G_GNUC_UNUSED)
{
    const char *damaged = "section .debug_info is damaged or cut short";
    const off_t size = offsetof(Elf64_Chdr, ch_size);
    for (size_t i = 0; i < 2; i++) {
        assert_unread(METHODS[i], 0, 9,
                      "section .debug_info is compressed by an unknown method (9)");
        assert_unread(METHODS[i], size, 1 << 30, "section .debug_info expands over 1000 times");
        assert_unread(METHODS[i], size, 1 << 20, damaged);
        assert_unread(METHODS[i], size, 10, damaged);
        assert_unread(METHODS[i], sizeof(Elf64_Chdr), 0, damaged);
    }
}

static void test_file_cut_short_is_said(void **state G_GNUC_UNUSED)
{
    struct module_identity module = subject_copy("c_gcc", "app");
    struct span main = symbol_span("app", "main");
    shell("truncate -s -1000 app");
    assert_string_equal(resolve_found(&module, main.start).unread ?: "",
                        "its section headers are damaged or cut short");
}

static long spill_files(void)
{
    return strtol(shell("grep -c '/tacho-...... (deleted)' /proc/%d/maps || :", getpid()), NULL,
                  10);
}

/* Its .debug_str is too large for memory. */
static struct module_identity large_subject(void)
{
    struct module_identity module = subject_copy("c_gcc", "app");
    shell("objcopy --dump-section .debug_str=strings app; truncate -s 130M strings;"
          "objcopy --update-section .debug_str=strings app");
    return module;
}

static void test_large_binary_may_be_overwritten_in_place(void **state G_GNUC_UNUSED)
{
    struct module_identity module = large_subject();
    struct span exported = symbol_span("app", "exported");
    resolve_found(&module, 0);
    assert_int_equal(spill_files(), 1);
    subject_copy("cxx_clang", "app");
    assert_true(has_chain(&module, exported, "exported;middle;inner"));
    fixture_reset();
    assert_int_equal(spill_files(), 0);
}

static void test_large_binary_with_no_room_on_disk(void **state G_GNUC_UNUSED)
{
    struct module_identity module = large_subject();
    struct span exported = symbol_span("app", "exported");
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, before.rlim_max}), 0);
    bool has_dwarf = has_chain(&module, exported, "exported;middle;inner");
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
    assert_true(has_dwarf);
    assert_int_equal(spill_files(), 0);
}

static void test_reading_a_large_copy_keeps_little_resident(void **state G_GNUC_UNUSED)
{
    enum {
        PIECE_BYTES = 64 << 10,
        COPY_BYTES = 160 << 20,
        MOST_KIB = 64 << 10
    };
    struct spill *spill = spill_new(COPY_BYTES);
    g_autofree size_t *piece = g_malloc0(PIECE_BYTES);
    for (*piece = 0; *piece < COPY_BYTES; *piece += PIECE_BYTES)
        assert_true(spill_write(spill, *piece, piece, PIECE_BYTES));
    const char *bytes = spill_seal(spill);
    for (size_t at = 0; at < 2 * (size_t)COPY_BYTES; at += PIECE_BYTES, spill_trim())
        assert_int_equal(*(const size_t *)(bytes + at % COPY_BYTES), at % COPY_BYTES);
    const char *resident = shell("awk '/tacho-...... .deleted/ { is = 1 } is && /^Rss/ { print $2 "
                                 "+ 1; exit }' /proc/%d/smaps",
                                 getpid());
    assert_in_range(strtol(resident, NULL, 10), 1, MOST_KIB);
    spill_free(spill);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SYMBOLS_TEST(test_in_binary_debug_file_and_shared_file),
        SYMBOLS_TEST(test_zstd_lines_are_those_of_addr2line),
        SYMBOLS_TEST(test_32_bit_file),
        SYMBOLS_TEST(test_what_cannot_be_expanded_is_said),
        SYMBOLS_TEST(test_file_cut_short_is_said),
        SYMBOLS_TEST(test_large_binary_may_be_overwritten_in_place),
        SYMBOLS_TEST(test_large_binary_with_no_room_on_disk),
        SYMBOLS_TEST(test_reading_a_large_copy_keeps_little_resident),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
