/* DWARF has no links to parents, so a unit is walked once and indexed. */
#include "tool/symbols/dwarf_unit.h"

#include "tool/symbols/ranges.h"

#include <dwarf.h>

enum {
    MAX_REFERENCES = 16,
    KEPT_UNITS = 64 /* addresses come sorted, so the next is mostly in a recent unit */
};

bool die_follow(Dwarf_Die *die, unsigned reference)
{
    Dwarf_Attribute attribute;
    Dwarf_Die target;
    if (!dwarf_formref_die(dwarf_attr(die, reference, &attribute), &target))
        return false;
    *die = target;
    return true;
}

Dwarf_Die die_declaration(Dwarf_Die die)
{
    for (int i = 0; i < MAX_REFERENCES; i++)
        if (!die_follow(&die, DW_AT_abstract_origin) && !die_follow(&die, DW_AT_specification) &&
            !die_follow(&die, DW_AT_signature))
            break;
    return die;
}

const char *die_linkage_name(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    return name ? name
                : dwarf_formstring(dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
}

static const char *own_name(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, DW_AT_name, &attribute));
}

/* The tables have the bytes of entries as keys. */
struct unit_index {
    GArray *owners; /* ranges of entry offsets, whose values are the owner's bytes */
    GHashTable *overloaded;
    GHashTable *copies;
    GHashTable *lambda_numbers;
};

/* What one namespace, class or function holds, in its blocks too. */
struct members {
    GHashTable *functions; /* a name to the bytes of the first of that name; NULL if none */
    GArray *lambdas;       /* struct lambda; NULL if none */
};

struct lambda {
    void *entry;
    int line;
    int column;
};

static bool is_class(int tag)
{
    return tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

static bool is_owner(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_subprogram || is_class(tag);
}

/* A unit may declare one function twice. */
static bool are_one_function(Dwarf_Die *a, Dwarf_Die *b)
{
    const char *symbols[] = {die_linkage_name(a), die_linkage_name(b)};
    if (symbols[0] || symbols[1])
        return g_strcmp0(symbols[0], symbols[1]) == 0;
    int places[2][2] = {0};
    for (int i = 0; i < 2; i++) {
        dwarf_decl_line(i ? b : a, &places[i][0]);
        dwarf_decl_column(i ? b : a, &places[i][1]);
    }
    return places[0][0] == places[1][0] && places[0][1] == places[1][1];
}

static void note_name(struct unit_index *index, struct members *members, Dwarf_Die *function)
{
    const char *name = own_name(function);
    if (!name)
        return;
    if (!members->functions)
        members->functions = g_hash_table_new(g_str_hash, g_str_equal);
    void *first = g_hash_table_lookup(members->functions, name);
    Dwarf_Die namesake = {.addr = first, .cu = function->cu};
    if (!first) {
        g_hash_table_insert(members->functions, (char *)name, function->addr);
    } else if (!are_one_function(&namesake, function)) {
        g_hash_table_add(index->overloaded, first);
        g_hash_table_add(index->overloaded, function->addr);
    }
}

static void note_copy(struct unit_index *index, Dwarf_Die *function)
{
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    if (!dwarf_hasattr(function, DW_AT_declaration) && !die_linkage_name(function) &&
        dwarf_ranges(function, 0, &base, &start, &end) > 0 && start > 0)
        g_hash_table_insert(index->copies, die_declaration(*function).addr,
                            GSIZE_TO_POINTER(start));
}

static bool is_closure_type(Dwarf_Die *type)
{
    Dwarf_Die member;
    if (own_name(type) || dwarf_child(type, &member) != 0)
        return false;
    for (Dwarf_Off last = 0; dwarf_dieoffset(&member) > last;) {
        if (g_str_has_prefix(own_name(&member) ?: "", "operator()"))
            return true;
        last = dwarf_dieoffset(&member);
        if (dwarf_siblingof(&member, &member) != 0)
            break;
    }
    return false;
}

static void note_lambda(struct members *members, Dwarf_Die *type)
{
    struct lambda lambda = {.entry = type->addr};
    dwarf_decl_line(type, &lambda.line);
    dwarf_decl_column(type, &lambda.column);
    if (!members->lambdas)
        members->lambdas = g_array_new(false, false, sizeof lambda);
    g_array_append_val(members->lambdas, lambda);
}

static int compare_lambdas(const void *left, const void *right)
{
    const struct lambda *a = left;
    const struct lambda *b = right;
    return (a->line > b->line) - (a->line < b->line)
               ?: (a->column > b->column) - (a->column < b->column);
}

static void members_finish(struct unit_index *index, struct members *members)
{
    if (members->functions)
        g_hash_table_unref(members->functions);
    g_autoptr(GArray) lambdas = members->lambdas;
    if (!lambdas || lambdas->len == 1)
        return;
    g_array_sort(lambdas, compare_lambdas);
    for (guint i = 0; i < lambdas->len; i++)
        g_hash_table_insert(index->lambda_numbers, g_array_index(lambdas, struct lambda, i).entry,
                            GUINT_TO_POINTER(i + 1));
}

static Dwarf_Off index_owner(struct unit_index *index, Dwarf_Die *owner, int depth);

/* Returns the offset of the last entry visited. None is visited twice, whatever the file says. */
static Dwarf_Off index_members(struct unit_index *index, struct members *members, Dwarf_Die *parent,
                               int depth)
{
    Dwarf_Off last = dwarf_dieoffset(parent);
    Dwarf_Die child;
    if (depth == DWARF_MAX_DEPTH || dwarf_child(parent, &child) != 0)
        return last;
    do {
        if (dwarf_dieoffset(&child) <= last)
            break;
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_subprogram) {
            note_name(index, members, &child);
            note_copy(index, &child);
        } else if (is_class(tag) && is_closure_type(&child)) {
            note_lambda(members, &child);
        }
        if (is_owner(tag))
            last = index_owner(index, &child, depth + 1);
        else if (tag == DW_TAG_lexical_block)
            last = index_members(index, members, &child, depth + 1);
    } while (dwarf_siblingof(&child, &child) == 0);
    return last;
}

static Dwarf_Off index_owner(struct unit_index *index, Dwarf_Die *owner, int depth)
{
    struct members members = {0};
    Dwarf_Off last = index_members(index, &members, owner, depth);
    members_finish(index, &members);
    if (depth > 0)
        ranges_add(index->owners, dwarf_dieoffset(owner) + 1, last + 1, owner->addr);
    return last;
}

static bool is_c(Dwarf_Die *unit)
{
    int language = dwarf_srclang(unit);
    return language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11;
}

static struct unit_index *unit_index_new(Dwarf_Die *member)
{
    struct unit_index *index = g_new(struct unit_index, 1);
    *index = (struct unit_index){ranges_new(), g_hash_table_new(NULL, NULL),
                                 g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL)};
    Dwarf_Die unit;
    if (dwarf_diecu(member, &unit, NULL, NULL) && !is_c(&unit))
        index_owner(index, &unit, 0);
    ranges_seal(index->owners);
    return index;
}

static void unit_index_free(void *pointer)
{
    struct unit_index *index = pointer;
    g_array_unref(index->owners);
    g_hash_table_unref(index->overloaded);
    g_hash_table_unref(index->copies);
    g_hash_table_unref(index->lambda_numbers);
    g_free(index);
}

struct dwarf_units {
    GHashTable *indexes; /* by unit */
};

struct dwarf_units *dwarf_units_new(void)
{
    struct dwarf_units *units = g_new(struct dwarf_units, 1);
    units->indexes = g_hash_table_new_full(NULL, NULL, NULL, unit_index_free);
    return units;
}

void dwarf_units_free(struct dwarf_units *units)
{
    g_hash_table_unref(units->indexes);
    g_free(units);
}

static const struct unit_index *index_of(struct dwarf_units *units, Dwarf_Die *die)
{
    struct unit_index *index = g_hash_table_lookup(units->indexes, die->cu);
    if (!index) {
        if (g_hash_table_size(units->indexes) == KEPT_UNITS)
            g_hash_table_remove_all(units->indexes);
        index = unit_index_new(die);
        g_hash_table_insert(units->indexes, die->cu, index);
    }
    return index;
}

bool dwarf_units_move_to_owner(struct dwarf_units *units, Dwarf_Die *die)
{
    const struct range *owner = ranges_find(index_of(units, die)->owners, dwarf_dieoffset(die));
    return owner && dwarf_die_addr_die(dwarf_cu_getdwarf(die->cu), owner->value, die);
}

bool dwarf_units_is_overloaded(struct dwarf_units *units, Dwarf_Die *declaration)
{
    return g_hash_table_contains(index_of(units, declaration)->overloaded, declaration->addr);
}

uint64_t dwarf_units_find_copy(struct dwarf_units *units, Dwarf_Die *declaration)
{
    return GPOINTER_TO_SIZE(
        g_hash_table_lookup(index_of(units, declaration)->copies, declaration->addr));
}

unsigned dwarf_units_lambda_number(struct dwarf_units *units, Dwarf_Die *closure_type)
{
    return GPOINTER_TO_UINT(
        g_hash_table_lookup(index_of(units, closure_type)->lambda_numbers, closure_type->addr));
}
