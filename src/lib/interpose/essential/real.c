#include "lib/interpose/essential/wrap.h"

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
