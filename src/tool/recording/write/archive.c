#include "tool/recording/write/archive.h"

#include "tool/recording/chunks/chunk_file.h"
#include "tool/util/output.h"
#include "tool/util/rescue.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PARTS_PER_LIMIT = 8 /* so that deleting one keeps seven eighths */
};

/* Each stays open, so that it can be saved again if it is removed. */
struct part {
    char *path;
    int fd;
    uint64_t size_bytes;
    uint64_t first_ns;
    uint64_t last_ns;
};

struct archive {
    char *path;
    struct archive_limits limits;
    int directory;    /* -1 for a single file */
    bool is_stream;   /* standard output, a pipe or a device */
    bool has_earlier; /* the single file still holds what it did before */
    bool is_new;      /* there was no such file before */
    GQueue parts;     /* oldest first */
    uint64_t parts_begun;
    uint64_t total_bytes;
};

static void part_free(void *pointer)
{
    struct part *part = pointer;
    close(part->fd);
    g_free(part->path);
    g_free(part);
}

static void part_add(struct archive *archive, const char *path, int fd)
{
    struct part *part = g_new0(struct part, 1);
    part->path = g_strdup(path);
    part->fd = fd;
    part->first_ns = (uint64_t)g_get_monotonic_time() * 1000;
    g_queue_push_tail(&archive->parts, part);
}

static bool refuse_write(const struct archive *archive, int number, GError **error)
{
    return fail(error, "cannot write %s: %s", archive->path, g_strerror(number));
}

static bool claim(const struct archive *archive, int fd, GError **error)
{
    if (fd < 0)
        return refuse_write(archive, errno, error);
    return flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK ||
           fail(error, "%s is being written by another process; give -o another path",
                archive->path);
}

static bool directory_claim(struct archive *archive, int fd, GError **error)
{
    if (fd < 0 && errno == ENOTDIR)
        return fail(error,
                    "%s is a file, and a recording with a limit is a directory; remove it, "
                    "or give -o another path",
                    archive->path);
    if (!claim(archive, fd, error))
        return false;
    g_autoptr(GPtrArray) earlier = parts_list(archive->path);
    return earlier->len == 0 ||
           fail(error, "%s already holds a recording; remove it, or put %%t in the path",
                archive->path);
}

/* Makes the directory, at first and again if it was removed. */
static bool directory_ensure(struct archive *archive, GError **error)
{
    bool is_first = archive->directory < 0;
    if (!is_first && rescue_is_at(archive->directory, archive->path))
        return true;
    if ((is_first ? mkdir(archive->path, 0777) : g_mkdir_with_parents(archive->path, 0777)) != 0 &&
        errno != EEXIST)
        return refuse_write(archive, errno, error);
    int fd = open(archive->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_claimed = directory_claim(archive, fd, error);
    int unused = is_claimed ? archive->directory : fd;
    if (is_claimed)
        archive->directory = fd;
    if (unused >= 0)
        close(unused);
    return is_claimed;
}

static bool part_begin(struct archive *archive, GError **error)
{
    if (!directory_ensure(archive, error))
        return false;
    g_autofree char *path = g_strdup_printf("%s/" PART_PREFIX "%08" PRIu64 PART_SUFFIX,
                                            archive->path, ++archive->parts_begun);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return refuse_write(archive, errno, error);
    part_add(archive, path, fd);
    return true;
}

/* `cp` or a shell's > replaces the contents and keeps the file, so there is nothing to save. */
static bool part_check_size(const struct part *part, GError **error)
{
    struct stat status;
    return (fstat(part->fd, &status) == 0 && (uint64_t)status.st_size == part->size_bytes) ||
           fail(error, "another program wrote over %s, so what was recorded in it is lost",
                part->path);
}

static bool is_past(uint64_t value, uint64_t limit)
{
    return limit > 0 && value > limit;
}

static bool make_room(struct archive *archive, size_t bytes, uint64_t now_ns, GError **error)
{
    const struct archive_limits *limits = &archive->limits;
    const struct part *newest = g_queue_peek_tail(&archive->parts);
    bool is_full = is_past((newest->size_bytes + bytes) * PARTS_PER_LIMIT, limits->max_bytes) ||
                   is_past((now_ns - newest->first_ns) * PARTS_PER_LIMIT, limits->max_age_ns);
    if (is_full && newest->size_bytes > 0 && !part_begin(archive, error))
        return false;
    while (archive->parts.length > 1) {
        const struct part *oldest = g_queue_peek_head(&archive->parts);
        if (!is_past(archive->total_bytes + bytes, limits->max_bytes) &&
            !is_past(now_ns - oldest->last_ns, limits->max_age_ns))
            break;
        if (rescue_is_at(oldest->fd, oldest->path) && unlink(oldest->path) != 0)
            return fail(error, "cannot remove %s: %s", oldest->path, g_strerror(errno));
        archive->total_bytes -= oldest->size_bytes;
        part_free(g_queue_pop_head(&archive->parts));
    }
    return true;
}

static bool part_write(const struct archive *archive, const struct part *part,
                       const struct buffer *chunk, GError **error)
{
    if (!archive->is_stream && !part_check_size(part, error))
        return false;
    if (chunk_write(part->fd, chunk))
        return true;
    refuse_write(archive, errno, error);
    /* If half a chunk stays, a reader steps over it. */
    G_GNUC_UNUSED int ignored =
        archive->is_stream ? 0 : ftruncate(part->fd, (off_t)part->size_bytes);
    return false;
}

/* The earlier file goes only once the first chunk is on the disk. */
static bool earlier_replace(struct archive *archive, struct part *part, const struct buffer *chunk,
                            GError **error)
{
    g_autofree char *directory = g_path_get_dirname(part->path);
    if (access(directory, W_OK) != 0) {
        archive->has_earlier = ftruncate(part->fd, 0) != 0;
        return archive->has_earlier ? refuse_write(archive, errno, error)
                                    : part_write(archive, part, chunk, error);
    }
    struct output *output = output_open(part->path, error);
    if (!output)
        return false;
    fwrite(chunk->data, 1, chunk->size, output_stream(output));
    if (dup3(output_fd(output), part->fd, O_CLOEXEC) < 0) {
        refuse_write(archive, errno, error);
        output_abort(output);
        return false;
    }
    archive->has_earlier = !output_commit(output, error);
    return !archive->has_earlier;
}

static bool append(void *state, const struct buffer *chunk, GError **error)
{
    struct archive *archive = state;
    uint64_t now_ns = (uint64_t)g_get_monotonic_time() * 1000;
    if (!make_room(archive, chunk->size, now_ns, error))
        return false;
    struct part *part = g_queue_peek_tail(&archive->parts);
    if (!(archive->has_earlier ? earlier_replace(archive, part, chunk, error)
                               : part_write(archive, part, chunk, error)))
        return false;
    part->size_bytes += chunk->size;
    part->last_ns = now_ns;
    archive->total_bytes += chunk->size;
    return true;
}

static bool file_open(struct archive *archive, GError **error)
{
    const char *path = archive->path;
    /* Opening /dev/stdout anew would undo a shell's >>. */
    bool is_standard = g_str_equal(path, "-") || rescue_is_at(STDOUT_FILENO, path);
    struct stat status = {.st_mode = S_IFREG};
    archive->is_new = stat(path, &status) != 0 && !is_standard;
    archive->is_stream = is_standard || !S_ISREG(status.st_mode);
    archive->has_earlier = !archive->is_stream && status.st_size > 0;
    int fd = is_standard
                 ? dup(STDOUT_FILENO)
                 : open(path, (archive->is_stream ? O_WRONLY : O_RDWR | O_CREAT) | O_CLOEXEC, 0666);
    if (fd < 0)
        return refuse_write(archive, errno, error);
    part_add(archive, path, fd);
    if (isatty(fd))
        return fail(error, "a recording is not text; give -o a file, or redirect the output");
    return archive->is_stream || claim(archive, fd, error);
}

static void archive_free(struct archive *archive)
{
    if (archive->directory >= 0)
        close(archive->directory);
    g_queue_clear_full(&archive->parts, part_free);
    g_free(archive->path);
    g_free(archive);
}

struct archive *archive_open(const char *path, struct archive_limits limits, GError **error)
{
    struct archive *archive = g_new(struct archive, 1);
    *archive = (struct archive){.path = g_strdup(path), .limits = limits, .directory = -1};
    bool is_directory = limits.max_bytes > 0 || limits.max_age_ns > 0 ||
                        g_str_has_suffix(path, "/") || g_file_test(path, G_FILE_TEST_IS_DIR);
    if ((is_directory ? part_begin : file_open)(archive, error))
        return archive;
    archive_free(archive);
    return NULL;
}

struct destination archive_destination(struct archive *archive)
{
    return (struct destination){.state = archive, .append = append};
}

static bool parts_restore(struct archive *archive, GError **error)
{
    if (archive->directory >= 0 && !directory_ensure(archive, error))
        return false;
    for (const GList *link = archive->parts.head; link; link = link->next) {
        const struct part *part = link->data;
        if (rescue_is_at(part->fd, part->path))
            continue;
        int fd = rescue_to(part->fd, part->path);
        if (fd < 0)
            return errno == EEXIST ? fail(error, "another file has its name")
                                   : refuse_write(archive, errno, error);
        close(fd);
    }
    return true;
}

/* Returns the path of one file that has all the parts, or NULL. */
static char *parts_set_aside(const struct archive *archive)
{
    g_autofree int *fds = g_new(int, archive->parts.length);
    size_t count = 0;
    for (const GList *link = archive->parts.head; link; link = link->next)
        fds[count++] = ((const struct part *)link->data)->fd;
    return rescue_aside(fds, count, archive->path, "saved");
}

/* Returns whether the parts still hold what was written to them. */
static bool parts_check(const struct archive *archive, GError **error)
{
    for (const GList *link = archive->parts.head; link; link = link->next) {
        const struct part *part = link->data;
        if (!part_check_size(part, *error ? NULL : error))
            return false;
        /* Some file systems report a full disk only now. */
        if (fdatasync(part->fd) != 0 && errno != EINVAL && !*error)
            refuse_write(archive, errno, error);
    }
    return true;
}

static void archive_settle(struct archive *archive, GError **error)
{
    bool is_intact = parts_check(archive, error);
    g_autoptr(GError) displacement = NULL;
    if (parts_restore(archive, &displacement)) {
        if (*error && is_intact)
            rescue_tell(error, "What was written until then", archive->path);
        return;
    }
    if (!*error)
        fail(error, "%s was removed or replaced while it was being written: %s", archive->path,
             displacement->message);
    g_autofree char *kept = parts_set_aside(archive);
    rescue_tell(error, "What was recorded", kept);
}

bool archive_close(struct archive *archive, GError **error)
{
    if (!archive->is_stream && archive->total_bytes > 0)
        archive_settle(archive, error);
    /* A directory with an empty part would refuse the next attempt, and an empty file is litter. */
    const struct part *newest = g_queue_peek_tail(&archive->parts);
    if ((archive->directory >= 0 || archive->is_new) && newest->size_bytes == 0 &&
        rescue_is_at(newest->fd, newest->path))
        unlink(newest->path);
    archive_free(archive);
    return *error == NULL;
}
