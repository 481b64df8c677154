/* Finds what the loaded modules export, as dlsym() would. That takes the loader's lock, clears the
 * program's dlerror(), may allocate, and needs a few KiB of stack; this does none of it.
 *
 * Of a name with several versions it finds the default one.
 */
#pragma once

#include <link.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* What an entry of the dynamic section points to. The loader relocates it in place, unless the
 * section is read-only. */
static inline const void *dynamic_address(const struct link_map *module, const ElfW(Dyn) * entry)
{
    ElfW(Addr) value = entry->d_un.d_ptr;
    return (void *)(value < module->l_addr ? value + module->l_addr : value);
}

static inline uint32_t export_gnu_hash(const char *name)
{
    uint32_t hash = 5381;
    for (const char *at = name; *at != '\0'; at++)
        hash = hash * 33 + (uint8_t)*at;
    return hash;
}

/* NULL if no module holds the address. */
const struct link_map *module_of(const void *address);

/* The next definition after the module that holds `address`, up to libc's, or NULL. It passes over
 * this copy of Tacho. Safe in a signal handler, after vfork, and before any constructor. */
void *export_find_next(const void *address, const char *name);

/* NULL if this module does not define the name. */
const ElfW(Sym) * export_find_symbol(const struct link_map *module, const char *name);
void *export_find_in(const struct link_map *module, const char *name);

/* The first module that defines the name, or NULL. Only for a constructor, during which no module
 * is unloaded. */
const struct link_map *export_find_module(const char *name);

#pragma GCC visibility pop
