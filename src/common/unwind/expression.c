/* The stack machine of DWARF 5, section 2.5. Runs in signal handlers.
 *
 * Branches are left out, so every expression ends; so are the operations that neither compilers nor
 * hand-written assembly put in unwind rules.
 */
#include "common/unwind/expression.h"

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

enum stack_end expression_evaluate(struct dwarf_cursor code, const struct registers *registers,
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

bool expression_starts_from_fp(struct dwarf_cursor code)
{
    return dwarf_byte(&code) == OP_BREG0 + ARCH_FP;
}
