/* Facts about the subjects come from binutils, never from the code under test. */
#include "fixture.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct resolver resolver;
static struct symbolizer *symbolizer;
static GPtrArray *kept;
static const char *directory;

static char *keep(char *text)
{
    g_ptr_array_add(kept, text);
    return text;
}

void fixture_reset(void)
{
    symbolizer_free(symbolizer);
    symbolizer = symbolizer_new();
    resolver = symbolizer_resolver(symbolizer);
}

int fixture_set_up(void **state G_GNUC_UNUSED)
{
    g_unsetenv("DEBUGINFOD_URLS");
    g_unsetenv("TACHO_DEBUG_PATH");
    g_setenv("LC_ALL", "C", TRUE);
    kept = g_ptr_array_new_with_free_func(g_free);
    directory = keep(g_dir_make_tmp("tacho-symbols-XXXXXX", NULL));
    fixture_reset();
    return chdir(directory);
}

int fixture_tear_down(void **state G_GNUC_UNUSED)
{
    symbolizer_free(g_steal_pointer(&symbolizer));
    shell("rm -r '%s'", directory);
    g_ptr_array_unref(kept);
    return chdir("/");
}

void require(bool present, const char *what)
{
    if (present)
        return;
    print_message("needs %s\n", what);
    assert_true(g_strcmp0(g_getenv("CI"), "true") != 0);
    skip();
}

void require_program(const char *name)
{
    require(keep(g_find_program_in_path(name)) != NULL, name);
}

const char *shell(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *argv[] = {"/bin/sh", "-ec", keep(g_strdup_vprintf(format, arguments)), NULL};
    va_end(arguments);
    char *output = NULL;
    int status = 0;
    if (!g_spawn_sync(NULL, argv, NULL, 0, NULL, NULL, &output, NULL, &status, NULL) || status)
        fail_msg("failed: %s", argv[2]);
    return g_strchomp(keep(output));
}

const char *build_id_text(const char *path)
{
    return shell("readelf -n '%s' | sed -n 's/.*Build ID: //p'", path);
}

const char *libc_path(void)
{
    return shell("realpath \"$(gcc -print-file-name=libc.so.6)\"");
}

struct module_identity identify(const char *path)
{
    struct module_identity module = {.path = keep(g_canonicalize_filename(path, NULL))};
    for (const char *hex = build_id_text(path); *hex; hex += 2)
        module.build_id[module.build_id_bytes++] =
            (uint8_t)(g_ascii_xdigit_value(hex[0]) * 16 + g_ascii_xdigit_value(hex[1]));
    if (!module.build_id_bytes) {
        struct stat status;
        assert_int_equal(stat(path, &status), 0);
        module.file_bytes = (uint64_t)status.st_size;
        module.modified_unix_ns =
            (uint64_t)(status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec);
    }
    return module;
}

struct module_identity subject_copy(const char *subject, const char *name)
{
    const char *path = keep(g_build_filename(SUBJECTS, subject, NULL));
    require(g_file_test(path, G_FILE_TEST_EXISTS), "gcc, g++ and clang");
    shell("cp '%s' '%s'", path, name);
    return identify(name);
}

static struct span span_parse(const char *text)
{
    char *rest = NULL;
    struct span span = {.start = strtoull(text, &rest, 16)};
    span.size_bytes = strtoull(rest, NULL, 16);
    assert_true(span.size_bytes > 0);
    return span;
}

struct span symbol_span(const char *path, const char *symbol)
{
    return span_parse(shell("{ nm -S '%s'; nm -SD '%s'; } 2>&1 | sed 's/@.*//' |"
                            "awk '$4 == \"%s\" { print $1, $2 }'",
                            path, path, symbol));
}

struct span section_span(const char *path, const char *section)
{
    return span_parse(shell(
        "readelf -SW '%s' | sed 's/.*]//' | awk '$1 == \"%s\" { print $3, $5 }'", path, section));
}

struct resolved_address resolve_found(const struct module_identity *module, uint64_t address)
{
    struct resolved_address answer;
    assert_true(resolver.resolve(resolver.state, module, address, &answer));
    return answer;
}

void assert_unnamed(const struct resolved_address *answer, const char *module, uint64_t start)
{
    assert_false(answer->named);
    assert_int_equal(answer->level_count, 1);
    assert_int_equal(answer->function_start, start);
    assert_string_equal(answer->levels[0].function,
                        keep(g_strdup_printf("%s+0x%" PRIx64, module, start)));
}

void assert_missing(const struct module_identity *module, uint64_t address)
{
    struct resolved_address answer;
    assert_false(resolver.resolve(resolver.state, module, address, &answer));
    assert_unnamed(&answer, keep(g_path_get_basename(module->path)), address);
    assert_int_equal(answer.function_bytes, 0);
}

bool has_chain(const struct module_identity *module, struct span span, const char *chain)
{
    for (uint64_t address = span.start; address < span.start + span.size_bytes; address++) {
        struct resolved_address answer = resolve_found(module, address);
        g_autoptr(GString) text = g_string_new(answer.levels[0].function);
        for (size_t i = 1; i < answer.level_count; i++)
            g_string_append_printf(text, ";%s", answer.levels[i].function);
        if (g_pattern_match_simple(chain, text->str))
            return true;
    }
    return false;
}
