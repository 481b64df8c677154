/* Steps from a frame to its caller: by a packed rule, by a row of .eh_frame with its DWARF
 * expressions, or by the frame pointer. Runs in signal handlers, and is safe on any bytes.
 */
#include "common/unwind/step.h"

#include "common/unwind/cfi.h"

/* The expression stack machine of DWARF 5, section 2.5. Branches are left out, so every expression
 * ends; so are the operations that neither compilers nor hand-written assembly put in unwind rules.
 */
enum {
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08, /* unsigned then signed, for 1, 2, 4 and 8 bytes */
    OP_CONST8S = 0x0f,
    OP_CONSTU = 0x10,
    OP_CONSTS = 0x11,
    OP_DUP = 0x12,
    OP_DROP = 0x13,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_MUL = 0x1e,
    OP_OR = 0x21,
    OP_PLUS = 0x22,
    OP_PLUS_UCONST = 0x23,
    OP_SHL = 0x24,
    OP_SHR = 0x25,
    OP_GE = 0x2a,
    OP_LT = 0x2d,
    OP_LIT0 = 0x30,
    OP_LIT31 = 0x4f,
    OP_BREG0 = 0x70,
    OP_BREG31 = 0x8f,
};

enum {
    OPERANDS_MAX = 8
};

struct evaluation {
    struct dwarf_cursor code; /* failed on any error */
    const struct registers *registers;
    struct memory *memory;
    uintptr_t operands[OPERANDS_MAX];
    unsigned count;
    enum stack_end error;
};

static void operand_push(struct evaluation *state, uintptr_t value)
{
    if (state->count < OPERANDS_MAX)
        state->operands[state->count++] = value;
    else
        dwarf_fail(&state->code);
}

static uintptr_t operand_pop(struct evaluation *state)
{
    if (state->count > 0)
        return state->operands[--state->count];
    dwarf_fail(&state->code);
    return 0;
}

static uintptr_t binary_run(struct evaluation *state, uint8_t opcode)
{
    uintptr_t right = operand_pop(state);
    uintptr_t left = operand_pop(state);
    switch (opcode) {
    case OP_AND:
        return left & right;
    case OP_OR:
        return left | right;
    case OP_PLUS:
        return left + right;
    case OP_MINUS:
        return left - right;
    case OP_MUL:
        return left * right;
    case OP_SHL:
        return right < 64 ? left << right : 0;
    case OP_SHR:
        return right < 64 ? left >> right : 0;
    case OP_GE:
        return (intptr_t)left >= (intptr_t)right;
    case OP_LT:
        return (intptr_t)left < (intptr_t)right;
    default:
        dwarf_fail(&state->code);
        return 0;
    }
}

static uintptr_t register_run(struct evaluation *state, unsigned number)
{
    uintptr_t value = 0;
    if (!registers_get(state->registers, state->memory, number, &value))
        dwarf_fail(&state->code);
    return value + (uintptr_t)dwarf_sleb(&state->code);
}

static uintptr_t constant_run(struct evaluation *state, unsigned form)
{
    unsigned size_bytes = 1U << (form / 2);
    return form % 2 ? (uintptr_t)dwarf_signed(&state->code, size_bytes)
                    : dwarf_unsigned(&state->code, size_bytes);
}

static uintptr_t deref_run(struct evaluation *state)
{
    uintptr_t value = operand_pop(state);
    if (!memory_read(state->memory, value, &value)) {
        state->error = STACK_UNREADABLE;
        dwarf_fail(&state->code);
    }
    return value;
}

/* Runs an operation that leaves one result. */
static uintptr_t operation_run(struct evaluation *state, uint8_t opcode)
{
    switch (opcode) {
    case OP_LIT0 ... OP_LIT31:
        return opcode - OP_LIT0;
    case OP_BREG0 ... OP_BREG31:
        return register_run(state, opcode - OP_BREG0);
    case OP_CONST1U ... OP_CONST8S:
        return constant_run(state, opcode - OP_CONST1U);
    case OP_CONSTU:
        return dwarf_uleb(&state->code);
    case OP_CONSTS:
        return (uintptr_t)dwarf_sleb(&state->code);
    case OP_DEREF:
        return deref_run(state);
    case OP_PLUS_UCONST:
        operand_push(state, dwarf_uleb(&state->code));
        return binary_run(state, OP_PLUS);
    case OP_DUP:
        operand_push(state, operand_pop(state));
        return state->operands[state->count - 1];
    default:
        return binary_run(state, opcode);
    }
}

/* `value` holds the first operand and receives the result. Not inlined, so that its stack is in use
 * only when needed. */
__attribute__((noinline)) static enum stack_end
expression_evaluate(struct dwarf_cursor code, const struct registers *registers,
                    struct memory *memory, uintptr_t *value)
{
    struct evaluation state = {
        .code = code, .registers = registers, .memory = memory, .error = STACK_NO_RULE};
    operand_push(&state, *value);
    while (dwarf_left(&state.code) > 0) {
        uint8_t opcode = dwarf_byte(&state.code);
        if (opcode == OP_DROP)
            operand_pop(&state);
        else
            operand_push(&state, operation_run(&state, opcode));
    }
    *value = operand_pop(&state);
    return state.code.failed ? state.error : STACK_COMPLETE;
}

static bool expression_starts_from_fp(struct dwarf_cursor code)
{
    return dwarf_byte(&code) == OP_BREG0 + ARCH_FP;
}

enum {
    GUESSED_FRAME_MAX_BYTES = 1 << 20
};

/* An epilogue's rules still name the slots that it has popped. A copy of the stack may lack them,
 * as perf's does, but then the register already holds the value. */
static bool slot_read(struct memory *memory, uintptr_t cfa, uint8_t slot, uintptr_t *value)
{
    uintptr_t address = cfa - slot * sizeof(uintptr_t);
    return slot == 0 || memory_read(memory, address, value) ||
           memory->sp - address - 1 < RED_ZONE_BYTES;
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
    if (!cfa || !registers->context)
        return false;
    uintptr_t slot = arch_entry_return_slot(registers->sp, registers->context);
    if (slot != registers->sp && registers->is_context_own)
        saved = *(const uintptr_t *)slot; /* the link register */
    else if (!memory_read(memory, slot, &saved))
        return false;
    if (!memory_read(memory, arch_code_address(saved) - sizeof code, &code) || !arch_is_call(code))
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
