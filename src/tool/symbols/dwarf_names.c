/* A linkage name says everything, but gcc gives none to static functions, lambdas and members of
 * local classes. Their names are put together from the entries around their declarations. DWARF
 * has no links to parents, so a unit that needs them gets an index of its owners. */
#include "tool/symbols/dwarf_names.h"

#include <dwarf.h>
#include <stdbool.h>

#include "tool/symbols/names.h"
#include "tool/symbols/ranges.h"

enum {
    MAX_REFERENCES = 16,
    MAX_QUALIFIERS = 32
};

struct dwarf_names {
    const struct symbol_table *symbols;
    GStringChunk *strings;
    GHashTable *known;  /* a declaration's bytes to its name */
    GHashTable *owners; /* a unit to ranges of entry offsets, whose values are the owner's bytes */
};

struct dwarf_names *dwarf_names_new(const struct symbol_table *symbols, GStringChunk *strings)
{
    struct dwarf_names *names = g_new(struct dwarf_names, 1);
    names->symbols = symbols;
    names->strings = strings;
    names->known = g_hash_table_new(NULL, NULL);
    names->owners = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    return names;
}

void dwarf_names_free(struct dwarf_names *names)
{
    g_hash_table_unref(names->owners);
    g_hash_table_unref(names->known);
    g_free(names);
}

static bool is_owner(Dwarf_Die *die)
{
    int tag = dwarf_tag(die);
    return tag == DW_TAG_namespace || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_subprogram;
}

/* Returns the offset of the last entry visited. */
static Dwarf_Off index_owners(GArray *owners, Dwarf_Die *parent, int depth)
{
    Dwarf_Off last = dwarf_dieoffset(parent);
    Dwarf_Die child;
    if (depth == DWARF_MAX_DEPTH || dwarf_child(parent, &child) != 0)
        return last;
    bool owns = false;
    do {
        if (dwarf_dieoffset(&child) <= last)
            break;
        if (is_owner(&child) || dwarf_tag(&child) == DW_TAG_lexical_block) {
            last = index_owners(owners, &child, depth + 1);
            owns = true;
        }
    } while (dwarf_siblingof(&child, &child) == 0);
    if (owns && is_owner(parent))
        ranges_add(owners, dwarf_dieoffset(parent) + 1, last + 1, parent->addr);
    return last;
}

static bool is_c(Dwarf_Die *unit)
{
    int language = dwarf_srclang(unit);
    return language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11;
}

/* Replaces `die` by the namespace, class or function around it, if there is one. */
static bool move_to_owner(struct dwarf_names *names, Dwarf_Die *die)
{
    GArray *owners = g_hash_table_lookup(names->owners, die->cu);
    if (!owners) {
        owners = ranges_new();
        Dwarf_Die unit;
        if (dwarf_diecu(die, &unit, NULL, NULL) && !is_c(&unit))
            index_owners(owners, &unit, 0);
        ranges_seal(owners);
        g_hash_table_insert(names->owners, die->cu, owners);
    }
    const struct range *owner = ranges_find(owners, dwarf_dieoffset(die));
    return owner && dwarf_die_addr_die(dwarf_cu_getdwarf(die->cu), owner->value, die);
}

static bool follow(Dwarf_Die *die, unsigned reference)
{
    Dwarf_Attribute attribute;
    Dwarf_Die target;
    if (!dwarf_formref_die(dwarf_attr(die, reference, &attribute), &target))
        return false;
    *die = target;
    return true;
}

static Dwarf_Die declaration_of(Dwarf_Die die)
{
    for (int i = 0; i < MAX_REFERENCES; i++)
        if (!follow(&die, DW_AT_abstract_origin) && !follow(&die, DW_AT_specification) &&
            !follow(&die, DW_AT_signature))
            break;
    return die;
}

static const char *linkage_name(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    return name ? name
                : dwarf_formstring(dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
}

static const char *owner_name(Dwarf_Die *owner, const char *member)
{
    const char *name = dwarf_diename(owner);
    if (name)
        return name;
    if (dwarf_tag(owner) == DW_TAG_namespace)
        return "(anonymous namespace)";
    return g_str_has_prefix(member, "operator()") ? "{lambda}" : "{unnamed type}";
}

static char *qualify(struct dwarf_names *names, Dwarf_Die die, const char *name)
{
    GString *text = g_string_new(name);
    for (int i = 0; i < MAX_QUALIFIERS && move_to_owner(names, &die); i++) {
        die = declaration_of(die);
        const char *owner = owner_name(&die, text->str);
        g_string_prepend(g_string_prepend(text, "::"), owner);
    }
    return g_string_free(text, FALSE);
}

static char *build_name(struct dwarf_names *names, Dwarf_Die *function, Dwarf_Die declaration)
{
    const char *symbol = linkage_name(function);
    if (symbol)
        return symbol_table_name(names->symbols, symbol);
    const char *name = dwarf_diename(function);
    if (!name)
        return NULL;
    g_autofree char *qualified = qualify(names, declaration, name);
    return symbol_table_name(names->symbols, qualified);
}

const char *dwarf_names_get(struct dwarf_names *names, Dwarf_Die *function)
{
    Dwarf_Die declaration = declaration_of(*function);
    const char *name = g_hash_table_lookup(names->known, declaration.addr);
    char *built = name ? NULL : build_name(names, function, declaration);
    if (built) {
        name = name_keep(names->strings, built);
        g_hash_table_insert(names->known, declaration.addr, (void *)name);
    }
    return name;
}
