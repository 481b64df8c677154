#include "tool/export/firefox/urls.h"

#include <glib.h>
#include <string.h>

#define SEPARATOR "://"
#define SPACE " \t\n\v\f\r"
#define URL_ENDS SPACE ")"

static bool is_known_scheme(const char *word, size_t length)
{
    static const char *const schemes[] = {"http", "https", "ftp", "file"};
    for (size_t i = 0; i < G_N_ELEMENTS(schemes); i++) {
        if (strlen(schemes[i]) == length && g_ascii_strncasecmp(word, schemes[i], length) == 0)
            return true;
    }
    return false;
}

/* Where the viewer takes the URL around `separator` to end, or NULL if it sees none there. */
static const char *match_end(const char *text, const char *separator)
{
    const char *scheme = separator;
    while (scheme > text && (g_ascii_isalnum(scheme[-1]) || scheme[-1] == '_'))
        scheme--;
    const char *rest = separator + strlen(SEPARATOR);
    rest += *rest == '/';
    if (!is_known_scheme(scheme, separator - scheme) || strchr(SPACE "/$.?#", *rest))
        return NULL;
    return rest + 1 + strcspn(rest + 1, URL_ENDS);
}

enum urls urls_in_text(const char *text)
{
    enum urls found = URLS_NONE;
    for (const char *separator; (separator = strstr(text, SEPARATOR)); found = URLS_REMOVABLE) {
        text = match_end(text, separator);
        /* "(see http://a/b)." ends there, and "http://a/f(x)?key=1" does not. */
        if (!text || strspn(text, ").,;:") < strcspn(text, SPACE))
            return URLS_STUBBORN;
    }
    return found;
}

bool url_is_removable(const char *url)
{
    const char *separator = strstr(url, SEPARATOR);
    if (!separator || !is_known_scheme(url, separator - url))
        return false;
    const char *end = match_end(url, separator);
    return end && *end == '\0';
}

char *url_removable_new(const char *url)
{
    g_autofree char *escaped = g_uri_escape_string(url, "!\"#$%&'(*+,/:;<=>?@[\\]^`{|}", false);
    return url_is_removable(escaped) ? g_steal_pointer(&escaped) : NULL;
}

char *urls_removed_new(const char *text)
{
    GString *kept = g_string_new(NULL);
    for (const char *separator; (separator = strstr(text, SEPARATOR));) {
        g_string_append_len(kept, text, separator - text);
        g_string_append(kept, SEPARATOR "<URL>");
        text = separator + strcspn(separator, SPACE);
    }
    return g_string_free(g_string_append(kept, text), false);
}
