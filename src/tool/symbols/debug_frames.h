/* Reads a module's .debug_frame, from its own file or its debug file. */
#pragma once

#include "common/unwind/debug_frame.h"
#include "tool/symbols/elf_file.h"

#include <glib.h>

/* NULL if the file has none that can be read. Accepts NULL. Free it with g_free(). */
struct debug_frame *debug_frames_read(const struct elf_file *file);

/* Adds the functions that the section covers to sealed ranges, unless the file has a symbol table,
 * which bounds them already. Accepts NULL. */
void debug_frames_add_bounds(GArray *bounds, const struct elf_file *file);
