/* The layout of .debug_frame, from DWARF 5, section 6.4.1. Runs in signal handlers. */
#include "common/unwind/debug_frame.h"

enum {
    ADDRESS_BYTES = 8
};

struct record {
    struct dwarf_cursor body;
    uint64_t cie_offset;
    bool is_cie;
};

static struct record record_take(struct dwarf_cursor *rest)
{
    uint64_t size_bytes = dwarf_unsigned(rest, 4);
    bool is_wide = size_bytes == UINT32_MAX;
    struct record record = {.body =
                                dwarf_take(rest, is_wide ? dwarf_unsigned(rest, 8) : size_bytes)};
    record.cie_offset = dwarf_unsigned(&record.body, is_wide ? 8 : 4);
    record.is_cie = record.cie_offset == (is_wide ? UINT64_MAX : UINT32_MAX);
    return record;
}

static struct record record_at(struct dwarf_cursor section, uint64_t offset)
{
    dwarf_take(&section, offset);
    return record_take(&section);
}

static void entry_sift(struct debug_frame_entry *entries, size_t at, size_t count)
{
    struct debug_frame_entry moved = entries[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && entries[child + 1].start > entries[child].start;
        if (entries[child].start <= moved.start)
            break;
        entries[at] = entries[child];
    }
    entries[at] = moved;
}

/* A heapsort, since qsort() allocates. */
static void entries_sort(struct debug_frame_entry *entries, size_t count)
{
    for (size_t at = count / 2; at-- > 0;)
        entry_sift(entries, at, count);
    while (count-- > 1) {
        struct debug_frame_entry last = entries[count];
        entries[count] = entries[0];
        entries[0] = last;
        entry_sift(entries, 0, count);
    }
}

void debug_frame_index(struct debug_frame *table)
{
    table->count = 0;
    for (struct dwarf_cursor rest = table->section; dwarf_left(&rest) > 0;) {
        size_t offset = (size_t)(rest.at - table->section.at);
        struct record record = record_take(&rest);
        uint64_t start = dwarf_unsigned(&record.body, ADDRESS_BYTES);
        uint64_t code_bytes = dwarf_unsigned(&record.body, ADDRESS_BYTES);
        /* A linker leaves the FDE of a function that it removed, with a start of 0. */
        if (!record.is_cie && !record.body.failed && start != 0 && code_bytes - 1 < UINT32_MAX)
            table->entries[table->count++] =
                (struct debug_frame_entry){start, (uint32_t)code_bytes, (uint32_t)offset};
    }
    entries_sort(table->entries, table->count);
}

static bool cie_parse(struct record record, struct eh_function *function)
{
    struct dwarf_cursor *cie = &record.body;
    uint8_t version = dwarf_byte(cie);
    uint8_t letter = dwarf_byte(cie);
    function->is_signal_frame = letter == 'S';
    if (function->is_signal_frame)
        letter = dwarf_byte(cie);
    if (!record.is_cie || letter != '\0' || (version != 1 && version != 3 && version != 4))
        return false;
    /* The size of an address, and then that of a segment selector, which must be 0. */
    if (version == 4 && dwarf_unsigned(cie, 2) != ADDRESS_BYTES)
        return false;
    eh_factors_read(cie, version, function);
    function->common_program = *cie;
    return !cie->failed;
}

bool debug_frame_find(const struct debug_frame *table, uintptr_t bias, uintptr_t pc,
                      struct eh_function *function)
{
    const struct debug_frame_entry *entry = table->entries;
    for (size_t count = table->count; count > 1; count -= count / 2) {
        if (entry[count / 2].start <= pc - bias)
            entry += count / 2;
    }
    if (table->count == 0 || pc - bias - entry->start >= entry->code_bytes)
        return false;
    struct record fde = record_at(table->section, entry->offset);
    dwarf_take(&fde.body, 2 * (uint64_t)ADDRESS_BYTES);
    *function =
        (struct eh_function){.start = entry->start + bias, .bias = bias, .program = fde.body};
    return cie_parse(record_at(table->section, fde.cie_offset), function);
}
