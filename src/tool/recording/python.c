#include "tool/recording/python.h"

#include <string.h>

/* Compiles the pattern on first use. */
static bool matches(GRegex **regex, const char *pattern, const char *text, GMatchInfo **match)
{
    if (g_once_init_enter(regex))
        g_once_init_leave(regex, g_regex_new(pattern, G_REGEX_RAW, 0, NULL));
    return g_regex_match(*regex, text, 0, match);
}

bool python_is_whole_module(const struct module *module)
{
    static GRegex *regex;
    return matches(&regex, "^(lib)?python[0-9.]*[dmt]*(-dbg)?(\\.so[0-9.]*)?( \\(deleted\\))?$",
                   module->name, NULL);
}

static bool is_api(const char *name)
{
    static GRegex *regex;
    return matches(&regex, "^_?Py(?!Init_)[A-Za-z0-9]*_", name, NULL);
}

static bool is_bundled(const char *name)
{
    static GRegex *regex;
    return matches(&regex,
                   "^(sqlite3|(de|in)flate|(crc|adler)32(_z)?$|BZ2_|lzma_|ZSTD_|XML_|PyExpat_XML_|"
                   "SSL_|EVP_|mpd_|ffi_call)",
                   name, NULL);
}

static bool is_in_sources(const char *file)
{
    static GRegex *regex;
    return matches(
        &regex,
        "(^|^\\.\\.?/|(?i:python)[^/]*/(.*/)?|/work/)(Python|Objects|Parser|Modules|Include)/",
        file, NULL);
}

/* The static functions that calls pass through, and the busiest of the rest. */
static bool is_known_internal(const char *name)
{
    static GRegex *regex;
    return matches(
        &regex,
        "^(_TAIL_CALL_|pymain_|pyrun_|pymalloc_|cfunction_|method_vectorcall|slot_(tp|nb|sq|mp|am)_"
        "|"
        "builtin_|gen_(send|iternext|throw)|_gen_throw|unicodekeys_|lookdict|"
        "(run_mod|run_eval_code_obj|function_code_fastcall|call_function|do_call_core|type_call|"
        "object_vacall|vectorcall_(method|unbound|maybe)|wrap(per|perdescr)_call|partial_(vector)?"
        "call|"
        "thread_run|t_bootstrap|pythread_wrapper|take_gil|drop_gil|eval_frame_handle_pending|"
        "context_run|task_(step|step_impl|wakeup)|import_find_and_load|gc_collect_main|"
        "binary_i?op1?|(long|float)_(add|sub|mul|div|mod|rem|richcompare|dealloc)|"
        "[xl]_(add|sub|mul|mod|divrem)|(long)?rangeiter_next|list_sort(_impl)?|insertdict|list_"
        "extend|merge_(at|lo|hi)|unsafe_(long|float|latin|tuple|object)_compare|"
        "initialize_locals|allocate_from_new_pool|"
        "(subtype|tuple|list|dict|frame|unicode)_?dealloc|time_sleep|pysleep)($|\\.))",
        name, NULL);
}

enum python_part python_part_of(const struct function *function)
{
    const struct module *module = function->module;
    bool is_alone = module && python_is_whole_module(module);
    if (!is_alone && !(module && module->has_interpreter))
        return PYTHON_NONE;
    if (function->is_named && is_bundled(function->name))
        return PYTHON_BUNDLED;
    /* In an embedding program, what is in doubt is the program's. */
    bool is_own =
        is_alone || (function->file ? is_in_sources(function->file)
                                    : function->is_named && (is_api(function->name) ||
                                                             is_known_internal(function->name)));
    if (!is_own)
        return PYTHON_NONE;
    return function->is_named && is_api(function->name) ? PYTHON_API : PYTHON_INTERNAL;
}

/* Steps *path past the match, if there is one. */
static bool skip(GRegex **regex, const char *pattern, const char **path)
{
    g_autoptr(GMatchInfo) match = NULL;
    int end = 0;
    bool is_found =
        matches(regex, pattern, *path, &match) && g_match_info_fetch_pos(match, 0, NULL, &end);
    *path += end;
    return is_found;
}

enum file_origin python_origin_of(const char *path, const char **inner)
{
    static GRegex *packages;
    static GRegex *standard;
    enum file_origin origin = FILE_OF_USER;
    if (skip(&packages, "^(.*/)?(site|dist)-packages/(?=.)", &path))
        origin = FILE_OF_PACKAGE;
    else if (skip(&standard, "^(?=<frozen )|(^|/)lib(64)?/python3\\.?[0-9]+t?(\\.zip)?/(?=.)",
                  &path))
        origin = FILE_OF_STANDARD_LIBRARY;
    else
        path = source_short_name(path);
    if (inner)
        *inner = path;
    return origin;
}

static char *import_name(const struct module *file)
{
    const char *inner;
    python_origin_of(file->path, &inner);
    if (g_str_has_prefix(inner, "<frozen "))
        return g_strndup(inner + strlen("<frozen "), strcspn(inner + strlen("<frozen "), ">"));
    size_t length = strlen(inner);
    if (g_str_has_suffix(inner, "/__init__.py"))
        length -= strlen("/__init__.py");
    else if (g_str_has_suffix(inner, ".py"))
        length -= strlen(".py");
    return g_strdelimit(g_strndup(inner, length), "/", '.');
}

char *python_dotted_name(const struct function *function)
{
    g_autofree char *module = import_name(function->module);
    return g_strconcat(module, ".", function->name, NULL);
}

const char *source_short_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (slash && (g_str_equal(slash, "/__init__.py") || g_str_equal(slash, "/__main__.py")))
        slash = memrchr(path, '/', (size_t)(slash - path));
    return slash && slash[1] ? slash + 1 : path;
}
