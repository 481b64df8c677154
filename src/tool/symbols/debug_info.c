/* Reads DWARF: the function at an address, the calls inlined there, and their files and lines.
 *
 * A module holds units, a unit functions, and a function the calls inlined into it. Each of these
 * scopes is indexed when an address first falls inside it, and the indexes are dropped when they
 * grow large. Units are found by their own ranges, since clang writes no .debug_aranges. */
#include "tool/symbols/debug_info.h"

#include <dwarf.h>
#include <stdatomic.h>

#include "tool/symbols/code_ranges.h"
#include "tool/symbols/dwarf_file.h"
#include "tool/symbols/dwarf_names.h"
#include "tool/symbols/line_table.h"
#include "tool/symbols/ranges.h"
#include "tool/symbols/spill.h"
#include "tool/symbols/split_search.h"

enum {
    LOADED_BUDGET_BYTES = 64 << 20, /* for the units of all modules together */
    LOADED_SHARE_BYTES = 2 << 20    /* what a module may keep even past the budget */
};

static _Atomic size_t all_loaded_bytes;

struct scope {
    Dwarf_Die die;
    GArray *inner; /* ranges whose values are scopes; NULL until needed */
};

struct unit {
    Dwarf_Die die;
    struct loaded_unit *loaded; /* NULL until needed */
};

struct loaded_unit {
    struct unit *unit;
    struct split_unit *split; /* either may be NULL */
    struct line_table *lines;
    struct address_tables tables; /* for the entries under `root` */
    struct scope *root;
    GPtrArray *scopes;
};

struct debug_info {
    struct dwarf_file file;
    GPtrArray *units;
    GArray *unit_ranges;
    GPtrArray *loaded;
    size_t loaded_bytes;
    struct split_search *search;
    struct dwarf_names *names;
    GStringChunk *strings;
    struct unread *unread;
};

static void count_loaded(struct debug_info *info, size_t size_bytes)
{
    info->loaded_bytes += size_bytes;
    all_loaded_bytes += size_bytes;
}

struct placing {
    GArray *ranges;
    uint64_t code_start;
    void *value;
};

/* Code that the linker dropped is described as lying at or near address 0. */
static void place_range(void *state, uint64_t start, uint64_t end)
{
    const struct placing *placing = state;
    if (start >= placing->code_start)
        ranges_add(placing->ranges, start, end, placing->value);
}

/* Adds the entry's code to `ranges`, with `value`. Returns whether it has any. */
static bool place_entry(const struct debug_info *info, Dwarf_Die *die,
                        const struct address_tables *tables, GArray *ranges, void *value)
{
    spill_trim();
    guint before = ranges->len;
    code_ranges_read(die, tables, place_range,
                     &(struct placing){ranges, info->file.code_start, value});
    return ranges->len > before;
}

/* Scopes. */

static void scope_free(void *pointer)
{
    struct scope *scope = pointer;
    if (scope->inner)
        g_array_unref(scope->inner);
    g_free(scope);
}

static struct scope *scope_new(const Dwarf_Die *die)
{
    return g_memdup2(&(struct scope){.die = *die}, sizeof(struct scope));
}

struct indexing {
    struct debug_info *info;
    struct loaded_unit *unit;
    GArray *ranges;
    int wanted_tag;
};

static void index_scope(const struct indexing *indexing, Dwarf_Die *die)
{
    struct scope *scope = scope_new(die);
    if (place_entry(indexing->info, die, &indexing->unit->tables, indexing->ranges, scope))
        g_ptr_array_add(indexing->unit->scopes, scope);
    else
        scope_free(scope);
}

/* Functions hide at any depth, such as in a class that is local to another function, or in one of
 * Rust's enumerations. Inlined calls hide only in blocks. */
static bool may_contain(int tag, int wanted_tag)
{
    return wanted_tag == DW_TAG_subprogram
               ? tag != DW_TAG_inlined_subroutine
               : tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
                     tag == DW_TAG_catch_block;
}

/* Returns the offset of the last entry visited. None is visited twice, whatever the file says. */
static Dwarf_Off index_entries(const struct indexing *indexing, Dwarf_Die *parent, int depth)
{
    Dwarf_Off last = dwarf_dieoffset(parent);
    Dwarf_Die child;
    int status = depth == DWARF_MAX_DEPTH ? 1 : dwarf_child(parent, &child);
    while (status == 0 && dwarf_dieoffset(&child) > last) {
        int tag = dwarf_tag(&child);
        if (tag == indexing->wanted_tag)
            index_scope(indexing, &child);
        if (may_contain(tag, indexing->wanted_tag))
            last = index_entries(indexing, &child, depth + 1);
        status = dwarf_siblingof(&child, &child);
    }
    if (status < 0)
        unread_note(indexing->info->unread,
                    "its DWARF is damaged or has a form that libdw does not know");
    return last;
}

/* The range, directly inside `scope`, that holds the address; or NULL. Its value is a scope. */
static const struct range *scope_find_inner(struct debug_info *info, struct loaded_unit *unit,
                                            struct scope *scope, uint64_t address)
{
    if (!scope->inner) {
        scope->inner = ranges_new();
        int tag = scope == unit->root ? DW_TAG_subprogram : DW_TAG_inlined_subroutine;
        index_entries(&(struct indexing){info, unit, scope->inner, tag}, &scope->die, 0);
        ranges_seal(scope->inner);
        count_loaded(info, (scope->inner->len + 1) * (sizeof(struct range) + sizeof *scope));
    }
    return ranges_find(scope->inner, address);
}

/* Units. */

static void find_units(struct debug_info *info)
{
    Dwarf_Die die;
    uint8_t type = 0;
    int status = 0;
    for (Dwarf_CU *next = NULL;
         (status = dwarf_get_units(info->file.dwarf, next, &next, NULL, &type, &die, NULL)) == 0;) {
        if (!die.addr)
            unread_note(info->unread, "its DWARF is of a version that libdw does not know");
        if (!die.addr || type == DW_UT_type || type == DW_UT_partial)
            continue;
        struct unit *unit = g_memdup2(&(struct unit){.die = die}, sizeof *unit);
        g_ptr_array_add(info->units, unit);
        struct address_tables tables = address_tables_of_unit(&die, &info->file.sections);
        place_entry(info, &die, &tables, info->unit_ranges, unit);
    }
    if (status < 0)
        unread_note(info->unread, "its DWARF is damaged or of an unknown kind");
    ranges_seal(info->unit_ranges);
}

static void load_lines(struct debug_info *info, struct loaded_unit *loaded)
{
    Dwarf_Die *die = &loaded->unit->die;
    if (!dwarf_hasattr(die, DW_AT_stmt_list))
        return;
    Dwarf_Attribute attribute;
    struct line_table_place place = {
        .offset = dwarf_raw_value(die, DW_AT_stmt_list, &loaded->tables),
        .directory = dwarf_formstring(dwarf_attr(die, DW_AT_comp_dir, &attribute)),
        .code_start = info->file.code_start};
    loaded->lines = line_table_read(&info->file.sections, place, info->strings);
    if (loaded->lines)
        count_loaded(info, line_table_size_bytes(loaded->lines));
    else
        unread_note(info->unread, "one of its line tables is damaged or of an unknown kind");
}

/* Without its split unit, a skeleton still has lines, and with -fsplit-dwarf-inlining its calls. */
static void load_split(struct debug_info *info, struct loaded_unit *loaded)
{
    struct skeleton skeleton = {&loaded->unit->die, &info->file.sections, loaded->lines};
    loaded->split = split_search_find(info->search, &skeleton);
    if (!loaded->split)
        return;
    loaded->root->die = loaded->split->die;
    loaded->tables =
        address_tables_of_split(skeleton.die, skeleton.sections, &loaded->split->sections);
    count_loaded(info, loaded->split->size_bytes);
}

static void loaded_unit_free(void *pointer)
{
    struct loaded_unit *loaded = pointer;
    loaded->unit->loaded = NULL;
    g_ptr_array_unref(loaded->scopes);
    line_table_free(loaded->lines);
    split_unit_free(loaded->split);
    g_free(loaded);
}

static void unload_units(struct debug_info *info)
{
    dwarf_names_forget_entries(info->names);
    g_ptr_array_set_size(info->loaded, 0);
    all_loaded_bytes -= info->loaded_bytes;
    info->loaded_bytes = 0;
}

static struct loaded_unit *unit_load(struct debug_info *info, struct unit *unit)
{
    if (all_loaded_bytes > LOADED_BUDGET_BYTES && info->loaded_bytes > LOADED_SHARE_BYTES)
        unload_units(info);
    struct loaded_unit *loaded = unit->loaded = g_new(struct loaded_unit, 1);
    *loaded =
        (struct loaded_unit){.unit = unit,
                             .tables = address_tables_of_unit(&unit->die, &info->file.sections),
                             .root = scope_new(&unit->die),
                             .scopes = g_ptr_array_new_with_free_func(scope_free)};
    g_ptr_array_add(loaded->scopes, loaded->root);
    g_ptr_array_add(info->loaded, loaded);
    load_lines(info, loaded);
    if (unit_is_skeleton(&unit->die))
        load_split(info, loaded);
    return loaded;
}

struct debug_info *debug_info_open(struct elf_file *file, const char *module_path,
                                   const struct symbol_table *symbols, GStringChunk *strings,
                                   struct unread *unread)
{
    struct dwarf_file dwarf;
    if (!dwarf_file_open(&dwarf, file, unread))
        return NULL;
    struct debug_info *info = g_new(struct debug_info, 1);
    *info = (struct debug_info){.file = dwarf,
                                .units = g_ptr_array_new_with_free_func(g_free),
                                .unit_ranges = ranges_new(),
                                .loaded = g_ptr_array_new_with_free_func(loaded_unit_free),
                                .search = split_search_new(module_path, file, symbols, unread),
                                .names = dwarf_names_new(symbols, strings),
                                .strings = strings,
                                .unread = unread};
    find_units(info);
    return info;
}

void debug_info_close(struct debug_info *info)
{
    unload_units(info);
    dwarf_names_free(info->names);
    split_search_free(info->search);
    g_ptr_array_unref(info->loaded);
    g_array_unref(info->unit_ranges);
    g_ptr_array_unref(info->units);
    dwarf_file_close(&info->file);
    g_free(info);
}

/* Resolving an address.
 *
 * Walks down the scopes that hold an address. Each inlined call says where its caller was; the
 * line table says where the innermost one is. */

static void locate_call(struct loaded_unit *unit, Dwarf_Die *call, struct resolved_level *caller)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    if (unit->lines && dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &number) == 0)
        caller->file = line_table_path(unit->lines, number);
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &number) == 0)
        caller->line = (uint32_t)number;
}

static const char *scope_name(struct debug_info *info, struct scope *scope)
{
    return info->file.lacks_names ? NULL : dwarf_names_get(info->names, &scope->die);
}

void debug_info_resolve(struct debug_info *info, uint64_t address, struct resolved_address *out)
{
    spill_trim();
    const struct range *range = ranges_find(info->unit_ranges, address);
    if (!range)
        return;
    struct loaded_unit *unit =
        ((struct unit *)range->value)->loaded ?: unit_load(info, range->value);
    struct resolved_level *level = out->levels;
    range = scope_find_inner(info, unit, unit->root, address);
    if (range) {
        out->function_start = range->start;
        out->function_bytes = range->end - range->start;
        level->function = scope_name(info, range->value);
    }
    while (range && (range = scope_find_inner(info, unit, range->value, address))) {
        struct scope *call = range->value;
        locate_call(unit, &call->die, level);
        const char *name = scope_name(info, call);
        if (!name || out->level_count == RESOLVED_MAX_LEVELS)
            return;
        level = &out->levels[out->level_count++];
        *level = (struct resolved_level){.function = name};
    }
    if (unit->lines)
        line_table_find(unit->lines, address, &level->file, &level->line);
}

const uint8_t *debug_info_checksum(struct debug_info *info, uint64_t address, const char *path)
{
    const struct range *range = ranges_find(info->unit_ranges, address);
    if (!range)
        return NULL;
    struct unit *unit = range->value;
    struct line_table *lines = (unit->loaded ?: unit_load(info, unit))->lines;
    return lines ? line_table_checksum(lines, path) : NULL;
}
