/* What a DWARF entry does not say about its place in its unit: whose member it is, and what else
 * is there. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

/* Entries nested deeper than this are ignored, so that a damaged file cannot exhaust the stack. */
enum {
    DWARF_MAX_DEPTH = 256
};

/* Replaces `die` by the entry that one of its attributes refers to, if it has that attribute. */
bool die_follow(Dwarf_Die *die, unsigned reference);

/* The entry that first declared what `die` defines or is an instance of; or else `die`. */
Dwarf_Die die_declaration(Dwarf_Die die);

/* NULL if it has none. */
const char *die_linkage_name(Dwarf_Die *die);

/* Indexes of the units that were last asked about. */
struct dwarf_units;

struct dwarf_units *dwarf_units_new(void);
void dwarf_units_free(struct dwarf_units *units);

/* Replaces `die` by the namespace, class or function around it, if there is one. */
bool dwarf_units_move_to_owner(struct dwarf_units *units, Dwarf_Die *die);

/* Whether a function's owner declares another of its name. */
bool dwarf_units_is_overloaded(struct dwarf_units *units, Dwarf_Die *declaration);

/* Where the unit has a copy of a function without a linkage name that is not inlined; or 0. */
uint64_t dwarf_units_find_copy(struct dwarf_units *units, Dwarf_Die *declaration);

/* Counts an owner's lambdas from 1 in the order of the source. 0 for its only one. */
unsigned dwarf_units_lambda_number(struct dwarf_units *units, Dwarf_Die *closure_type);
