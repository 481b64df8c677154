/* The tree of code in DWARF: a module holds units, a unit functions, and a function the calls
 * inlined into it. Each scope is indexed when an address first falls inside it. */
#pragma once

#include "tool/symbols/ranges.h"

#include <elfutils/libdw.h>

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

void scope_tree_load(struct scope_tree *tree, Dwarf *dwarf);
void scope_tree_clear(struct scope_tree *tree);

/* The range, directly inside `scope`, that holds the address; or NULL. Its value is a scope. */
const struct range *scope_find_inner(struct scope_tree *tree, struct scope *scope,
                                     uint64_t address);
