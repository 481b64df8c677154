#include "lib/core/valgrind.h"
#include "lib/interpose/essential/wrap.h"

/* Threads share what REAL() remembers, and the rest of this library's variables, by atomics. */
__attribute__((constructor)) static void real_start(void)
{
    struct dl_find_object own;
    if (valgrind_is_running() && _dl_find_object(real_start, &own) == 0)
        valgrind_ignore_races(own.dlfo_map_start,
                              (uintptr_t)own.dlfo_map_end - (uintptr_t)own.dlfo_map_start);
}

bool module_is_shared_by(const void *first, const void *second)
{
    struct dl_find_object module;
    return _dl_find_object((void *)first, &module) == 0 && second >= module.dlfo_map_start &&
           second < module.dlfo_map_end;
}

void *real_find(const char *name)
{
    return tacho_runtime_hooks_.find_next(real_find, name);
}
