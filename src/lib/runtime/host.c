#include "lib/runtime/host.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>

/* ulimit -u counts all of a user's threads, so no process can tell how many are left. Below this it
 * was set to be reached. */
enum {
    ROOMY_PROCESS_LIMIT = 2048
};

static bool calls_wrappers;
static _Atomic bool has_threads;
static _Atomic bool is_cramped;

/* The loader searches its modules in the order of their list. */
static bool wrappers_precede_libc(void)
{
    struct dl_find_object libc;
    if (_dl_find_object((void *)gnu_get_libc_version(), &libc) != 0)
        return false;
    for (const struct link_map *module = libc.dlfo_link_map; module; module = module->l_prev)
        if (strstr(module->l_name, "libtacho.so") || strstr(module->l_name, "libtacho-preload.so"))
            return true;
    return false;
}

void host_examine(void)
{
    calls_wrappers = wrappers_precede_libc();
    if (!__libc_single_threaded)
        host_note_thread();
}

bool host_calls_wrappers(void)
{
    return calls_wrappers;
}

void host_note_thread(void)
{
    struct rlimit limit;
    if (!atomic_exchange(&has_threads, true) && getrlimit(RLIMIT_NPROC, &limit) == 0)
        atomic_store(&is_cramped, limit.rlim_cur < ROOMY_PROCESS_LIMIT);
}

void host_forget_threads(void)
{
    atomic_store(&has_threads, false);
}

bool host_has_room_for_thread(void)
{
    return atomic_load(&has_threads) && !atomic_load(&is_cramped);
}
