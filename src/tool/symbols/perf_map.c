#include "tool/symbols/perf_map.h"

#include "tool/symbols/names.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static bool number_read(char **at, uint64_t *number)
{
    const char *start = *at;
    *number = g_ascii_strtoull(start, at, 16);
    return *at != start && g_ascii_isspace(**at);
}

static void line_parse(GArray *map, char *line, GStringChunk *strings)
{
    uint64_t start;
    uint64_t size_bytes;
    if (!number_read(&line, &start) || !number_read(&line, &size_bytes) ||
        start + size_bytes <= start || *g_strstrip(line) == '\0')
        return;
    struct generated_code code = {start, start + size_bytes, name_keep(strings, g_strdup(line))};
    g_array_append_val(map, code);
}

static int code_compare(const void *left, const void *right)
{
    const struct generated_code *a = left;
    const struct generated_code *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static void overlaps_join(GArray *map)
{
    struct generated_code *all = (struct generated_code *)map->data;
    guint kept = 0;
    for (guint i = 0; i < map->len; i++) {
        if (kept == 0 || all[i].start >= all[kept - 1].end) {
            all[kept++] = all[i];
            continue;
        }
        all[kept - 1].end = MAX(all[kept - 1].end, all[i].end);
        if (g_strcmp0(all[kept - 1].name, all[i].name) != 0)
            all[kept - 1].name = NULL;
    }
    g_array_set_size(map, kept);
}

GArray *perf_map_parse(const char *text, size_t size_bytes, GStringChunk *strings)
{
    GArray *map = g_array_new(false, false, sizeof(struct generated_code));
    const char *end = text + size_bytes;
    for (const char *stop; text < end && (stop = memchr(text, '\n', (size_t)(end - text)));
         text = stop + 1) {
        g_autofree char *line = g_strndup(text, (size_t)(stop - text));
        line_parse(map, line, strings);
    }
    g_array_sort(map, code_compare);
    overlaps_join(map);
    return map;
}

static int address_compare(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct generated_code *code = element;
    return (address >= code->end) - (address < code->start);
}

const struct generated_code *perf_map_find(const GArray *map, uint64_t address)
{
    const struct generated_code *code =
        map->len ? bsearch(&address, map->data, map->len, sizeof *code, address_compare) : NULL;
    return code && code->name ? code : NULL;
}
