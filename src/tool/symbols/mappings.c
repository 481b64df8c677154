/* A file is taken for a mapping's only if its inode is the same. Devices are not compared: on
 * overlayfs and btrfs, a mapping's is not the one that stat() gives. */
#include "tool/symbols/mappings.h"

#include "common/format/module.h"
#include "common/proc/ids.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

size_t process_memory_read(pid_t pid, void *to, uintptr_t from, size_t size_bytes)
{
    struct iovec local = {to, size_bytes};
    struct iovec remote = {(void *)from, size_bytes};
    ssize_t got = process_vm_readv(pid, &local, 1, &remote, 1, 0);
    return got < 0 ? 0 : (size_t)got;
}

/* The line is "start-end rwxp offset major:minor inode path". */
bool mapping_parse(char *line, struct mapping *mapping, bool *is_executable)
{
    mapping->start = g_ascii_strtoull(line, &line, 16);
    if (*line != '-')
        return false;
    mapping->end = g_ascii_strtoull(line + 1, &line, 16);
    if (strlen(line) < sizeof " rwxp")
        return false;
    *is_executable = line[3] == 'x';
    mapping->offset = g_ascii_strtoull(line + strlen(" rwxp"), &line, 16);
    unsigned major = (unsigned)g_ascii_strtoull(line, &line, 16);
    if (*line != ':')
        return false;
    unsigned minor = (unsigned)g_ascii_strtoull(line + 1, &line, 16);
    mapping->device = makedev(major, minor);
    mapping->inode = g_ascii_strtoull(line, &line, 10);
    mapping->path = g_strchug(line);
    return true;
}

/* Merely opening a device can have effects, so the file is checked through an O_PATH descriptor. */
static int inode_open(const char *path, uint64_t inode)
{
    int place = open(path, O_PATH | O_CLOEXEC);
    if (place < 0)
        return -1;
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", place);
    struct stat status;
    bool matches = fstat(place, &status) == 0 && S_ISREG(status.st_mode) && status.st_ino == inode;
    int fd = matches ? open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    close(place);
    return fd;
}

/* map_files takes privilege. The plain path is for a process that has exited or called chroot(). */
int mapping_open(pid_t pid, const struct mapping *mapping)
{
    pid = proc_process_shown(pid);
    g_autofree char *exact = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid,
                                             mapping->start, mapping->end);
    g_autofree char *rooted = g_strdup_printf("/proc/%d/root%s", pid, mapping->path);
    g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid);
    const char *paths[] = {exact, rooted, program, mapping->path};
    int fd = -1;
    for (size_t i = 0; fd < 0 && i < G_N_ELEMENTS(paths); i++)
        fd = inode_open(paths[i], mapping->inode);
    return fd;
}

static int descriptors_search(const char *folder, const struct mapping *mapping)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    int fd = -1;
    for (const char *name; fd < 0 && entries && (name = g_dir_read_name(entries));) {
        g_autofree char *link = g_build_filename(folder, name, NULL);
        g_autofree char *target = g_file_read_link(link, NULL);
        if (g_strcmp0(target, mapping->path) == 0)
            fd = inode_open(link, mapping->inode);
    }
    return fd;
}

int mapping_open_deleted(pid_t pid, const struct mapping *mapping)
{
    if (mapping->path[module_path_length(mapping->path)] == '\0')
        return -1;
    int fd = descriptors_search("/proc/self/fd", mapping);
    return fd >= 0 ? fd : descriptors_search(proc_path(pid, 0, "fd").text, mapping);
}
