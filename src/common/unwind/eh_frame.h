/* Finds and parses the .eh_frame record of a function. Safe in a signal handler, and on any bytes:
 * nothing outside the given ranges is read.
 */
#pragma once

#include "common/unwind/dwarf_cursor.h"

/* An FDE together with its CIE. */
struct eh_function {
    uintptr_t start;
    uintptr_t bias; /* from an address in its programs to a run-time one */
    struct dwarf_cursor common_program;
    struct dwarf_cursor program;
    uint64_t code_factor;
    int64_t data_factor;
    uint64_t return_register;
    uint8_t pointer_encoding;
    bool has_augmentation;
    bool is_signal_frame;
};

/* Reads the fields that a CIE has in .eh_frame and .debug_frame alike. */
static inline void eh_factors_read(struct dwarf_cursor *cie, uint8_t version,
                                   struct eh_function *function)
{
    function->code_factor = dwarf_uleb(cie);
    function->data_factor = dwarf_sleb(cie);
    function->return_register = version == 1 ? dwarf_byte(cie) : dwarf_uleb(cie);
}

/* Searches .eh_frame_hdr. Returns the address of the only FDE that could cover `pc`, or 0. */
uintptr_t eh_frame_search(struct dwarf_cursor index, uintptr_t pc);

/* Parses the FDE at address `fde` in `frames`. False if it is malformed or does not cover `pc`. */
bool eh_frame_parse(struct dwarf_cursor frames, uintptr_t fde, uintptr_t pc,
                    struct eh_function *function);
