/* Reads DWARF: the function at an address, the calls inlined there, and their files and lines. */
#include "tool/symbols/debug_info.h"
#include "tool/symbols/debug_file.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <stdbool.h>

#include "tool/symbols/dwarf_names.h"
#include "tool/symbols/elf_file.h"
#include "tool/symbols/names.h"
#include "tool/symbols/ranges.h"
#include "tool/symbols/scratch.h"

/* The tree of code in DWARF: a module holds units, a unit functions, and a function the calls
 * inlined into it. Each scope is indexed when an address first falls inside it.
 *
 * Units are found by their own ranges, since clang writes no .debug_aranges. */

struct scope {
    Dwarf_Die die;
    GArray *inner; /* ranges whose values are scopes; NULL until needed */
    /* Code that the linker dropped is described as lying at address 0. This is how far it goes. */
    uint64_t dropped_end;
};

struct scope_tree {
    struct scope root;
    GPtrArray *scopes;
    uint64_t code_start; /* no real code lies below this address */
};

static void scope_free(void *pointer)
{
    struct scope *scope = pointer;
    if (scope->inner)
        g_array_unref(scope->inner);
    g_free(scope);
}

static void add_inner(struct scope_tree *tree, struct scope *outer, Dwarf_Die *die)
{
    scratch_trim();
    struct scope *scope = NULL;
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        if (start < tree->code_start) {
            outer->dropped_end = MAX(outer->dropped_end, end);
            continue;
        }
        if (!scope) {
            scope = g_new0(struct scope, 1);
            scope->die = *die;
            g_ptr_array_add(tree->scopes, scope);
        }
        ranges_add(outer->inner, start, end, scope);
    }
}

/* Functions hide at any depth, such as in a class that is local to another function. Inlined calls
 * hide only in blocks. */
static bool may_contain(int tag, int wanted_tag)
{
    return wanted_tag == DW_TAG_subprogram
               ? tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type
               : tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
                     tag == DW_TAG_catch_block;
}

/* Returns the offset of the last entry visited. None is visited twice, whatever the file says. */
static Dwarf_Off index_entries(struct scope_tree *tree, struct scope *scope, Dwarf_Die *parent,
                               int wanted_tag, int depth)
{
    Dwarf_Off last = dwarf_dieoffset(parent);
    Dwarf_Die child;
    if (depth == DWARF_MAX_DEPTH || dwarf_child(parent, &child) != 0)
        return last;
    do {
        int tag = dwarf_tag(&child);
        if (tag == wanted_tag)
            add_inner(tree, scope, &child);
        if (may_contain(tag, wanted_tag))
            last = index_entries(tree, scope, &child, wanted_tag, depth + 1);
    } while (dwarf_siblingof(&child, &child) == 0 && dwarf_dieoffset(&child) > last);
    return last;
}

static uint64_t lowest_code_address(Elf *elf)
{
    uint64_t lowest = UINT64_MAX;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR))
            lowest = MIN(lowest, header.sh_addr);
    return lowest;
}

static void scope_tree_load(struct scope_tree *tree, Dwarf *dwarf)
{
    *tree = (struct scope_tree){.root.inner = ranges_new(),
                                .scopes = g_ptr_array_new_with_free_func(scope_free),
                                .code_start = lowest_code_address(dwarf_getelf(dwarf))};
    Dwarf_Die die;
    uint8_t type = 0;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, NULL) == 0;)
        if (type == DW_UT_compile || type == DW_UT_skeleton)
            add_inner(tree, &tree->root, &die);
    ranges_seal(tree->root.inner);
}

static void scope_tree_clear(struct scope_tree *tree)
{
    g_ptr_array_unref(tree->scopes);
    g_array_unref(tree->root.inner);
}

/* The range, directly inside `scope`, that holds the address; or NULL. Its value is a scope. */
static const struct range *scope_find_inner(struct scope_tree *tree, struct scope *scope,
                                            uint64_t address)
{
    if (!scope->inner) {
        int tag = dwarf_tag(&scope->die);
        scope->inner = ranges_new();
        index_entries(tree, scope, &scope->die,
                      tag == DW_TAG_compile_unit ? DW_TAG_subprogram : DW_TAG_inlined_subroutine,
                      0);
        ranges_seal(scope->inner);
    }
    return ranges_find(scope->inner, address);
}

/* Resolving an address.
 *
 * Walks down the scopes that hold an address. Each inlined call says where its caller was; the
 * line table says where the innermost one is. */

struct debug_info {
    Dwarf *dwarf;
    struct elf_file *shared_file; /* made by dwz; NULL if there is none */
    Dwarf *shared;
    struct scope_tree tree;
    struct dwarf_names *names;
    GStringChunk *strings;
    struct unread *unread;
    GHashTable *paths; /* libdw's string, by its address, to the whole path */
};

static bool strings_are_terminated(Elf *elf)
{
    static const char *const sections[] = {".debug_str", ".debug_line_str", ".debug_str.dwo"};
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        GElf_Shdr header;
        const Elf_Data *data = elf_section_read(elf_section_find(elf, sections[i]), &header);
        if (data && data->d_size && ((const char *)data->d_buf)[data->d_size - 1] != '\0')
            return false;
    }
    return true;
}

/* libdw reads past a string section that does not end in a NUL. */
static Dwarf *dwarf_open(struct elf_file *file, struct unread *unread)
{
    Elf *elf = elf_file_debug_sections(file, unread);
    Dwarf *dwarf = strings_are_terminated(elf) ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    GElf_Shdr header;
    if (!dwarf && elf_section_read(elf_section_find(elf, ".debug_info"), &header))
        unread_note(unread, "its DWARF is damaged or of an unknown kind");
    return dwarf;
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
    info->shared = dwarf_open(info->shared_file, info->unread);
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

struct debug_info *debug_info_open(struct elf_file *file, const struct symbol_table *symbols,
                                   GStringChunk *strings, struct unread *unread)
{
    struct debug_info info = {
        .dwarf = dwarf_open(file, unread), .strings = strings, .unread = unread};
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
    scratch_trim();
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
