/* Units are found by their own ranges, since clang writes no .debug_aranges. */
#include "tool/symbols/scopes.h"

#include "tool/symbols/dwarf_names.h"

#include <dwarf.h>
#include <gelf.h>

static void scope_free(void *pointer)
{
    struct scope *scope = pointer;
    if (scope->inner)
        g_array_unref(scope->inner);
    g_free(scope);
}

static void add_inner(struct scope_tree *tree, struct scope *outer, Dwarf_Die *die)
{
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

void scope_tree_load(struct scope_tree *tree, Dwarf *dwarf)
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

void scope_tree_clear(struct scope_tree *tree)
{
    g_ptr_array_unref(tree->scopes);
    g_array_unref(tree->root.inner);
}

const struct range *scope_find_inner(struct scope_tree *tree, struct scope *scope, uint64_t address)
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
