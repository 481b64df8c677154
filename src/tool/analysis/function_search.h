/* Finds the sampled functions that a user means by a name.
 *
 * The first of these that any function fits counts: its name; that but for case and a C++ parameter
 * list; the name as a terminal shows it, with "…"; the name without its template arguments, and
 * then without its first qualifiers too; any part of the name. An error lists candidates.
 */
#pragma once

#include "tool/analysis/call_tree.h"

/* The full name, if only one fits. */
const char *functions_find_name(const struct call_tree *tree, const char *typed, GError **error);

/* An array of struct function, heaviest first, if all that fit are overloads or instances of one.
 * If they are not, the user's own go before those of libraries. */
GPtrArray *functions_find_family(const struct call_tree *tree, const char *typed, GError **error);
