/* Loads each module once, when its first address is asked for, however many processes map it. */
#include "tool/symbols/symbols.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>

#include "tool/symbols/debug_file.h"
#include "tool/symbols/debug_frames.h"
#include "tool/symbols/debug_info.h"
#include "tool/symbols/debug_path.h"
#include "tool/symbols/debuginfod.h"
#include "tool/symbols/elf_file.h"
#include "tool/symbols/function_bounds.h"
#include "tool/symbols/go_symbols.h"
#include "tool/symbols/held_files.h"
#include "tool/symbols/loaded_image.h"
#include "tool/symbols/names.h"
#include "tool/symbols/perf_map.h"
#include "tool/symbols/plt.h"
#include "tool/symbols/source_file.h"
#include "tool/symbols/symbol_table.h"

/* Everything that is known about the code of one module.
 *
 * Combines a module's sources of names. The real function is named as a PLT stub, else by its
 * symbol, else by DWARF, else by where the unwind table says it starts. */

struct module_symbols {
    char *base_name;
    GStringChunk *strings;
    struct elf_file *binary; /* any of these three may be NULL */
    struct elf_file *debug;
    struct debug_info *debug_info;
    struct go_symbols *go; /* only without DWARF */
    struct unread unread;
    struct module_source source;
    const struct download *awaited; /* what it was loaded without, or NULL */
    struct module_symbols *earlier; /* the same before a download came, or NULL */
    struct symbol_table symbols;
    GArray *stubs;
    GArray *bounds;
    struct stat status;         /* of the file that was run; zeroed if that was not found */
    GHashTable *stamps;         /* by path: a struct source_stamp, as it was first taken */
    GHashTable *function_names; /* a range of one of the tables above to its name */
    GHashTable *answers;        /* an address to a resolved_address without its unused levels */
};

static struct elf_file *open_binary(const struct module_identity *identity, int held_fd)
{
    struct elf_file *held =
        elf_file_keep_matching(elf_file_adopt(held_fd, identity->path), identity);
    if (held)
        return held;
    bool is_vdso = g_str_equal(identity->path, "[vdso]");
    return elf_file_keep_matching(is_vdso ? elf_file_open_vdso() : elf_file_open(identity->path),
                                  identity);
}

static void source_describe(struct module_symbols *module, const struct module_identity *identity)
{
    const struct elf_file *file = module->debug ?: module->binary;
    struct module_source *source = &module->source;
    *source = (struct module_source){
        .identity = *identity,
        .path = file ? file->path : NULL,
        .has_lines = module->debug_info || module->go,
        .has_names = module->debug || module->debug_info || module->go,
        .is_replaced = !file && identity->path[0] == '/' &&
                       g_file_test(identity->path, G_FILE_TEST_IS_REGULAR),
    };
    source->identity.path = g_string_chunk_insert_const(module->strings, identity->path);
    source->identity.open_path = NULL;
}

/* Takes over `held_fd`, which may be -1, and keeps no descriptor. Names go into `strings`. */
static struct module_symbols *module_symbols_load(const struct module_identity *identity,
                                                  int held_fd, GStringChunk *strings)
{
    struct module_symbols *module = g_new0(struct module_symbols, 1);
    module->base_name = g_path_get_basename(identity->path);
    module->strings = strings;
    module->function_names = g_hash_table_new(NULL, NULL);
    module->answers = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    module->stamps = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    module->binary = open_binary(identity, held_fd);
    if (module->binary && module->binary->fd >= 0)
        fstat(module->binary->fd, &module->status);
    module->binary = module->binary ?: debug_path_find(module_build_id(identity), ".text");
    Elf *binary = module->binary ? module->binary->elf : NULL;
    if (!elf_has_dwarf(binary))
        module->debug = debug_file_find(module_build_id(identity), module->binary);
    if (!module->debug && loaded_image_is_copy(module->binary))
        unread_note(&module->unread, "its file was deleted or replaced, so only its exported "
                                     "functions have names, and none has lines");
    symbol_table_load(&module->symbols, module->binary, module->debug, &module->unread);
    module->stubs = plt_read_stubs(binary, &module->symbols);
    module->bounds = function_bounds_read(binary);
    debug_frames_add_bounds(module->bounds, module->binary);
    module->debug_info = debug_info_open(module->debug ?: module->binary, identity->path,
                                         &module->symbols, strings, &module->unread);
    if (!module->debug_info)
        module->go = go_symbols_open(binary);
    source_describe(module, identity);
    module->awaited = debuginfod_take_deferred();
    elf_file_detach(module->binary);
    elf_file_detach(module->debug);
    return module;
}

static void module_symbols_free(struct module_symbols *module)
{
    if (module->earlier)
        module_symbols_free(module->earlier);
    if (module->debug_info)
        debug_info_close(module->debug_info);
    g_free(module->go);
    g_array_unref(module->bounds);
    g_array_unref(module->stubs);
    symbol_table_clear(&module->symbols);
    elf_file_close(module->debug);
    elf_file_close(module->binary);
    g_hash_table_unref(module->stamps);
    g_hash_table_unref(module->answers);
    g_hash_table_unref(module->function_names);
    g_free(module->unread.reason);
    g_free(module->base_name);
    g_free(module);
}

static void set_bounds(struct resolved_address *out, const struct range *function)
{
    out->function_start = function->start;
    out->function_bytes = function->end - function->start;
}

static void name_by_symbol(struct module_symbols *module, const struct range *symbol,
                           const char *suffix, struct resolved_address *out)
{
    const char *name = g_hash_table_lookup(module->function_names, symbol);
    if (!name) {
        g_autofree char *plain = symbol_table_name(&module->symbols, symbol->value);
        name = name_keep(module->strings, g_strconcat(plain, suffix, NULL));
        g_hash_table_insert(module->function_names, (void *)symbol, (void *)name);
    }
    set_bounds(out, symbol);
    /* DWARF also knows of the overloads and closures that have no symbol, and the names that
     * the demangler gives up on. */
    if (!out->levels[0].function ||
        !(name_refines(out->levels[0].function, name) || name_is_mangled(name)))
        out->levels[0].function = name;
}

static void name_by_stub(struct module_symbols *module, const struct range *stub,
                         struct resolved_address *out)
{
    if (stub->value) {
        name_by_symbol(module, stub, "@plt", out);
    } else {
        set_bounds(out, stub);
        out->levels[0].function = ".plt";
    }
}

static void name_by_start(struct module_symbols *module, uint64_t address,
                          struct resolved_address *out)
{
    const struct range *function = ranges_find(module->bounds, address);
    if (function)
        set_bounds(out, function);
    out->levels[0].function = name_keep(
        module->strings, g_strdup_printf("%s+0x%" PRIx64, module->base_name, out->function_start));
}

static void look_up(struct module_symbols *module, uint64_t address, struct resolved_address *out)
{
    if (module->go && go_symbols_resolve(module->go, address, module->strings, out))
        return;
    *out = (struct resolved_address){.function_start = address, .level_count = 1};
    if (module->debug_info)
        debug_info_resolve(module->debug_info, address, out);
    const struct range *symbol = ranges_find(module->stubs, address);
    if (symbol)
        name_by_stub(module, symbol, out);
    else if ((symbol = ranges_find(module->symbols.functions, address)))
        name_by_symbol(module, symbol, "", out);
    out->named = out->levels[0].function != NULL;
    /* The binary may have been deleted since, and only it knows its stubs. */
    if (!out->named && module->earlier)
        look_up(module->earlier, address, out);
    else if (!out->named)
        name_by_start(module, address, out);
}

static size_t answer_bytes(const struct resolved_address *answer)
{
    return offsetof(struct resolved_address, levels) +
           answer->level_count * sizeof answer->levels[0];
}

/* As resolver.resolve(). */
static bool module_symbols_resolve(struct module_symbols *module, uint64_t address,
                                   struct resolved_address *out)
{
    void *key = GSIZE_TO_POINTER(address);
    const struct resolved_address *answer = g_hash_table_lookup(module->answers, key);
    if (answer) {
        memcpy(out, answer, answer_bytes(answer));
    } else {
        look_up(module, address, out);
        g_hash_table_insert(module->answers, key, g_memdup2(out, answer_bytes(out)));
    }
    out->unread = module->unread.reason;
    return module->binary || module->debug;
}

/* The symbolizer: a cache of modules. */

enum {
    STRING_CHUNK_BYTES = 64 << 10
};

struct symbolizer {
    struct held_files *held; /* the only field that hold() touches */
    GHashTable *modules;     /* by module_key() */
    struct generated_names generated;
    GStringChunk *strings;
    /* Addresses come sorted by module, so most need no key. */
    struct module_symbols *last;
    uint64_t last_address;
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
    held_files_add(symbolizer->held, key, module);
}

static bool identity_is_same(const struct module_identity *a, const struct module_identity *b)
{
    return a->build_id_bytes == b->build_id_bytes && a->file_bytes == b->file_bytes &&
           a->modified_unix_ns == b->modified_unix_ns &&
           memcmp(a->build_id, b->build_id, sizeof a->build_id) == 0 &&
           g_str_equal(a->path, b->path);
}

static struct module_symbols *module_find(struct symbolizer *symbolizer,
                                          const struct module_identity *module)
{
    if (symbolizer->last && identity_is_same(&symbolizer->last->source.identity, module))
        return symbolizer->last;
    g_autofree char *key = module_key(module);
    struct module_symbols *symbols = g_hash_table_lookup(symbolizer->modules, key);
    if (!symbols) {
        int held_fd = held_files_take(symbolizer->held, key);
        symbols = module_symbols_load(module, held_fd, symbolizer->strings);
        g_hash_table_insert(symbolizer->modules, g_steal_pointer(&key), symbols);
    }
    return symbolizer->last = symbols;
}

static struct module_symbols *module_renew(struct symbolizer *symbolizer,
                                           struct module_symbols *module)
{
    const struct module_identity *identity = &module->source.identity;
    struct module_symbols *renewed = module_symbols_load(identity, -1, symbolizer->strings);
    renewed->earlier = module;
    g_autofree char *key = module_key(identity);
    void *own_key = NULL;
    g_hash_table_steal_extended(symbolizer->modules, key, &own_key, NULL);
    g_hash_table_insert(symbolizer->modules, own_key, renewed);
    return symbolizer->last = renewed;
}

static bool resolve(void *state, const struct module_identity *module, uint64_t address,
                    struct resolved_address *out)
{
    struct symbolizer *symbolizer = state;
    const struct module_symbols *before = symbolizer->last;
    struct module_symbols *symbols = module_find(symbolizer, module);
    /* Not amid a chunk's addresses, which ascend: one line there marks the module as complete. */
    bool is_first = symbols != before || address <= symbolizer->last_address;
    symbolizer->last_address = address;
    if (is_first && symbols->awaited && download_has_arrived(symbols->awaited))
        symbols = module_renew(symbolizer, symbols);
    return module_symbols_resolve(symbols, address, out);
}

static struct source_stamp stamp_source(void *state, const struct module_identity *identity,
                                        uint64_t address, const char *path, bool is_recording)
{
    struct module_symbols *module = module_find(state, identity);
    const struct source_stamp *known = g_hash_table_lookup(module->stamps, path);
    if (known)
        return *known;
    const uint8_t *checksum =
        module->debug_info ? debug_info_checksum(module->debug_info, address, path) : NULL;
    struct source_stamp stamp = source_stamp_take(path, &module->status, checksum, is_recording);
    /* Without the binary that was run, the file with its lines is no older than the build. */
    const struct elf_file *file = module->debug ?: module->binary;
    if (stamp.built_unix_ns == 0 && file)
        stamp.built_unix_ns = file->stamp.modified_unix_ns;
    g_hash_table_insert(module->stamps, g_strdup(path), g_memdup2(&stamp, sizeof stamp));
    return stamp;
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

const struct module_source *symbolizer_source(struct symbolizer *symbolizer,
                                              const struct module_identity *module)
{
    return &module_find(symbolizer, module)->source;
}

GPtrArray *symbolizer_sources(const struct symbolizer *symbolizer)
{
    GPtrArray *sources = g_ptr_array_new();
    GHashTableIter modules;
    g_hash_table_iter_init(&modules, symbolizer->modules);
    for (void *module; g_hash_table_iter_next(&modules, NULL, &module);)
        g_ptr_array_add(sources, &((struct module_symbols *)module)->source);
    return sources;
}

struct resolver symbolizer_resolver(struct symbolizer *symbolizer)
{
    return (struct resolver){.state = symbolizer,
                             .hold = hold,
                             .resolve = resolve,
                             .resolve_generated = resolve_generated,
                             .stamp_source = stamp_source};
}
