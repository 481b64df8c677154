/* How to get from the frame at one address to its caller, in one word. */
#pragma once

#include "common/format/frame.h"

enum rule_kind {
    RULE_FROM_SP, /* the CFA is sp + cfa_bytes, and the slots say the rest */
    RULE_FROM_FP,
    RULE_INTERPRET, /* too unusual for a word: .eh_frame is read each time */
    RULE_SIGNAL,    /* the kernel saved the interrupted registers here */
    RULE_ROOT,
    RULE_MISSING,
};

/* A slot counts words down from the CFA, and ends no lower than the red zone of the register that
 * the CFA is counted from. Slot 0 means that the register has not changed. */
struct unwind_rule {
    uint32_t cfa_bytes;
    uint8_t return_slot;
    uint8_t fp_slot;
    uint8_t base_slot;
    uint8_t kind;
};

/* All that a walk needs to know about an address. */
struct code_point {
    frame_t frame;
    struct unwind_rule rule;
};
