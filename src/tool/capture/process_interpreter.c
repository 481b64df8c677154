#include "tool/capture/process_interpreter.h"

#include <string.h>

static size_t remote_gather(const struct process_reader *reader, void *to,
                            const struct iovec *pieces, size_t count)
{
    struct iovec local = {to, 0};
    for (size_t i = 0; i < count; i++)
        local.iov_len += pieces[i].iov_len;
    ssize_t got =
        process_vm_readv(((const struct remote_reader *)reader)->pid, &local, 1, pieces, count, 0);
    return got < 0 ? 0 : (size_t)got;
}

struct remote_reader remote_reader_make(pid_t pid)
{
    return (struct remote_reader){{remote_gather}, pid};
}

/* Finding. */

struct loaded_module {
    struct module_file *file;
    uintptr_t bias;
};

struct loaded_exports {
    struct module_exports exports;
    struct loaded_module module;
};

struct loaded_reader {
    struct process_reader reader;
    struct loaded_module module;
    pid_t pid;
};

static uintptr_t export_find(const struct module_exports *exports, const char *name)
{
    struct loaded_module module = ((const struct loaded_exports *)exports)->module;
    uint64_t address = module_file_symbol(module.file, name);
    return address ? module.bias + address : 0;
}

static bool piece_read(const struct loaded_reader *reader, void *to, struct iovec piece)
{
    uintptr_t from = (uintptr_t)piece.iov_base;
    if (process_memory_read(reader->pid, to, from, piece.iov_len) == piece.iov_len)
        return true;
    struct elf_image image = module_file_image(reader->module.file, reader->module.bias);
    struct dwarf_cursor bytes = image_bytes(&image, from - image.bias, piece.iov_len, PF_R);
    if (!bytes.failed)
        memcpy(to, bytes.at, piece.iov_len);
    return !bytes.failed;
}

static size_t loaded_gather(const struct process_reader *reader, void *to,
                            const struct iovec *pieces, size_t count)
{
    size_t size_bytes = 0;
    for (size_t i = 0; i < count; size_bytes += pieces[i++].iov_len) {
        if (!piece_read((const struct loaded_reader *)reader, (char *)to + size_bytes, pieces[i]))
            break;
    }
    return size_bytes;
}

enum interpreter_match module_interpreter_find(struct interpreter *interpreter,
                                               struct module_file *file, uintptr_t bias, pid_t pid,
                                               char note[INTERPRETER_NOTE_BYTES])
{
    const struct loaded_exports exports = {{export_find, module_file_path(file)}, {file, bias}};
    const struct loaded_reader reader = {{loaded_gather}, {file, bias}, pid};
    return interpreter_find(interpreter, &exports.exports, &reader.reader, note);
}

/* Copying. */

/* Followed by the name and the file, each with its NUL. */
struct copied_frame {
    uintptr_t sp;
    uint32_t first_line;
    uint32_t line;
};

struct copier {
    struct interpreter_walk walk;
    struct interpreted_copy *copy;
    size_t frames_left;
};

static bool frame_copy(struct interpreter_walk *walk, const struct interpreted_frame *frame)
{
    struct copier *copier = (struct copier *)walk;
    struct interpreted_copy *copy = copier->copy;
    const struct copied_frame head = {frame->sp, frame->first_line, frame->line};
    size_t size_bytes = sizeof head + strlen(frame->name) + 1 + strlen(frame->file) + 1;
    if (copier->frames_left == 0 || size_bytes > sizeof copy->bytes - copy->size_bytes)
        return false;
    char *name = mempcpy(copy->bytes + copy->size_bytes, &head, sizeof head);
    stpcpy(stpcpy(name, frame->name) + 1, frame->file);
    copy->size_bytes += size_bytes;
    copier->frames_left--;
    return true;
}

void interpreted_copy_take(struct interpreted_copy *copy, const struct interpreter *interpreter,
                           const struct process_reader *reader, struct interpreter_thread *thread,
                           size_t max_frames)
{
    uint64_t scratch[INTERPRETER_SCRATCH_BYTES / sizeof(uint64_t)];
    struct copier copier = {{reader, thread, scratch, frame_copy}, copy, max_frames};
    copy->size_bytes = 0;
    copy->end = interpreter_walk(interpreter, &copier.walk);
}

bool interpreted_copy_next(const struct interpreted_copy *copy, size_t *offset,
                           struct interpreted_frame *frame)
{
    if (*offset >= copy->size_bytes)
        return false;
    struct copied_frame head;
    memcpy(&head, copy->bytes + *offset, sizeof head);
    const char *name = (const char *)copy->bytes + *offset + sizeof head;
    const char *file = name + strlen(name) + 1;
    *frame = (struct interpreted_frame){.sp = head.sp,
                                        .name = name,
                                        .file = file,
                                        .first_line = head.first_line,
                                        .line = head.line};
    *offset = (size_t)(file + strlen(file) + 1 - (const char *)copy->bytes);
    return true;
}
