#include "lib/interpose/essential/wrap.h"

#include <errno.h>
#include <string.h>

bool module_is_shared_by(const void *first, const void *second)
{
    struct dl_find_object module;
    return _dl_find_object((void *)first, &module) == 0 && second >= module.dlfo_map_start &&
           second < module.dlfo_map_end;
}

void *real_find(const char *name)
{
    int saved_errno = errno;
    void *next = dlsym(RTLD_NEXT, name);
    if (module_is_shared_by(tacho_runtime_hooks_.find_next, next))
        next = tacho_runtime_hooks_.find_next(name);
    /* There is no next one for a library that was loaded after libc. */
    if (next == NULL)
        next = dlsym(RTLD_DEFAULT, name);
#ifdef __x86_64__
    /* Before glibc 2.36 that gives the oldest version. Asking for the newer one at once would pass
     * over a sanitizer's wrapper, which has none. */
    bool has_two =
        strcmp(name, "pthread_cond_wait") == 0 || strcmp(name, "pthread_cond_timedwait") == 0;
    if (has_two && next == dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"))
        next = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
#endif
    errno = saved_errno;
    return next;
}
