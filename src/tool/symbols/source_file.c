#include "tool/symbols/source_file.h"

#include "tool/symbols/elf_file.h"
#include "tool/util/error.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static uint64_t modified_unix_ns(const struct stat *status)
{
    return (uint64_t)MAX(status->st_mtim.tv_sec, 0) * 1000000000 +
           (uint64_t)status->st_mtim.tv_nsec;
}

/* No more than its stated size: the files of /proc have none, and reading some of them blocks. */
static GString *read_bytes(int fd, size_t size_bytes)
{
    GString *bytes = g_string_set_size(g_string_new(NULL), size_bytes);
    size_t done = 0;
    for (ssize_t got = 1; done < size_bytes && got > 0; done += (size_t)got) {
        got = TEMP_FAILURE_RETRY(read(fd, bytes->str + done, size_bytes - done));
        if (got < 0) {
            g_string_free(bytes, true);
            return NULL;
        }
    }
    return g_string_truncate(bytes, done);
}

bool source_file_read(const char *path, struct source_bytes *file, GError **error)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == EACCES && fail(error, "%s cannot be read: %s", path, g_strerror(errno));
    if (!S_ISREG(status.st_mode))
        return fail(error, "%s is not a regular file", path);
    if (status.st_size > SOURCE_MAX_BYTES)
        return fail(error, "%s is over the limit of %d MiB", path, SOURCE_MAX_BYTES >> 20);
    int fd = regular_file_open(path);
    *file = (struct source_bytes){fd < 0 ? NULL : read_bytes(fd, (size_t)status.st_size),
                                  modified_unix_ns(&status)};
    if (!file->bytes)
        fail(error, "%s cannot be read: %s", path, g_strerror(errno));
    if (fd >= 0)
        close(fd);
    return file->bytes != NULL;
}

void source_checksum(const GString *bytes, uint8_t checksum[SOURCE_CHECKSUM_BYTES])
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_MD5);
    g_checksum_update(sum, (const guchar *)bytes->str, (gssize)bytes->len);
    gsize size_bytes = SOURCE_CHECKSUM_BYTES;
    g_checksum_get_digest(sum, checksum, &size_bytes);
}

/* One user's program must not put the checksum of another's private file into a recording. */
static bool may_stamp(const char *path, const struct stat *module)
{
    struct stat status;
    return path[0] == '/' && stat(path, &status) == 0 &&
           (status.st_uid == module->st_uid || (status.st_mode & S_IROTH));
}

struct source_stamp source_stamp_take(const char *path, const struct stat *module,
                                      const uint8_t *checksum, bool may_read)
{
    struct source_stamp stamp = {.built_unix_ns = modified_unix_ns(module)};
    if (checksum) {
        stamp.origin = STAMP_COMPILER;
        memcpy(stamp.checksum, checksum, sizeof stamp.checksum);
        return stamp;
    }
    struct source_bytes file = {0};
    if (may_read && stamp.built_unix_ns > 0 && may_stamp(path, module))
        source_file_read(path, &file, NULL);
    if (!file.bytes)
        return stamp;
    if (file.modified_unix_ns <= stamp.built_unix_ns) {
        stamp.origin = STAMP_RECORDER;
        source_checksum(file.bytes, stamp.checksum);
    }
    g_string_free(file.bytes, true);
    return stamp;
}
