/* libdw splits the section into entries but does not decode the addresses in them. */
#include "tool/symbols/function_bounds.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "tool/symbols/elf_file.h"

enum {
    ENCODING_FORMAT = 0x0f,
    ENCODING_BASE = 0xf0
};

struct eh_frame {
    const unsigned char *ident;
    Elf_Data *data;
    uint64_t address;
};

/* 0 for the variable-length formats, which no compiler uses for addresses. */
static size_t encoded_bytes(uint8_t encoding)
{
    switch (encoding & ENCODING_FORMAT) {
    case DW_EH_PE_udata4:
    case DW_EH_PE_sdata4:
        return sizeof(uint32_t);
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return sizeof(uint64_t);
    default:
        return 0;
    }
}

static uint64_t encoded_value(const uint8_t *bytes, uint8_t encoding)
{
    uint64_t value = 0;
    memcpy(&value, bytes, encoded_bytes(encoding));
    return (encoding & ENCODING_FORMAT) == DW_EH_PE_sdata4 ? (uint64_t)(int32_t)value : value;
}

/* How the functions that share a common entry encode their addresses. */
static uint8_t address_encoding(const struct eh_frame *frame, Dwarf_Off offset)
{
    Dwarf_CFI_Entry entry;
    Dwarf_Off next = 0;
    if (dwarf_next_cfi(frame->ident, frame->data, true, offset, &next, &entry) != 0 ||
        !dwarf_cfi_cie_p(&entry))
        return DW_EH_PE_omit;
    const Dwarf_CIE *cie = &entry.cie;
    if (cie->augmentation[0] != 'z' || !strchr(cie->augmentation, 'R'))
        return DW_EH_PE_absptr;
    size_t at = 0;
    for (const char *letter = cie->augmentation + 1; at < cie->augmentation_data_size; letter++) {
        if (*letter == 'R')
            return cie->augmentation_data[at];
        if (*letter == 'P')
            at += 1 + encoded_bytes(cie->augmentation_data[at]);
        else if (*letter == 'L')
            at++;
    }
    return DW_EH_PE_omit;
}

static void add_function(GArray *bounds, const struct eh_frame *frame, const Dwarf_FDE *fde)
{
    uint8_t encoding = address_encoding(frame, fde->CIE_pointer);
    size_t size_bytes = encoded_bytes(encoding);
    if (!size_bytes || fde->end - fde->start < (ptrdiff_t)(2 * size_bytes))
        return;
    uint64_t start = encoded_value(fde->start, encoding);
    if ((encoding & ENCODING_BASE) == DW_EH_PE_pcrel)
        start += frame->address + (uint64_t)(fde->start - (const uint8_t *)frame->data->d_buf);
    else if (encoding & ENCODING_BASE)
        return;
    ranges_add(bounds, start, start + encoded_value(fde->start + size_bytes, encoding), NULL);
}

GArray *function_bounds_read(Elf *elf)
{
    GArray *bounds = ranges_new();
    GElf_Shdr header;
    Elf_Data *data = elf_section_read(elf_section_find(elf, ".eh_frame"), &header);
    if (!data)
        return bounds;
    struct eh_frame frame = {(const unsigned char *)elf_getident(elf, NULL), data, header.sh_addr};
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0; dwarf_next_cfi(frame.ident, data, true, at, &at, &entry) == 0;)
        if (!dwarf_cfi_cie_p(&entry))
            add_function(bounds, &frame, &entry.fde);
    ranges_seal(bounds);
    return bounds;
}
