/* dwarf_ranges() serves a split unit only if libdw itself found and opened the file. It also takes
 * a DWARF 4 skeleton that has children for a split unit. So the lists are decoded here. */
#include "tool/symbols/code_ranges.h"

#include <dwarf.h>

struct reading {
    const struct address_tables *tables;
    void (*take)(void *state, uint64_t start, uint64_t end);
    void *state;
};

static uint64_t raw_value(const Dwarf_Attribute *attribute, const struct address_tables *tables)
{
    struct cursor value =
        cursor_from(tables->entries, (uintptr_t)attribute->valp - (uintptr_t)tables->entries.at);
    switch (attribute->form) {
    case DW_FORM_addr:
        return cursor_fixed(&value, tables->address_bytes);
    case DW_FORM_sec_offset:
        return cursor_fixed(&value, tables->offset_bytes);
    case DW_FORM_addrx1:
    case DW_FORM_addrx2:
    case DW_FORM_addrx3:
    case DW_FORM_addrx4:
        return cursor_fixed(&value, attribute->form - DW_FORM_addrx1 + 1);
    case DW_FORM_data4:
        return cursor_fixed(&value, sizeof(uint32_t));
    case DW_FORM_data8:
        return cursor_fixed(&value, sizeof(uint64_t));
    case DW_FORM_addrx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_rnglistx:
        return cursor_uint(&value);
    default:
        return 0;
    }
}

uint64_t dwarf_raw_value(Dwarf_Die *die, unsigned name, const struct address_tables *tables)
{
    Dwarf_Attribute attribute;
    return dwarf_attr(die, name, &attribute) ? raw_value(&attribute, tables) : 0;
}

static uint64_t table_entry(struct cursor table, uint64_t index, size_t entry_bytes)
{
    table = cursor_from(table, index < table.left ? index * entry_bytes : UINT64_MAX);
    return cursor_fixed(&table, entry_bytes);
}

static uint64_t address_at(const struct address_tables *tables, uint64_t index)
{
    return table_entry(tables->addresses, index, tables->address_bytes);
}

static bool is_address(unsigned form)
{
    return form == DW_FORM_addr || form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
           (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

static uint64_t address_value(const Dwarf_Attribute *attribute, const struct address_tables *tables)
{
    if (!attribute || !is_address(attribute->form))
        return 0;
    uint64_t value = raw_value(attribute, tables);
    return attribute->form == DW_FORM_addr ? value : address_at(tables, value);
}

struct address_tables address_tables_of_unit(Dwarf_Die *unit, const struct dwarf_sections *sections)
{
    struct address_tables tables = {.entries = sections->of[DWARF_INFO]};
    dwarf_cu_info(unit->cu, &tables.version, NULL, NULL, NULL, NULL, &tables.address_bytes,
                  &tables.offset_bytes);
    tables.addresses = cursor_from(sections->of[DWARF_ADDR],
                                   dwarf_raw_value(unit, DW_AT_addr_base, &tables)
                                       ?: dwarf_raw_value(unit, DW_AT_GNU_addr_base, &tables));
    tables.lists = sections->of[tables.version < 5 ? DWARF_RANGES : DWARF_RNGLISTS];
    tables.list_offsets = dwarf_raw_value(unit, DW_AT_rnglists_base, &tables);
    Dwarf_Attribute attribute;
    tables.base_address = address_value(dwarf_attr(unit, DW_AT_low_pc, &attribute), &tables);
    return tables;
}

struct address_tables address_tables_of_split(Dwarf_Die *skeleton,
                                              const struct dwarf_sections *sections,
                                              const struct dwarf_sections *split_sections)
{
    enum {
        LISTS_HEADER_BYTES = 8 /* after the length: version, two sizes and the count of offsets */
    };
    struct address_tables tables = address_tables_of_unit(skeleton, sections);
    if (tables.version < 5) {
        tables.lists =
            cursor_from(tables.lists, dwarf_raw_value(skeleton, DW_AT_GNU_ranges_base, &tables));
    } else {
        struct cursor lists = tables.lists = split_sections->of[DWARF_RNGLISTS];
        uint8_t offset_bytes = 0;
        tables.list_offsets = (uintptr_t)dwarf_take_unit(&lists, &offset_bytes).at -
                              (uintptr_t)tables.lists.at + LISTS_HEADER_BYTES;
    }
    tables.entries = split_sections->of[DWARF_INFO];
    return tables;
}

/* A linker may mark dropped code with the highest address. Offsets from it must not wrap around. */
static void take_offsets(const struct reading *reading, uint64_t base, uint64_t start, uint64_t end)
{
    if (base + start >= base)
        reading->take(reading->state, base + start, base + end);
}

static void read_pairs(const struct reading *reading, struct cursor list)
{
    size_t address_bytes = reading->tables->address_bytes;
    uint64_t sets_base = address_bytes == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
    for (uint64_t base = reading->tables->base_address;;) {
        uint64_t start = cursor_fixed(&list, address_bytes);
        uint64_t end = cursor_fixed(&list, address_bytes);
        if (list.failed || (!start && !end))
            return;
        if (start == sets_base)
            base = end;
        else
            take_offsets(reading, base, start, end);
    }
}

static uint64_t list_address(struct cursor *list, bool by_number,
                             const struct address_tables *tables)
{
    return by_number ? address_at(tables, cursor_uint(list))
                     : cursor_fixed(list, tables->address_bytes);
}

static void read_list(const struct reading *reading, struct cursor list)
{
    const struct address_tables *tables = reading->tables;
    for (uint64_t base = tables->base_address;;) {
        uint64_t kind = cursor_fixed(&list, 1);
        uint64_t start = 0;
        switch (kind) {
        case DW_RLE_base_addressx:
        case DW_RLE_base_address:
            base = list_address(&list, kind == DW_RLE_base_addressx, tables);
            break;
        case DW_RLE_offset_pair:
            start = cursor_uint(&list);
            take_offsets(reading, base, start, cursor_uint(&list));
            break;
        case DW_RLE_startx_endx:
        case DW_RLE_start_end:
            start = list_address(&list, kind == DW_RLE_startx_endx, tables);
            take_offsets(reading, 0, start,
                         list_address(&list, kind == DW_RLE_startx_endx, tables));
            break;
        case DW_RLE_startx_length:
        case DW_RLE_start_length:
            start = list_address(&list, kind == DW_RLE_startx_length, tables);
            take_offsets(reading, start, 0, cursor_uint(&list));
            break;
        default:
            return;
        }
    }
}

static struct cursor find_list(const Dwarf_Attribute *ranges, const struct address_tables *tables)
{
    uint64_t value = raw_value(ranges, tables);
    if (ranges->form != DW_FORM_rnglistx)
        return cursor_from(tables->lists, value);
    struct cursor offsets = cursor_from(tables->lists, tables->list_offsets);
    return cursor_from(offsets, table_entry(offsets, value, tables->offset_bytes) ?: UINT64_MAX);
}

void code_ranges_read(Dwarf_Die *die, const struct address_tables *tables,
                      void (*take)(void *state, uint64_t start, uint64_t end), void *state)
{
    struct reading reading = {tables, take, state};
    Dwarf_Attribute attribute;
    Dwarf_Attribute high;
    if (dwarf_attr(die, DW_AT_high_pc, &high)) {
        uint64_t start = address_value(dwarf_attr(die, DW_AT_low_pc, &attribute), tables);
        Dwarf_Word size_bytes = 0;
        if (is_address(high.form))
            take(state, start, address_value(&high, tables));
        else if (dwarf_formudata(&high, &size_bytes) == 0)
            take(state, start, start + size_bytes);
    } else if (dwarf_attr(die, DW_AT_ranges, &attribute)) {
        (tables->version < 5 ? read_pairs : read_list)(&reading, find_list(&attribute, tables));
    }
}
