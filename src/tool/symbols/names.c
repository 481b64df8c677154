/* Symbols are untrusted: a short one can expand without end, so demangling has limits. */
#include "tool/symbols/names.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

/* libiberty's own limit refuses C++ symbols over 1 KiB, which templates often pass. Its stack use
 * grows with the length, so there still has to be one. */
enum {
    MANGLED_MAX_BYTES = 4096
};

struct demangling {
    GString *text;
    jmp_buf full;
};

/* Whether `suffix` is what a compiler appends to a piece or a specialised copy of a function. */
static bool is_clone_suffix(const char *suffix)
{
    static const char *const numbered[] = {".cold.",     ".part.", ".isra.",   ".constprop.",
                                           ".lto_priv.", ".llvm.", ".__uniq.", ".specialized."};
    for (size_t i = 0; i < G_N_ELEMENTS(numbered); i++)
        if (g_str_has_prefix(suffix, numbered[i]) && g_ascii_isxdigit(suffix[strlen(numbered[i])]))
            return true;
    return g_str_equal(suffix, ".cold") || g_str_equal(suffix, ".localalias");
}

static char *strip_suffixes(const char *symbol)
{
    char *bare = g_strndup(symbol, strcspn(symbol, "@"));
    char *dot = strchr(bare, '.');
    while (dot && !is_clone_suffix(dot))
        dot = strchr(dot + 1, '.');
    if (dot)
        *dot = '\0';
    return bare;
}

static void append_piece(const char *piece, size_t size_bytes, void *state)
{
    struct demangling *demangling = state;
    g_string_append_len(demangling->text, piece, (gssize)size_bytes);
    if (demangling->text->len > NAME_MAX_BYTES)
        longjmp(demangling->full, 1);
}

static bool demangle(const char *symbol, int options, GString *text)
{
    struct demangling demangling = {.text = text};
    if (setjmp(demangling.full))
        return true;
    /* Rust first: its legacy symbols are also valid C++ ones. */
    if (rust_demangle_callback(symbol, DMGL_NO_OPTS, append_piece, &demangling))
        return true;
    g_string_truncate(text, 0);
    return strlen(symbol) <= MANGLED_MAX_BYTES &&
           cplus_demangle_v3_callback(symbol, options | DMGL_NO_RECURSE_LIMIT, append_piece,
                                      &demangling);
}

static char *name_of(const char *symbol, int options)
{
    g_autofree char *bare = strip_suffixes(symbol);
    GString *text = g_string_new(NULL);
    if (demangle(bare, options, text))
        g_string_replace(text, "[abi:cxx11]", "", 0);
    else
        g_string_assign(text, *bare ? bare : symbol);
    return g_string_free(text, FALSE);
}

char *name_from_symbol(const char *symbol)
{
    return name_of(symbol, DMGL_NO_OPTS);
}

char *name_with_parameters(const char *symbol)
{
    return name_of(symbol, DMGL_PARAMS | DMGL_RET_DROP);
}

bool name_is_mangled(const char *name)
{
    return g_str_has_prefix(name, "_Z");
}

bool name_refines(const char *fine, const char *coarse)
{
    bool is_numbered = false;
    for (; *coarse && *coarse == *fine; coarse++) {
        if (*++fine == '#' && coarse[0] == '}' && coarse[1] != '#') {
            fine += 1 + strspn(fine + 1, "0123456789");
            is_numbered = true;
        }
    }
    return !*coarse && (*fine == '(' || (!*fine && is_numbered));
}

char *name_from_type(const char *mangled)
{
    GString *text = g_string_new(NULL);
    bool is_demangled = demangle(mangled, DMGL_TYPES, text);
    return g_string_free(text, !is_demangled);
}

const char *name_keep(GStringChunk *strings, char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, (gssize)strnlen(text, NAME_MAX_BYTES));
    g_free(text);
    return g_string_chunk_insert_const(strings, valid);
}
