#include "tool/recording/chunks/chunk_file.h"

#include "common/format/chunk.h"
#include "common/format/region.h"
#include "tool/util/output.h"
#include "tool/util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SEARCH_STEP_BYTES = 4096,
    COPY_STEP_BYTES = 64 << 10,
    /* A chunk that was cut short may have another right after the cut, so the body of a bad chunk
     * is searched. Past this many, it is stepped over, which keeps the work linear. */
    BODY_SEARCH_LIMIT = 16,
};

enum chunk_state {
    CHUNK_WHOLE,
    CHUNK_NO_HEADER,
    CHUNK_CUT,
    CHUNK_BAD_BODY,
    CHUNK_FAILED, /* with an error */
};

struct open_part {
    int fd;
    uint64_t size_bytes;
};

/* Returns how much was read, or -1. */
static ssize_t read_at(const struct chunk_file *file, uint64_t offset, void *out, size_t bytes,
                       GError **error)
{
    size_t done = 0;
    for (guint i = 0; i < file->parts->len && done < bytes; i++) {
        const struct open_part *part = &g_array_index(file->parts, struct open_part, i);
        if (offset >= part->size_bytes) {
            offset -= part->size_bytes;
            continue;
        }
        size_t wanted = MIN(bytes - done, part->size_bytes - offset);
        ssize_t count = pread(part->fd, (char *)out + done, wanted, (off_t)offset);
        if (count < 0) {
            fail(error, "cannot read %s: %s", file->path, g_strerror(errno));
            return -1;
        }
        done += (size_t)count;
        if ((size_t)count < wanted)
            break;
        offset = 0;
    }
    return (ssize_t)done;
}

static enum chunk_state read_chunk(struct chunk_file *file, uint64_t offset,
                                   struct chunk_header *header, GError **error)
{
    ssize_t count = read_at(file, offset, header, sizeof *header, error);
    if (count < 0)
        return CHUNK_FAILED;
    if ((size_t)count < sizeof *header)
        return memcmp(header, CHUNK_MAGIC, MIN((size_t)count, CHUNK_MAGIC_BYTES)) == 0
                   ? CHUNK_CUT
                   : CHUNK_NO_HEADER;
    if (!chunk_header_is_intact(header))
        return CHUNK_NO_HEADER;
    if (header->format_version > FORMAT_VERSION) {
        fail(error, "%s has format %u, and this Tacho reads up to %d; open it with a newer one",
             file->path, header->format_version, FORMAT_VERSION);
        return CHUNK_FAILED;
    }
    if (header->body_bytes == 0 || header->body_bytes > CHUNK_MAX_BYTES)
        return CHUNK_NO_HEADER;
    if (header->body_bytes > file->size_bytes - offset - sizeof *header)
        return CHUNK_CUT;

    uint8_t *body = buffer_reserve(&file->body, header->body_bytes);
    if (!body) {
        fail(error, "cannot read %s: out of memory", file->path);
        return CHUNK_FAILED;
    }
    count = read_at(file, offset + sizeof *header, body, header->body_bytes, error);
    if (count < 0)
        return CHUNK_FAILED;
    return count == header->body_bytes &&
                   chunk_checksum(body, header->body_bytes) == header->body_checksum
               ? CHUNK_WHOLE
               : CHUNK_BAD_BODY;
}

/* The offset of the next magic, or the end of the file. */
static uint64_t find_magic(const struct chunk_file *file, uint64_t offset)
{
    char window[SEARCH_STEP_BYTES + CHUNK_MAGIC_BYTES - 1];
    for (; offset < file->size_bytes; offset += SEARCH_STEP_BYTES) {
        ssize_t count = read_at(file, offset, window, sizeof window, NULL);
        const char *magic = memmem(window, MAX(count, 0), CHUNK_MAGIC, CHUNK_MAGIC_BYTES);
        if (magic)
            return offset + (uint64_t)(magic - window);
    }
    return file->size_bytes;
}

bool chunk_file_next(struct chunk_file *file, struct cursor *body, GError **error)
{
    while (file->next_offset < file->size_bytes) {
        struct chunk_header header;
        uint64_t offset = file->next_offset;
        enum chunk_state state = read_chunk(file, offset, &header, error);
        if (state == CHUNK_FAILED)
            return false;
        if (state == CHUNK_WHOLE) {
            file->chunk_offset = offset;
            file->next_offset = offset + sizeof header + header.body_bytes;
            *body = cursor_make(file->body.data, header.body_bytes);
            return true;
        }
        uint64_t step = 1;
        if (state == CHUNK_BAD_BODY && file->searches_left > 0)
            file->searches_left--;
        else if (state == CHUNK_BAD_BODY)
            step = sizeof header + header.body_bytes;
        file->next_offset = find_magic(file, offset + step);
        if (state == CHUNK_CUT && file->next_offset == file->size_bytes)
            file->cut_bytes = file->next_offset - offset;
        else
            file->damaged_bytes += file->next_offset - offset;
    }
    return false;
}

bool chunk_file_reread(struct chunk_file *file, uint64_t offset, struct cursor *body,
                       GError **error)
{
    struct chunk_header header;
    enum chunk_state state = read_chunk(file, offset, &header, error);
    if (state == CHUNK_FAILED)
        return false;
    if (state != CHUNK_WHOLE)
        return fail(error, "%s changed while it was being read; try again", file->path);
    *body = cursor_make(file->body.data, header.body_bytes);
    return true;
}

bool chunk_file_copy(const struct chunk_file *file, uint64_t begin, uint64_t end, FILE *stream,
                     GError **error)
{
    char window[COPY_STEP_BYTES];
    while (begin < end) {
        ssize_t count = read_at(file, begin, window, MIN(end - begin, sizeof window), error);
        if (count <= 0)
            return count == 0 &&
                   fail(error, "%s changed while it was being read; try again", file->path);
        fwrite(window, 1, (size_t)count, stream);
        begin += (uint64_t)count;
    }
    return true;
}

static bool check_kind(const struct chunk_file *file, GError **error)
{
    uint64_t magic = 0;
    ssize_t count = read_at(file, 0, &magic, sizeof magic, error);
    if (count < 0)
        return false;
    if (magic == REGION_MAGIC)
        return fail(error, "%s is a region, not a recording; save it with `tacho dump`",
                    file->path);
    if (memcmp(&magic, CHUNK_MAGIC, (size_t)count) != 0 && find_magic(file, 0) == file->size_bytes)
        return fail(error, "%s is not a Tacho recording; make one with `tacho run`", file->path);
    return true;
}

static int compare_paths(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *parts_list(const char *directory)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        if (g_str_has_prefix(name, PART_PREFIX) && g_str_has_suffix(name, PART_SUFFIX))
            g_ptr_array_add(paths, g_build_filename(directory, name, NULL));
    }
    g_ptr_array_sort(paths, compare_paths);
    return paths;
}

bool parts_check_apart(const char *path, const char *recording, GError **error)
{
    g_autoptr(GPtrArray) parts = parts_list(recording);
    for (guint i = 0; i < parts->len; i++) {
        if (!output_check_apart(path, parts->pdata[i], error))
            return false;
    }
    return output_check_apart(path, recording, error);
}

static bool refuse_open(const char *path, int number, GError **error)
{
    g_autoptr(GPtrArray) abandoned = number == ENOENT ? output_list_abandoned(path) : NULL;
    if (!abandoned || abandoned->len == 0)
        return fail(error, "cannot open %s: %s", path, g_strerror(number));
    g_autofree char *word = text_shell_path(abandoned->pdata[0]);
    return fail(error,
                "cannot open %s: the command that wrote it was killed; what it had written is "
                "kept in %s",
                path, word);
}

static bool part_open(struct chunk_file *file, const char *path, GError **error)
{
    struct open_part part = {.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat status = {0};
    if (part.fd < 0)
        return refuse_open(path, errno, error);
    fstat(part.fd, &status);
    part.size_bytes = (uint64_t)status.st_size;
    file->size_bytes += part.size_bytes;
    g_array_append_val(file->parts, part);
    return S_ISREG(status.st_mode) ||
           fail(error, "%s is not a regular file; save the recording to one first", path);
}

static bool parts_open(struct chunk_file *file, GError **error)
{
    g_autoptr(GPtrArray) paths = parts_list(file->path);
    if (paths->len == 0)
        return fail(error, "%s is a directory; name a recording in it", file->path);
    for (guint i = 0; i < paths->len; i++) {
        g_autoptr(GError) failure = NULL;
        /* A part that is gone has just been deleted for its age. */
        if (!part_open(file, paths->pdata[i], &failure) &&
            g_file_test(paths->pdata[i], G_FILE_TEST_EXISTS))
            return fail(error, "%s", failure->message);
    }
    return true;
}

bool chunk_file_open(struct chunk_file *file, const char *path, GError **error)
{
    *file = (struct chunk_file){.path = g_strdup(path),
                                .parts = g_array_new(false, false, sizeof(struct open_part)),
                                .searches_left = BODY_SEARCH_LIMIT};
    if (!(g_file_test(path, G_FILE_TEST_IS_DIR) ? parts_open(file, error)
                                                : part_open(file, path, error)))
        return false;
    if (file->size_bytes == 0)
        return fail(error, "%s is empty; record again with `tacho run`", path);
    return check_kind(file, error);
}

void chunk_file_close(struct chunk_file *file)
{
    for (guint i = 0; file->parts && i < file->parts->len; i++)
        close(g_array_index(file->parts, struct open_part, i).fd);
    g_clear_pointer(&file->parts, g_array_unref);
    buffer_free(&file->body);
    g_free(file->path);
}
