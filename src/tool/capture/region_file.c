#include "tool/capture/region_file.h"

#include "common/proc/ids.h"
#include "common/region/liveness.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Reads through the descriptor: on a full tmpfs, touching a page that is not there raises SIGBUS.
 */
static enum region_opening check_header(int fd, const char *path, struct stat *status,
                                        GError **error)
{
    struct {
        uint64_t magic;
        uint32_t format_version;
        uint32_t size_bytes;
    } start = {0};
    if (pread(fd, &start, sizeof start, 0) < 0 || fstat(fd, status) != 0) {
        fail(error, "cannot read %s: %s", path, g_strerror(errno));
    } else if (status->st_uid != geteuid()) {
        fail(error, "%s belongs to user %u; run tacho as that user", path, status->st_uid);
    } else if (status->st_mode & S_IWOTH) {
        fail(error, "%s can be written by any user; if you trust it, chmod it to 600", path);
    } else if (start.magic == 0) {
        fail(error, "%s is empty: its process has not set it up", path);
        return REGION_UNBORN;
    } else if (start.magic != REGION_MAGIC) {
        fail(error, "%s is not a Tacho region", path);
    } else if (start.format_version > FORMAT_VERSION) {
        fail(error, "%s has format %u, and this Tacho reads up to %d; use a newer one", path,
             start.format_version, FORMAT_VERSION);
    } else if (status->st_size < REGION_HEADER_BYTES ||
               (uint64_t)status->st_size > REGION_MAX_BYTES) {
        fail(error, "%s is damaged: no region has its size", path);
    } else {
        return REGION_OPENED;
    }
    return REGION_REFUSED;
}

static enum region_opening map_region(struct region_file *file, const char *path, GError **error)
{
    struct stat status;
    enum region_opening opening = check_header(file->fd, path, &status, error);
    if (opening != REGION_OPENED)
        return opening;
    file->size_bytes = (size_t)status.st_size;
    file->header = mmap(NULL, file->size_bytes, PROT_READ, MAP_SHARED, file->fd, 0);
    if (file->header == MAP_FAILED) {
        fail(error, "cannot map %s: %s", path, g_strerror(errno));
        return REGION_REFUSED;
    }
    /* Pairs with the release that sets the magic. */
    (void)atomic_load_explicit(&file->header->magic, memory_order_acquire);
    return REGION_OPENED;
}

enum region_opening region_file_open(struct region_file *file, const char *path, GError **error)
{
    file->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->fd < 0) {
        bool is_gone = errno == ENOENT;
        fail(error, "cannot open %s: %s", path, g_strerror(errno));
        return is_gone ? REGION_UNBORN : REGION_REFUSED;
    }
    enum region_opening opening = map_region(file, path, error);
    if (opening != REGION_OPENED)
        close(file->fd);
    return opening;
}

void region_file_close(struct region_file *file)
{
    munmap((void *)file->header, file->size_bytes);
    close(file->fd);
}

bool region_file_is_alive(const struct region_file *file)
{
    return region_is_alive(file->fd);
}

static bool process_is_stopped(uint32_t pid)
{
    struct proc_path path = proc_path((pid_t)pid, 0, "stat");
    g_autofree char *line = NULL;
    /* The state follows the name, which may itself have parentheses. */
    const char *rest =
        g_file_get_contents(path.text, &line, NULL, NULL) ? strrchr(line, ')') : NULL;
    return rest && g_ascii_strncasecmp(rest, ") T", 3) == 0;
}

enum region_state region_file_state(const struct region_file *file)
{
    if (!region_file_is_alive(file)) {
        bool has_crashed = file->header->ending == ENDING_NONE || file->header->crash_signal != 0;
        return has_crashed ? REGION_DEAD : REGION_ENDED;
    }
    const struct process_identity *identity = &file->header->identity;
    return process_is_stopped(identity->pid) && identity_is_local(identity) ? REGION_STOPPED
                                                                            : REGION_RUNNING;
}
