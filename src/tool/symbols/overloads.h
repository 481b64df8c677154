/* Tells from a module's symbols which of its C++ functions share a name. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct overloads;

/* `functions` are ranges whose values are symbols. They must outlive the result. */
struct overloads *overloads_new(const GArray *functions);
void overloads_free(struct overloads *overloads);

/* Whether the module has a function of the same name as `symbol`, with other parameters. */
bool overloads_exist(struct overloads *overloads, const char *symbol);
