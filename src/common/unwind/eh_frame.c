/* The layout of .eh_frame_hdr and .eh_frame, from the Linux Standard Base. Runs in signal handlers.
 */
#include "common/unwind/eh_frame.h"

enum {
    INDEX_VERSION = 1,
    INDEX_ENCODING = 0x3b, /* 32-bit offsets from the index's start: all that linkers write */
    LENGTH_ENCODING_MASK = 0x0f,
};

struct __attribute__((packed, may_alias)) index_entry {
    int32_t function;
    int32_t fde;
};

uintptr_t eh_frame_search(struct dwarf_cursor index, uintptr_t pc)
{
    uintptr_t origin = (uintptr_t)index.at;
    uint8_t version = dwarf_byte(&index);
    uint8_t section_encoding = dwarf_byte(&index);
    uint8_t count_encoding = dwarf_byte(&index);
    uint8_t entry_encoding = dwarf_byte(&index);
    dwarf_pointer(&index, section_encoding);
    size_t count = dwarf_pointer(&index, count_encoding);
    if (index.failed || version != INDEX_VERSION || entry_encoding != INDEX_ENCODING ||
        count == 0 || count > dwarf_left(&index) / sizeof(struct index_entry))
        return 0;

    const struct index_entry *entry = (const struct index_entry *)index.at;
    for (; count > 1; count -= count / 2) {
        if (origin + (uintptr_t)entry[count / 2].function <= pc)
            entry += count / 2;
    }
    return origin + (uintptr_t)entry->fde;
}

static struct dwarf_cursor record_open(struct dwarf_cursor frames, uintptr_t address)
{
    struct dwarf_cursor rest = dwarf_from(frames, address);
    uint64_t size_bytes = dwarf_unsigned(&rest, 4);
    if (size_bytes == UINT32_MAX)
        size_bytes = dwarf_unsigned(&rest, 8);
    return dwarf_take(&rest, size_bytes);
}

static bool augmentation_parse(struct dwarf_cursor letters, struct dwarf_cursor data,
                               struct eh_function *function)
{
    for (;;) {
        switch (dwarf_byte(&letters)) {
        case '\0':
            return !data.failed;
        case 'R':
            function->pointer_encoding = dwarf_byte(&data);
            break;
        case 'S':
            function->is_signal_frame = true;
            break;
        case 'L': /* how exception tables are encoded */
            dwarf_byte(&data);
            break;
        case 'P': /* the personality routine */
            dwarf_pointer(&data, dwarf_byte(&data) & LENGTH_ENCODING_MASK);
            break;
        case 'B': /* arm64: signed with the second key */
        case 'G': /* arm64: tagged stack */
            break;
        default:
            return false;
        }
    }
}

static bool cie_parse(struct dwarf_cursor cie, struct eh_function *function)
{
    uint64_t id = dwarf_unsigned(&cie, 4);
    uint8_t version = dwarf_byte(&cie);
    if (id != 0 || (version != 1 && version != 3))
        return false;

    struct dwarf_cursor letters = cie;
    while (dwarf_byte(&cie) != '\0')
        continue;
    eh_factors_read(&cie, version, function);

    uint8_t first = dwarf_byte(&letters);
    function->has_augmentation = first == 'z';
    if (first && (first != 'z' || !augmentation_parse(letters, dwarf_block(&cie), function)))
        return false;
    function->common_program = cie;
    return !cie.failed;
}

bool eh_frame_parse(struct dwarf_cursor frames, uintptr_t fde, uintptr_t pc,
                    struct eh_function *function)
{
    *function = (struct eh_function){0};
    struct dwarf_cursor record = record_open(frames, fde);
    uintptr_t cie = (uintptr_t)record.at;
    cie -= dwarf_unsigned(&record, 4);
    if (!cie_parse(record_open(frames, cie), function))
        return false;

    function->start = dwarf_pointer(&record, function->pointer_encoding);
    size_t code_bytes = dwarf_pointer(&record, function->pointer_encoding & LENGTH_ENCODING_MASK);
    if (function->has_augmentation)
        dwarf_block(&record);
    function->program = record;
    return !record.failed && pc - function->start < code_bytes;
}
