/* Loads each module once, when its first address is asked for, however many processes map it. */
#include "tool/symbols/symbols.h"

#include "tool/symbols/elf_file.h"
#include "tool/symbols/generated.h"
#include "tool/symbols/held_files.h"
#include "tool/symbols/module_symbols.h"

enum {
    STRING_CHUNK_BYTES = 64 << 10
};

struct symbolizer {
    struct held_files *held; /* the only field that hold() touches */
    GHashTable *modules;     /* by module_key() */
    struct generated_names generated;
    GStringChunk *strings;
};

struct symbolizer *symbolizer_new(void)
{
    struct symbolizer *symbolizer = g_new0(struct symbolizer, 1);
    symbolizer->held = held_files_new();
    symbolizer->modules =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)module_symbols_free);
    symbolizer->strings = g_string_chunk_new(STRING_CHUNK_BYTES);
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    g_hash_table_unref(symbolizer->modules);
    generated_names_clear(&symbolizer->generated);
    g_string_chunk_free(symbolizer->strings);
    held_files_free(symbolizer->held);
    g_free(symbolizer);
}

static char *module_key(const struct module_identity *module)
{
    struct build_id id = module_build_id(module);
    const uint64_t stamp[] = {module->file_bytes, module->modified_unix_ns};
    g_autofree char *version = id.size_bytes ? g_base64_encode(id.bytes, id.size_bytes)
                                             : g_base64_encode((const guchar *)stamp, sizeof stamp);
    return g_strconcat(version, " ", module->path, NULL);
}

static void hold(void *state, const struct module_identity *module)
{
    struct symbolizer *symbolizer = state;
    g_autofree char *key = module_key(module);
    held_files_add(symbolizer->held, key, module->path);
}

static bool resolve(void *state, const struct module_identity *module, uint64_t address,
                    struct resolved_address *out)
{
    struct symbolizer *symbolizer = state;
    g_autofree char *key = module_key(module);
    struct module_symbols *symbols = g_hash_table_lookup(symbolizer->modules, key);
    if (!symbols) {
        int held_fd = held_files_take(symbolizer->held, key);
        symbols = module_symbols_load(module, held_fd, symbolizer->strings);
        g_hash_table_insert(symbolizer->modules, g_steal_pointer(&key), symbols);
    }
    return module_symbols_resolve(symbols, address, out);
}

static bool resolve_generated(void *state, const struct process_entry *process, uint64_t address,
                              struct resolved_address *out)
{
    struct symbolizer *symbolizer = state;
    const struct generated_code *code =
        generated_names_find(&symbolizer->generated, process, address, symbolizer->strings);
    if (!code)
        return false;
    *out = (struct resolved_address){.function_start = code->start,
                                     .function_bytes = code->end - code->start,
                                     .named = true,
                                     .level_count = 1,
                                     .levels = {{.function = code->name}}};
    return true;
}

struct resolver symbolizer_resolver(struct symbolizer *symbolizer)
{
    return (struct resolver){.state = symbolizer,
                             .hold = hold,
                             .resolve = resolve,
                             .resolve_generated = resolve_generated};
}
