#include "tool/util/scratch.h"

#include <errno.h>
#include <unistd.h>

/* tmpfile() would ignore TMPDIR, the user's only way to a disk with more room. */
FILE *scratch_open(void)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "tacho-XXXXXX", NULL);
    int fd = g_mkstemp(path);
    if (fd < 0)
        return NULL;
    unlink(path);
    return fdopen(fd, "w+");
}

bool scratch_fail(int failure, GError **error)
{
    return fail(error,
                "cannot keep a temporary file in %s: %s; set TMPDIR to a folder with room for it",
                g_get_tmp_dir(), g_strerror(failure));
}

void scratch_append(struct scratch *scratch, const void *data, size_t bytes)
{
    if (scratch->failure)
        return;
    scratch->file = scratch->file ?: scratch_open();
    if (!scratch->file || fwrite(data, 1, bytes, scratch->file) != bytes)
        scratch->failure = errno;
    scratch->size_bytes += bytes;
}

static bool scratch_flush(struct scratch *scratch)
{
    if (!scratch->failure && scratch->file && fflush(scratch->file) != 0)
        scratch->failure = errno;
    return !scratch->failure;
}

bool scratch_read(struct scratch *scratch, uint64_t offset, void *data, size_t bytes)
{
    if (!scratch_flush(scratch))
        return false;
    ssize_t read_bytes = pread(fileno(scratch->file), data, bytes, (off_t)offset);
    if (read_bytes != (ssize_t)bytes)
        scratch->failure = read_bytes < 0 ? errno : EIO;
    return !scratch->failure;
}

bool scratch_check(struct scratch *scratch, GError **error)
{
    return scratch_flush(scratch) || scratch_fail(scratch->failure, error);
}

void scratch_close(struct scratch *scratch)
{
    g_clear_pointer(&scratch->file, fclose);
}

/* Each string is followed by the stack as it was before. */
void scratch_push(struct scratch *scratch, struct scratch_stack *stack, const void *data,
                  size_t bytes)
{
    struct scratch_stack below = *stack;
    *stack = (struct scratch_stack){scratch->size_bytes, bytes + sizeof below};
    scratch_append(scratch, data, bytes);
    scratch_append(scratch, &below, sizeof below);
}

void scratch_drop(struct scratch *scratch, struct scratch_stack *stack)
{
    uint64_t offset = stack->offset + stack->size_bytes - sizeof *stack;
    if (!scratch_read(scratch, offset, stack, sizeof *stack))
        *stack = (struct scratch_stack){0};
}

bool scratch_pop(struct scratch *scratch, struct scratch_stack *stack, GByteArray *top)
{
    g_byte_array_set_size(top, stack->size_bytes);
    if (top->len == 0 || !scratch_read(scratch, stack->offset, top->data, top->len))
        return false;
    guint bytes = top->len - sizeof *stack;
    memcpy(stack, top->data + bytes, sizeof *stack);
    g_byte_array_set_size(top, bytes);
    return true;
}
