/* Shortens the C++ and Rust names in a text so that the function's own name stays in sight. */
#pragma once

#include <stddef.h>

/* Folds long template arguments: "std::map<…>::find". If the text is still wider than `columns`,
 * parameters and then qualifiers go too: "…::find(…)". It may remain wider. Free it with g_free().
 */
char *names_shorten(const char *text, size_t columns);

/* The length of a function's name without the parameter list that an overload ends in. */
size_t name_length_before_parameters(const char *name);

/* The name without template arguments and parameters, which overloads and instances share. Free it
 * with g_free(). */
char *name_stem(const char *name);
