/* Linkers differ in the order and size of stubs, and not all state them. So each stub is decoded,
 * and named by the relocation that fills the slot through which it jumps. */
#include "tool/symbols/plt.h"

#include <string.h>

#include "common/format/cursor.h"

struct stub {
    uint64_t slot;
    size_t code_bytes; /* as far as it was decoded */
    size_t max_bytes;  /* it ends sooner if another starts */
};

struct machine {
    unsigned id;
    unsigned jump_slot, glob_dat, irelative; /* relocation types */
    size_t alignment_bytes;                  /* of a stub */
    /* Returns false unless a stub starts at `address`, where `code` does. */
    bool (*decode)(struct cursor code, uint64_t address, struct stub *stub);
};

static bool skip_bytes(struct cursor *code, const char *bytes)
{
    size_t size_bytes = strlen(bytes);
    if (code->left < size_bytes || memcmp(code->at, bytes, size_bytes) != 0)
        return false;
    cursor_take(code, size_bytes);
    return true;
}

static bool decode_x86_64(struct cursor code, uint64_t address, struct stub *stub)
{
    enum {
        STUB_BYTES = 16,
        RETPOLINE_STUB_BYTES = 32
    };
    size_t left_bytes = code.left;
    skip_bytes(&code, "\xf3\x0f\x1e\xfa"); /* endbr64 */
    if (skip_bytes(&code, "\x41\xbb"))     /* mold: mov $index, %r11d */
        cursor_take(&code, sizeof(uint32_t));
    skip_bytes(&code, "\xf2");                             /* bnd */
    bool is_retpoline = skip_bytes(&code, "\x4c\x8b\x1d"); /* lld: mov slot(%rip), %r11 */
    if (!is_retpoline && !skip_bytes(&code, "\xff\x25"))   /* jmp *slot(%rip) */
        return false;
    int32_t distance = 0;
    cursor_copy(&code, &distance, sizeof distance);
    stub->code_bytes = left_bytes - code.left;
    stub->max_bytes = is_retpoline ? RETPOLINE_STUB_BYTES : STUB_BYTES;
    stub->slot = address + stub->code_bytes + (uint64_t)distance;
    return !code.failed;
}

static uint32_t next_instruction(struct cursor *code)
{
    uint32_t instruction = 0;
    cursor_copy(code, &instruction, sizeof instruction);
    return instruction;
}

static uint64_t bit_field(uint32_t instruction, unsigned lowest, unsigned count)
{
    return instruction >> lowest & ((1U << count) - 1);
}

/* [bti c]; adrp x16, page; ldr x17, [x16, offset]; and up to three more that end in br x17. */
static bool decode_arm64(struct cursor code, uint64_t address, struct stub *stub)
{
    static const uint32_t ADRP_MASK = 0x9f00001f;
    static const uint32_t ADRP_X16 = 0x90000010;
    static const uint32_t LDR_MASK = 0xffc003ff;
    static const uint32_t LDR_X17_X16 = 0xf9400211;
    enum {
        STUB_BYTES = 24,
        PAGE_BITS = 12,
        ADRP_SIGN = 1 << 20
    };
    size_t left_bytes = code.left;
    skip_bytes(&code, "\x5f\x24\x03\xd5"); /* bti c */
    uint64_t page = (address + left_bytes - code.left) >> PAGE_BITS;
    uint32_t adrp = next_instruction(&code);
    uint32_t ldr = next_instruction(&code);
    page += ((bit_field(adrp, 5, 19) << 2 | bit_field(adrp, 29, 2)) ^ ADRP_SIGN) - ADRP_SIGN;
    *stub = (struct stub){.slot = (page << PAGE_BITS) + bit_field(ldr, 10, 12) * sizeof(uint64_t),
                          .code_bytes = left_bytes - code.left,
                          .max_bytes = STUB_BYTES};
    return (adrp & ADRP_MASK) == ADRP_X16 && (ldr & LDR_MASK) == LDR_X17_X16;
}

static const struct machine MACHINES[] = {
    {EM_X86_64, R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE, 8, decode_x86_64},
    {EM_AARCH64, R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_IRELATIVE, 4, decode_arm64},
};

struct reading {
    Elf *elf;
    const struct machine *machine;
    const struct symbol_table *symbols;
    GArray *slots; /* ranges whose values are the symbols that they get */
    GArray *stubs;
};

static char *relocation_target(const struct reading *reading, const GElf_Shdr *relocations,
                               const GElf_Rela *entry)
{
    uint64_t type = GELF_R_TYPE(entry->r_info);
    if (type == reading->machine->irelative)
        return symbol_table_indirect(reading->symbols, (uint64_t)entry->r_addend);
    if (type != reading->machine->jump_slot && type != reading->machine->glob_dat)
        return NULL;
    GElf_Shdr header;
    GElf_Sym symbol;
    Elf_Data *data = elf_section_read(elf_getscn(reading->elf, relocations->sh_link), &header);
    if (!gelf_getsym(data, (int)GELF_R_SYM(entry->r_info), &symbol))
        return NULL;
    return elf_strptr(reading->elf, header.sh_link, symbol.st_name);
}

static void add_slots(const struct reading *reading, const char *section)
{
    GElf_Shdr header;
    GElf_Rela entry;
    Elf_Data *data = elf_section_read(elf_section_find(reading->elf, section), &header);
    for (int i = 0; gelf_getrela(data, i, &entry); i++) {
        char *target = relocation_target(reading, &header, &entry);
        if (target && *target)
            ranges_add(reading->slots, entry.r_offset, entry.r_offset + 1, target);
    }
}

/* The offset of the first stub from `from` on, or the size of `code`. */
static size_t stub_find(const struct machine *machine, struct cursor code, uint64_t address,
                        size_t from, struct stub *stub)
{
    size_t step = machine->alignment_bytes;
    for (size_t at = (from + step - 1) / step * step; at < code.left; at += step)
        if (machine->decode(cursor_make(code.at + at, code.left - at), address + at, stub))
            return at;
    return code.left;
}

static void add_stubs(const struct reading *reading, const char *section)
{
    GElf_Shdr header;
    const Elf_Data *data = elf_section_read(elf_section_find(reading->elf, section), &header);
    if (!data)
        return;
    struct cursor code = cursor_make(data->d_buf, data->d_size);
    uint64_t base = header.sh_addr;
    struct stub next = {0};
    for (size_t at = stub_find(reading->machine, code, base, 0, &next); at < code.left;) {
        struct stub stub = next;
        size_t end = stub_find(reading->machine, code, base, at + stub.code_bytes, &next);
        const struct range *slot = ranges_find(reading->slots, stub.slot);
        if (slot)
            ranges_add(reading->stubs, base + at, base + MIN(end, at + stub.max_bytes),
                       slot->value);
        at = end;
    }
    ranges_add(reading->stubs, base, base + code.left, NULL);
}

GArray *plt_read_stubs(Elf *elf, const struct symbol_table *symbols)
{
    static const char *const relocations[] = {".rela.plt", ".rela.dyn", ".rela.iplt"};
    static const char *const tables[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    g_autoptr(GArray) slots = ranges_new();
    struct reading reading = {elf, NULL, symbols, slots, ranges_new()};
    GElf_Ehdr header;
    for (size_t i = 0; i < G_N_ELEMENTS(MACHINES); i++)
        if (gelf_getehdr(elf, &header) && header.e_machine == MACHINES[i].id)
            reading.machine = &MACHINES[i];
    if (!reading.machine)
        return reading.stubs;
    for (size_t i = 0; i < G_N_ELEMENTS(relocations); i++)
        add_slots(&reading, relocations[i]);
    ranges_seal(slots);
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        add_stubs(&reading, tables[i]);
    ranges_seal(reading.stubs);
    return reading.stubs;
}
