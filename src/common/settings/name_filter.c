#include "common/settings/name_filter.h"

#include "common/settings/spelling.h"

#define SEPARATORS ",|"

bool name_pattern_next(const char **filter, struct name_pattern *pattern)
{
    const char *at = *filter + strspn(*filter, BLANKS SEPARATORS);
    at += blank_span(at);
    if (*at == '\0')
        return false;
    pattern->excludes = *at == '-';
    at += pattern->excludes;
    pattern->text = at + blank_span(at);
    *filter = pattern->text + strcspn(pattern->text, SEPARATORS);
    pattern->length = blank_trim(pattern->text, (size_t)(*filter - pattern->text));
    return true;
}

/* Only the latest star ever needs to take more, so the time is at most the product of the lengths.
 */
static bool glob_matches(const struct name_pattern *pattern, const char *name)
{
    const char *at = pattern->text;
    const char *end = at + pattern->length;
    const char *after_star = NULL;
    const char *star_end = NULL;
    while (at < end || *name != '\0') {
        if (at < end && *at == '*') {
            after_star = ++at;
            star_end = name;
        } else if (at < end && *name != '\0' && *at == '?') {
            at++;
            for (name++; (*name & 0xc0) == 0x80;) /* the rest of a UTF-8 character */
                name++;
        } else if (at < end && *name != '\0' && spelling_is(at, 1, (char[]){*name, '\0'})) {
            at++;
            name++;
        } else if (after_star != NULL && *star_end != '\0') {
            at = after_star;
            name = ++star_end;
        } else {
            return false;
        }
    }
    return true;
}

bool name_pattern_matches(const struct name_pattern *pattern, const char *name, bool is_main)
{
    return glob_matches(pattern, name) ||
           (is_main && spelling_is(pattern->text, pattern->length, "main"));
}

bool name_filter_passes(const char *filter, const char *name, bool is_main)
{
    if (name_filter_is_default(filter))
        return true;
    bool has_includes = false;
    bool is_included = false;
    for (struct name_pattern pattern; name_pattern_next(&filter, &pattern);) {
        bool matches = name_pattern_matches(&pattern, name, is_main);
        if (matches && pattern.excludes)
            return false;
        has_includes |= !pattern.excludes;
        is_included |= matches;
    }
    return is_included || !has_includes;
}

const char *name_filter_check(const char *filter)
{
    size_t count = 0;
    for (struct name_pattern pattern; name_pattern_next(&filter, &pattern); count++)
        if (pattern.length == 0)
            return "a minus needs a name after it; write -* for no thread";
    return count > 0 ? NULL : "it names no thread; write names as in main|worker*, or * for all";
}
