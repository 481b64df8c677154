/* A name has several spellings, and a pattern is one glob that may match any of them. */
#include "tool/recording/pattern.h"

#include "common/settings/spelling.h"

#include <limits.h>
#include <string.h>

#define FOLDED_ARGUMENTS "<…>"

enum {
    POINTER_STAR = '\x01', /* stands for a * that is no wildcard */
    MIN_CONTAINED_BYTES = 3,
};

static const char *const OWNER_WORDS[NAME_OWNER_COUNT] = {"function:", "module:", "file:"};

struct pattern {
    char *typed;
    char *texts[NAME_OWNER_COUNT]; /* NULL for an owner that the pattern is not for */
    GPatternSpec *globs[NAME_OWNER_COUNT];
};

/* In lower case, and without spaces. */
static char *fold(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autofree char *lower = g_utf8_casefold(valid, -1);
    GString *folded = g_string_new(NULL);
    for (const char *at = lower; *at; at = g_utf8_next_char(at)) {
        if (!g_unichar_isspace(g_utf8_get_char(at)))
            g_string_append_unichar(folded, g_utf8_get_char(at));
    }
    return g_string_free(folded, false);
}

/* Functions. */

static bool is_word_byte(char byte)
{
    return g_ascii_isalnum(byte) || byte == '_' || byte & 0x80;
}

static bool follows(const char *name, const char *at, const char *word)
{
    return at - name >= (ptrdiff_t)strlen(word) && g_str_has_prefix(at - strlen(word), word);
}

/* Without its space, `operator< <T>` differs from `operator<<` only in what comes next. */
static bool opens_after_operator(const char *name, const char *at)
{
    const char *signs = at;
    while (signs > name && strchr("<>", signs[-1]))
        signs--;
    return signs < at && follows(name, signs, "operator") && (is_word_byte(at[1]) || at[1] == '.');
}

/* Neither `operator<` nor Rust's `<Type as Trait>::name` opens any. */
static bool opens_arguments(const char *name, const char *at)
{
    return *at == '<' && at > name &&
           (is_word_byte(at[-1]) || strchr(")]*?=+:", at[-1]) || opens_after_operator(name, at)) &&
           !follows(name, at, "operator");
}

/* Returns the closing bracket, or the last byte of a name that was cut. */
static const char *arguments_end(const char *at)
{
    for (int depth = 0; at[1]; at++) {
        depth += (*at == '<') - (*at == '>' && at[-1] != '-');
        if (depth == 0)
            break;
    }
    return at;
}

static char *arguments_replace(const char *name, const char *replacement)
{
    GString *text = g_string_new(NULL);
    for (const char *at = name; *at; at++) {
        if (opens_arguments(name, at)) {
            /* Rust writes "parse::<u8>". */
            if (!*replacement && g_str_has_suffix(text->str, "::"))
                g_string_truncate(text, text->len - strlen("::"));
            g_string_append(text, replacement);
            at = arguments_end(at);
        } else {
            g_string_append_c(text, *at);
        }
    }
    return g_string_free(text, false);
}

/* The parenthesis that opens the list at the name's end, or NULL. Qualifiers may follow it. */
static const char *parameters_of(const char *name)
{
    const char *at = strrchr(name, ')');
    if (!at || at[1 + strspn(at + 1, "constvolatile&")] != '\0')
        return NULL;
    for (int depth = 0; at > name; at--) {
        depth += (*at == ')') - (*at == '(');
        if (depth == 0)
            return follows(name, at, "operator") ? NULL : at;
    }
    return NULL;
}

/* Adds the name, and the same without each further outer scope. */
static void add_scopes(GPtrArray *spellings, const char *name, const char *end)
{
    g_ptr_array_add(spellings, g_strndup(name, end - name));
    int depth = 0;
    for (const char *at = name; at < end; at++) {
        depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
        if (depth == 0 && g_str_has_prefix(at, "::"))
            g_ptr_array_add(spellings, g_strndup(at + 2, end - (at + 2)));
    }
}

static void add_signatures(GPtrArray *spellings, const char *name)
{
    const char *end = name + strlen(name);
    add_scopes(spellings, name, end);
    const char *parameters = parameters_of(name);
    if (!parameters)
        return;
    add_scopes(spellings, name, parameters);
    if (end[-1] != ')')
        add_scopes(spellings, name, strrchr(name, ')') + 1);
}

static void add_function(GPtrArray *spellings, const char *name)
{
    g_autofree char *whole = g_strdelimit(fold(name), "*", POINTER_STAR);
    add_signatures(spellings, whole);
    if (!strchr(whole, '<'))
        return;
    g_autofree char *folded = arguments_replace(whole, FOLDED_ARGUMENTS);
    g_autofree char *bare = arguments_replace(whole, "");
    add_signatures(spellings, folded);
    add_signatures(spellings, bare);
}

/* Within brackets, a star after a type makes a pointer: `put(char*)` is not `put(char*, int)`. */
static void pointers_mark(char *text)
{
    int depth = 0;
    for (char *at = text; *at; at++) {
        depth += (*at == '(' || opens_arguments(text, at)) - (depth > 0 && strchr(")>", *at));
        if (*at == '*' && depth > 0 && strpbrk(at, ")>") &&
            (is_word_byte(at[-1]) || at[-1] == '>' || at[-1] == POINTER_STAR))
            *at = POINTER_STAR;
    }
}

/* What a terminal left out, as in `…::fill(…)`, may be anything. Takes the text. */
static char *gaps_open(char *text)
{
    GString *glob = g_string_new(text);
    g_free(text);
    g_string_replace(glob, "...", "*", 0);
    g_string_replace(glob, "…", "*", 0);
    return g_string_free(glob, false);
}

static char *function_glob(const char *folded)
{
    bool has_fold =
        strstr(folded, FOLDED_ARGUMENTS) || strstr(folded, "<...>") || strstr(folded, "<>");
    g_autofree char *glob =
        has_fold ? arguments_replace(folded, FOLDED_ARGUMENTS) : g_strdup(folded);
    pointers_mark(glob);
    g_auto(GStrv) pieces = g_strsplit(glob, FOLDED_ARGUMENTS, -1);
    for (char **piece = pieces; *piece; piece++)
        *piece = gaps_open(*piece);
    return g_strjoinv(FOLDED_ARGUMENTS, pieces);
}

/* Modules and files. */

/* Adds the path, and each tail of it that starts with a whole name. */
static void add_tails(GPtrArray *spellings, const char *path)
{
    g_autofree char *folded = fold(path);
    g_ptr_array_add(spellings, g_strdup(folded));
    for (const char *slash = folded; (slash = strchr(slash, '/')); slash++)
        g_ptr_array_add(spellings, g_strdup(slash + 1));
}

static void add_file(GPtrArray *spellings, const char *path)
{
    add_tails(spellings, path);
    if (strstr(path, "./")) {
        g_autofree char *plain = g_canonicalize_filename(path, "/");
        add_tails(spellings, plain);
    }
}

/* libc.so.6 is also libc.so and libc, and [kernel] is also kernel. */
static void add_module(GPtrArray *spellings, const char *path)
{
    add_file(spellings, path);
    const char *name = spellings->pdata[spellings->len - 1];
    for (const char *dot = strstr(name, ".so"); dot; dot = strchr(dot + 1, '.'))
        g_ptr_array_add(spellings, g_strndup(name, dot - name));
    if (*name == '[' && g_str_has_suffix(name, "]"))
        g_ptr_array_add(spellings, g_strndup(name + 1, strlen(name) - 2));
}

/* Where a path starts does not count: /lib is often /usr/lib, and ./ is the user's folder. */
static char *path_glob(const char *folded)
{
    while (*folded == '/' || g_str_has_prefix(folded, "./") || g_str_has_prefix(folded, "../"))
        folded = strchr(folded, '/') + 1;
    return g_strconcat(folded, g_str_has_suffix(folded, "/") ? "*" : "", NULL);
}

const char *function_unqualified(const struct function *function)
{
    const char *dot = function_is_interpreted(function) ? strrchr(function->name, '.') : NULL;
    return dot ? dot + 1 : NULL;
}

GPtrArray *spellings_new(enum name_owner owner, const char *name)
{
    static void (*const ADD[NAME_OWNER_COUNT])(GPtrArray *, const char *) = {add_function,
                                                                             add_module, add_file};
    GPtrArray *spellings = g_ptr_array_new_with_free_func(g_free);
    ADD[owner](spellings, name);
    return spellings;
}

/* Patterns. */

/* Returns NAME_OWNER_COUNT if there is no such word in front. `file::open` is a function. */
static enum name_owner owner_take(const char **text)
{
    for (enum name_owner owner = 0; owner < NAME_OWNER_COUNT; owner++) {
        size_t bytes = strlen(OWNER_WORDS[owner]);
        if (g_str_has_prefix(*text, OWNER_WORDS[owner]) && (*text)[bytes] != ':') {
            *text += bytes;
            return owner;
        }
    }
    return NAME_OWNER_COUNT;
}

struct pattern *pattern_new(const char *typed)
{
    g_autofree char *folded = fold(typed);
    const char *text = folded;
    enum name_owner only = owner_take(&text);
    if (!*text)
        return NULL;
    struct pattern *pattern = g_new0(struct pattern, 1);
    pattern->typed = g_strstrip(g_utf8_make_valid(typed, -1));
    for (enum name_owner owner = 0; owner < NAME_OWNER_COUNT; owner++) {
        if (only != NAME_OWNER_COUNT && only != owner)
            continue;
        pattern->texts[owner] = owner == NAME_OF_FUNCTION ? function_glob(text) : path_glob(text);
        pattern->globs[owner] = g_pattern_spec_new(pattern->texts[owner]);
    }
    return pattern;
}

void pattern_free(struct pattern *pattern)
{
    for (enum name_owner owner = 0; owner < NAME_OWNER_COUNT; owner++) {
        g_clear_pointer(&pattern->globs[owner], g_pattern_spec_free);
        g_free(pattern->texts[owner]);
    }
    g_free(pattern->typed);
    g_free(pattern);
}

const char *pattern_text(const struct pattern *pattern)
{
    return pattern->typed;
}

bool pattern_matches(const struct pattern *pattern, enum name_owner owner,
                     const GPtrArray *spellings)
{
    for (guint i = 0; pattern->globs[owner] && i < spellings->len; i++) {
        if (g_pattern_spec_match_string(pattern->globs[owner], spellings->pdata[i]))
            return true;
    }
    return false;
}

unsigned pattern_distance(const struct pattern *pattern, enum name_owner owner,
                          const GPtrArray *spellings)
{
    struct spelling slip = {.typed = pattern->texts[owner]};
    for (guint i = 0; slip.typed && i < spellings->len; i++) {
        if (strlen(slip.typed) >= MIN_CONTAINED_BYTES && strstr(spellings->pdata[i], slip.typed))
            return 0;
        spelling_offer(&slip, spellings->pdata[i]);
    }
    return slip.nearest ? (unsigned)slip.edits : UINT_MAX;
}
