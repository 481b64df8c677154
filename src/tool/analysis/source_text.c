#include "tool/analysis/source_text.h"

#include "tool/symbols/source_file.h"
#include "tool/util/error.h"

#include <string.h>

static void add_tails(GPtrArray *paths, const char *directory, const char *path)
{
    g_autofree char *base = g_canonicalize_filename(directory, NULL);
    g_autofree char *plain = g_canonicalize_filename(path, "/");
    for (const char *tail = plain; tail; tail = strchr(tail + 1, '/'))
        g_ptr_array_add(paths, g_build_filename(base, tail, NULL));
}

static GPtrArray *list_candidates(const char *const *directories, const char *path)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    for (; *directories; directories++)
        add_tails(paths, *directories, path);
    g_autofree char *current = g_get_current_dir();
    g_ptr_array_add(paths, path[0] == '/' ? g_strdup(path) : g_build_filename(current, path, NULL));
    add_tails(paths, current, path);
    return paths;
}

static bool has_checksum(const GString *bytes, const uint8_t *expected)
{
    uint8_t checksum[SOURCE_CHECKSUM_BYTES];
    source_checksum(bytes, checksum);
    return memcmp(checksum, expected, sizeof checksum) == 0;
}

/* A checkout may have changed the line ends, and nothing else. */
static bool has_same_text(const GString *bytes, const uint8_t *expected)
{
    if (has_checksum(bytes, expected))
        return true;
    bool has_returns = memchr(bytes->str, '\r', bytes->len) != NULL;
    g_autoptr(GString) other = g_string_sized_new(bytes->len);
    for (const char *at = bytes->str; at < bytes->str + bytes->len; at++) {
        if (*at == '\n' && !has_returns)
            g_string_append_c(other, '\r');
        if (*at != '\r' || at[1] != '\n')
            g_string_append_c(other, *at);
    }
    return has_checksum(other, expected);
}

static enum source_match compare(const struct source_bytes *file, const struct source_stamp *stamp)
{
    if (!stamp)
        return SOURCE_UNKNOWN;
    if (stamp->origin == STAMP_COMPILER)
        return has_same_text(file->bytes, stamp->checksum) ? SOURCE_SAME : SOURCE_DIFFERS;
    if (stamp->origin == STAMP_RECORDER)
        return has_same_text(file->bytes, stamp->checksum) ? SOURCE_UNCHANGED : SOURCE_CHANGED;
    return stamp->built_unix_ns > 0 && file->modified_unix_ns > stamp->built_unix_ns
               ? SOURCE_NEWER
               : SOURCE_UNKNOWN;
}

static enum source_match compare_interpreted(const struct source_bytes *file,
                                             const struct recording *recording, bool is_in_place)
{
    if (file->modified_unix_ns > recording->start_unix_ns)
        return SOURCE_EDITED;
    return is_in_place ? SOURCE_UNEDITED : SOURCE_UNKNOWN;
}

static const struct source_stamp *find_stamp(const struct recording *recording,
                                             const struct module *module, const char *path)
{
    for (guint i = 0; module && i < recording->sources->len; i++) {
        const struct recorded_source *source = recording->sources->pdata[i];
        /* One build can be known by two paths, and its functions have only one of them. */
        bool is_same_build =
            source->module == module ||
            (*module->build_id && g_str_equal(source->module->build_id, module->build_id));
        if (is_same_build && g_str_equal(source->path, path))
            return &source->stamp;
    }
    return NULL;
}

static struct source_text *text_new(const char *path, GString *bytes, enum source_match match)
{
    static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";
    GArray *starts = g_array_new(false, false, sizeof(uint32_t));
    char line_end = memchr(bytes->str, '\n', bytes->len) ? '\n' : '\r';
    uint32_t start = g_str_has_prefix(bytes->str, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    g_array_append_val(starts, start);
    while (start < bytes->len) {
        const char *end = memchr(bytes->str + start, line_end, bytes->len - start);
        start = (uint32_t)(end ? (size_t)(end + 1 - bytes->str) : bytes->len);
        g_array_append_val(starts, start);
    }
    struct source_text text = {g_strdup(path), match, starts->len - 1, bytes, starts};
    return g_memdup2(&text, sizeof text);
}

struct source_text *source_text_find(const struct source_search *search,
                                     const struct module *module, const char *path, GError **error)
{
    const struct source_stamp *stamp = find_stamp(search->recording, module, path);
    bool can_tell = stamp && stamp->origin != STAMP_NONE;
    g_autoptr(GPtrArray) candidates = list_candidates(search->directories, path);
    g_autoptr(GError) obstacle = NULL;
    struct source_text *found = NULL;
    for (guint i = 0; i < candidates->len; i++) {
        struct source_bytes file = {0};
        if (!source_file_read(candidates->pdata[i], &file, obstacle ? NULL : &obstacle))
            continue;
        enum source_match match = module && module->language
                                      ? compare_interpreted(&file, search->recording,
                                                            g_str_equal(candidates->pdata[i], path))
                                      : compare(&file, stamp);
        bool is_right = match == SOURCE_SAME || match == SOURCE_UNCHANGED;
        if (found && !is_right) {
            g_string_free(file.bytes, true);
            continue;
        }
        source_text_free(found);
        found = text_new(candidates->pdata[i], file.bytes, match);
        if (is_right || !can_tell)
            break;
    }
    if (!found)
        fail(error, "%s", obstacle ? obstacle->message : "it was not found");
    return found;
}

void source_text_free(struct source_text *text)
{
    if (!text)
        return;
    g_free(text->path);
    g_string_free(text->bytes, true);
    g_array_unref(text->starts);
    g_free(text);
}

char *source_text_line(const struct source_text *text, uint32_t number)
{
    if (number == 0 || number > text->line_count)
        return NULL;
    const char *start = text->bytes->str + g_array_index(text->starts, uint32_t, number - 1);
    const char *end = text->bytes->str + g_array_index(text->starts, uint32_t, number);
    while (end > start && (end[-1] == '\n' || end[-1] == '\r'))
        end--;
    bool is_cut = end - start > SOURCE_LINE_MAX_BYTES;
    if (is_cut)
        end = g_utf8_find_prev_char(start, start + SOURCE_LINE_MAX_BYTES + 1) ?: start;
    GString *line = g_string_new(NULL);
    for (; start < end; start++) {
        if (*start)
            g_string_append_c(line, *start);
        else
            g_string_append(line, "\\x00");
    }
    return g_string_free(g_string_append(line, is_cut ? "…" : ""), false);
}
