#include "tool/symbols/generated.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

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
