/* Recognises the code that the toolchain adds to every module, often with no unwind data: the
 * PLT, _init, _fini, and the helpers of crtbegin.o. Safe in a signal handler.
 */
#pragma once

#include "common/unwind/elf_image.h"

bool glue_holds(const struct elf_image *image, uintptr_t pc);

/* Whether .eh_frame covers any other code. The image must be read in place. */
bool image_has_eh_frame(const struct elf_image *image);
