/* Gives each loaded image the id that the namer chose for it. */
#pragma once

#include "common/unwind/image.h"
#include "common/unwind/unwind.h"

void module_ids_init(unwind_module_namer *namer);

/* FRAME_MODULE_NONE if the image cannot be named now. Safe in a signal handler. */
uint32_t module_ids_find(const struct elf_image *image);
