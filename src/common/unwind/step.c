/* Steps from a frame to its caller. Runs in signal handlers. */
#include "common/unwind/step.h"

#include "common/unwind/cfi.h"
#include "common/unwind/expression.h"

enum {
    GUESSED_FRAME_MAX_BYTES = 1 << 20
};

static bool slot_read(struct memory *memory, uintptr_t cfa, uint8_t slot, uintptr_t *value)
{
    return slot == 0 || memory_read(memory, cfa - slot * sizeof(uintptr_t), value);
}

enum stack_end step_by_rule(struct registers *registers, struct memory *memory,
                            struct unwind_rule rule)
{
    uintptr_t cfa = (rule.kind == RULE_FROM_SP ? registers->sp : registers->fp) + rule.cfa_bytes;
    uintptr_t saved = 0;
    if (rule.kind == RULE_FROM_FP && registers->fp == 0)
        return STACK_NO_RULE;
    /* Usually the lowest address first, so that one copy serves all three. */
    if (cfa <= registers->sp || !slot_read(memory, cfa, rule.base_slot, &registers->base) ||
        !slot_read(memory, cfa, rule.fp_slot, &registers->fp) ||
        !slot_read(memory, cfa, rule.return_slot, &saved))
        return STACK_UNREADABLE;
    registers->pc = arch_code_address(saved) - 1;
    registers->sp = cfa;
    registers->context = 0;
    return STACK_COMPLETE;
}

struct frame_state {
    const struct registers *registers;
    struct memory *memory;
    const struct eh_function *function;
    uintptr_t cfa;
};

/* Leaves `value` alone if the place is unchanged. */
static enum stack_end place_evaluate(const struct frame_state *frame, struct cfi_place place,
                                     uintptr_t *value)
{
    enum stack_end end = STACK_COMPLETE;
    switch ((enum cfi_kind)place.kind) {
    case CFI_UNCHANGED:
        break;
    case CFI_UNDEFINED:
        *value = 0;
        break;
    case CFI_AT_OFFSET:
    case CFI_IS_OFFSET:
        *value = frame->cfa + (uintptr_t)place.value;
        break;
    case CFI_IS_REGISTER:
        if (!registers_get(frame->registers, frame->memory, place.number, value))
            return STACK_NO_RULE;
        *value += (uintptr_t)place.value;
        break;
    case CFI_AT_EXPRESSION:
    case CFI_IS_EXPRESSION:
        *value = frame->cfa;
        end = expression_evaluate(cfi_expression(frame->function, place), frame->registers,
                                  frame->memory, value);
        break;
    }
    bool is_saved = place.kind == CFI_AT_OFFSET || place.kind == CFI_AT_EXPRESSION;
    if (end == STACK_COMPLETE && is_saved && !memory_read(frame->memory, *value, value))
        return STACK_UNREADABLE;
    return end;
}

/* To the very end of a function that realigns its stack, gcc says that registers are saved near the
 * frame pointer. Once that points outside the frame, it and they have been restored. */
static bool place_is_stale(const struct frame_state *frame, struct cfi_place place)
{
    const struct registers *registers = frame->registers;
    if (place.kind != CFI_AT_EXPRESSION || !registers->context ||
        (registers->fp >= registers->sp && registers->fp < frame->cfa))
        return false;
    return expression_starts_from_fp(cfi_expression(frame->function, place));
}

/* For a register that most callers do not need: 0 if it cannot be found. */
static uintptr_t place_try(const struct frame_state *frame, struct cfi_place place, uintptr_t value)
{
    if (place_is_stale(frame, place))
        return value;
    return place_evaluate(frame, place, &value) == STACK_COMPLETE ? value : 0;
}

enum stack_end step_by_function(struct registers *registers, struct memory *memory,
                                const struct eh_function *function)
{
    struct cfi_row row;
    if (!cfi_row_find(function, registers->pc, &row) || row.cfa.kind == CFI_UNDEFINED)
        return STACK_NO_RULE;
    if (row.columns[CFI_RETURN].kind == CFI_UNCHANGED) {
        if (function->return_register >= ARCH_REGISTER_COUNT)
            return STACK_NO_RULE;
        row.columns[CFI_RETURN] = (struct cfi_place){.kind = CFI_IS_REGISTER,
                                                     .number = (uint8_t)function->return_register};
    }

    struct frame_state frame = {registers, memory, function, 0};
    struct registers caller = {0};
    enum stack_end end = place_evaluate(&frame, row.cfa, &caller.sp);
    frame.cfa = caller.sp;
    if (end == STACK_COMPLETE)
        end = place_evaluate(&frame, row.columns[CFI_SP], &caller.sp);
    if (end == STACK_COMPLETE)
        end = place_evaluate(&frame, row.columns[CFI_RETURN], &caller.pc);
    if (end != STACK_COMPLETE)
        return end;

    caller.pc = arch_code_address(caller.pc) - !function->is_signal_frame;
    caller.fp = place_try(&frame, row.columns[CFI_FP], registers->fp);
    caller.base = place_try(&frame, row.columns[CFI_BASE], registers->base);
    *registers = caller;
    return STACK_COMPLETE;
}

enum stack_end step_over_signal(struct registers *registers, struct memory *memory)
{
    uintptr_t context = registers->sp + ARCH_SIGNAL_CONTEXT;
    if (!memory_read(memory, context + arch_context_offset(ARCH_FP), &registers->fp) ||
        !memory_read(memory, context + arch_context_offset(ARCH_BASE), &registers->base) ||
        !memory_read(memory, context + arch_context_offset(ARCH_SP), &registers->sp) ||
        !memory_read(memory, context + ARCH_CONTEXT_PC, &registers->pc))
        return STACK_UNREADABLE;
    registers->context = context;
    registers->is_context_own = false;
    memory->sp = registers->sp; /* the handler may have had a stack of its own */
    return STACK_COMPLETE;
}

/* What linkers and libc leave without unwind data is mostly stubs that never make a frame. */
bool step_from_stub(struct registers *registers, struct memory *memory)
{
    uintptr_t cfa = arch_entry_cfa(registers->sp);
    uintptr_t saved = 0;
    uintptr_t code = 0;
    if (!cfa || !registers->context ||
        !memory_read(memory, arch_entry_return_slot(registers->sp, registers->context), &saved) ||
        !memory_read(memory, arch_code_address(saved) - sizeof code, &code) || !arch_is_call(code))
        return false;
    registers->pc = arch_code_address(saved) - 1;
    registers->sp = cfa;
    registers->context = 0;
    return true;
}

enum stack_end step_by_guess(struct registers *registers, struct memory *memory, bool is_in_module)
{
    static const struct unwind_rule frame_record = {
        .kind = RULE_FROM_FP, .cfa_bytes = 16, .return_slot = 1, .fp_slot = 2};
    if (is_in_module && step_from_stub(registers, memory))
        return STACK_COMPLETE;
    if (registers->fp % sizeof(uintptr_t) != 0 ||
        registers->fp - registers->sp > GUESSED_FRAME_MAX_BYTES)
        return STACK_NO_RULE;
    registers->base = 0;
    return step_by_rule(registers, memory, frame_record);
}
