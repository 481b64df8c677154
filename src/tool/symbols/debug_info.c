/* Walks down the scopes that hold an address. Each inlined call says where its caller was; the
 * line table says where the innermost one is. */
#include "tool/symbols/debug_info.h"

#include "tool/symbols/debug_file.h"
#include "tool/symbols/dwarf_names.h"
#include "tool/symbols/names.h"
#include "tool/symbols/scopes.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

struct debug_info {
    Dwarf *dwarf;
    struct elf_file *shared_file; /* made by dwz; NULL if there is none */
    Dwarf *shared;
    struct scope_tree tree;
    struct dwarf_names *names;
    GStringChunk *strings;
    GHashTable *paths; /* libdw's string, by its address, to the whole path */
};

static bool strings_are_terminated(Elf *elf)
{
    static const char *const sections[] = {".debug_str", ".debug_line_str", ".zdebug_str",
                                           ".zdebug_line_str", ".debug_str.dwo"};
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        GElf_Shdr header;
        const Elf_Data *data = elf_section_read(elf_section_find(elf, sections[i]), &header);
        if (data && data->d_size && ((const char *)data->d_buf)[data->d_size - 1] != '\0')
            return false;
    }
    return true;
}

/* libdw reads past a string section that does not end in a NUL. The check comes second because
 * libdw decompresses the sections. */
static Dwarf *dwarf_open(Elf *elf)
{
    Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    if (strings_are_terminated(elf))
        return dwarf;
    dwarf_end(dwarf);
    return NULL;
}

/* Must succeed before any entry is read, or libdw opens the linked path itself, unchecked. */
static bool attach_shared(struct debug_info *info, const struct elf_file *file)
{
    const char *link = NULL;
    const void *id = NULL;
    ssize_t id_bytes = dwelf_dwarf_gnu_debugaltlink(info->dwarf, &link, &id);
    if (id_bytes <= 0)
        return id_bytes == 0;
    info->shared_file = debug_file_find_shared((struct build_id){id, (size_t)id_bytes}, link, file);
    if (!info->shared_file)
        return false;
    info->shared = dwarf_open(info->shared_file->elf);
    elf_file_detach(info->shared_file);
    dwarf_setalt(info->dwarf, info->shared);
    return info->shared && dwelf_dwarf_gnu_debugaltlink(info->shared, &link, &id) == 0;
}

static void close_files(struct debug_info *info)
{
    dwarf_end(info->dwarf);
    dwarf_end(info->shared);
    elf_file_close(info->shared_file);
}

struct debug_info *debug_info_open(const struct elf_file *file, const struct symbol_table *symbols,
                                   GStringChunk *strings)
{
    struct debug_info info = {.dwarf = file ? dwarf_open(file->elf) : NULL, .strings = strings};
    if (!info.dwarf || !attach_shared(&info, file)) {
        close_files(&info);
        return NULL;
    }
    scope_tree_load(&info.tree, info.dwarf);
    info.names = dwarf_names_new(symbols, strings);
    info.paths = g_hash_table_new(NULL, NULL);
    return g_memdup2(&info, sizeof info);
}

void debug_info_close(struct debug_info *info)
{
    g_hash_table_unref(info->paths);
    dwarf_names_free(info->names);
    scope_tree_clear(&info->tree);
    close_files(info);
    g_free(info);
}

static const char *source_path(struct debug_info *info, Dwarf_Die *unit, const char *name)
{
    /* libdw's name for "no file". */
    if (!name || g_str_equal(name, "???"))
        return NULL;
    const char *path = g_hash_table_lookup(info->paths, name);
    if (path)
        return path;
    Dwarf_Attribute attribute;
    const char *directory = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
    bool join = name[0] != '/' && directory && directory[0] == '/';
    path = name_keep(info->strings, g_build_filename(join ? directory : "", name, NULL));
    g_hash_table_insert(info->paths, (void *)name, (void *)path);
    return path;
}

static void locate_call(struct debug_info *info, Dwarf_Die *unit, Dwarf_Die *call,
                        struct resolved_level *caller)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    Dwarf_Files *files = NULL;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &number) == 0 &&
        dwarf_getsrcfiles(unit, &files, NULL) == 0)
        caller->file = source_path(info, unit, dwarf_filesrc(files, number, NULL, NULL));
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &number) == 0)
        caller->line = (uint32_t)number;
}

static void locate_address(struct debug_info *info, struct scope *unit, uint64_t address,
                           struct resolved_level *level)
{
    /* libdw mixes the lines of dropped code with those of the real code at the same addresses. */
    if (address < unit->dropped_end)
        return;
    Dwarf_Line *line = dwarf_getsrc_die(&unit->die, address);
    int number = 0;
    if (dwarf_lineno(line, &number) != 0)
        return;
    level->file = source_path(info, &unit->die, dwarf_linesrc(line, NULL, NULL));
    level->line = (uint32_t)number;
}

void debug_info_resolve(struct debug_info *info, uint64_t address, struct resolved_address *out)
{
    const struct range *range = scope_find_inner(&info->tree, &info->tree.root, address);
    if (!range)
        return;
    struct scope *unit = range->value;
    struct resolved_level *level = out->levels;
    range = scope_find_inner(&info->tree, unit, address);
    if (range) {
        struct scope *function = range->value;
        out->function_start = range->start;
        out->function_bytes = range->end - range->start;
        level->function = dwarf_names_get(info->names, &function->die);
    }
    while (range && (range = scope_find_inner(&info->tree, range->value, address))) {
        struct scope *call = range->value;
        locate_call(info, &unit->die, &call->die, level);
        const char *name = dwarf_names_get(info->names, &call->die);
        if (!name || out->level_count == RESOLVED_MAX_LEVELS)
            return;
        level = &out->levels[out->level_count++];
        *level = (struct resolved_level){.function = name};
    }
    locate_address(info, unit, address, level);
}
