/* Unwind data, taken for .eh_frame, for .debug_frame and for a compressed section. The first bytes
 * choose an FDE and an address, and all serve as the stack too. */
#include "common/unwind/debug_frame.h"
#include "common/unwind/inflate.h"
#include "common/unwind/step.h"
#include "fuzz.h"

enum {
    CODE = 0x1000,
    STACK = 0x8000,
    CHOICE_BYTES = 2
};

static bool window_stay(G_GNUC_UNUSED struct memory *memory, G_GNUC_UNUSED uintptr_t address)
{
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= CHOICE_BYTES)
        return 0;
    g_autofree uint8_t *bytes = g_memdup2(data + CHOICE_BYTES, size - CHOICE_BYTES);
    struct dwarf_cursor frames = dwarf_range(bytes, size - CHOICE_BYTES);
    eh_frame_search(frames, (uintptr_t)bytes + data[1]);

    struct memory memory = {.move = window_stay};
    struct registers registers = {.pc = CODE + data[1], .sp = STACK};
    struct eh_function function;
    memory_show(&memory, STACK, bytes, (size - CHOICE_BYTES) / 8 * 8);
    if (eh_frame_parse(frames, (uintptr_t)bytes + data[0], registers.pc, &function))
        step_by_function(&registers, &memory, &function);

    g_autofree struct debug_frame_entry *entries =
        g_new(struct debug_frame_entry, debug_frame_capacity(dwarf_left(&frames)));
    struct debug_frame table = {frames, entries, 0};
    debug_frame_index(&table);
    registers = (struct registers){.pc = CODE + data[1], .sp = STACK};
    if (debug_frame_find(&table, 0, registers.pc, &function))
        step_by_function(&registers, &memory, &function);

    struct inflater inflater;
    size_t plain_bytes = 16 * (size_t)data[0];
    g_autofree uint8_t *plain = g_malloc(plain_bytes);
    inflate_exactly(&inflater, frames, plain, plain_bytes);
    return 0;
}
