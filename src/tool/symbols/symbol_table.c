/* A symbol covers exactly its size. One without a size covers nothing, so that a stripped function
 * never gets the name of its neighbour. */
#include "tool/symbols/symbol_table.h"

#include "tool/symbols/elf_file.h"
#include "tool/symbols/names.h"

#include <string.h>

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
}

void symbol_table_clear(struct symbol_table *table)
{
    g_hash_table_unref(table->aliases);
    g_array_unref(table->functions);
}

char *symbol_table_name(const struct symbol_table *table, const char *symbol)
{
    char *name = name_from_symbol(symbol);
    const char *public = g_hash_table_lookup(table->aliases, name);
    if (!public)
        return name;
    g_free(name);
    return name_from_symbol(public);
}
