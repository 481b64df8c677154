/* Finds separate debug files. Whatever is returned has been checked to be of the right build. */
#pragma once

#include "tool/symbols/elf_file.h"

bool elf_has_dwarf(Elf *elf);

/* The debug file of a module, or NULL. `binary` is NULL if the module's own file is gone. */
struct elf_file *debug_file_find(struct build_id id, const struct elf_file *binary);

/* The same, but only from the usual places on this machine, so it is quick. */
struct elf_file *debug_file_find_local(struct build_id id, const struct elf_file *binary);

/* The file into which dwz moved what `owner` shares with others, or NULL. */
struct elf_file *debug_file_find_shared(struct build_id id, const char *link,
                                        const struct elf_file *owner);
