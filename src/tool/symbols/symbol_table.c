/* A symbol covers exactly its size. One without a size covers nothing, so that a stripped function
 * never gets the name of its neighbour. */
#include "tool/symbols/symbol_table.h"

#include <string.h>

#include "tool/symbols/mini_debug_info.h"
#include "tool/symbols/names.h"
#include "tool/symbols/overloads.h"

struct symbol {
    uint64_t start;
    uint64_t size_bytes;
    char *name;
    bool local;
    bool indirect;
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
        spill_trim();
        if (!is_defined(&entry))
            continue;
        struct symbol symbol = {.start = entry.st_value,
                                .size_bytes = entry.st_size,
                                .name = elf_strptr(elf, header.sh_link, entry.st_name),
                                .local = GELF_ST_BIND(entry.st_info) == STB_LOCAL,
                                .indirect = GELF_ST_TYPE(entry.st_info) == STT_GNU_IFUNC};
        if (symbol.name && *symbol.name)
            g_array_append_val(symbols, symbol);
    }
}

static void collect_file(GArray *symbols, struct elf_file *file, struct unread *unread)
{
    if (!file)
        return;
    collect_section(symbols, file->elf, elf_section_find(file->elf, ".dynsym"));
    /* The copy is always 64-bit, and would misread narrower entries. */
    Elf *copy = elf_file_debug_sections(file, unread);
    Elf *elf = copy && gelf_getclass(file->elf) == ELFCLASS64 ? copy : file->elf;
    collect_section(symbols, elf, elf_section_find(elf, ".symtab"));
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

void symbol_table_load(struct symbol_table *table, struct elf_file *binary, struct elf_file *debug,
                       struct unread *unread)
{
    g_autoptr(GArray) symbols = g_array_new(FALSE, FALSE, sizeof(struct symbol));
    bool has_all = debug && elf_section_find(debug->elf, ".symtab");
    table->embedded = binary && !has_all ? mini_debug_info_open(binary->elf, unread) : NULL;
    collect_file(symbols, binary, unread);
    collect_file(symbols, debug, unread);
    collect_file(symbols, table->embedded, unread);
    g_array_sort(symbols, symbol_compare);

    table->functions = ranges_new();
    table->indirect = ranges_new();
    table->aliases = g_hash_table_new(g_str_hash, g_str_equal);
    const struct symbol *best = NULL;
    for (guint i = 0; i < symbols->len; i++) {
        const struct symbol *symbol = &g_array_index(symbols, struct symbol, i);
        if (symbol->indirect)
            ranges_add(table->indirect, symbol->start, symbol->start + 1, symbol->name);
        if (!best || best->start != symbol->start || best->size_bytes != symbol->size_bytes) {
            best = symbol;
            ranges_add(table->functions, best->start, best->start + best->size_bytes, best->name);
        } else if (is_internal_name(symbol->name)) {
            g_hash_table_insert(table->aliases, symbol->name, best->name);
        }
    }
    ranges_seal(table->functions);
    ranges_seal(table->indirect);
    table->overloads = overloads_new(table->functions);
}

void symbol_table_clear(struct symbol_table *table)
{
    overloads_free(table->overloads);
    g_hash_table_unref(table->aliases);
    g_array_unref(table->indirect);
    g_array_unref(table->functions);
    elf_file_close(table->embedded);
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

char *symbol_table_indirect(const struct symbol_table *table, uint64_t resolver)
{
    const struct range *found =
        ranges_find(table->indirect, resolver) ?: ranges_find(table->functions, resolver);
    return found && found->start == resolver ? found->value : NULL;
}
