/* The address space of this process, and the walks that start in it. Runs in signal handlers. */
#include "lib/core/unwind/unwind.h"
#include "lib/core/sparse.h"

#include "common/unwind/step.h"
#include "lib/core/unwind/debug_tables.h"

#include <dlfcn.h>
#include <stdatomic.h>

static bool own_find_image(struct address_space *space, uintptr_t address, struct elf_image *image)
{
    (void)space;
    return image_find(address, image);
}

static struct unwind_rule own_fallback_rule(const struct elf_image *image, uintptr_t pc)
{
    (void)image;
    return (struct unwind_rule){.kind = image_is_loader_entry(pc) ? RULE_ROOT : RULE_MISSING};
}

static size_t own_read_code(struct address_space *space, void *to, uintptr_t from,
                            size_t size_bytes)
{
    (void)space;
    struct dl_find_object found;
    return _dl_find_object((void *)from, &found) == 0 ? kernel_copy(to, from, size_bytes) : 0;
}

static struct rule_cache own_rules SPARSE;

__attribute__((tls_model("initial-exec"))) _Thread_local const struct unwind_detour *unwind_detour;

static struct address_space own_space = {
    .rules = &own_rules,
    .find_image = own_find_image,
    .module_id = module_ids_find,
    .debug_frame = debug_tables_find,
    .fallback_rule = own_fallback_rule,
    .read_code = own_read_code,
};

static void fiber_never_run(void)
{
}

__attribute__((noinline)) static uintptr_t fiber_exit_find(void)
{
    uintptr_t stack[16];
    ucontext_t fiber = {.uc_stack = {.ss_sp = stack, .ss_size = sizeof stack}};
    makecontext(&fiber, fiber_never_run, 0);
    uintptr_t context = (uintptr_t)&fiber.uc_mcontext;
    uintptr_t sp = *(const uintptr_t *)(context + arch_context_offset(ARCH_SP));
    return *(const uintptr_t *)arch_entry_return_slot(sp, context);
}

/* Callers that race each write the same values, so none has to wait. */
void unwind_prepare(void)
{
    static _Atomic bool is_prepared;
    if (atomic_load_explicit(&is_prepared, memory_order_acquire))
        return;
    image_init();
    own_space.fiber_exit = fiber_exit_find();
    live_memory_init();
    atomic_store_explicit(&is_prepared, true, memory_order_release);
}

void unwind_init(unwind_module_namer *namer)
{
    unwind_prepare();
    module_ids_init(namer);
}

static void walk_live(struct registers *registers, struct unwind_bounds *bounds,
                      struct unwind_trace *trace)
{
    struct live_memory live;
    live_memory_open(&live, &own_space, bounds, registers->sp);
    walk_stack(registers, &live.memory, trace);
}

struct unwind_cursor unwind_cursor_at(const ucontext_t *context, struct unwind_bounds *bounds)
{
    struct registers registers = {
        .pc = context_register(context, ARCH_CONTEXT_PC),
        .sp = context_sp(context),
        .fp = context_register(context, arch_context_offset(ARCH_FP)),
        .base = context_register(context, arch_context_offset(ARCH_BASE)),
        .context = (uintptr_t)&context->uc_mcontext,
        .is_context_own = true,
    };
    return (struct unwind_cursor){registers, bounds};
}

void unwind_continue(struct unwind_cursor *cursor, struct unwind_trace *trace)
{
    walk_live(&cursor->registers, cursor->bounds, trace);
}

bool unwind_leave_bad_call(struct unwind_cursor *cursor)
{
    struct live_memory live;
    live_memory_open(&live, &own_space, cursor->bounds, cursor->registers.sp);
    return step_from_stub(&cursor->registers, &live.memory);
}

void unwind_from_context(const ucontext_t *context, struct unwind_bounds *bounds,
                         struct unwind_trace *trace)
{
    struct unwind_cursor cursor = unwind_cursor_at(context, bounds);
    walk_live(&cursor.registers, bounds, trace);
}

__attribute__((noinline)) void unwind_from_here(struct unwind_bounds *bounds,
                                                struct unwind_trace *trace)
{
    struct registers registers = REGISTERS_OF_CALLER;
    if (unwind_detour_holds(registers.sp))
        registers = unwind_detour->origin;
    walk_live(&registers, bounds, trace);
}

bool unwind_frame_is_in(frame_t frame, uintptr_t function)
{
    struct elf_image image;
    struct eh_function found;
    return image_find(function, &image) && module_ids_find(&image) == frame_module(frame) &&
           image_function(&image, image.bias + frame_address(frame), &found) &&
           found.start == function;
}

static struct code_point point_find(uintptr_t pc)
{
    struct lookup lookup = {.space = &own_space};
    struct code_point point;
    bool is_key = pc != 0 && pc == frame_address(pc);
    return is_key && rule_cache_get(&own_rules, pc, &point) ? point : lookup_find(&lookup, pc);
}

/* Moves `registers` to the caller. False if there is none to be found. */
static bool step_once(struct registers *registers, struct memory *memory)
{
    struct unwind_frame frame;
    struct unwind_trace trace = {.frames = &frame, .capacity = 1};
    walk_stack(registers, memory, &trace);
    return trace.end == STACK_TOO_DEEP;
}

__attribute__((noinline)) bool unwind_jump_leaves_handlers(struct unwind_bounds *bounds,
                                                           uintptr_t sp)
{
    struct registers registers = REGISTERS_OF_CALLER;
    if (unwind_detour_holds(registers.sp))
        registers = unwind_detour->origin;
    struct live_memory live;
    live_memory_open(&live, &own_space, bounds, registers.sp);

    bool has_left_handler = false;
    bool is_reached = false;
    for (size_t i = 0; i < STACK_MAX_FRAMES; i++) {
        uintptr_t low = registers.sp;
        if (!step_once(&registers, &live.memory))
            break;
        bool is_signal_frame = registers.context != 0;
        if (is_signal_frame && is_reached)
            return false;
        has_left_handler |= is_signal_frame;
        is_reached |= !is_signal_frame && sp >= low && sp < registers.sp;
    }
    /* The walk may have ended short of it. */
    bool is_further_out =
        bounds->low != 0 && registers.sp >= bounds->low && sp >= registers.sp && sp < bounds->high;
    return has_left_handler && (is_reached || is_further_out);
}

/* Walks a frame at a time, because a trace keeps no run-time addresses. As in walk_stack(), guessed
 * callers are kept only if they lead back to code with unwind data. */
static void addresses_walk(struct unwind_addresses *addresses, const void *first_pc,
                           struct registers *registers, struct memory *memory)
{
    size_t count = addresses->count;
    size_t skipped = 0;
    bool is_guessed = false;
    do {
        void *pc = (void *)(registers->pc + !registers->context);
        if (first_pc && pc != first_pc) {
            skipped++;
            continue;
        }
        first_pc = NULL;
        addresses->pcs[count] = pc;
        addresses->sps[count++] = (void *)registers->sp;

        bool has_rule = point_find(registers->pc).rule.kind != RULE_MISSING;
        if (has_rule || !is_guessed)
            addresses->count = count;
        is_guessed = !has_rule;
    } while (count < addresses->capacity && skipped < STACK_MAX_FRAMES &&
             step_once(registers, memory));
}

__attribute__((noinline)) void unwind_addresses_append(struct unwind_addresses *addresses,
                                                       const void *first_pc,
                                                       struct unwind_bounds *bounds)
{
    if (addresses->count >= addresses->capacity)
        return;
    unwind_prepare();
    struct registers registers = REGISTERS_OF_CALLER;
    struct live_memory live;
    live_memory_open(&live, &own_space, bounds, registers.sp);
    addresses_walk(addresses, (const void *)arch_code_address((uintptr_t)first_pc), &registers,
                   &live.memory);
}

void unwind_addresses_frames(void *const *pcs, size_t count, frame_t *frames)
{
    unwind_prepare();
    bool is_interrupted = false;
    for (size_t i = 0; i < count; i++) {
        struct code_point point =
            point_find(arch_code_address((uintptr_t)pcs[i]) - !is_interrupted);
        frames[count - 1 - i] = point.frame;
        is_interrupted = point.rule.kind == RULE_SIGNAL;
    }
}

static bool blocked_window_move(struct memory *memory, uintptr_t address)
{
    struct blocked_walker *walker = (struct blocked_walker *)memory->space;
    /* A frame's slots are read in any order, and all lie close below its return address. */
    uintptr_t start = address - RED_ZONE_BYTES;
    size_t (*copy)(void *, uintptr_t, size_t) = walker->copy ?: kernel_copy;
    size_t size_bytes = copy(walker->window, start, sizeof walker->window);
    if (size_bytes == 0)
        size_bytes = copy(walker->window, start = address, sizeof walker->window);
    memory_show(memory, start, walker->window, size_bytes);
    return memory_shows(memory, address);
}

static bool blocked_find_image(struct address_space *space, uintptr_t address,
                               struct elf_image *image)
{
    return image_copy_find(&((struct blocked_walker *)space)->image, address, image);
}

void unwind_blocked(struct blocked_walker *walker, uintptr_t pc, uintptr_t sp,
                    struct unwind_trace *trace)
{
    walker->space = own_space;
    walker->space.find_image = blocked_find_image;
    walker->memory =
        (struct memory){.sp = sp, .space = &walker->space, .move = blocked_window_move};
    blocked_window_move(&walker->memory, sp);
    walk_without_fp(&walker->finder, pc, sp, &walker->memory, trace);
    image_copy_trim(&walker->image);
}
