/* Gets a module's names from a process that has it loaded, when its path no longer leads to it. */
#pragma once

#include "common/format/module.h"
#include "tool/symbols/elf_file.h"

#include <sys/types.h>

/* Makes an ELF file in memory of what the image whose header is at this address has loaded: its
 * build id, its exported symbols and its .eh_frame. Returns a descriptor, or -1. */
int loaded_image_copy(pid_t pid, uintptr_t header);

/* Whether the file was made so. Accepts NULL. */
bool loaded_image_is_copy(const struct elf_file *file);

/* The module's own file if process `module->pid` still gives a way to it; else a copy as above, if
 * a build id proves it right; else NULL. */
struct elf_file *loaded_image_open(const struct module_identity *module);
