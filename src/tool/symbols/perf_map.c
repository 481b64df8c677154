/* Parses perf map files, and caches the one of the chunk that is being symbolized. */
#include "tool/symbols/perf_map.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tool/symbols/names.h"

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

/* Names generated code from /tmp/perf-PID.map, where JIT compilers leave its names. */

enum {
    MAP_MAX_BYTES = 256 << 20,
    FILE_CLOCK_LAG_NS = 20000000, /* files are stamped with the time of the last tick */
};

/* Anyone can write to /tmp, and an earlier process with the same pid may have. */
static bool file_belongs_to(const struct stat *file, const struct process_entry *process)
{
    struct stat space;
    uint64_t modified_ns =
        (uint64_t)file->st_mtim.tv_sec * 1000000000 + (uint64_t)file->st_mtim.tv_nsec;
    return S_ISREG(file->st_mode) && file->st_uid == process->uid &&
           modified_ns + FILE_CLOCK_LAG_NS >= process->started.unix_ns &&
           stat("/proc/self/ns/pid", &space) == 0 && space.st_ino == process->pid_namespace;
}

void generated_names_clear(struct generated_names *names)
{
    g_clear_pointer(&names->map, g_array_unref);
    names->file_bytes = 0;
}

static void map_refresh(struct generated_names *names, const struct process_entry *process,
                        GStringChunk *strings)
{
    g_autofree char *path = g_strdup_printf("/tmp/perf-%" PRIu64 ".map", process->pid);
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    struct stat file;
    if (fstat(fd, &file) == 0 && file_belongs_to(&file, process) && file.st_size <= MAP_MAX_BYTES &&
        (uint64_t)file.st_size != names->file_bytes) {
        g_autofree char *text = g_malloc((size_t)file.st_size + 1);
        ssize_t size_bytes = read(fd, text, (size_t)file.st_size);
        generated_names_clear(names);
        names->file_bytes = (uint64_t)MAX(size_bytes, 0);
        names->map = perf_map_parse(text, names->file_bytes, strings);
    }
    close(fd);
}

const struct generated_code *generated_names_find(struct generated_names *names,
                                                  const struct process_entry *process,
                                                  uint64_t address, GStringChunk *strings)
{
    if (process->region_id != names->region_id)
        generated_names_clear(names);
    if (process->region_id != names->region_id || process->chunk_number != names->chunk_number)
        map_refresh(names, process, strings);
    names->region_id = process->region_id;
    names->chunk_number = process->chunk_number;
    return names->map ? perf_map_find(names->map, address) : NULL;
}
