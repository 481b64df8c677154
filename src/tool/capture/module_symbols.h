/* Looks up a name that a module's file defines. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Its ELF address, or 0. A program need not export what is linked into it, so with `is_program` its
 * symbol table counts too. The file is not trusted. */
uint64_t module_symbol_find(int fd, bool is_program, const char *name);
