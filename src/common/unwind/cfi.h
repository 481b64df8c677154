/* Runs a function's call frame instructions to learn where its caller's registers are at one
 * address. Safe in a signal handler, and on any bytes.
 *
 * The CFA, or canonical frame address, is the stack pointer before the call into the function.
 */
#pragma once

#include "common/unwind/eh_frame.h"

/* The registers that a walk follows. Rules for all others are skipped. */
enum cfi_column {
    CFI_RETURN,
    CFI_SP,
    CFI_FP,
    CFI_BASE,
    CFI_COLUMN_COUNT
};

enum cfi_kind {
    CFI_UNCHANGED,
    CFI_UNDEFINED,
    CFI_AT_OFFSET,     /* saved at the CFA + value */
    CFI_IS_OFFSET,     /* equal to the CFA + value */
    CFI_IS_REGISTER,   /* equal to register `number` + value */
    CFI_AT_EXPRESSION, /* saved where an expression says; see cfi_expression() */
    CFI_IS_EXPRESSION,
};

struct cfi_place {
    uint8_t kind;
    uint8_t number;
    int32_t value;
};

struct cfi_row {
    struct cfi_place cfa;
    struct cfi_place columns[CFI_COLUMN_COUNT];
};

bool cfi_row_find(const struct eh_function *function, uintptr_t pc, struct cfi_row *row);

/* The bytes of the expression that a place in one of this function's rows refers to. */
struct dwarf_cursor cfi_expression(const struct eh_function *function, struct cfi_place place);
