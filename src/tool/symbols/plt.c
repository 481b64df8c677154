/* A stub is named only if it starts with a jump through a slot that a relocation fills, because
 * linkers differ in how they order stubs. Only x86-64 stubs are decoded. */
#include "tool/symbols/plt.h"

#include "tool/symbols/elf_file.h"

#include <string.h>

enum {
    SHORT_STUB_BYTES = 8,
    LONG_STUB_BYTES = 16
};

static char *relocation_target(Elf *elf, const GElf_Shdr *relocations, const GElf_Rela *entry,
                               const struct symbol_table *symbols)
{
    uint64_t type = GELF_R_TYPE(entry->r_info);
    if (type == R_X86_64_IRELATIVE) {
        const struct range *chooser = ranges_find(symbols->functions, (uint64_t)entry->r_addend);
        return chooser && chooser->start == (uint64_t)entry->r_addend ? chooser->value : NULL;
    }
    if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT)
        return NULL;
    GElf_Shdr header;
    GElf_Sym symbol;
    Elf_Data *data = elf_section_read(elf_getscn(elf, relocations->sh_link), &header);
    if (!gelf_getsym(data, (int)GELF_R_SYM(entry->r_info), &symbol))
        return NULL;
    return elf_strptr(elf, header.sh_link, symbol.st_name);
}

static void add_slots(GArray *slots, Elf *elf, const char *section,
                      const struct symbol_table *symbols)
{
    GElf_Shdr header;
    GElf_Rela entry;
    Elf_Data *data = elf_section_read(elf_section_find(elf, section), &header);
    for (int i = 0; gelf_getrela(data, i, &entry); i++) {
        char *target = relocation_target(elf, &header, &entry, symbols);
        if (target && *target)
            ranges_add(slots, entry.r_offset, entry.r_offset + 1, target);
    }
}

/* The slot of `[endbr64] [bnd] jmp *slot(%rip)` at `address`, or 0 for any other code. */
static uint64_t jump_slot(const uint8_t *code, size_t size_bytes, uint64_t address)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    static const uint8_t bnd = 0xf2;
    static const uint8_t jump[] = {0xff, 0x25};
    size_t at = memcmp(code, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0;
    at += code[at] == bnd;
    int32_t distance = 0;
    size_t end = at + sizeof jump + sizeof distance;
    if (end > size_bytes || memcmp(code + at, jump, sizeof jump) != 0)
        return 0;
    memcpy(&distance, code + at + sizeof jump, sizeof distance);
    return address + end + (uint64_t)distance;
}

static void add_stubs(GArray *stubs, Elf_Scn *section, const GArray *slots)
{
    GElf_Shdr header;
    const Elf_Data *data = elf_section_read(section, &header);
    if (!data)
        return;
    /* Not every linker states the size of a stub, so each ends where the next one starts. */
    size_t end = data->d_size - data->d_size % SHORT_STUB_BYTES;
    for (size_t at = end; at > 0;) {
        at -= SHORT_STUB_BYTES;
        uint64_t start = header.sh_addr + at;
        size_t size_bytes = MIN(end - at, LONG_STUB_BYTES);
        uint64_t slot = jump_slot((const uint8_t *)data->d_buf + at, size_bytes, start);
        if (!slot)
            continue;
        const struct range *target = ranges_find(slots, slot);
        if (target)
            ranges_add(stubs, start, start + size_bytes, target->value);
        end = at;
    }
}

GArray *plt_read_stubs(Elf *elf, const struct symbol_table *symbols)
{
    GArray *stubs = ranges_new();
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header) || header.e_machine != EM_X86_64)
        return stubs;
    g_autoptr(GArray) slots = ranges_new();
    add_slots(slots, elf, ".rela.plt", symbols);
    add_slots(slots, elf, ".rela.dyn", symbols);
    ranges_seal(slots);
    add_stubs(stubs, elf_section_find(elf, ".plt"), slots);
    add_stubs(stubs, elf_section_find(elf, ".plt.sec"), slots);
    add_stubs(stubs, elf_section_find(elf, ".plt.got"), slots);
    ranges_seal(stubs);
    return stubs;
}
