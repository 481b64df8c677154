#include "lib/runtime/host.h"

#include "lib/core/exports.h"

#include <gnu/libc-version.h>
#include <link.h>
#include <malloc.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <unistd.h>

/* ulimit -u counts all of a user's threads, so no process can tell how many are left. Below this it
 * was set to be reached. */
enum {
    ROOMY_PROCESS_LIMIT = 2048
};

extern __attribute__((weak)) char any_sanitizer[] __asm__("__sanitizer_set_report_path");

static bool calls_wrappers;
static bool is_preloaded;
static bool began_namespace;
static bool uses_libc_allocator;
static bool is_checked;
static _Atomic bool has_threads;
static _Atomic bool is_cramped;

/* The loader searches its modules in the order of their list. */
static bool module_precedes(const struct link_map *module, const char *name)
{
    for (; module != NULL; module = module->l_prev)
        if (strstr(module->l_name, name) != NULL)
            return true;
    return false;
}

void host_examine(void)
{
    began_namespace = getpid() == 1;
    const struct link_map *libc = module_of(gnu_get_libc_version());
    is_preloaded = module_precedes(libc, "libtacho-preload.so");
    calls_wrappers = is_preloaded || module_precedes(libc, "libtacho.so");
    /* Every allocator has this function, and the preload library does not wrap it. */
    uses_libc_allocator = libc != NULL && module_of((void *)malloc_usable_size) == libc;
    is_checked = any_sanitizer != NULL || module_precedes(libc, "/vgpreload_core");
    if (!__libc_single_threaded)
        host_note_thread();
}

bool host_began_namespace(void)
{
    return began_namespace;
}

bool host_calls_wrappers(void)
{
    return calls_wrappers;
}

bool host_is_preloaded(void)
{
    return is_preloaded;
}

bool host_uses_libc_allocator(void)
{
    return uses_libc_allocator;
}

bool host_is_checked(void)
{
    return is_checked;
}

void host_note_thread(void)
{
    struct rlimit limit;
    if (!atomic_exchange(&has_threads, true) && getrlimit(RLIMIT_NPROC, &limit) == 0 &&
        limit.rlim_cur < ROOMY_PROCESS_LIMIT)
        host_note_refusal();
}

void host_forget_threads(void)
{
    atomic_store(&has_threads, false);
}

bool host_has_threads(void)
{
    return atomic_load(&has_threads);
}

/* The folder has a link for each thread, and two more. A sanitizer's own threads must not count. */
void host_count_threads(void)
{
    struct stat status;
    if (!host_has_threads() && any_sanitizer == NULL && stat("/proc/self/task", &status) == 0 &&
        status.st_nlink > 3)
        host_note_thread();
}

void host_note_refusal(void)
{
    atomic_store(&is_cramped, true);
}

bool host_has_room_for_thread(void)
{
    return atomic_load(&has_threads) && !atomic_load(&is_cramped);
}
