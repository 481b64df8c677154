/* Looks for an interpreter among the program's modules. There must be a region. */
#pragma once

#include <link.h>

/* Among all that are loaded, as recording starts. */
void interpreters_find_at_start(void);

/* In one that cannot be unloaded meanwhile. */
void interpreters_find_in(const struct link_map *module);

/* After the loader's list has changed, among the libraries that neither of those has seen. */
void interpreters_find_unseen(void);
