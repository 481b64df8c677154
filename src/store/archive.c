#include "store/archive.h"

#include "store/chunk_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PARTS_PER_LIMIT = 8 /* so that deleting one keeps seven eighths */
};

struct part {
    char *path;
    uint64_t size_bytes;
    uint64_t first_ns;
    uint64_t last_ns;
};

struct archive {
    char *path;
    struct archive_limits limits;
    int directory; /* -1 for a single file */
    int fd;        /* of the newest part */
    GQueue parts;  /* oldest first */
    uint64_t parts_begun;
    uint64_t total_bytes;
};

static void part_free(void *part)
{
    g_free(((struct part *)part)->path);
    g_free(part);
}

static void part_add(struct archive *archive, const char *path)
{
    struct part *part = g_new0(struct part, 1);
    part->path = g_strdup(path);
    part->first_ns = (uint64_t)g_get_monotonic_time() * 1000;
    g_queue_push_tail(&archive->parts, part);
}

static bool refuse_write(const struct archive *archive, int number, GError **error)
{
    return fail(error, "cannot write %s: %s%s", archive->path, g_strerror(number),
                archive->total_bytes > 0
                    ? "; what was written until then is kept, and `tacho report` opens it"
                    : "");
}

static bool part_close(struct archive *archive, GError **error)
{
    int fd = archive->fd;
    archive->fd = -1;
    return fd < 0 || close(fd) == 0 || refuse_write(archive, errno, error);
}

static bool part_begin(struct archive *archive, GError **error)
{
    if (!part_close(archive, error))
        return false;
    g_autofree char *path = g_strdup_printf("%s/" PART_PREFIX "%08" PRIu64 PART_SUFFIX,
                                            archive->path, ++archive->parts_begun);
    archive->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (archive->fd < 0)
        return refuse_write(archive, errno, error);
    part_add(archive, path);
    return true;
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
        unlink(oldest->path);
        archive->total_bytes -= oldest->size_bytes;
        part_free(g_queue_pop_head(&archive->parts));
    }
    return true;
}

static bool append(void *state, const struct buffer *chunk, GError **error)
{
    struct archive *archive = state;
    uint64_t now_ns = (uint64_t)g_get_monotonic_time() * 1000;
    if (!make_room(archive, chunk->size, now_ns, error))
        return false;
    struct part *part = g_queue_peek_tail(&archive->parts);
    if (!chunk_write(archive->fd, chunk)) {
        refuse_write(archive, errno, error);
        /* If half a chunk stays, a reader steps over it. */
        G_GNUC_UNUSED int ignored =
            g_str_equal(part->path, "-") ? 0 : ftruncate(archive->fd, (off_t)part->size_bytes);
        return false;
    }
    part->size_bytes += chunk->size;
    part->last_ns = now_ns;
    archive->total_bytes += chunk->size;
    return true;
}

static bool claim(const struct archive *archive, int fd, GError **error)
{
    if (fd < 0)
        return refuse_write(archive, errno, error);
    return flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK ||
           fail(error, "%s is being written by another process; give -o another path",
                archive->path);
}

static bool directory_open(struct archive *archive, GError **error)
{
    if (mkdir(archive->path, 0777) != 0 && errno != EEXIST)
        return refuse_write(archive, errno, error);
    archive->directory = open(archive->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (archive->directory < 0 && errno == ENOTDIR)
        return fail(error,
                    "%s is a file, and a recording with a limit is a directory; remove it, "
                    "or give -o another path",
                    archive->path);
    if (!claim(archive, archive->directory, error))
        return false;
    g_autoptr(GPtrArray) earlier = parts_list(archive->path);
    if (earlier->len > 0)
        return fail(error, "%s already holds a recording; remove it, or put %%t in the path",
                    archive->path);
    return part_begin(archive, error);
}

static bool file_open(struct archive *archive, GError **error)
{
    part_add(archive, archive->path);
    if (g_str_equal(archive->path, "-")) {
        archive->fd = dup(STDOUT_FILENO);
        return !isatty(archive->fd) ||
               fail(error, "a recording is not text; give -o a file, or redirect the output");
    }
    archive->fd = open(archive->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (archive->fd >= 0 && !g_file_test(archive->path, G_FILE_TEST_IS_REGULAR))
        return true;
    return claim(archive, archive->fd, error) &&
           (ftruncate(archive->fd, 0) == 0 || refuse_write(archive, errno, error));
}

struct archive *archive_open(const char *path, struct archive_limits limits, GError **error)
{
    struct archive *archive = g_new(struct archive, 1);
    *archive =
        (struct archive){.path = g_strdup(path), .limits = limits, .directory = -1, .fd = -1};
    bool is_directory = limits.max_bytes > 0 || limits.max_age_ns > 0 ||
                        g_str_has_suffix(path, "/") || g_file_test(path, G_FILE_TEST_IS_DIR);
    if ((is_directory ? directory_open : file_open)(archive, error))
        return archive;
    archive_close(archive, NULL);
    return NULL;
}

struct destination archive_destination(struct archive *archive)
{
    return (struct destination){.state = archive, .append = append};
}

bool archive_close(struct archive *archive, GError **error)
{
    bool is_closed = part_close(archive, error);
    if (archive->directory >= 0)
        close(archive->directory);
    g_queue_clear_full(&archive->parts, part_free);
    g_free(archive->path);
    g_free(archive);
    return is_closed;
}
