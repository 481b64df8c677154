/* The call frame instructions of DWARF 5, section 6.4.2. Runs in signal handlers. */
#include "common/unwind/cfi.h"

#include "common/unwind/arch.h"

enum {
    CFA_NOP = 0x00,
    CFA_SET_LOC = 0x01,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2 = 0x03,
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEF_CFA = 0x0c,
    CFA_DEF_CFA_REGISTER = 0x0d,
    CFA_DEF_CFA_OFFSET = 0x0e,
    CFA_DEF_CFA_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_EXTENDED_SF = 0x11,
    CFA_DEF_CFA_SF = 0x12,
    CFA_DEF_CFA_OFFSET_SF = 0x13,
    CFA_VAL_OFFSET = 0x14,
    CFA_VAL_OFFSET_SF = 0x15,
    CFA_VAL_EXPRESSION = 0x16,
    CFA_NEGATE_RA_STATE = 0x2d,
    CFA_ARGS_SIZE = 0x2e,
    /* These three carry an operand in their low bits. */
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_OPERAND_MASK = 0x3f,
};

enum {
    REMEMBERED_MAX_ROWS = 4 /* compilers nest one deep */
};

struct machine {
    const struct eh_function *function;
    struct dwarf_cursor code;
    uintptr_t location;
    struct cfi_row row;
    struct cfi_row initial;
    struct cfi_row remembered[REMEMBERED_MAX_ROWS];
    unsigned remembered_count;
    /* Kept while an expression gives the CFA, for assembly that goes back to a register. */
    int32_t cfa_offset;
};

static enum cfi_column column_find(const struct machine *machine, uint64_t number)
{
    if (number == machine->function->return_register)
        return CFI_RETURN;
    return number == ARCH_SP     ? CFI_SP
           : number == ARCH_FP   ? CFI_FP
           : number == ARCH_BASE ? CFI_BASE
                                 : CFI_COLUMN_COUNT;
}

static struct cfi_place place_make(enum cfi_kind kind, uint64_t value)
{
    bool fits = (int64_t)value == (int32_t)value;
    return (struct cfi_place){.kind = fits ? kind : CFI_UNDEFINED, .value = (int32_t)value};
}

static struct cfi_place place_register(uint64_t number, uint64_t offset)
{
    struct cfi_place place =
        place_make(number <= UINT8_MAX ? CFI_IS_REGISTER : CFI_UNDEFINED, offset);
    place.number = (uint8_t)number;
    return place;
}

/* An expression is kept as its distance from the CIE's program, which keeps rows small. */
static struct cfi_place place_expression(struct machine *machine, enum cfi_kind kind)
{
    uint64_t distance = (uint64_t)(machine->code.at - machine->function->common_program.at);
    dwarf_block(&machine->code);
    return place_make(kind, distance);
}

struct dwarf_cursor cfi_expression(const struct eh_function *function, struct cfi_place place)
{
    uintptr_t address = (uintptr_t)function->common_program.at + (uintptr_t)place.value;
    struct dwarf_cursor rest = dwarf_from(function->program, address);
    if (rest.failed)
        rest = dwarf_from(function->common_program, address);
    return dwarf_block(&rest);
}

static uint64_t offset_read(struct machine *machine, bool is_signed)
{
    uint64_t steps = is_signed ? (uint64_t)dwarf_sleb(&machine->code) : dwarf_uleb(&machine->code);
    return steps * (uint64_t)machine->function->data_factor;
}

static struct cfi_place place_read(struct machine *machine, uint8_t opcode)
{
    switch (opcode) {
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        return place_make(CFI_AT_OFFSET, offset_read(machine, opcode == CFA_OFFSET_EXTENDED_SF));
    case CFA_VAL_OFFSET:
    case CFA_VAL_OFFSET_SF:
        return place_make(CFI_IS_OFFSET, offset_read(machine, opcode == CFA_VAL_OFFSET_SF));
    case CFA_REGISTER:
        return place_register(dwarf_uleb(&machine->code), 0);
    case CFA_EXPRESSION:
        return place_expression(machine, CFI_AT_EXPRESSION);
    case CFA_VAL_EXPRESSION:
        return place_expression(machine, CFI_IS_EXPRESSION);
    case CFA_UNDEFINED:
        return place_make(CFI_UNDEFINED, 0);
    case CFA_SAME_VALUE:
    case CFA_RESTORE_EXTENDED:
        break;
    default:
        dwarf_fail(&machine->code);
    }
    return place_make(CFI_UNCHANGED, 0);
}

static void column_define(struct machine *machine, uint8_t opcode, uint64_t number)
{
    struct cfi_place place = place_read(machine, opcode);
    enum cfi_column column = column_find(machine, number);
    if (column != CFI_COLUMN_COUNT)
        machine->row.columns[column] =
            opcode == CFA_RESTORE_EXTENDED ? machine->initial.columns[column] : place;
}

static void cfa_define(struct machine *machine, uint8_t opcode)
{
    const struct cfi_place cfa = machine->row.cfa;
    if (cfa.kind == CFI_IS_REGISTER)
        machine->cfa_offset = cfa.value;
    if (opcode == CFA_DEF_CFA_EXPRESSION) {
        machine->row.cfa = place_expression(machine, CFI_IS_EXPRESSION);
        return;
    }

    bool keeps_register = opcode == CFA_DEF_CFA_OFFSET || opcode == CFA_DEF_CFA_OFFSET_SF;
    uint64_t number = keeps_register ? cfa.number : dwarf_uleb(&machine->code);
    uint64_t offset = (uint64_t)machine->cfa_offset;
    if (opcode == CFA_DEF_CFA || opcode == CFA_DEF_CFA_OFFSET)
        offset = dwarf_uleb(&machine->code);
    else if (opcode != CFA_DEF_CFA_REGISTER)
        offset = offset_read(machine, true);

    if (keeps_register && cfa.kind != CFI_IS_REGISTER)
        machine->cfa_offset = (int32_t)offset;
    else
        machine->row.cfa = place_register(number, offset);
}

static void row_remember(struct machine *machine)
{
    if (machine->remembered_count < REMEMBERED_MAX_ROWS)
        machine->remembered[machine->remembered_count++] = machine->row;
    else
        dwarf_fail(&machine->code);
}

static void row_restore(struct machine *machine)
{
    if (machine->remembered_count > 0)
        machine->row = machine->remembered[--machine->remembered_count];
    else
        dwarf_fail(&machine->code);
}

static void location_advance(struct machine *machine, uint64_t steps)
{
    machine->location += steps * machine->function->code_factor;
}

static void extended_run(struct machine *machine, uint8_t opcode)
{
    struct dwarf_cursor *code = &machine->code;
    switch (opcode) {
    case CFA_NOP:
    case CFA_NEGATE_RA_STATE: /* signatures are stripped from every return address */
        break;
    case CFA_ARGS_SIZE:
        dwarf_uleb(code);
        break;
    case CFA_SET_LOC:
        machine->location =
            dwarf_pointer(code, machine->function->pointer_encoding) + machine->function->bias;
        break;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        location_advance(machine, dwarf_unsigned(code, 1U << (opcode - CFA_ADVANCE_LOC1)));
        break;
    case CFA_REMEMBER_STATE:
        row_remember(machine);
        break;
    case CFA_RESTORE_STATE:
        row_restore(machine);
        break;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF:
    case CFA_DEF_CFA_REGISTER:
    case CFA_DEF_CFA_OFFSET:
    case CFA_DEF_CFA_OFFSET_SF:
    case CFA_DEF_CFA_EXPRESSION:
        cfa_define(machine, opcode);
        break;
    default:
        column_define(machine, opcode, dwarf_uleb(code));
    }
}

static bool program_run(struct machine *machine, struct dwarf_cursor program, uintptr_t pc)
{
    machine->code = program;
    while (dwarf_left(&machine->code) > 0 && machine->location <= pc) {
        uint8_t opcode = dwarf_byte(&machine->code);
        uint8_t operand = opcode & CFA_OPERAND_MASK;
        if (opcode >= CFA_RESTORE)
            column_define(machine, CFA_RESTORE_EXTENDED, operand);
        else if (opcode >= CFA_OFFSET)
            column_define(machine, CFA_OFFSET_EXTENDED, operand);
        else if (opcode >= CFA_ADVANCE_LOC)
            location_advance(machine, operand);
        else
            extended_run(machine, opcode);
    }
    return !machine->code.failed;
}

bool cfi_row_find(const struct eh_function *function, uintptr_t pc, struct cfi_row *row)
{
    struct machine machine = {
        .function = function, .location = function->start, .row.cfa.kind = CFI_UNDEFINED};
    if (!program_run(&machine, function->common_program, pc))
        return false;
    machine.initial = machine.row;
    if (!program_run(&machine, function->program, pc))
        return false;
    *row = machine.row;
    return true;
}
