#include "tool/recording/edit/symbolize.h"

#include "tool/recording/chunks/chunk_file.h"
#include "tool/util/output.h"
#include "tool/util/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

struct pass {
    struct added_symbols *added;
    FILE *stream; /* NULL to write nothing */
    ZSTD_CCtx *context;
    struct sections sections;
    struct buffer chunk;
    uint64_t written_offset;
    bool has_chunk;
    bool has_gain;
};

static void chunk_rebuild(struct pass *pass, struct cursor body)
{
    chunk_begin(&pass->chunk);
    for (struct section_header header; cursor_copy(&body, &header, sizeof header);) {
        struct cursor stored = cursor_take(&body, header.stored_bytes);
        if (section_is_of_symbols(header.tag))
            continue;
        buffer_put(&pass->chunk, &header, sizeof header);
        buffer_put(&pass->chunk, stored.at, stored.left);
    }
    for (enum section_tag tag = 0; tag < SECTION_TAG_COUNT; tag++) {
        if (!section_is_of_symbols(tag))
            continue;
        struct cursor content = sections_get(&pass->sections, tag);
        section_put_compressed(&pass->chunk, tag, pass->context, &content, 1);
    }
    chunk_end(&pass->chunk);
}

static bool chunk_is_readable(struct pass *pass)
{
    struct cursor body = cursor_make(pass->chunk.data, pass->chunk.size);
    cursor_take(&body, sizeof(struct chunk_header));
    return !pass->chunk.failed && body.left <= CHUNK_MAX_BYTES &&
           sections_parse(&pass->sections, body);
}

static bool chunk_pass(struct pass *pass, const struct chunk_file *file, struct cursor body,
                       GError **error)
{
    pass->has_chunk = true;
    if (!sections_parse(&pass->sections, body) ||
        !added_symbols_apply(pass->added, &pass->sections))
        return true;
    pass->has_gain = true;
    if (!pass->stream)
        return true;
    chunk_rebuild(pass, body);
    if (!chunk_is_readable(pass))
        return fail(error, "cannot rewrite a chunk: out of memory, or over the limit of 128 MiB");
    if (!chunk_file_copy(file, pass->written_offset, file->chunk_offset, pass->stream, error))
        return false;
    fwrite(pass->chunk.data, 1, pass->chunk.size, pass->stream);
    pass->written_offset = file->next_offset;
    return true;
}

static bool file_pass(struct pass *pass, const char *path, GError **error)
{
    struct chunk_file file;
    bool is_well = chunk_file_open(&file, path, error);
    struct progress progress =
        progress_begin(pass->stream ? "Writing" : "Looking for symbols", file.size_bytes);
    pass->context = ZSTD_createCCtx();
    for (struct cursor body; is_well && chunk_file_next(&file, &body, error);) {
        is_well = chunk_pass(pass, &file, body, error);
        progress_update(&progress, file.next_offset);
    }
    progress_end(&progress);
    if (!*error && pass->stream)
        chunk_file_copy(&file, pass->written_offset, file.size_bytes, pass->stream, error);
    ZSTD_freeCCtx(pass->context);
    sections_free(&pass->sections);
    buffer_free(&pass->chunk);
    chunk_file_close(&file);
    return !*error;
}

static bool file_write(const char *path, const char *output_path, struct added_symbols *added,
                       GError **error)
{
    struct output *output = output_open(output_path, error);
    if (!output)
        return false;
    if (output_is_terminal(output))
        fail(error, "a recording is not text; give -o a file, or redirect the output");
    else if (file_pass(&(struct pass){.added = added, .stream = output_stream(output)}, path,
                       error))
        return output_commit(output, error);
    output_abort(output);
    return false;
}

/* `tacho record` holds this lock, and would go on writing to the file that was replaced. */
static bool check_finished(const char *path, GError **error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_busy = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (fd >= 0)
        close(fd);
    return !is_busy ||
           fail(error, "%s is still being recorded; wait, or write a copy with -o OUT", path);
}

static bool parts_replace(const GPtrArray *parts, struct added_symbols *added, GError **error)
{
    for (guint i = 0; i < parts->len; i++) {
        const char *part = parts->pdata[i];
        struct pass look = {.added = added};
        /* A reader steps over a part that holds nothing of use. */
        g_autoptr(GError) useless = NULL;
        file_pass(&look, part, &useless);
        if (look.has_gain && !file_write(part, part, added, error))
            return false;
    }
    return true;
}

bool symbolize(const char *recording, const char *target, struct added_symbols *added,
               GError **error)
{
    if (target && output_is_same_file(target, recording))
        target = NULL;
    struct pass look = {.added = added};
    if (!(target ? parts_check_apart(target, recording, error)
                 : check_finished(recording, error)) ||
        !file_pass(&look, recording, error))
        return false;
    if (!look.has_chunk)
        return fail(error, "no part of %s is whole; copy it again", recording);
    added->observe = NULL;
    if (!target && !look.has_gain)
        return true;
    g_autoptr(GPtrArray) parts = parts_list(recording);
    return !target && parts->len > 0 ? parts_replace(parts, added, error)
                                     : file_write(recording, target ?: recording, added, error);
}
