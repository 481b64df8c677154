/* Gives each loaded image the id that the namer chose for it. */
#pragma once

#include "unwind/image.h"
#include "unwind/unwind.h"

void module_ids_init(unwind_module_namer *namer);

/* FRAME_MODULE_NONE if the image cannot be named now. Safe in a signal handler. */
uint32_t module_ids_find(const struct image *image);
