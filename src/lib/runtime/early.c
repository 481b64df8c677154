#include "lib/runtime/early.h"

#include "lib/probes/heap_sources.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma weak tacho_next_malloc_

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration. */
#define WEAK(name, symbol) extern __attribute__((weak)) char name[] __asm__(symbol)
WEAK(any_sanitizer, "__sanitizer_set_report_path");
WEAK(jemalloc, "mallctl");
WEAK(mimalloc, "mi_malloc");
WEAK(tcmalloc, "tc_malloc");

/* Such a program has asked to run before any library does. */
static bool program_has_preinit(void)
{
    for (const ElfW(Dyn) *entry = _r_debug.r_map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_PREINIT_ARRAYSZ && entry->d_un.d_val != 0)
            return true;
    return false;
}

static const struct link_map *module_of(void *address)
{
    struct dl_find_object found;
    return _dl_find_object(address, &found) == 0 ? found.dlfo_link_map : NULL;
}

/* These set themselves up on first use. Any other may depend on its constructor. */
static bool allocator_is_ready(void)
{
    const struct link_map *module =
        module_of(tacho_next_malloc_ != NULL ? tacho_next_malloc_() : (void *)malloc);
    return module == module_of(gnu_get_libc_version) || module == module_of(jemalloc) ||
           module == module_of(mimalloc) || module == module_of(tcmalloc);
}

bool early_start_prepare(char **argv, char **environment)
{
    /* With `environ` set, this is a dlopen(). */
    if (any_sanitizer != NULL || environ != NULL || argv[0] == NULL || program_has_preinit() ||
        !allocator_is_ready())
        return false;
    environ = environment;
    program_invocation_name = argv[0];
    program_invocation_short_name = basename(argv[0]);
    return true;
}
