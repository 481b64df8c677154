/* Recognises the code that the toolchain adds to every module without unwind data of any kind: the
 * PLT, _init, _fini, and the helpers of crtbegin.o. Safe in a signal handler.
 */
#pragma once

#include "common/unwind/elf_image.h"

bool glue_holds(const struct elf_image *image, uintptr_t pc);

/* Whether .eh_frame covers anything but the PLT. The image must be read in place. */
bool image_has_eh_frame(const struct elf_image *image);
