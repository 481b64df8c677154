#include "tool/util/short_names.h"

#include "tool/util/text.h"

#include <stdbool.h>
#include <string.h>

/* What brackets may hold and still be shown, in bytes; and how many parts of a name are kept. */
struct brevity {
    size_t argument_bytes;
    size_t parameter_bytes;
    guint parts;
};

static const struct brevity STEPS[] = {
    {20, SIZE_MAX, G_MAXUINT}, {20, SIZE_MAX, 3}, {8, 24, 2}, {1, 12, 2}, {1, 1, 1},
};

static bool is_word(char byte)
{
    return g_ascii_isalnum(byte) || byte == '_' || byte == '$';
}

/* The length of "operator<<" or the like at `at`, whose signs are no brackets; or 0. */
static size_t operator_length(const char *text, const char *at)
{
    static const char *const SIGNS[] = {
        "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "<",  ">",  "[]",
        "==",  "!=",  "+=",  "-=",  "*=", "/=", "%=", "&=", "|=", "^=", "++", "--", "&&",
        "||",  "=",   "+",   "-",   "*",  "/",  "%",  "&",  "|",  "^",  "~",  "!"};
    if (strncmp(at, "operator", strlen("operator")) != 0 || (at > text && is_word(at[-1])))
        return 0;
    const char *sign = at + strlen("operator");
    for (size_t i = 0; i < G_N_ELEMENTS(SIGNS); i++) {
        size_t length = strlen(SIGNS[i]);
        /* A space keeps the signs apart from template arguments. */
        if (strncmp(sign, SIGNS[i], length) == 0)
            return strlen("operator") + length + (strncmp(sign + length, " <", 2) == 0);
    }
    return 0;
}

/* The bracket that closes the one at `open`, or NULL. */
static const char *closing_of(const char *text, const char *open)
{
    char close = *open == '<' ? '>' : ')';
    size_t depth = 0;
    size_t parentheses = 0; /* an expression in them may compare */
    for (const char *at = open; *at;) {
        size_t skipped = strncmp(at, "->", 2) == 0 ? 2 : operator_length(text, at);
        if (skipped == 0 && parentheses == 0 && (*at == *open || *at == close)) {
            depth += *at == *open ? 1 : (size_t)-1;
            if (depth == 0)
                return at;
        } else if (skipped == 0 && close == '>') {
            parentheses += (size_t)(*at == '(') - (*at == ')' && parentheses > 0);
        }
        at += MAX(skipped, 1);
    }
    return NULL;
}

/* Replaces what lies between the brackets of each list that follows a name, if it is too long. */
static GString *lists_fold(const char *text, char open, size_t most_bytes)
{
    GString *folded = g_string_new(NULL);
    bool follows_name = false;
    for (const char *at = text; *at;) {
        size_t length = operator_length(text, at);
        const char *close = *at == open && follows_name ? closing_of(text, at) : NULL;
        if (*at == open && follows_name && !close)
            return g_string_append(folded, at);
        follows_name = length > 0 || is_word(*at) || *at == '>' || (*at == ':' && open == '<');
        if (close && (size_t)(close - at - 1) > most_bytes) {
            g_string_append_printf(folded, "%c…%c", open, *close);
            follows_name = *close == '>';
            at = close + 1;
        } else {
            g_string_append_len(folded, at, (gssize)MAX(length, 1));
            at += MAX(length, 1);
        }
    }
    return folded;
}

/* Such a part means nothing without the one before it. */
static bool is_nameless(const char *part)
{
    return *part == '{' || *part == '$' || *part == '<' || g_str_has_prefix(part, "operator()");
}

/* Appends a name. Of Rust's "<a::Type as b::Trait>::method" at its start, `is_brief` keeps the
 * type's own name. */
static void append_name(GString *out, const char *name, const char *end, bool is_brief)
{
    const char *close = is_brief && *name == '<' ? closing_of(name, name) : NULL;
    const char *as = close && close < end ? g_strrstr_len(name, close - name, " as ") : NULL;
    size_t path_bytes = as ? strspn(name + 1, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_:") : 0;
    const char *colon = memrchr(name + 1, ':', path_bytes);
    if (colon && colon - name > (ptrdiff_t)strlen("<x:") && as + strlen(" as ") < close) {
        g_string_append_printf(out, "<…::%.*s as …", (int)(as - colon - 1), colon + 1);
        name = close;
    }
    g_string_append_len(out, name, end - name);
}

/* Appends the last parts of the name at `name`, which ends at a space outside brackets. Returns
 * its end. */
static const char *append_last_parts(GString *out, const char *text, const char *name, guint count)
{
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    g_ptr_array_add(parts, (char *)name);
    const char *at = name;
    for (size_t depth = 0; *at && (depth > 0 || *at != ' ');) {
        size_t skipped = strncmp(at, "->", 2) == 0 ? 2 : operator_length(text, at);
        if (skipped == 0 && strchr("<({[", *at) && at[1] != ' ')
            depth++;
        else if (skipped == 0 && strchr(">)}]", *at) && depth > 0)
            depth--;
        else if (depth == 0 && strncmp(at, "::", 2) == 0 && !is_nameless(at + 2))
            g_ptr_array_add(parts, (char *)at + 2);
        at += MAX(skipped, 1);
    }
    const char *kept = parts->pdata[parts->len > count ? parts->len - count : 0];
    if ((size_t)(kept - name) > strlen("x::"))
        g_string_append(out, "…::");
    else
        kept = name;
    append_name(out, kept, at, count <= 2);
    return at;
}

static char *shorten(const char *text, const struct brevity *brevity)
{
    g_autoptr(GString) plain = lists_fold(text, '<', brevity->argument_bytes);
    g_autoptr(GString) folded = lists_fold(plain->str, '(', brevity->parameter_bytes);
    GString *out = g_string_new(NULL);
    for (const char *at = folded->str; *at;) {
        at = append_last_parts(out, folded->str, at, brevity->parts);
        if (*at)
            g_string_append_c(out, *at++);
    }
    return g_string_free(out, false);
}

char *names_shorten(const char *text, size_t columns)
{
    for (const struct brevity *step = STEPS;; step++) {
        char *shorter = shorten(text, step);
        if (text_width(shorter) <= columns || step == &STEPS[G_N_ELEMENTS(STEPS) - 1])
            return shorter;
        g_free(shorter);
    }
}

size_t name_length_before_parameters(const char *name)
{
    const char *close = strrchr(name, ')');
    if (!close || (close[1] != '\0' && close[1] != ' ') || strpbrk(close, ":>}"))
        return strlen(name);
    size_t length = (size_t)(close - name);
    for (size_t depth = 1; length > 0 && depth > 0;) {
        length--;
        depth += (size_t)(name[length] == ')') - (name[length] == '(');
    }
    size_t word = strlen("operator");
    bool is_call_operator = length >= word && strncmp(name + length - word, "operator", word) == 0;
    return length == 0 || is_call_operator ? strlen(name) : length;
}

char *name_stem(const char *name)
{
    g_autofree char *head = g_strndup(name, name_length_before_parameters(name));
    GString *stem = lists_fold(head, '<', 0);
    /* Rust's "parse::<u8>" loses its colons, but "ptr::<impl *const T>::add" keeps one pair. */
    g_string_replace(stem, "::<…>", "", 0);
    g_string_replace(stem, "<…>", "", 0);
    return g_string_free(stem, false);
}
