/* The loop over a stack's frames. Runs in signal handlers.
 *
 * Frames found by guessing are kept only if they lead back to code with unwind data, so a register
 * that merely looks like a frame pointer does not invent callers.
 */
#include "common/unwind/walk.h"

#include "common/unwind/step.h"

/* True of every address that can hold code, and of no other kind of cache key. */
static inline bool is_code_address(uintptr_t pc)
{
    return pc - 1 < (UINT64_C(1) << FRAME_ADDRESS_BITS) - 1;
}

/* Takes the run of frames that need nothing unusual: a cached rule in a permanent module, and slots
 * inside the window. Nearly all the time goes here, so it works on copies that stay in registers.
 */
__attribute__((noinline)) static void
walk_quickly(struct registers *registers, const struct memory *memory, struct unwind_trace *trace)
{
    const struct memory window = *memory;
    if (!memory_shows(&window, registers->sp - RED_ZONE_BYTES))
        return;
    const uintptr_t window_end = window.start + window.span_bytes;
    struct rule_cache *rules = memory->space->rules;
    struct registers now = *registers;
    struct unwind_frame *frame = trace->frames + trace->count;
    const struct unwind_frame *end = trace->frames + trace->capacity;
    struct code_point point;
    while (frame < end && is_code_address(now.pc) && rule_cache_get(rules, now.pc, &point)) {
        struct unwind_rule rule = point.rule;
        uintptr_t cfa = now.sp + rule.cfa_bytes;
        if (rule.kind != RULE_FROM_SP) {
            if (rule.kind != RULE_FROM_FP || now.fp < now.sp || now.fp >= window_end)
                break;
            cfa = now.fp + rule.cfa_bytes;
        }
        if (cfa >= window_end)
            break;

        size_t return_slot = ARCH_RETURN_SLOT ? ARCH_RETURN_SLOT : rule.return_slot;
        now.pc = arch_code_address(memory_word(&window, cfa - return_slot * sizeof cfa)) - 1;
        /* Loading even an unused slot saves a branch that is hard to predict. */
        uintptr_t fp = memory_word(&window, cfa - rule.fp_slot * sizeof cfa);
        uintptr_t base = memory_word(&window, cfa - rule.base_slot * sizeof cfa);
        now.fp = rule.fp_slot ? fp : now.fp;
        now.base = rule.base_slot ? base : now.base;
        now.sp = cfa;
        *frame++ = (struct unwind_frame){point.frame, cfa};
    }
    if (now.sp != registers->sp)
        *registers = (struct registers){now.pc, now.sp, now.fp, now.base, 0, false};
    trace->count = (size_t)(frame - trace->frames);
}

/* Not inlined, so that its stack is in use only when needed. */
__attribute__((noinline)) static enum stack_end step_by_image(struct registers *registers,
                                                              struct memory *memory)
{
    struct elf_image image;
    struct eh_function function;
    if (!memory->space->find_image(memory->space, registers->pc, &image) ||
        !space_function(memory->space, &image, registers->pc, &function))
        return STACK_NO_RULE;
    return step_by_function(registers, memory, &function);
}

static enum stack_end step(struct registers *registers, struct memory *memory,
                           struct code_point point)
{
    switch (point.rule.kind) {
    case RULE_INTERPRET:
        return step_by_image(registers, memory);
    case RULE_SIGNAL:
        return step_over_signal(registers, memory);
    case RULE_MISSING:
        return step_by_guess(registers, memory, frame_module(point.frame) != FRAME_MODULE_NONE);
    default:
        return step_by_rule(registers, memory, point.rule);
    }
}

/* Sets `*sure_count` to the number of frames to keep while the last ones are guesses, else to 0. */
static enum stack_end walk_frames(struct registers *registers, struct memory *memory,
                                  struct unwind_trace *trace, size_t *sure_count)
{
    struct lookup lookup = {.space = memory->space};
    for (;;) {
        if (*sure_count == 0)
            walk_quickly(registers, memory, trace);
        /* A call through a null pointer is interrupted at 0, which is worth showing. */
        if (!is_code_address(registers->pc) && !registers->context)
            return STACK_NO_RULE;
        if (trace->count == trace->capacity)
            return STACK_TOO_DEEP;

        struct code_point point;
        if (!is_code_address(registers->pc) ||
            !rule_cache_get(memory->space->rules, registers->pc, &point))
            point = lookup_find(&lookup, registers->pc);
        struct unwind_frame *frame = &trace->frames[trace->count++];
        *frame = (struct unwind_frame){point.frame, UINTPTR_MAX};
        if (point.rule.kind != RULE_MISSING)
            *sure_count = 0;
        else if (*sure_count == 0)
            *sure_count = trace->count;
        if (point.rule.kind == RULE_ROOT)
            return STACK_COMPLETE;

        trace->may_cross_signal |=
            point.rule.kind == RULE_SIGNAL || point.rule.kind == RULE_INTERPRET;
        enum stack_end end = step(registers, memory, point);
        if (end != STACK_COMPLETE)
            return end;
        frame->cfa = registers->sp;
    }
}

void walk_stack(struct registers *registers, struct memory *memory, struct unwind_trace *trace)
{
    size_t sure_count = 0;
    trace->count = 0;
    trace->end = walk_frames(registers, memory, trace, &sure_count);
    if (sure_count > 0 && trace->end != STACK_TOO_DEEP) {
        trace->count = sure_count;
        trace->frames[sure_count - 1].cfa = UINTPTR_MAX;
        trace->end = STACK_NO_RULE;
    }
}
