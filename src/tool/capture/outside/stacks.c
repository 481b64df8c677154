/* Makes the builder's stacks. The unwinder numbers modules for the whole recording, and the builder
 * for each image. */
#include "common/interpreter/weave.h"
#include "tool/capture/outside/state.h"

#include <sys/syscall.h>

enum {
    REFRESH_PARTS = 200, /* a process's mappings get one part in this many of a CPU */
    STACK_COPY_BYTES = 8192,
};

struct known_module {
    struct module_identity identity;
    int fd; /* lent by the module files; or -1 */
};

static void module_clear(void *element)
{
    g_free((char *)((struct known_module *)element)->identity.path);
}

static uint32_t module_name(const struct module_identity *identity, int fd, void *data)
{
    GArray *modules = data;
    if (modules->len + 1 >= FRAME_MODULE_INTERPRETED)
        return FRAME_MODULE_NONE;
    struct known_module module = {*identity, fd};
    module.identity.path = g_strdup(identity->path);
    g_array_append_val(modules, module);
    return modules->len;
}

void stacks_open(struct outside *outside)
{
    outside->modules = g_array_new(false, false, sizeof(struct known_module));
    g_array_set_clear_func(outside->modules, module_clear);
    outside->files = module_files_new(module_name, outside->modules);
}

void stacks_close(struct outside *outside)
{
    module_files_free(outside->files);
    g_array_unref(outside->modules);
}

static const struct known_module *module_of(const struct outside *outside, frame_t frame)
{
    return &g_array_index(outside->modules, struct known_module, frame_module(frame) - 1);
}

static frame_t frame_translate(struct outside_process *process, frame_t frame)
{
    uint32_t shared_id = frame_module(frame);
    if (shared_id == FRAME_MODULE_NONE || shared_id == FRAME_MODULE_INTERPRETED)
        return frame;
    if (shared_id >= process->module_ids->len)
        g_array_set_size(process->module_ids, shared_id + 1);
    uint32_t *id = &g_array_index(process->module_ids, uint32_t, shared_id);
    if (*id == FRAME_MODULE_NONE) {
        struct known_module module = *module_of(process->outside, frame);
        g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", module.fd);
        module.identity.open_path = module.fd >= 0 ? path : NULL;
        *id = built_process_add_module(process->built, &module.identity);
    }
    return frame_make(*id, frame_address(frame));
}

static uint32_t depth_limit(const struct outside_process *process)
{
    return process->has_region ? process->region.stack_depth
                               : process->outside->settings.stack_depth;
}

static struct unwind_trace trace_make(const struct outside_process *process)
{
    return (struct unwind_trace){.frames = process->outside->walked,
                                 .capacity =
                                     stack_walk_frames(depth_limit(process), STACK_MAX_FRAMES)};
}

static struct built_stack stack_make(struct outside_process *process,
                                     const struct unwind_trace *trace,
                                     const struct inside_thread *inside)
{
    frame_t *frames = process->outside->frames;
    size_t depth = 0;
    uint32_t zone_count = inside ? MIN(inside->zone_count, THREAD_ZONE_DEPTH) : 0;
    uint32_t zone = 0;
    size_t kept = MIN(trace->count, depth_limit(process));
    for (size_t i = kept; i-- > 0;) {
        for (; zone < zone_count && trace->frames[i].cfa <= inside->zones[zone].sp; zone++)
            frames[depth++] = frame_make(FRAME_MODULE_ZONE, inside->zones[zone].site);
        frames[depth++] = frame_translate(process, trace->frames[i].frame);
    }
    for (; zone < zone_count; zone++)
        frames[depth++] = frame_make(FRAME_MODULE_ZONE, inside->zones[zone].site);
    process->is_blank = false;
    return (struct built_stack){frames, depth, kept < trace->count ? STACK_TOO_DEEP : trace->end};
}

/* Reads the mappings again if the trace met unknown code. Returns whether it did. */
static bool space_catch_up(struct outside_process *process, const struct unwind_trace *trace)
{
    bool is_known = trace->end != STACK_NO_RULE;
    for (size_t i = 0; is_known && i < trace->count; i++)
        is_known = frame_module(trace->frames[i].frame) != FRAME_MODULE_NONE;
    if (is_known || process->is_followed || monotonic_ns() < process->refresh_ns)
        return false;
    uint64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bool is_read = process_space_refresh(process->space, NULL);
    process->refresh_ns =
        monotonic_ns() + REFRESH_PARTS * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
    return is_read;
}

static uint32_t interpreter_id(struct outside_process *process,
                               const struct interpreter *interpreter)
{
    frame_t code = frame_make(process_space_interpreter_module(process->space), 0);
    return built_process_add_interpreter(process->built,
                                         frame_module(frame_translate(process, code)),
                                         interpreter->methods->language);
}

static void copy_weave(struct outside_process *process, const struct interpreter *interpreter,
                       const struct interpreted_copy *copy, struct unwind_trace *native)
{
    struct unwind_trace trace = {.frames = process->outside->interpreted, .end = copy->end};
    uint32_t id = interpreter_id(process, interpreter);
    struct interpreted_frame frame = {.sp = UINTPTR_MAX};
    for (size_t offset = 0;
         trace.count < native->capacity && interpreted_copy_next(copy, &offset, &frame);)
        trace.frames[trace.count++] = (struct unwind_frame){
            built_process_interpreted_frame(process->built, id, &frame), frame.sp};
    if (copy->end == STACK_UNREADABLE && trace.count < native->capacity)
        trace.frames[trace.count++] =
            (struct unwind_frame){frame_interpreted(0, INTERPRETED_UNREADABLE), frame.sp};
    trace_weave(native, &trace);
}

/* The highest address of the stack that the walk reached. */
static uintptr_t trace_top(const struct unwind_trace *trace, uintptr_t sp)
{
    /* A signal handler or a fiber has a stack of its own, and other threads' may lie between. */
    const uintptr_t frame_max_bytes = 1 << 20;
    for (size_t i = 0; i < trace->count && trace->frames[i].cfa - sp < frame_max_bytes; i++)
        sp = trace->frames[i].cfa;
    return sp;
}

static void blocked_weave(struct outside_thread *thread, uintptr_t sp, struct unwind_trace *trace)
{
    struct outside_process *process = thread->process;
    const struct interpreter *interpreter = process_space_interpreter(process->space);
    if (!interpreter)
        return;
    struct interpreter_thread blocked = {.tid = thread->own_tid,
                                         .stack_low = sp,
                                         .stack_high = trace_top(trace, sp),
                                         .hint = thread->interpreter_hint};
    struct interpreted_copy *copy = &process->outside->interpreted_copy;
    interpreted_copy_take(copy, interpreter, process_space_reader(process->space), &blocked,
                          trace->capacity);
    thread->interpreter_hint = blocked.hint;
    copy_weave(process, interpreter, copy, trace);
}

/* The gap goes where the thread entered the interpreter's code, or else where the trace was cut. */
static void gap_weave(struct outside_process *process, struct unwind_trace *trace)
{
    uint32_t module = process_space_interpreter_module(process->space);
    struct unwind_frame gap = {frame_interpreted(0, INTERPRETED_UNSEEN), 0};
    for (size_t i = 0; i + 1 < trace->count; i++) { /* the outermost is the program's entry */
        if (frame_module(trace->frames[i].frame) == module)
            gap.cfa = trace->frames[i].cfa;
    }
    if (trace->count > 0 && trace->end != STACK_COMPLETE)
        gap.cfa = UINTPTR_MAX;
    if (gap.cfa != 0)
        trace_weave(trace, &(struct unwind_trace){.frames = &gap, .count = 1});
}

static void sample_weave(struct outside_process *process, const struct source_sample *sample,
                         struct unwind_trace *trace)
{
    const struct interpreter *interpreter = process_space_interpreter(process->space);
    if (!interpreter)
        return;
    if (sample->interpreted) {
        copy_weave(process, interpreter, sample->interpreted, trace);
    } else {
        interpreter_id(process, interpreter); /* by which a reader knows its own frames */
        gap_weave(process, trace);
    }
}

struct built_stack stack_of_sample(struct outside_process *process,
                                   const struct source_sample *sample)
{
    struct outside *outside = process->outside;
    struct unwind_trace trace = trace_make(process);
    if (sample->has_registers) {
        process_space_unwind(process->space, &sample->registers, &sample->stack, &trace);
        if (space_catch_up(process, &trace)) {
            trace.count = 0;
            process_space_unwind(process->space, &sample->registers, &sample->stack, &trace);
        }
    }
    sample_weave(process, sample, &trace);
    struct built_stack stack = stack_make(process, &trace, NULL);
    if (sample->is_in_kernel && sample->kernel_depth == 0)
        outside->frames[stack.depth++] = recording_builder_kernel_frame(outside->builder, NULL);
    for (size_t i = 0; i < sample->kernel_depth && stack.depth < RECORD_MAX_FRAMES; i++)
        outside->frames[stack.depth++] =
            recording_builder_kernel_frame(outside->builder, sample->kernel_functions[i]);
    return stack;
}

/* Other runtimes wait on futexes of their own through glibc's syscall(), which ends like this. */
static bool is_glibc_own_call(const struct outside_process *process, uint64_t pc, frame_t frame)
{
#if defined(__x86_64__)
    static const uint8_t GENERIC[] = {0x4c, 0x8b, 0x4c, 0x24, 0x08, 0x0f, 0x05};
#else
    static const uint8_t GENERIC[] = {0xe6, 0x03, 0x07, 0xaa, 0x01, 0x00, 0x00, 0xd4};
#endif
    if (frame_module(frame) == FRAME_MODULE_NONE)
        return false;
    const char *name = strrchr(module_of(process->outside, frame)->identity.path, '/');
    uint8_t code[sizeof GENERIC];
    return name &&
           (g_str_has_prefix(name, "/libc.so.6") || g_str_has_prefix(name, "/libc-2.") ||
            g_str_has_prefix(name, "/libpthread")) &&
           process_memory_read(process->pid, code, pc + 1 - sizeof code, sizeof code) ==
               sizeof code &&
           memcmp(code, GENERIC, sizeof code) != 0;
}

struct built_stack stack_of_block(struct outside_thread *thread, struct task_block *block,
                                  bool may_read, const struct inside_thread *inside)
{
    struct outside_process *process = thread->process;
    struct unwind_trace trace = trace_make(process);
    if (block->pc != 0) {
        uint8_t bytes[STACK_COPY_BYTES];
        struct stack_copy copy = {.start = block->sp, .bytes = bytes, .may_read_process = may_read};
        if (may_read)
            copy.size_bytes = process_memory_read(process->pid, bytes, block->sp, sizeof bytes);
        process_space_unwind_blocked(process->space, block->pc, block->sp, &copy, &trace);
        if (may_read && space_catch_up(process, &trace)) {
            trace.count = 0;
            process_space_unwind_blocked(process->space, block->pc, block->sp, &copy, &trace);
        }
    }
    block->blocked.is_raw = !may_read || block->blocked.number != SYS_futex || trace.count == 0 ||
                            !is_glibc_own_call(process, block->pc, trace.frames[0].frame);
    if (may_read && block->pc != 0)
        blocked_weave(thread, block->sp, &trace);
    return stack_make(process, &trace, inside);
}

frame_t global_frame(struct outside_process *process, uint64_t address)
{
    return frame_translate(process, process_space_find_data(process->space, address));
}
