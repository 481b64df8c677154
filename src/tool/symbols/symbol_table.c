/* Finds a module's functions without DWARF: from its symbol tables, its PLT and .eh_frame.
 *
 * A symbol covers exactly its size. One without a size covers nothing, so that a stripped function
 * never gets the name of its neighbour. */
#include "tool/symbols/symbol_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "tool/symbols/elf_file.h"
#include "tool/symbols/names.h"
#include "tool/symbols/overloads.h"

struct symbol {
    uint64_t start;
    uint64_t size_bytes;
    char *name;
    bool local;
};

static bool is_defined(const GElf_Sym *entry)
{
    int type = GELF_ST_TYPE(entry->st_info);
    /* Assembly often gives a function a size but no type. Objects name locks. */
    return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE ||
            type == STT_OBJECT) &&
           entry->st_shndx != SHN_UNDEF && entry->st_shndx != SHN_ABS && entry->st_size > 0;
}

static void collect_section(GArray *symbols, Elf *elf, Elf_Scn *section)
{
    GElf_Shdr header;
    Elf_Data *data = elf_section_read(section, &header);
    GElf_Sym entry;
    for (int i = 0; gelf_getsym(data, i, &entry); i++) {
        if (!is_defined(&entry))
            continue;
        struct symbol symbol = {.start = entry.st_value,
                                .size_bytes = entry.st_size,
                                .name = elf_strptr(elf, header.sh_link, entry.st_name),
                                .local = GELF_ST_BIND(entry.st_info) == STB_LOCAL};
        if (symbol.name && *symbol.name)
            g_array_append_val(symbols, symbol);
    }
}

static void collect_file(GArray *symbols, Elf *elf)
{
    collect_section(symbols, elf, elf_section_find(elf, ".symtab"));
    collect_section(symbols, elf, elf_section_find(elf, ".dynsym"));
}

static int number_compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* Among aliases, the name that users know has the fewest leading underscores, is exported, and is
 * the shortest: read before __read, open before open64. */
static int symbol_compare(const void *left, const void *right)
{
    const struct symbol *a = left;
    const struct symbol *b = right;
    int order = number_compare(a->start, b->start);
    if (!order)
        order = number_compare(strspn(a->name, "_"), strspn(b->name, "_"));
    if (!order)
        order = number_compare(a->local, b->local);
    if (!order)
        order = number_compare(strcspn(a->name, "@"), strcspn(b->name, "@"));
    return order ? order : strcmp(a->name, b->name);
}

/* Other names are left alone: functions also share an address when their code is identical. */
static bool is_internal_name(const char *name)
{
    return name[0] == '_' && name[1] != 'Z' && name[1] != 'R';
}

void symbol_table_load(struct symbol_table *table, Elf *binary, Elf *debug)
{
    g_autoptr(GArray) symbols = g_array_new(FALSE, FALSE, sizeof(struct symbol));
    collect_file(symbols, binary);
    collect_file(symbols, debug);
    g_array_sort(symbols, symbol_compare);

    table->functions = ranges_new();
    table->aliases = g_hash_table_new(g_str_hash, g_str_equal);
    const struct symbol *best = NULL;
    for (guint i = 0; i < symbols->len; i++) {
        const struct symbol *symbol = &g_array_index(symbols, struct symbol, i);
        if (!best || best->start != symbol->start || best->size_bytes != symbol->size_bytes) {
            best = symbol;
            ranges_add(table->functions, best->start, best->start + best->size_bytes, best->name);
        } else if (is_internal_name(symbol->name)) {
            g_hash_table_insert(table->aliases, symbol->name, best->name);
        }
    }
    ranges_seal(table->functions);
    table->overloads = overloads_new(table->functions);
}

void symbol_table_clear(struct symbol_table *table)
{
    overloads_free(table->overloads);
    g_hash_table_unref(table->aliases);
    g_array_unref(table->functions);
}

char *symbol_table_name(const struct symbol_table *table, const char *symbol)
{
    if (overloads_exist(table->overloads, symbol))
        return name_with_parameters(symbol);
    char *name = name_from_symbol(symbol);
    const char *public = g_hash_table_lookup(table->aliases, name);
    if (!public)
        return name;
    g_free(name);
    return name_from_symbol(public);
}

/* A stub is named only if it starts with a jump through a slot that a relocation fills, because
 * linkers differ in how they order stubs. Only x86-64 stubs are decoded. */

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

/* libdw splits the section into entries but does not decode the addresses in them. */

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
