/* A linkage name says everything but the number of a Rust closure. gcc gives none to static
 * functions, lambdas and members of local classes. They take the name of their symbol if they have
 * one, or else one that is put together from the entries around their declarations. */
#include "tool/symbols/dwarf_names.h"

#include <dwarf.h>
#include <string.h>

#include "tool/symbols/names.h"
#include "tool/symbols/ranges.h"

enum {
    MAX_QUALIFIERS = 32,
    MAX_PARAMETERS = 64,
    MAX_NESTING = 8 /* of functions in functions, and of a type's modifiers */
};

struct dwarf_names {
    const struct symbol_table *symbols;
    GStringChunk *strings;
    struct dwarf_units *units;
    GHashTable *known; /* a declaration's bytes to its name */
    /* A name to the signature of the function that goes by it alone, or to "" if none does. Units
     * see different overloads, and this makes them agree. */
    GHashTable *bearers;
};

struct dwarf_names *dwarf_names_new(const struct symbol_table *symbols, GStringChunk *strings)
{
    struct dwarf_names *names = g_new(struct dwarf_names, 1);
    *names = (struct dwarf_names){symbols, strings, dwarf_units_new(), g_hash_table_new(NULL, NULL),
                                  g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return names;
}

void dwarf_names_free(struct dwarf_names *names)
{
    g_hash_table_unref(names->bearers);
    g_hash_table_unref(names->known);
    dwarf_units_free(names->units);
    g_free(names);
}

void dwarf_names_forget_entries(struct dwarf_names *names)
{
    g_hash_table_remove_all(names->known);
    dwarf_units_free(names->units);
    names->units = dwarf_units_new();
}

static const char *name_get(struct dwarf_names *names, Dwarf_Die *function, int nesting);

static void prepend_owner(struct dwarf_names *names, GString *text, Dwarf_Die *owner)
{
    const char *name = dwarf_diename(owner);
    g_autofree char *numbered = NULL;
    if (!name && dwarf_tag(owner) == DW_TAG_namespace) {
        name = "(anonymous namespace)";
    } else if (!name && !g_str_has_prefix(text->str, "operator()")) {
        name = "{unnamed type}";
    } else if (!name) {
        unsigned number = dwarf_units_lambda_number(names->units, owner);
        numbered = number ? g_strdup_printf("{lambda#%u}", number) : NULL;
        name = numbered ?: "{lambda}";
    }
    g_string_prepend(g_string_prepend(text, "::"), name);
}

static GString *qualify(struct dwarf_names *names, Dwarf_Die die, int nesting)
{
    GString *text = g_string_new(dwarf_diename(&die));
    for (int i = 0; i < MAX_QUALIFIERS && dwarf_units_move_to_owner(names->units, &die); i++) {
        if (dwarf_tag(&die) == DW_TAG_subprogram && nesting < MAX_NESTING)
            return g_string_prepend(g_string_prepend(text, "::"),
                                    name_get(names, &die, nesting + 1) ?: "");
        die = die_declaration(die);
        prepend_owner(names, text, &die);
    }
    return text;
}

/* The type of `die`, spelled as a demangler does but for its typedefs. */
static void append_type(struct dwarf_names *names, GString *text, Dwarf_Die die, int nesting)
{
    static const char *const MODIFIERS[] = {[DW_TAG_pointer_type] = "*",
                                            [DW_TAG_reference_type] = "&",
                                            [DW_TAG_rvalue_reference_type] = "&&",
                                            [DW_TAG_const_type] = " const",
                                            [DW_TAG_volatile_type] = " volatile",
                                            [DW_TAG_restrict_type] = "",
                                            [DW_TAG_array_type] = "[]",
                                            [DW_TAG_subroutine_type] = "(…)"};
    if (nesting == MAX_NESTING || !die_follow(&die, DW_AT_type)) {
        g_string_append(text, nesting == MAX_NESTING ? "…" : "void");
        return;
    }
    die = die_declaration(die);
    size_t tag = (size_t)dwarf_tag(&die);
    if (tag < G_N_ELEMENTS(MODIFIERS) && MODIFIERS[tag]) {
        append_type(names, text, die, nesting + 1);
        g_string_append(text, MODIFIERS[tag]);
    } else {
        g_autoptr(GString) name = qualify(names, die, MAX_NESTING);
        g_string_append(text, dwarf_diename(&die) ? name->str : "{unnamed type}");
    }
}

static void append_parameters(struct dwarf_names *names, GString *text, Dwarf_Die *function)
{
    const char *separator = "";
    bool is_const = false;
    Dwarf_Die child;
    g_string_append_c(text, '(');
    int missing = dwarf_child(function, &child);
    for (int i = 0; !missing && i < MAX_PARAMETERS;
         i++, missing = dwarf_siblingof(&child, &child)) {
        if (dwarf_tag(&child) != DW_TAG_formal_parameter)
            continue;
        g_autoptr(GString) type = g_string_new(NULL);
        append_type(names, type, child, 0);
        if (dwarf_hasattr(&child, DW_AT_artificial)) {
            is_const |= g_str_has_suffix(type->str, " const*") ||
                        g_str_has_suffix(type->str, " const* const");
        } else {
            g_string_append_printf(text, "%s%s", separator, type->str);
            separator = ", ";
        }
    }
    g_string_append(text, is_const ? ") const" : ")");
}

/* rustc calls each closure of a function "{{closure}}". Its entries have their numbers. */
static char *number_closures(struct dwarf_names *names, Dwarf_Die die, const char *name)
{
    GString *text = g_string_new(name);
    const char *closure = g_strrstr(name, RUST_CLOSURE);
    for (int i = 0; closure && i < MAX_QUALIFIERS; i++) {
        const char *own = dwarf_diename(&die) ?: "";
        const char *number = strchr(own, '#');
        if (own[0] == '{' && number && !g_str_has_prefix(own, "{impl#")) {
            if (number[1] != '0')
                g_string_insert_len(text, closure - name + (gssize)strlen(RUST_CLOSURE), number,
                                    1 + (gssize)strspn(number + 1, "0123456789"));
            closure = g_strrstr_len(name, closure - name, RUST_CLOSURE);
        }
        if (!dwarf_units_move_to_owner(names->units, &die))
            break;
    }
    return g_string_free(text, false);
}

/* NULL if it cannot be demangled, and the declaration has a name. */
static char *name_by_linkage(struct dwarf_names *names, Dwarf_Die *declaration, const char *symbol)
{
    g_autofree char *name = symbol_table_name(names->symbols, symbol);
    if (name_is_mangled(name) && dwarf_diename(declaration))
        return NULL;
    if (strstr(name, RUST_CLOSURE))
        return number_closures(names, *declaration, name);
    g_autofree char *signature = name_with_parameters(symbol);
    if (!name_refines(signature, name))
        return g_steal_pointer(&name);
    const char *bearer = g_hash_table_lookup(names->bearers, name);
    if (!bearer) {
        bearer = dwarf_units_is_overloaded(names->units, declaration) ? "" : signature;
        g_hash_table_insert(names->bearers, g_strdup(name), g_strdup(bearer));
    }
    return g_strdup(g_str_equal(bearer, signature) ? name : signature);
}

/* The linker may have merged the copy with another function that has the same code. */
static const char *symbol_of_copy(struct dwarf_names *names, Dwarf_Die *declaration)
{
    uint64_t address = dwarf_units_find_copy(names->units, declaration);
    const struct range *symbol = address ? ranges_find(names->symbols->functions, address) : NULL;
    if (!symbol || !g_str_has_prefix(symbol->value, "_Z"))
        return NULL;
    const char *own = dwarf_diename(declaration);
    g_autofree char *bare = g_strndup(own, strcspn(own, "<"));
    g_autofree char *name = name_from_symbol(symbol->value);
    return !name_is_mangled(name) && strstr(name, bare) ? symbol->value : NULL;
}

static char *name_build(struct dwarf_names *names, Dwarf_Die *function, Dwarf_Die declaration,
                        int nesting)
{
    const char *symbol = die_linkage_name(function);
    char *linked = symbol ? name_by_linkage(names, &declaration, symbol) : NULL;
    if (linked || !dwarf_diename(&declaration))
        return linked;
    bool is_overloaded = dwarf_units_is_overloaded(names->units, &declaration);
    symbol = symbol_of_copy(names, &declaration);
    if (symbol)
        return is_overloaded ? name_with_parameters(symbol)
                             : symbol_table_name(names->symbols, symbol);
    g_autoptr(GString) text = qualify(names, declaration, nesting);
    if (is_overloaded)
        append_parameters(names, text, &declaration);
    return symbol_table_name(names->symbols, text->str);
}

static const char *name_get(struct dwarf_names *names, Dwarf_Die *function, int nesting)
{
    Dwarf_Die declaration = die_declaration(*function);
    const char *name = g_hash_table_lookup(names->known, declaration.addr);
    char *built = name ? NULL : name_build(names, function, declaration, nesting);
    if (built) {
        name = name_keep(names->strings, built);
        g_hash_table_insert(names->known, declaration.addr, (void *)name);
    }
    return name;
}

const char *dwarf_names_get(struct dwarf_names *names, Dwarf_Die *function)
{
    return name_get(names, function, 0);
}
