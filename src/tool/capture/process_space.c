/* Keeps a process's executable mappings, and serves a walk its images and memory. */
#include "tool/capture/process_space.h"

#include "common/proc/ids.h"
#include "common/unwind/frame_finder.h"
#include "tool/capture/stack_scan.h"

struct code_range {
    uint64_t start;
    uint64_t end;
    uintptr_t bias;
    struct module_file *file;
};

struct process_space {
    struct address_space space;
    struct module_files *files;
    pid_t pid;
    GArray *ranges; /* sorted, and none overlaps another */
    struct frame_finder finder;
    struct remote_reader reader;

    bool has_sought_interpreter; /* since the mappings changed */
    struct interpreter interpreter;
    struct code_range interpreter_code;
    char interpreter_note[INTERPRETER_NOTE_BYTES];
};

/* The index of the first range that ends above the address. */
static guint range_search(const GArray *ranges, uint64_t address)
{
    guint low = 0;
    for (guint high = ranges->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(ranges, struct code_range, middle).end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool image_find(struct address_space *space, uintptr_t address, struct elf_image *image)
{
    const GArray *ranges = ((struct process_space *)space)->ranges;
    guint at = range_search(ranges, address);
    if (at == ranges->len || g_array_index(ranges, struct code_range, at).start > address)
        return false;
    const struct code_range *range = &g_array_index(ranges, struct code_range, at);
    *image = module_file_image(range->file, range->bias);
    image->start = range->start;
    image->end = range->end;
    return true;
}

/* A module's data follows its code. */
frame_t process_space_find_data(struct process_space *space, uint64_t address)
{
    guint at = range_search(space->ranges, address);
    if (at == 0)
        return 0;
    const struct code_range *range = &g_array_index(space->ranges, struct code_range, at - 1);
    struct elf_image image = module_file_image(range->file, range->bias);
    for (size_t i = 0; i < image.segment_count; i++) {
        const Elf64_Phdr *segment = &image.segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W) ||
            address - image.bias - segment->p_vaddr >= segment->p_memsz)
            continue;
        uint32_t module = space->space.module_id(&image);
        return module == FRAME_MODULE_NONE ? 0 : frame_make(module, address - image.bias);
    }
    return 0;
}

static size_t code_read(struct address_space *space, void *to, uintptr_t from, size_t size_bytes)
{
    struct elf_image image;
    if (!image_find(space, from, &image))
        return 0;
    struct dwarf_cursor code = image_bytes(&image, from - image.bias, size_bytes, PF_X);
    if (code.failed)
        return 0;
    memcpy(to, code.at, size_bytes);
    return size_bytes;
}

struct process_space *process_space_new(struct module_files *files, pid_t pid)
{
    struct process_space *space = g_new0(struct process_space, 1);
    space->space = module_files_space(files);
    space->space.find_image = image_find;
    space->space.read_code = code_read;
    space->files = files;
    space->pid = pid;
    space->reader = remote_reader_make(pid);
    space->ranges = g_array_new(FALSE, FALSE, sizeof(struct code_range));
    return space;
}

struct process_space *process_space_fork(const struct process_space *parent, pid_t child)
{
    struct process_space *space = g_memdup2(parent, sizeof *parent);
    space->pid = child;
    space->reader = remote_reader_make(child);
    space->ranges = g_array_copy(parent->ranges);
    return space;
}

void process_space_free(struct process_space *space)
{
    g_array_unref(space->ranges);
    g_free(space);
}

/* Empties the addresses from `start` to `end`. Returns the index of the gap. */
static guint ranges_cut(GArray *ranges, uint64_t start, uint64_t end)
{
    guint at = range_search(ranges, start);
    while (at < ranges->len && g_array_index(ranges, struct code_range, at).start < end) {
        struct code_range below = g_array_index(ranges, struct code_range, at);
        struct code_range above = below;
        below.end = start;
        above.start = end;
        g_array_remove_index(ranges, at);
        if (above.start < above.end)
            g_array_insert_val(ranges, at, above);
        if (below.start < below.end)
            g_array_insert_val(ranges, at++, below);
    }
    return at;
}

bool process_space_map(struct process_space *space, const struct mapping *mapping)
{
    if (mapping->start >= mapping->end)
        return false;
    space->has_sought_interpreter = false;
    guint at = ranges_cut(space->ranges, mapping->start, mapping->end);
    struct code_range range = {.start = mapping->start, .end = mapping->end};
    range.file = module_files_open(space->files, space->pid, mapping, &range.bias);
    if (range.file)
        g_array_insert_val(space->ranges, at, range);
    return range.file != NULL;
}

bool process_space_refresh(struct process_space *space, GError **error)
{
    struct proc_path path = proc_path(space->pid, 0, "maps");
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path.text, &text, NULL, error))
        return false;
    if (text[0] == '\0') {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_NOENT,
                    "%s is empty: the thread has exited, or is the kernel's", path.text);
        return false;
    }
    g_array_set_size(space->ranges, 0);
    for (char *rest = text; rest;) {
        struct mapping mapping;
        bool is_executable;
        if (mapping_parse(strsep(&rest, "\n"), &mapping, &is_executable) && is_executable)
            process_space_map(space, &mapping);
    }
    return true;
}

static bool interpreter_is_mapped(const struct process_space *space)
{
    const struct code_range *code = &space->interpreter_code;
    guint at = range_search(space->ranges, code->start);
    if (!space->interpreter.methods || at == space->ranges->len)
        return false;
    const struct code_range *range = &g_array_index(space->ranges, struct code_range, at);
    return range->file == code->file && range->bias == code->bias;
}

static void interpreter_seek(struct process_space *space)
{
    space->interpreter.methods = NULL;
    space->interpreter_note[0] = '\0';
    for (guint i = 0; i < space->ranges->len; i++) {
        const struct code_range *range = &g_array_index(space->ranges, struct code_range, i);
        struct interpreter found;
        char note[INTERPRETER_NOTE_BYTES];
        enum interpreter_match match =
            module_interpreter_find(&found, range->file, range->bias, space->pid, note);
        if (match == INTERPRETER_UNKNOWN)
            g_strlcpy(space->interpreter_note, note, sizeof space->interpreter_note);
        if (match == INTERPRETER_FOUND) {
            space->interpreter = found;
            space->interpreter_code = *range;
            return;
        }
    }
}

const struct interpreter *process_space_interpreter(struct process_space *space)
{
    if (!space->has_sought_interpreter && !interpreter_is_mapped(space))
        interpreter_seek(space);
    space->has_sought_interpreter = true;
    return space->interpreter.methods ? &space->interpreter : NULL;
}

uint32_t process_space_interpreter_module(struct process_space *space)
{
    const struct code_range *code = &space->interpreter_code;
    struct elf_image image = module_file_image(code->file, code->bias);
    return space->space.module_id(&image);
}

const char *process_space_interpreter_note(struct process_space *space)
{
    /* The last look may have met a library that was half loaded. */
    space->has_sought_interpreter &= space->interpreter_note[0] == '\0';
    return !process_space_interpreter(space) && space->interpreter_note[0] ? space->interpreter_note
                                                                           : NULL;
}

const struct process_reader *process_space_reader(struct process_space *space)
{
    return &space->reader.reader;
}

struct stack_reader {
    struct memory memory;
    const struct stack_copy *stack;
    uint8_t window[4096];
};

static bool window_move(struct memory *memory, uintptr_t address)
{
    struct stack_reader *reader = (struct stack_reader *)memory;
    const struct stack_copy *stack = reader->stack;
    memory_show(memory, stack->start, stack->bytes, stack->size_bytes);
    if (memory_shows(memory, address))
        return true;
    /* Code is read to check that a call precedes a return address. */
    size_t size_bytes = code_read(memory->space, reader->window, address, sizeof(uintptr_t));
    if (size_bytes == 0 && stack->may_read_process)
        size_bytes = process_memory_read(((struct process_space *)memory->space)->pid,
                                         reader->window, address, sizeof reader->window);
    memory_show(memory, address, reader->window, size_bytes);
    return memory_shows(memory, address);
}

static void reader_open(struct stack_reader *reader, struct process_space *space, uint64_t sp,
                        const struct stack_copy *stack)
{
    reader->memory = (struct memory){.sp = sp, .space = &space->space, .move = window_move};
    reader->stack = stack;
}

void process_space_unwind(struct process_space *space, const struct thread_registers *registers,
                          const struct stack_copy *stack, struct unwind_trace *trace)
{
    mcontext_t context;
    for (unsigned number = 0; number < ARCH_REGISTER_COUNT; number++)
        memcpy((char *)&context + arch_context_offset(number), &registers->general[number],
               sizeof registers->general[number]);
    struct registers first = {.pc = registers->pc,
                              .sp = registers->general[ARCH_SP],
                              .fp = registers->general[ARCH_FP],
                              .base = registers->general[ARCH_BASE],
                              .context = (uintptr_t)&context,
                              .is_context_own = true};
    struct stack_reader reader;
    reader_open(&reader, space, first.sp, stack);
    walk_stack(&first, &reader.memory, trace);
    stack_scan(&space->finder, registers->general[ARCH_SP], &reader.memory, trace);
}

void process_space_unwind_blocked(struct process_space *space, uint64_t pc, uint64_t sp,
                                  const struct stack_copy *stack, struct unwind_trace *trace)
{
    struct stack_reader reader;
    reader_open(&reader, space, sp, stack);
    walk_without_fp(&space->finder, pc, sp, &reader.memory, trace);
    stack_scan(&space->finder, sp, &reader.memory, trace);
}
