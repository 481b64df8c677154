/* Each form in which a toolchain writes DWARF gives the right answer at every address.
 *
 * The judge is llvm-symbolizer. It misreads some forms itself, so it is shown a plain build of the
 * same code. */
#include "fixture.h"

#include <inttypes.h>
#include <malloc.h>
#include <string.h>
#include <sys/resource.h>

#define SPLIT "-gsplit-dwarf"
#define PACKAGE(tool) tool " -o app.dwp one.dwo two.dwo; rm *.dwo"
#define DWZ(flags) "cp app twin; dwz " flags " app twin"
#define GC(linker) "-ffunction-sections -Wl,--gc-sections -fuse-ld=" linker

struct form {
    const char *compiler; /* with the flags of both builds */
    const char *flags;    /* of the build under test; NULL to judge the plain one */
    const char *then;     /* a command to run on it, or NULL */
};

static struct module_identity build(const char *folder, const char *compiler, const char *flags)
{
    g_autofree char *program = g_strndup(compiler, strcspn(compiler, " "));
    require_program(program);
    shell("mkdir -p %s; cd %s; cc='%s -O2 -g -Wno-unused-command-line-argument %s %s';"
          "for part in one two; do $cc -x %s -DPART=$part -c '%s' -o $part.o; done;"
          "$cc -Wl,--build-id one.o two.o -o app",
          folder, folder, program, compiler + strlen(program), flags,
          strstr(program, "++") ? "c++" : "c",
          g_file_test("edited.c", G_FILE_TEST_EXISTS) ? "../edited.c" : FORMS_SUBJECT);
    g_autofree char *path = g_build_filename(folder, "app", NULL);
    return identify(path);
}

static void assert_level(const struct resolved_level *level, const struct resolved_level *plain,
                         const char *place, uint64_t address)
{
    g_autofree char *ours = g_strdup_printf("%s:%u:", level->file ?: "??", level->line);
    if (!g_str_has_prefix(place, ours))
        fail_msg("0x%" PRIx64 " is at %s, not %s", address, place, ours);
    assert_string_equal(level->function, plain->function);
}

/* `report` has two lines for each level, innermost first: a function and its place. */
static size_t assert_address(const struct module_identity *module,
                             const struct module_identity *plain, uint64_t address,
                             const char *report)
{
    struct resolved_address answer = resolve_found(module, address);
    struct resolved_address expected = resolve_found(plain, address);
    assert_null(answer.unread);
    /* Start-up code and padding have no DWARF of their own. */
    if (g_str_has_prefix(report, "??\n") && answer.level_count == 1)
        return 1;
    g_auto(GStrv) lines = g_strsplit(report, "\n", -1);
    if (g_strv_length(lines) != 2 * answer.level_count)
        fail_msg("0x%" PRIx64 " has %zu levels, not\n%s", address, answer.level_count, report);
    for (size_t i = 0; i < answer.level_count; i++) {
        size_t depth = answer.level_count - 1 - i;
        assert_level(&answer.levels[depth], &expected.levels[depth], lines[2 * i + 1], address);
        g_autofree char *name = g_strndup(lines[2 * i], strcspn(lines[2 * i], "< "));
        if (depth > 0 && !strstr(answer.levels[depth].function, name))
            fail_msg("0x%" PRIx64 " is in %s, not %s", address, name,
                     answer.levels[depth].function);
    }
    return answer.level_count;
}

static void assert_forms(const struct form *forms, size_t count)
{
    require_program("llvm-symbolizer");
    struct module_identity plain = {0};
    struct span text = {0};
    g_auto(GStrv) reports = NULL;
    for (const struct form *form = forms; form < forms + count; form++) {
        print_message("%s %s; %s\n", form->compiler, form->flags ?: "", form->then ?: "");
        if (form == forms || !g_str_equal(form->compiler, form[-1].compiler)) {
            plain = build("plain", form->compiler, "");
            text = section_span(plain.path, ".text");
            g_strfreev(reports);
            reports = g_strsplit(shell("seq %" PRIu64 " %" PRIu64
                                       " | llvm-symbolizer --functions=short --obj=plain/app",
                                       text.start, text.start + text.size_bytes - 1),
                                 "\n\n", -1);
        }
        struct module_identity module =
            form->flags ? build("form", form->compiler, form->flags) : plain;
        if (form->then)
            shell("cd form; %s", form->then);
        fixture_reset();
        size_t deep = 0;
        for (size_t i = 0; reports[i]; i++)
            deep += assert_address(&module, &plain, text.start + i, reports[i]) >= 3;
        assert_true(deep > 10);
        shell("rm -rf form");
    }
}

static void test_split_dwarf(void **state G_GNUC_UNUSED)
{
    require_program("llvm-dwp");
    static const struct form forms[] = {
        {"gcc", SPLIT " -gdwarf-4", PACKAGE("dwp")},
        {"gcc", SPLIT " -gdwarf-5 -gz", NULL},
        {"g++", SPLIT " -gdwarf-4 -fdebug-types-section", NULL},
        {"g++", SPLIT " -gdwarf-5 -fdebug-types-section", NULL},
        {"g++", SPLIT " -gdwarf-5 -gdwarf64", NULL},
        {"g++", SPLIT " -gdwarf-4",
         PACKAGE("llvm-dwp") "; objcopy --compress-debug-sections app.dwp"},
        {"clang", SPLIT "=single -gdwarf-5", NULL},
        {"clang", SPLIT " -gdwarf-4", PACKAGE("dwp")},
        {"clang++ -ffunction-sections", SPLIT " -gdwarf-4 -fsplit-dwarf-inlining", NULL},
        {"clang++ -ffunction-sections", SPLIT " -gdwarf-5", PACKAGE("llvm-dwp")},
        {"clang++ -ffunction-sections", SPLIT " -gdwarf-5 -fdebug-types-section",
         PACKAGE("llvm-dwp")},
    };
    assert_forms(forms, G_N_ELEMENTS(forms));
}

static void test_dwz(void **state G_GNUC_UNUSED)
{
    require_program("dwz");
    static const struct form forms[] = {
        {"g++", "-gdwarf-5", "dwz app"},
        {"g++", "-gdwarf-5", DWZ("-m shared -M shared")},
        {"g++", "-gdwarf-5", DWZ("-5 -m shared -M shared")},
        {"g++", "-gdwarf-4", DWZ("-5 -m $PWD/shared")},
        /* These two have only strings in common. */
        {"gcc", "-gdwarf-5",
         "echo 'long main(void) { long basket = 0; return basket; }' >t.c;"
         "gcc -w -g t.c -o twin; dwz -m shared -M shared app twin"},
    };
    assert_forms(forms, G_N_ELEMENTS(forms));
}

static void test_compiler_options(void **state G_GNUC_UNUSED)
{
    require_program("ld.lld");
    static const struct form forms[] = {
        {"g++ -flto", NULL, NULL},
        {"g++", "-gdwarf-2", NULL},
        {"g++", "-gdwarf-4 -fdebug-types-section", NULL},
        {"g++", "-gdwarf-5 -fdebug-types-section -gdwarf64", NULL},
        {"gcc", "-g1", NULL},
        {"clang -flto -fuse-ld=lld", NULL, NULL},
        {"clang++ -flto=thin -fuse-ld=lld", NULL, NULL},
        {"clang++ -flto=thin -fuse-ld=lld", SPLIT, NULL},
        {"clang -fbasic-block-sections=all", SPLIT " -gdwarf64", NULL},
        {"clang -gline-tables-only", NULL, NULL},
    };
    assert_forms(forms, G_N_ELEMENTS(forms));
}

static void test_code_that_the_linker_dropped_or_folded(void **state G_GNUC_UNUSED)
{
    require_program("ld.lld");
    static const struct form forms[] = {
        {"g++ " GC("bfd"), "-DDROPPED_CODE -gdwarf-4", NULL},
        {"g++ " GC("bfd"), "-DDROPPED_CODE -gdwarf-5 " SPLIT, NULL},
        {"gcc " GC("gold") " -Wl,--icf=all", "-DDROPPED_CODE", NULL},
        {"clang++ " GC("lld") " -Wl,--icf=all", "-DDROPPED_CODE", NULL},
        {"clang++ " GC("lld") " -Wl,--icf=all",
         "-DDROPPED_CODE -Wl,-z,dead-reloc-in-nonalloc=.debug_*=0xffffffffffffffff", NULL},
    };
    assert_forms(forms, G_N_ELEMENTS(forms));
}

/* Finding the files. */

static const char CHAIN[] = "two_work;fill;weigh";

/* The reason why the inlined calls of two_work() are not known, or NULL if they are. */
static const char *problem(const char *path)
{
    fixture_reset();
    struct module_identity module = identify(path);
    struct span work = symbol_span(path, "two_work");
    bool has_calls = has_chain(&module, work, CHAIN);
    struct resolved_address answer = resolve_found(&module, work.start);
    assert_string_equal(answer.levels[0].function, "two_work");
    assert_true(answer.levels[answer.level_count - 1].line > 0);
    assert_int_equal(has_calls, answer.unread == NULL);
    return answer.unread;
}

static void assert_problem(const char *path, const char *pattern)
{
    const char *reason = problem(path) ?: "none";
    if (!g_pattern_match_simple(pattern, reason))
        fail_msg("the reason is: %s", reason);
}

static void test_dwo_files_that_moved(void **state G_GNUC_UNUSED)
{
    build("built", "gcc", SPLIT);
    shell("mkdir elsewhere; cp built/app elsewhere");
    assert_null(problem("elsewhere/app"));
    shell("mv built moved; mkdir moved/bin; cp moved/app moved/bin; ln -s moved/app link");
    assert_null(problem("moved/app"));
    assert_null(problem("moved/bin/app"));
    assert_null(problem("link"));
    assert_problem("elsewhere/app", "*neither in /*/built/two.dwo nor in /*/elsewhere/app.dwp*");
    shell("mkfifo elsewhere/two.dwo elsewhere/app.dwp");
    assert_problem("elsewhere/app", "*neither in*");
    g_setenv("TACHO_DEBUG_PATH", "moved", TRUE);
    assert_null(problem("elsewhere/app"));
}

static void test_relative_directories(void **state G_GNUC_UNUSED)
{
    shell("cp '%s' edited.c", FORMS_SUBJECT);
    static const char *const versions[] = {"-gdwarf-4", "-gdwarf-5"};
    for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
        struct module_identity module =
            build("out", shell("echo gcc -fdebug-prefix-map=$(pwd -P)=. " SPLIT), versions[i]);
        assert_null(problem("out/app"));
        assert_string_equal(
            resolve_found(&module, symbol_span("out/app", "two_twin").start).levels[0].file,
            "./out/../edited.c");
    }
}

static void test_places_of_a_package(void **state G_GNUC_UNUSED)
{
    build("out", "gcc", SPLIT " -gdwarf-4");
    shell("cd out; " PACKAGE(
        "dwp") "; mkdir .debug ../debug; objcopy --only-keep-debug app "
               ".debug/named.debug; objcopy -g --add-gnu-debuglink=.debug/named.debug app");
    assert_null(problem("out/app"));
    shell("mv out/app.dwp out/.debug/named.dwp");
    assert_null(problem("out/app"));
    shell("mv out/.debug/named.dwp debug/app.dwp");
    assert_problem("out/app", "*neither in*");
    g_setenv("TACHO_DEBUG_PATH", "debug", TRUE);
    assert_null(problem("out/app"));
}

static void test_split_dwarf_of_another_build(void **state G_GNUC_UNUSED)
{
    require_program("llvm-dwp");
    static const char *const compilers[] = {"gcc -gdwarf-4", "clang"};
    for (size_t i = 0; i < G_N_ELEMENTS(compilers); i++) {
        build("out", compilers[i], SPLIT);
        shell("mv out/app out/old");
        build("out", compilers[i], SPLIT " -DFACTOR=77777");
        assert_null(problem("out/app"));
        assert_problem("out/old", "*/out/two.dwo is of another build*");
        shell("cd out; " PACKAGE("llvm-dwp") "; cp app.dwp old.dwp");
        assert_null(problem("out/app"));
        assert_problem("out/old", "*/out/old.dwp is of another build*");
        shell("rm -r out");
    }
}

/* The id stays the same, and so does the code. */
static void test_split_dwarf_of_clang_whose_lines_moved(void **state G_GNUC_UNUSED)
{
    require_program("llvm-dwp");
    shell("cp '%s' edited.c", FORMS_SUBJECT);
    build("out", "clang", SPLIT);
    shell("cd out; llvm-dwp -o old.dwp *.dwo; mv app old; touch -d '2 min ago' old old.dwp;"
          "mv old.dwp kept; sed -i 1G ../edited.c; touch -d '1 min ago' ../edited.c");
    build("out", "clang", SPLIT);
    assert_null(problem("out/app"));
    assert_problem("out/old", "*/out/two.dwo is of another build*");
    shell("cd out; rm *.dwo; cp -p kept old.dwp; cp -p kept app.dwp");
    assert_null(problem("out/old"));
    assert_problem("out/app", "*/out/app.dwp is of another build*");
}

static void test_rebuild_while_the_module_is_held(void **state G_GNUC_UNUSED)
{
    shell("cp '%s' edited.c", FORMS_SUBJECT);
    struct module_identity module = build("out", "clang", SPLIT);
    struct span work = symbol_span("out/app", "two_work");
    resolver.hold(resolver.state, &module);
    shell("touch -d '2 min ago' out/app; rm out/app;"
          "sed -i 1G edited.c; touch -d '1 min ago' edited.c");
    build("out", "clang", SPLIT);
    assert_false(has_chain(&module, work, CHAIN));
    assert_non_null(resolve_found(&module, work.start).unread);
}

static void test_skeleton_with_inlined_calls_stands_alone(void **state G_GNUC_UNUSED)
{
    struct module_identity module =
        build("out", "clang", SPLIT " -gdwarf-4 -fsplit-dwarf-inlining");
    shell("rm out/*.dwo");
    assert_true(has_chain(&module, symbol_span("out/app", "two_work"), CHAIN));
}

static void test_package_overwritten_while_in_use(void **state G_GNUC_UNUSED)
{
    struct module_identity module = build("out", "gcc", SPLIT " -gdwarf-4");
    shell("cd out; " PACKAGE("dwp"));
    struct span first = symbol_span("out/app", "one_work");
    struct span second = symbol_span("out/app", "two_work");
    assert_null(resolve_found(&module, first.start).unread);
    shell(": >out/app.dwp");
    assert_true(has_chain(&module, first, "one_work;fill;weigh"));
    assert_false(has_chain(&module, second, CHAIN));
    assert_non_null(resolve_found(&module, second.start).unread);
}

static void test_dwz_file_of_another_build(void **state G_GNUC_UNUSED)
{
    require_program("dwz");
    static const char *const versions[] = {"", "-5"};
    for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
        build("out", "gcc", "");
        build("other", "g++", "");
        shell("for d in out other; do (cd $d; " DWZ("%s -m shared -M shared") "); done",
              versions[i]);
        assert_null(problem("out/app"));
        shell("cp other/shared out");
        assert_problem("out/app", "*dwz, shared, is missing or of another build");
    }
}

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* Each unit is an object file that holds its own split DWARF, padded. */
static void test_units_keep_neither_descriptors_nor_memory(void **state G_GNUC_UNUSED)
{
    enum {
        UNITS = 40,
        UNIT_BYTES = 3 << 20,
        MAX_HEAP_BYTES = 80 << 20
    };
    shell("echo 'static inline int in(volatile int *p) { return *p * *p; }"
          " int fNUMBER(int *p) { return in(p) + 1; }' >f.c; gcc -O2 -g " SPLIT " -S f.c;"
          "printf '.section .debug_str.dwo\\n.zero %d\\n' >>f.s;"
          "for i in $(seq 10 %d); do sed \"s/NUMBER/$i/g; s/f\\.dwo/$i.o/\" f.s | as -o $i.o; done;"
          "gcc -shared -Wl,--build-id *.o -o app",
          UNIT_BYTES, 10 + UNITS - 1);
    struct module_identity module = identify("app");
    struct span functions[UNITS];
    g_auto(GStrv) starts = g_strsplit(shell("nm app | sed -n 's/ T f..$//p'"), "\n", -1);
    assert_int_equal(g_strv_length(starts), UNITS);
    for (size_t i = 0; i < UNITS; i++)
        functions[i] = (struct span){g_ascii_strtoull(starts[i], NULL, 16), 4};
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){UNITS / 2, limit.rlim_max});
    size_t found = 0;
    size_t peak_bytes = 0;
    for (size_t i = 0; i < UNITS; i++) {
        found += has_chain(&module, functions[i], "f??;in");
        peak_bytes = MAX(peak_bytes, heap_bytes());
    }
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_int_equal(found, UNITS);
    assert_in_range(peak_bytes, 0, MAX_HEAP_BYTES);
    /* An address that was not asked for before, in a unit that has been dropped since. */
    assert_int_equal(resolve_found(&module, functions[0].start + 3).level_count, 2);
}

/* Overwrites a few bytes of the file's DWARF at a time. */
static void survive_damage(const char *path, GRand *random)
{
    enum {
        ROUNDS = 100,
        STRIDE_BYTES = 7
    };
    struct module_identity module = identify("out/app");
    struct span text = section_span("out/app", ".text");
    g_autofree char *bytes = NULL;
    gsize size_bytes = 0;
    assert_true(g_file_get_contents(path, &bytes, &size_bytes, NULL));
    int first = (int)g_ascii_strtoull(
        shell("readelf -SW %s | sed -n 's/.*] *.debug_//p' | awk '{ print $4; exit }'", path), NULL,
        16);
    size_t noticed = 0;
    for (int round = 0; round < ROUNDS; round++) {
        g_autofree char *damaged = g_memdup2(bytes, size_bytes);
        for (int i = 0; i < 8; i++)
            damaged[g_rand_int_range(random, first, (int)size_bytes)] = (char)g_rand_int(random);
        g_file_set_contents_full(path, damaged, (gssize)size_bytes, G_FILE_SET_CONTENTS_NONE, 0644,
                                 NULL);
        fixture_reset();
        struct resolved_address answer = {0};
        for (uint64_t offset = 0; offset < text.size_bytes; offset += STRIDE_BYTES)
            resolver.resolve(resolver.state, &module, text.start + offset, &answer);
        noticed += answer.unread != NULL;
    }
    assert_true(noticed > 0);
    assert_true(g_file_set_contents(path, bytes, (gssize)size_bytes, NULL));
}

static void test_damaged_files(void **state G_GNUC_UNUSED)
{
    require_program("llvm-dwp");
    require_program("dwz");
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    build("out", "clang++", SPLIT " -gdwarf-5");
    survive_damage("out/two.dwo", random);
    survive_damage("out/app", random);
    shell("cd out; " PACKAGE("llvm-dwp"));
    survive_damage("out/app.dwp", random);
    build("out", "g++", "-gdwarf-4");
    shell("cd out; " DWZ("-5 -m shared -M shared"));
    survive_damage("out/app", random);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SYMBOLS_TEST(test_split_dwarf),
        SYMBOLS_TEST(test_dwz),
        SYMBOLS_TEST(test_compiler_options),
        SYMBOLS_TEST(test_code_that_the_linker_dropped_or_folded),
        SYMBOLS_TEST(test_dwo_files_that_moved),
        SYMBOLS_TEST(test_relative_directories),
        SYMBOLS_TEST(test_places_of_a_package),
        SYMBOLS_TEST(test_split_dwarf_of_another_build),
        SYMBOLS_TEST(test_split_dwarf_of_clang_whose_lines_moved),
        SYMBOLS_TEST(test_rebuild_while_the_module_is_held),
        SYMBOLS_TEST(test_skeleton_with_inlined_calls_stands_alone),
        SYMBOLS_TEST(test_package_overwritten_while_in_use),
        SYMBOLS_TEST(test_dwz_file_of_another_build),
        SYMBOLS_TEST(test_units_keep_neither_descriptors_nor_memory),
        SYMBOLS_TEST(test_damaged_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
