#include "tool/cli/symbol_sources.h"

#include "tool/cli/option_values.h"
#include "tool/recording/edit/symbolize.h"
#include "tool/symbols/debug_path.h"
#include "tool/symbols/debuginfod.h"
#include "tool/util/log.h"
#include "tool/util/output.h"
#include "tool/util/text.h"

#include <errno.h>
#include <unistd.h>

enum {
    KEY_SYMBOLS = 0x1800,
    QUICK_SERVER_MS = 1000
};

static const struct argp_option OPTIONS[] = {
    {"symbols", KEY_SYMBOLS, "DIR", 0,
     "Name frames from the debug files or unstripped binaries in this folder, or from this file, "
     "by build id. Repeatable",
     0},
    {0},
};

static error_t option_parse(int key, char *argument, struct argp_state *state)
{
    if (key != KEY_SYMBOLS)
        return ARGP_ERR_UNKNOWN;
    g_autofree char *path = option_path_new(argument);
    if (access(path, R_OK) != 0)
        argp_error(state, "cannot read --symbols '%s': %s; name one folder or file each time",
                   argument, g_strerror(errno));
    debug_path_add(path);
    return 0;
}

const struct argp symbol_sources_argp = {.options = OPTIONS, .parser = option_parse};

bool symbol_sources_exist(void)
{
    g_auto(GStrv) paths = debug_path_list();
    return *paths || debuginfod_is_set();
}

/* Returns the paths that it named. */
static GPtrArray *tell_impostors(const GPtrArray *modules)
{
    GPtrArray *told = g_ptr_array_new();
    for (guint i = 0; i < modules->len; i++) {
        const struct module_source *source = modules->pdata[i];
        const char *path = source->has_names ? NULL : debug_path_find_impostor(&source->identity);
        if (!path)
            continue;
        g_autofree char *build_id = build_id_hexadecimal(module_build_id(&source->identity));
        log_print("%s is of another build than the recorded %s (build id %s), so it was not used",
                  path, source->identity.path, build_id);
        g_ptr_array_add(told, (char *)path);
    }
    return told;
}

static bool is_recorded(const struct elf_file *file, const GPtrArray *sources,
                        const struct recording *recording)
{
    for (guint i = 0; i < sources->len; i++) {
        const struct module_source *source = sources->pdata[i];
        if (elf_file_has_build_id(file, module_build_id(&source->identity)))
            return true;
    }
    g_autofree char *build_id = build_id_hexadecimal(elf_file_build_id(file));
    for (guint i = 0; recording && i < recording->modules->len; i++) {
        if (g_str_equal(((const struct module *)recording->modules->pdata[i])->build_id, build_id))
            return true;
    }
    return false;
}

/* A file that was named by itself was meant for a module, whatever it is called. If one such file
 * fits, the rest may be for the other side of a diff. */
static void tell_single_files(const GPtrArray *sources, const struct recording *recording,
                              GPtrArray *told)
{
    g_auto(GStrv) paths = debug_path_list();
    g_autoptr(GPtrArray) strangers = g_ptr_array_new();
    bool has_fit = false;
    for (char **path = paths; *path; path++) {
        struct elf_file *file = elf_file_open(*path);
        bool has_id = file && elf_file_build_id(file).size_bytes > 0;
        if (has_id && is_recorded(file, sources, recording))
            has_fit = true;
        else if (has_id && !g_ptr_array_find_with_equal_func(told, *path, g_str_equal, NULL))
            g_ptr_array_add(strangers, *path);
        else if (!has_id && g_file_test(*path, G_FILE_TEST_IS_REGULAR))
            log_print("%s was not used: it %s", *path,
                      file ? "has no build id"
                           : "is not an ELF file; if it is an archive, unpack it");
        elf_file_close(file);
    }
    for (guint i = 0; !has_fit && i < strangers->len; i++)
        log_print("%s is of another build than any in the recording, so it was not used",
                  (const char *)strangers->pdata[i]);
}

void symbol_sources_tell(const struct symbolizer *symbolizer, const struct recording *recording)
{
    g_autoptr(GPtrArray) sources = symbolizer_sources(symbolizer);
    g_autoptr(GPtrArray) told = tell_impostors(sources);
    tell_single_files(sources, recording, told);
    if (debug_path_is_cut())
        log_print(
            "there were too many files to search them all for symbols; name a smaller folder");
    const char *problem = debuginfod_problem();
    if (problem)
        log_print("%s, so names or lines may be missing%s", problem,
                  debuginfod_is_late() ? "; DEBUGINFOD_TIMEOUT sets the seconds to wait" : "");
}

static void add_downloads(const char *path, GError **error)
{
    struct symbolizer *symbolizer = symbolizer_new();
    struct resolver resolver = symbolizer_resolver(symbolizer);
    struct added_symbols added = {.resolver = &resolver};
    symbolize(path, NULL, &added, error);
    added_symbols_clear(&added);
    symbolizer_free(symbolizer);
}

void symbol_sources_follow_up(const char *path, bool is_quiet)
{
    bool is_named = !g_str_equal(path, "-") && !output_is_same_file(path, "/dev/stdout");
    /* A directory of parts may have a limit on its size, which added names would pass. */
    bool is_file = is_named && g_file_test(path, G_FILE_TEST_IS_REGULAR);
    bool has_news = debuginfod_await(is_file ? QUICK_SERVER_MS : 0);
    g_autoptr(GError) error = NULL;
    if (has_news && is_file)
        add_downloads(path, &error);
    const char *problem = error ? error->message : debuginfod_problem();
    if (has_news && !is_file)
        problem = "debug files came from debuginfod after their frames were written";
    is_named = is_file || (is_named && g_file_test(path, G_FILE_TEST_IS_DIR));
    g_autofree char *word = is_named ? text_shell_path(path) : g_strdup("FILE");
    if (problem && !is_quiet)
        log_print("%s. The recording is whole; add symbols later with `tacho symbolize %s`",
                  problem, word);
}
