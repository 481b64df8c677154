/* The names of the kernel's functions, from /proc/kallsyms. */
#pragma once

#include <stdint.h>

struct kernel_symbols;

/* It is empty if the kernel hides its addresses from the caller. */
struct kernel_symbols *kernel_symbols_load(void);
void kernel_symbols_free(struct kernel_symbols *symbols);

/* NULL if unknown. The name lasts as long as the table. */
const char *kernel_symbols_find(const struct kernel_symbols *symbols, uint64_t address);
