/* The stub that a call goes to has the name of the function that the source calls, with every
 * linker.
 *
 * objdump finds the calls and the stubs' instructions. It names the stubs of only some linkers, and
 * where it does the names must agree. */
#include "fixture.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *const LINKERS[] = {"bfd", "gold", "lld", "mold"};

static void assert_named(const struct module_identity *module, uint64_t address, const char *name)
{
    assert_string_equal(resolve_found(module, address).levels[0].function, name);
}

/* Every byte up to the end of its first jump. */
static void assert_stub(const struct module_identity *module, const char *listing, uint64_t start,
                        const char *name)
{
    g_autofree char *pattern = g_strdup_printf(
        "(?s)\n *%" PRIx64 ":(?:\t[^\n]*\n *\\w+:)*?\t(?:bnd )?(?:jmp|br|call)\\b", start);
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    assert_true(g_regex_match(regex, listing, 0, &match));
    g_autofree char *code = g_match_info_fetch(match, 0);
    uint64_t jump = strtoull(strrchr(code, '\n'), NULL, 16);
    for (uint64_t address = start; address < jump + 4; address++)
        assert_named(module, address, name);
    assert_int_equal(resolve_found(module, jump).function_start, start);
}

/* Returns how many of the calls go through a stub. */
static int check_calls(const struct module_identity *module, const char *prefix,
                       const char *listing)
{
    g_auto(GStrv) calls = g_strsplit(
        shell("for f in $(nm -j app | grep ^via_); do %sobjdump -d --no-show-raw-insn "
              "--disassemble=$f app |"
              "awk -v f=${f#via_} '$2 ~ /^(call|bl)$/ && $3 !~ /[*]/ { print $3, f }'; done",
              prefix),
        "\n", -1);
    int count = 0;
    for (char **call = calls; *call; call++) {
        char *callee = NULL;
        uint64_t target = strtoull(*call, &callee, 16);
        g_autofree char *label = g_strdup_printf(" %" PRIx64 ":\t", target);
        if (!strstr(listing, label))
            continue;
        g_autofree char *name = g_strconcat(callee + 1, "@plt", NULL);
        assert_stub(module, listing, target, name);
        count++;
    }
    return count;
}

/* No instruction of the table is without a name, and objdump's names are ours. */
static void check_listing(const struct module_identity *module, const char *listing)
{
    g_auto(GStrv) lines = g_strsplit(listing, "\n", -1);
    for (char **line = lines; *line; line++) {
        char *rest = NULL;
        uint64_t address = strtoull(*line, &rest, 16);
        if (g_str_has_prefix(rest, ":\t"))
            assert_true(resolve_found(module, address).named);
        if (g_str_has_prefix(rest, " <get") && g_str_has_suffix(rest, "@plt>:"))
            assert_named(module, address, g_strdelimit(rest + 2, ">", '\0'));
    }
}

static void check_link(const char *prefix, const char *linker, const char *options, int stub_count)
{
    print_message("%sgcc -fuse-ld=%s %s\n", prefix, linker, options);
    g_autofree char *program = g_strconcat("ld.", linker, NULL);
    require_program(program);
    /* A cross compiler does not look for these two in PATH. */
    shell("mkdir -p bin; for l in lld mold; do ln -sf \"$(command -v ld.$l)\" bin/ld.$l || :; done;"
          "%sgcc -Bbin -O1 -fuse-ld=%s -Wl,--build-id %s '%s' -o app 2> warnings",
          prefix, linker, options, PLT_SUBJECT);
    struct module_identity module = identify("app");
    const char *listing = shell(
        "%sobjdump -dz --no-show-raw-insn -j .plt -j .plt.sec -j .plt.got -j .iplt app 2> warnings",
        prefix);
    fixture_reset();
    assert_int_equal(check_calls(&module, prefix, listing), stub_count);
    check_listing(&module, listing);
}

static void check_common_options(const char *prefix)
{
    for (size_t i = 0; i < G_N_ELEMENTS(LINKERS); i++) {
        check_link(prefix, LINKERS[i], "-Wl,-z,lazy", 5);
        check_link(prefix, LINKERS[i], "-Wl,-z,now", 5);
        check_link(prefix, LINKERS[i], "-fno-pie -no-pie", 5);
        check_link(prefix, LINKERS[i], "-fno-plt", 0);
        check_link(prefix, LINKERS[i], "-static", 1);
    }
}

static void test_x86_64(void **state G_GNUC_UNUSED)
{
    const char *prefix = "x86_64-linux-gnu-";
    require_program("x86_64-linux-gnu-gcc");
    check_common_options(prefix);
    check_link(prefix, "bfd", "-fcf-protection -Wl,-z,ibt", 5);
    check_link(prefix, "bfd", "-fcf-protection -Wl,-z,ibt,-z,now", 5);
    check_link(prefix, "bfd", "-fcf-protection -Wl,-z,ibt -static", 1);
    check_link(prefix, "gold", "-fcf-protection", 5);
    check_link(prefix, "lld", "-fcf-protection -Wl,-z,force-ibt", 5);
    check_link(prefix, "lld", "-fcf-protection -Wl,-z,force-ibt -static", 1);
    check_link(prefix, "mold", "-fcf-protection -Wl,-z,ibt", 5);
    check_link(prefix, "lld", "-Wl,-z,retpolineplt", 5);
    check_link(prefix, "lld", "-Wl,-z,retpolineplt,-z,now", 5);
}

static void test_arm64(void **state G_GNUC_UNUSED)
{
    const char *prefix = "aarch64-linux-gnu-";
    require_program("aarch64-linux-gnu-gcc");
    check_common_options(prefix);
    check_link(prefix, "bfd", "-fno-pie -no-pie -Wl,-z,force-bti", 5);
    check_link(prefix, "bfd", "-fno-pie -no-pie -Wl,-z,force-bti,-z,pac-plt", 5);
    check_link(prefix, "lld", "-fno-pie -no-pie -Wl,-z,force-bti", 5);
    check_link(prefix, "lld", "-Wl,-z,force-bti,-z,pac-plt", 5);
}

static void test_code_that_binds_stubs_is_no_stub(void **state G_GNUC_UNUSED)
{
    struct module_identity module = subject_copy("c_gcc", "app");
    for (uint64_t i = 0; i < 16; i++)
        assert_named(&module, section_span("app", ".plt").start + i, ".plt");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SYMBOLS_TEST(test_x86_64),
        SYMBOLS_TEST(test_arm64),
        SYMBOLS_TEST(test_code_that_binds_stubs_is_no_stub),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
