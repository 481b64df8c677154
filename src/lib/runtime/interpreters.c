#include "lib/runtime/interpreters.h"

#include "lib/core/exports.h"
#include "lib/core/interpreted.h"
#include "lib/core/unwind/loader.h"
#include "lib/core/unwind/module_ids.h"
#include "lib/runtime/host.h"

#include <string.h>
#include <sys/single_threaded.h>

enum {
    MAX_DYNAMIC_ENTRIES = 128,
    MAX_CHAIN_SYMBOLS = 64,
    MAX_NAME_BYTES = 64,
};

struct loaded_exports {
    struct module_exports exports;
    const struct link_map *module;
};

static uintptr_t export_find_directly(const struct module_exports *exports, const char *name)
{
    return (uintptr_t)export_find_in(((const struct loaded_exports *)exports)->module, name);
}

void interpreters_find_in(const struct link_map *module)
{
    struct loaded_exports loaded = {{export_find_directly, module->l_name}, module};
    interpreted_consider(&loaded.exports, (uintptr_t)module->l_ld);
}

static bool start_left_some;

/* Another thread could unload a library, so those are then left to interpreters_find_unseen(). */
void interpreters_find_at_start(void)
{
    if (!__libc_single_threaded)
        start_left_some = true;
    for (const struct link_map *module = image_program_map();
         module != NULL && (!start_left_some || image_map_is_permanent(module));
         module = module->l_next)
        interpreters_find_in(module);
}

/* A module's tables, to be read through the kernel. */
struct copied_exports {
    struct module_exports exports;
    uintptr_t bias;
    uintptr_t symbols;
    uintptr_t names;
    uintptr_t gnu_hash;
};

static bool item_copy(void *to, uintptr_t array, size_t index, size_t size_bytes)
{
    return kernel_copy(to, array + index * size_bytes, size_bytes) == size_bytes;
}

static uintptr_t symbol_match(const struct copied_exports *tables, uint32_t index, const char *name)
{
    ElfW(Sym) symbol;
    char own[MAX_NAME_BYTES];
    size_t name_bytes = strlen(name) + 1;
    bool is_match = name_bytes <= sizeof own &&
                    item_copy(&symbol, tables->symbols, index, sizeof symbol) &&
                    symbol.st_shndx != SHN_UNDEF &&
                    item_copy(own, tables->names + symbol.st_name, 0, name_bytes) &&
                    memcmp(own, name, name_bytes) == 0;
    return is_match ? tables->bias + symbol.st_value : 0;
}

static uintptr_t export_find_by_copy(const struct module_exports *exports, const char *name)
{
    const struct copied_exports *tables = (const struct copied_exports *)exports;
    struct {
        uint32_t bucket_count, first_hashed, bloom_words, bloom_shift;
    } header;
    if (!item_copy(&header, tables->gnu_hash, 0, sizeof header) || header.bucket_count == 0)
        return 0;
    uintptr_t buckets = tables->gnu_hash + sizeof header + header.bloom_words * sizeof(ElfW(Addr));
    uintptr_t chains = buckets + header.bucket_count * sizeof(uint32_t);
    uint32_t hash = export_gnu_hash(name);
    uint32_t first;
    if (!item_copy(&first, buckets, hash % header.bucket_count, sizeof first) || first == 0)
        return 0;

    uint32_t chain[MAX_CHAIN_SYMBOLS];
    uintptr_t start = chains + (first - header.first_hashed) * sizeof *chain;
    size_t count = kernel_copy(chain, start, sizeof chain) / sizeof *chain;
    for (uint32_t i = 0; i < count; i++) {
        uintptr_t found = (chain[i] | 1) == (hash | 1) ? symbol_match(tables, first + i, name) : 0;
        if (found != 0 || chain[i] & 1)
            return found;
    }
    return 0;
}

static void interpreters_find_in_copy(const struct link_map *module)
{
    struct copied_exports tables = {{export_find_by_copy, ""}, .bias = module->l_addr};
    ElfW(Dyn) entries[MAX_DYNAMIC_ENTRIES];
    size_t count = kernel_copy(entries, (uintptr_t)module->l_ld, sizeof entries) / sizeof *entries;
    for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++) {
        uintptr_t address = (uintptr_t)dynamic_address(module, &entries[i]);
        if (entries[i].d_tag == DT_SYMTAB)
            tables.symbols = address;
        else if (entries[i].d_tag == DT_STRTAB)
            tables.names = address;
        else if (entries[i].d_tag == DT_GNU_HASH)
            tables.gnu_hash = address;
    }
    char path[256] = "";
    kernel_copy(path, (uintptr_t)module->l_name, sizeof path - 1);
    tables.exports.path = path;
    if (tables.gnu_hash != 0)
        interpreted_consider(&tables.exports, (uintptr_t)module->l_ld);
}

/* Only the preload library sees each dlopen(). */
void interpreters_find_unseen(void)
{
    if (start_left_some || !host_is_preloaded())
        loaded_libraries_visit(interpreters_find_in_copy);
}
