#include "tool/symbols/go_symbols.h"

#include "common/unwind/dwarf_cursor.h"
#include "tool/symbols/names.h"

#define MAGIC_1_18 UINT32_C(0xfffffff0)
#define MAGIC_1_20 UINT32_C(0xfffffff1)

/* Offsets in the table's header, in a function's record, and in the runtime's moduledata. */
enum {
    HEADER_INSTRUCTION_BYTES = 6,
    HEADER_FUNCTION_COUNT = 8,
    HEADER_TEXT_START = 24,
    HEADER_NAMES = 32,
    HEADER_UNITS = 40,
    HEADER_FILES = 48,
    HEADER_PC_TABLES = 56,
    HEADER_FUNCTIONS = 64,
    FUNCTION_NAME = 4,
    FUNCTION_FILE_TABLE = 20,
    FUNCTION_LINE_TABLE = 24,
    FUNCTION_TABLE_COUNT = 28,
    FUNCTION_UNIT = 32,
    MODULE_TEXT = 22 * 8,
};

enum {
    INDEX_ENTRY_BYTES = 8, /* the offsets of a function's code and of its record */
    TABLE_INLINED_CALL = 2,
    DATA_INLINED_CALLS = 3,
};

/* What differs between versions. */
struct go_layout {
    unsigned function_bytes; /* its last byte counts the data; lists of tables and data follow */
    unsigned module_data;
    unsigned call_bytes, call_name, call_site;
};

static const struct go_layout LAYOUT_1_18 = {40, 38 * 8, 20, 12, 16};
static const struct go_layout LAYOUT_1_20 = {44, 40 * 8, 16, 4, 8};

struct go_symbols {
    const struct go_layout *layout;
    struct dwarf_cursor table;
    struct dwarf_cursor data; /* that functions' records point into; may be empty */
    uint64_t text;
};

static uint64_t number_at(struct dwarf_cursor bytes, uint64_t offset, unsigned size_bytes)
{
    dwarf_take(&bytes, offset);
    return dwarf_unsigned(&bytes, size_bytes);
}

/* The rest of the section that holds an address. */
static struct dwarf_cursor bytes_from(Elf *elf, uint64_t address)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC) ||
            address - header.sh_addr >= header.sh_size)
            continue;
        const Elf_Data *data = elf_section_read(section, &header);
        struct dwarf_cursor bytes = dwarf_range(data ? data->d_buf : "", data ? data->d_size : 0);
        dwarf_take(&bytes, address - header.sh_addr);
        return bytes;
    }
    return dwarf_range("", 0);
}

static uint64_t section_address(Elf *elf, const char *name, const char *other_name)
{
    Elf_Scn *section = elf_section_find(elf, name);
    GElf_Shdr header;
    return gelf_getshdr(section ? section : elf_section_find(elf, other_name), &header)
               ? header.sh_addr
               : 0;
}

/* The moduledata has no symbol once stripped, but starts with pointers to the table and its names.
 */
static struct dwarf_cursor module_find(Elf *elf, uint64_t table, uint64_t names)
{
    struct dwarf_cursor rest = bytes_from(elf, section_address(elf, ".go.module", ".noptrdata"));
    while (!rest.failed && (number_at(rest, 0, 8) != table || number_at(rest, 8, 8) != names))
        dwarf_take(&rest, 8);
    return rest;
}

struct go_symbols *go_symbols_open(Elf *elf)
{
    uint64_t address = section_address(elf, ".gopclntab", ".data.rel.ro.gopclntab");
    if (address == 0)
        return NULL;
    struct go_symbols go = {.table = bytes_from(elf, address)};
    uint64_t magic = number_at(go.table, 0, 4);
    if (magic != MAGIC_1_18 && magic != MAGIC_1_20)
        return NULL;
    go.layout = magic == MAGIC_1_18 ? &LAYOUT_1_18 : &LAYOUT_1_20;
    struct dwarf_cursor module =
        module_find(elf, address, address + number_at(go.table, HEADER_NAMES, 8));
    go.data = bytes_from(elf, number_at(module, go.layout->module_data, 8));
    go.text = number_at(go.table, HEADER_TEXT_START, 8);
    if (go.text == 0) /* as it is from Go 1.26 on */
        go.text = number_at(module, MODULE_TEXT, 8);
    return go.text ? g_memdup2(&go, sizeof go) : NULL;
}

uint64_t go_text_start(Elf *elf)
{
    g_autofree struct go_symbols *go = go_symbols_open(elf);
    return go ? go->text : 0;
}

/* From an offset in the part of the table that a field of the header points to. */
static struct dwarf_cursor part_at(const struct go_symbols *go, unsigned field, uint64_t offset)
{
    struct dwarf_cursor bytes = go->table;
    dwarf_take(&bytes, number_at(go->table, field, 8) + offset);
    return bytes;
}

static const char *text_keep(struct dwarf_cursor bytes, GStringChunk *strings)
{
    if (dwarf_left(&bytes) == 0 || *bytes.at == '\0')
        return NULL;
    return name_keep(strings,
                     g_strndup((const char *)bytes.at, MIN(dwarf_left(&bytes), NAME_MAX_BYTES)));
}

/* A table is pairs of varints: a zigzag change to the value, and the instructions that it holds
 * for. `field` is where the function's record names it. Negative if there is no value. */
static int64_t value_find(const struct go_symbols *go, struct dwarf_cursor function, uint64_t field,
                          uint64_t pc_offset)
{
    uint64_t table = number_at(function, field, 4);
    uint64_t instruction_bytes = number_at(go->table, HEADER_INSTRUCTION_BYTES, 1);
    struct dwarf_cursor pairs = part_at(go, HEADER_PC_TABLES, table);
    int64_t value = -1;
    for (uint64_t end = 0; table != 0 && end <= pc_offset;) {
        uint32_t change = (uint32_t)dwarf_uleb(&pairs);
        if (pairs.failed || (change == 0 && end != 0))
            return -1;
        end += dwarf_uleb(&pairs) * instruction_bytes;
        value += change % 2 ? ~(int64_t)(change / 2) : change / 2;
    }
    return value;
}

static struct resolved_level place_find(const struct go_symbols *go, struct dwarf_cursor function,
                                        uint64_t pc_offset, GStringChunk *strings)
{
    int64_t file = value_find(go, function, FUNCTION_FILE_TABLE, pc_offset);
    int64_t line = value_find(go, function, FUNCTION_LINE_TABLE, pc_offset);
    if (file < 0 || line < 0)
        return (struct resolved_level){0};
    uint64_t entry = number_at(function, FUNCTION_UNIT, 4) + (uint64_t)file;
    uint64_t name = number_at(part_at(go, HEADER_UNITS, entry * 4), 0, 4);
    return (struct resolved_level){.file = text_keep(part_at(go, HEADER_FILES, name), strings),
                                   .line = (uint32_t)line};
}

/* The record of the inlined call that the code belongs to. Empty if there is none. */
static struct dwarf_cursor inlined_call_find(const struct go_symbols *go,
                                             struct dwarf_cursor function, uint64_t pc_offset)
{
    uint64_t lists = go->layout->function_bytes;
    uint64_t table_count = number_at(function, FUNCTION_TABLE_COUNT, 4);
    int64_t index = -1;
    if (table_count > TABLE_INLINED_CALL && number_at(function, lists - 1, 1) > DATA_INLINED_CALLS)
        index = value_find(go, function, lists + sizeof(uint32_t) * TABLE_INLINED_CALL, pc_offset);
    if (index < 0)
        return dwarf_range("", 0);
    struct dwarf_cursor call = go->data;
    dwarf_take(&call, number_at(function, lists + 4 * (table_count + DATA_INLINED_CALLS), 4) +
                          (uint64_t)index * go->layout->call_bytes);
    return call;
}

bool go_symbols_resolve(const struct go_symbols *go, uint64_t address, GStringChunk *strings,
                        struct resolved_address *out)
{
    struct dwarf_cursor index = part_at(go, HEADER_FUNCTIONS, 0);
    uint64_t entry = 0;
    for (uint64_t count = number_at(go->table, HEADER_FUNCTION_COUNT, 4); count > 1;
         count -= count / 2) {
        uint64_t middle = entry + count / 2 * INDEX_ENTRY_BYTES;
        if (go->text + number_at(index, middle, 4) <= address)
            entry = middle;
    }
    /* An extra entry marks the end of the last function. */
    uint64_t start = go->text + number_at(index, entry, 4);
    uint64_t end = go->text + number_at(index, entry + INDEX_ENTRY_BYTES, 4);
    if (address < start || address >= end)
        return false;
    struct dwarf_cursor function = part_at(go, HEADER_FUNCTIONS, number_at(index, entry + 4, 4));
    const char *name =
        text_keep(part_at(go, HEADER_NAMES, number_at(function, FUNCTION_NAME, 4)), strings);
    if (!name)
        return false;

    struct resolved_level levels[RESOLVED_MAX_LEVELS]; /* innermost first */
    size_t count = 0;
    for (uint64_t pc_offset = address - start;;) {
        struct resolved_level *level = &levels[count++];
        *level = place_find(go, function, pc_offset, strings);
        struct dwarf_cursor call = inlined_call_find(go, function, pc_offset);
        if (dwarf_left(&call) > 0 && count < RESOLVED_MAX_LEVELS)
            level->function = text_keep(
                part_at(go, HEADER_NAMES, number_at(call, go->layout->call_name, 4)), strings);
        if (!level->function) {
            level->function = name;
            break;
        }
        pc_offset = number_at(call, go->layout->call_site, 4);
    }
    *out = (struct resolved_address){.function_start = start,
                                     .function_bytes = end - start,
                                     .named = true,
                                     .level_count = count};
    for (size_t i = 0; i < count; i++)
        out->levels[i] = levels[count - 1 - i];
    return true;
}
