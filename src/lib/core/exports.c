/* Sanitizers come here before they are ready, so this file is never instrumented and calls nothing
 * that they intercept. */
#include "lib/core/exports.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/auxv.h>

enum {
    VERSION_HIDDEN = 0x8000
};

struct symbol_table {
    const ElfW(Sym) * symbols;
    const char *names;
    const ElfW(Half) * versions; /* may be NULL, as may either hash table */
    const uint32_t *gnu_hash;
    const uint32_t *sysv_hash;
};

static void table_read(const struct link_map *module, struct symbol_table *table)
{
    for (const ElfW(Dyn) *entry = module->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        const void *address = dynamic_address(module, entry);
        if (entry->d_tag == DT_SYMTAB)
            table->symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            table->names = address;
        else if (entry->d_tag == DT_VERSYM)
            table->versions = address;
        else if (entry->d_tag == DT_GNU_HASH)
            table->gnu_hash = address;
        else if (entry->d_tag == DT_HASH)
            table->sysv_hash = address;
    }
}

static bool symbol_defines(const struct symbol_table *table, uint32_t index, const char *name)
{
    const ElfW(Sym) *symbol = &table->symbols[index];
    if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ||
        (table->versions != NULL && table->versions[index] & VERSION_HIDDEN))
        return false;
    const char *own = table->names + symbol->st_name;
    for (; *own == *name && *name != '\0'; name++)
        own++;
    return *own == *name;
}

/* These two return the symbol's index, or 0. */

static uint32_t gnu_hash_search(const struct symbol_table *table, const char *name)
{
    uint32_t hash = export_gnu_hash(name);
    uint32_t bucket_count = table->gnu_hash[0];
    uint32_t first_hashed = table->gnu_hash[1];
    size_t bloom_words = table->gnu_hash[2];
    const uint32_t *buckets = table->gnu_hash + 4 + 2 * bloom_words;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index != 0; index++) {
        uint32_t chained = buckets[bucket_count + index - first_hashed];
        if ((chained | 1) == (hash | 1) && symbol_defines(table, index, name))
            return index;
        if (chained & 1)
            break;
    }
    return 0;
}

/* Such tables are too rare to be worth a second hash function. */
static uint32_t sysv_table_search(const struct symbol_table *table, const char *name)
{
    for (uint32_t index = 1; table->sysv_hash != NULL && index < table->sysv_hash[1]; index++)
        if (symbol_defines(table, index, name))
            return index;
    return 0;
}

const ElfW(Sym) * export_find_symbol(const struct link_map *module, const char *name)
{
    struct symbol_table table = {0};
    table_read(module, &table);
    if (table.symbols == NULL || table.names == NULL)
        return NULL;
    uint32_t index = (table.gnu_hash != NULL ? gnu_hash_search : sysv_table_search)(&table, name);
    return index != 0 ? &table.symbols[index] : NULL;
}

void *export_find_in(const struct link_map *module, const char *name)
{
    const ElfW(Sym) *symbol = export_find_symbol(module, name);
    if (symbol == NULL)
        return NULL;
    void *address = (void *)(module->l_addr + symbol->st_value);
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        return ((void *(*)(unsigned long))address)(getauxval(AT_HWCAP));
    return address;
}

__attribute__((noinline)) const struct link_map *module_of(const void *address)
{
    struct dl_find_object found;
    return _dl_find_object((void *)address, &found) == 0 ? found.dlfo_link_map : NULL;
}

/* The modules up to libc came with the program, so that part of the list never changes. */
void *export_find_next(const void *address, const char *name)
{
    /* By its text, since a function's address can be that of a stub in the program. */
    const struct link_map *libc = module_of(gnu_get_libc_version());
    const struct link_map *caller = module_of(address);
    const struct link_map *own = module_of(module_of);
    const struct link_map *module = libc;
    while (module != NULL && module->l_prev != caller)
        module = module->l_prev;
    for (; module != NULL && module != libc; module = module->l_next) {
        void *found = module != own ? export_find_in(module, name) : NULL;
        if (found != NULL)
            return found;
    }
    return libc != NULL ? export_find_in(libc, name) : NULL;
}

const struct link_map *export_find_module(const char *name)
{
    const struct link_map *module = module_of(module_of);
    while (module != NULL && module->l_prev != NULL)
        module = module->l_prev;
    while (module != NULL && export_find_in(module, name) == NULL)
        module = module->l_next;
    return module;
}
