#include "tool/util/text.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* One character as it is shown. */
struct glyph {
    char text[12];
    size_t columns;
};

bool character_is_hidden(gunichar character)
{
    switch (g_unichar_type(character)) {
    case G_UNICODE_CONTROL:
    case G_UNICODE_LINE_SEPARATOR:
    case G_UNICODE_PARAGRAPH_SEPARATOR:
        return true;
    case G_UNICODE_FORMAT: /* but for the two joiners, which some scripts and emoji need */
        return character != 0x200c && character != 0x200d;
    default:
        return character == 0xfffe || character == 0xffff; /* XML cannot hold these */
    }
}

static struct glyph glyph_escape(uint32_t code, bool is_byte, enum text_flags flags)
{
    struct glyph glyph = {0};
    if (code >= '\a' && code <= '\r' && !(flags & TEXT_DISTINCT))
        snprintf(glyph.text, sizeof glyph.text, "\\%c", "abtnvfr"[code - '\a']);
    else if (is_byte)
        snprintf(glyph.text, sizeof glyph.text, "\\x%02x", code);
    else
        snprintf(glyph.text, sizeof glyph.text, code > 0xffff ? "\\U%08x" : "\\u%04x", code);
    glyph.columns = strlen(glyph.text);
    return glyph;
}

/* Whether a backslash before `rest` could be taken for the start of a numeric escape. */
static bool continues_escape(const char *rest)
{
    return *rest && strchr("xuU", *rest) && g_ascii_isxdigit(rest[1]) && g_ascii_isxdigit(rest[2]);
}

/* Reads the character at *at, which is not the end, and steps over it. */
static struct glyph glyph_next(const char **at, enum text_flags flags)
{
    gunichar character = g_utf8_get_char_validated(*at, -1);
    if (!g_unichar_validate(character))
        return glyph_escape((uint8_t) * (*at)++, true, flags);
    *at = g_utf8_next_char(*at);
    bool is_kept = flags & TEXT_KEEP_LAYOUT && (character == '\n' || character == '\t');
    bool is_ambiguous = flags & TEXT_DISTINCT && character == '\\' && continues_escape(*at);
    if (is_ambiguous || (character_is_hidden(character) && !is_kept))
        return glyph_escape(character, character < 0x80, flags);
    struct glyph glyph = {0};
    g_unichar_to_utf8(character, glyph.text);
    if (!g_unichar_iszerowidth(character))
        glyph.columns = g_unichar_iswide(character) ? 2 : 1;
    return glyph;
}

/* The start of `text`, made safe, that fits in `columns`. */
static GString *text_take(const char *text, size_t columns)
{
    GString *taken = g_string_new(NULL);
    while (*text) {
        struct glyph glyph = glyph_next(&text, TEXT_ONE_LINE);
        if (glyph.columns > columns)
            break;
        columns -= glyph.columns;
        g_string_append(taken, glyph.text);
    }
    return taken;
}

void text_append_safe(GString *safe, const char *text, enum text_flags flags)
{
    while (*text) {
        const char *plain = text;
        while (*text >= ' ' && *text <= '~' && *text != '\\')
            text++;
        g_string_append_len(safe, plain, text - plain);
        if (*text)
            g_string_append(safe, glyph_next(&text, flags).text);
    }
}

char *text_safe(const char *text)
{
    GString *safe = g_string_new(NULL);
    text_append_safe(safe, text, TEXT_ONE_LINE);
    return g_string_free(safe, false);
}

size_t text_width(const char *text)
{
    size_t columns = 0;
    while (*text)
        columns += glyph_next(&text, TEXT_ONE_LINE).columns;
    return columns;
}

char *text_cut(const char *text, size_t columns)
{
    if (text_width(text) <= columns)
        return text_safe(text);
    if (columns == 0)
        return g_strdup("");
    return g_string_free(g_string_append(text_take(text, columns - 1), "…"), false);
}

char *text_pad(const char *text, size_t columns)
{
    g_autofree char *cut = text_cut(text, columns);
    return g_strdup_printf("%s%*s", cut, (int)(columns - text_width(cut)), "");
}

/* Picks the first of `units`, each `step` times the one before, that needs three digits at most. */
static struct number_text number_scale(double value, double step, const char *const *units)
{
    size_t unit = 0;
    for (; ABS(value) >= 999.5 && units[unit + 1]; unit++)
        value /= step;
    int decimals = unit == 0 ? 0 : (ABS(value) < 99.95) + (ABS(value) < 9.995);
    struct number_text number;
    snprintf(number.text, sizeof number.text, "%.*f %s", decimals, value, units[unit]);
    return number;
}

struct number_text text_duration(int64_t duration_ns)
{
    static const char *const UNITS[] = {"ns", "us", "ms", "s", NULL};
    double seconds = ABS(duration_ns / 1e9);
    if (seconds < 999.5)
        return number_scale(duration_ns, 1000, UNITS);
    uint64_t whole = (uint64_t)(seconds + 0.5);
    struct number_text number;
    snprintf(number.text, sizeof number.text, "%s%" PRIu64 "h %02dm %02ds",
             duration_ns < 0 ? "-" : "", whole / 3600, (int)(whole / 60 % 60), (int)(whole % 60));
    return number;
}

struct number_text text_count(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct number_text number = {0};
    char *at = number.text;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *at++ = ',';
        *at++ = digits[i];
    }
    return number;
}

struct number_text text_bytes(uint64_t size_bytes)
{
    static const char *const UNITS[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", NULL};
    return number_scale(size_bytes, 1024, UNITS);
}

char *text_shell_path(const char *path)
{
    g_autofree char *plain = g_strconcat(path[0] == '-' ? "./" : "", path, NULL);
    size_t length = strspn(plain, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+./");
    g_autofree char *word = plain[length] == '\0' ? g_strdup(plain) : g_shell_quote(plain);
    return text_safe(word);
}

struct number_text text_date(int64_t unix_s)
{
    struct number_text date = {"-"};
    struct tm parts;
    if (localtime_r(&(time_t){unix_s}, &parts))
        strftime(date.text, sizeof date.text, "%F %T", &parts);
    return date;
}

/* Lists of names. */

enum {
    LISTED_NAMES = 8,
    NAME_COLUMNS = 120
};

char *names_list(const GPtrArray *names)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) distinct = g_ptr_array_new();
    for (guint i = 0; i < names->len; i++) {
        if (g_hash_table_add(seen, names->pdata[i]))
            g_ptr_array_add(distinct, names->pdata[i]);
    }

    GString *list = g_string_new(NULL);
    for (guint i = 0; i < distinct->len && i < LISTED_NAMES; i++) {
        if (i > 0)
            g_string_append(list, i + 1 == distinct->len ? " and " : ", ");
        g_autofree char *name = text_cut(distinct->pdata[i], NAME_COLUMNS);
        g_string_append_printf(list, "'%s'", name);
    }
    if (distinct->len > LISTED_NAMES)
        g_string_append_printf(list, " and %s more", text_count(distinct->len - LISTED_NAMES).text);
    return g_string_free(list, FALSE);
}
