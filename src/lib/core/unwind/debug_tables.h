/* The .debug_frame sections of this process's images. One is read when a walk first meets code in
 * its image that .eh_frame does not cover, and is kept for good.
 */
#pragma once

#include "common/unwind/debug_frame.h"
#include "common/unwind/elf_image.h"

/* Is told of an image whose section cannot be used; `reason` is a clause. Called from signal
 * handlers. */
typedef void debug_table_reporter(const char *path, const char *reason);

/* Not for a signal handler. Until it is called, no file is looked at. */
void debug_tables_init(debug_table_reporter *reporter);

/* NULL if the image has none, or if `pc` gives no cause to look. Safe in a signal handler. */
const struct debug_frame *debug_tables_find(const struct elf_image *image, uintptr_t pc);

/* For a library that is being loaded, whose file may be about to go: reads the section now. */
void debug_tables_prefetch(const struct elf_image *image);
