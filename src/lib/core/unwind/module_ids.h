/* Gives each image of this process the id that the namer chose for it. */
#pragma once

#include "lib/core/unwind/loader.h"

/* Gives a module its id: the same id for the same identity, or 0 when there is no room. Called from
 * signal handlers. */
typedef uint32_t unwind_module_namer(const struct module_identity *identity);

void module_ids_init(unwind_module_namer *namer);

/* FRAME_MODULE_NONE if the image cannot be named now. Safe in a signal handler. */
uint32_t module_ids_find(const struct elf_image *image);

/* For a library that is being loaded: the first forgets what was at its place, and the second names
 * it, so that it keeps that id whatever becomes of its file. */
void module_ids_unpin(const struct elf_image *image);
uint32_t module_ids_pin(const struct elf_image *image);

/* Names every loaded module, including those that no stack has run through.
 *
 * Does little unless the loader's list has changed since `*digest`, which starts as 0. Stops once
 * `has_room` says no. Takes no lock and never faults, but is not for signal handlers. */
void loaded_modules_name(uint64_t *digest, bool (*has_room)(void));

/* Shows a copy of the loader's entry for each library that may have come by dlopen(), once it is
 * relocated. It can be unloaded at any moment. */
void loaded_libraries_visit(void (*visit)(const struct link_map *copy));
