/* The folders and files in which the user keeps debug files: those of --symbols, then those of
 * TACHO_DEBUG_PATH. They are searched once, when first needed, and files are known by build id. */
#pragma once

#include "tool/symbols/elf_file.h"

#include <glib.h>

/* For the whole process. Call it before any search. */
void debug_path_add(const char *path);

/* Absolute paths; the caller frees them. */
GStrv debug_path_list(void);

/* The first file of that build that has `section`, with its contents; or NULL. */
struct elf_file *debug_path_find(struct build_id id, const char *section);

/* The path of a file that is named as if it were the module's, but is of another build; or NULL. */
const char *debug_path_find_impostor(const struct module_identity *module);

/* Whether the search stopped at one of its limits, of entries and of time. */
bool debug_path_is_cut(void);
