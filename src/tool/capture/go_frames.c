/* Go keeps frame pointers, but not in small leaves or assembly, where following them skips a
 * caller; and the kernel does not give a blocked thread's. So on x86-64 the frame's size comes from
 * the runtime's own pc-to-sp table, in the layouts of Go 1.18 and later. Anything else goes by the
 * frame pointer.
 */
#include "tool/capture/go_frames.h"

#include "common/unwind/arch.h"

#define MAGIC_1_18 UINT32_C(0xfffffff0)
#define MAGIC_1_20 UINT32_C(0xfffffff1)

/* Offsets in the table's header, then in a function's record. */
enum {
    HEADER_FUNCTION_COUNT = 8,
    HEADER_PC_TABLES = 56,
    HEADER_FUNCTIONS = 64,
    FUNCTION_SP_TABLE = 16,
    FUNCTION_FLAGS_1_18 = 37,
    FUNCTION_FLAGS_1_20 = 41,
};

enum {
    FLAG_TOP_FRAME = 1,
    FLAG_WRITES_SP = 2,    /* it switches stacks, so the table does not hold */
    INDEX_ENTRY_BYTES = 8, /* the offsets of a function's code and of its record */
    SP_TABLE_MAX_BYTES = 16 << 10,
};

struct go_reader {
    const struct elf_image *image;
    struct go_table table;
};

/* Cut short at the end of the table. */
static struct dwarf_cursor bytes_at(const struct go_reader *go, uint64_t offset, size_t size_bytes)
{
    uint64_t left = offset < go->table.size_bytes ? go->table.size_bytes - offset : 0;
    return image_bytes(go->image, go->table.address + offset, size_bytes < left ? size_bytes : left,
                       PF_R);
}

static uint64_t number_at(const struct go_reader *go, uint64_t offset, unsigned size_bytes)
{
    struct dwarf_cursor bytes = bytes_at(go, offset, size_bytes);
    return dwarf_unsigned(&bytes, size_bytes);
}

/* Returns the offset of the record of the function around this offset in the text, or 0. */
static uint64_t function_find(const struct go_reader *go, uint64_t text_offset)
{
    uint64_t index = number_at(go, HEADER_FUNCTIONS, 8);
    uint64_t count = number_at(go, HEADER_FUNCTION_COUNT, 4);
    /* An extra entry marks the end of the last function. */
    if (text_offset >= number_at(go, index + count * INDEX_ENTRY_BYTES, 4))
        return 0;
    uint64_t entry = index;
    for (; count > 1; count -= count / 2) {
        uint64_t middle = entry + count / 2 * INDEX_ENTRY_BYTES;
        if (number_at(go, middle, 4) <= text_offset)
            entry = middle;
    }
    return index + number_at(go, entry + 4, 4);
}

/* The table is pairs of varints: a zigzag change to the value, and the bytes of code that it holds
 * for. Returns the bytes from the stack pointer to the return address, or a negative number. */
static int64_t frame_bytes_find(const struct go_reader *go, uint64_t function, uint64_t text_offset)
{
    uint64_t table = number_at(go, function + FUNCTION_SP_TABLE, 4);
    struct dwarf_cursor pairs =
        bytes_at(go, number_at(go, HEADER_PC_TABLES, 8) + table, SP_TABLE_MAX_BYTES);
    uint64_t end = number_at(go, function, 4);
    int64_t value = -1;
    for (bool is_first = true; table != 0 && end <= text_offset; is_first = false) {
        uint32_t change = (uint32_t)dwarf_uleb(&pairs);
        end += dwarf_uleb(&pairs);
        if (pairs.failed || (change == 0 && !is_first))
            return -1;
        value += change % 2 ? ~(int64_t)(change / 2) : change / 2;
    }
    return value;
}

struct unwind_rule go_rule_find(const struct elf_image *image, struct go_table table,
                                uint64_t address)
{
    const struct go_reader go = {image, table};
    uint64_t magic = number_at(&go, 0, 4);
    uint64_t text = table.text;
    if (ARCH_RETURN_SLOT == 0 || (magic != MAGIC_1_18 && magic != MAGIC_1_20) || text == 0)
        return (struct unwind_rule){
            .kind = RULE_FROM_FP, .cfa_bytes = 16, .return_slot = 1, .fp_slot = 2};

    uint64_t function = function_find(&go, address - text);
    if (function == 0)
        return (struct unwind_rule){.kind = RULE_MISSING};
    uint64_t flags = number_at(
        &go, function + (magic == MAGIC_1_18 ? FUNCTION_FLAGS_1_18 : FUNCTION_FLAGS_1_20), 1);
    if (flags & FLAG_TOP_FRAME)
        return (struct unwind_rule){.kind = RULE_ROOT};
    int64_t frame_bytes = frame_bytes_find(&go, function, address - text);
    if ((flags & FLAG_WRITES_SP) || frame_bytes < 0 || frame_bytes > INT32_MAX)
        return (struct unwind_rule){.kind = RULE_MISSING};
    return (struct unwind_rule){.kind = RULE_FROM_SP,
                                .cfa_bytes = (uint32_t)frame_bytes + sizeof(uintptr_t),
                                .return_slot = 1,
                                .fp_slot = frame_bytes > 0 ? 2 : 0};
}
