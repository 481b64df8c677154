#include "lib/probes/heap_sources.h"

#include "common/format/heap.h"
#include "lib/core/catalogue.h"
#include "lib/core/exports.h"
#include "lib/core/rebind.h"
#include "lib/core/valgrind.h"
#include "lib/probes/heap.h"
#include "lib/probes/heap_entries.h"
#include "lib/probes/heap_mappings.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#define IF_LOADED extern __attribute__((weak, visibility("default")))

IF_LOADED int mallctl(const char *name, void *old, size_t *old_bytes, void *new, size_t new_bytes);
IF_LOADED void *mallocx(size_t size_bytes, int flags);
IF_LOADED void dallocx(void *block, int flags);

/* Only a library that came with the program can have given these an address. */
IF_LOADED char mimalloc[] __asm__("mi_version");
IF_LOADED char tcmalloc[] __asm__("tc_version");
IF_LOADED char tbbmalloc[] __asm__("scalable_allocation_mode");
IF_LOADED char tbbmalloc_proxy[] __asm__("__TBB_malloc_proxy");
IF_LOADED char any_sanitizer[] __asm__("__sanitizer_set_report_path");
#pragma weak tacho_next_malloc_

/* What "experimental.hooks.install" takes since jemalloc 5.2, and its numbers for calls. */
struct jemalloc_hooks {
    void (*allocated)(void *extra, int call, void *block, uintptr_t result, uintptr_t *arguments);
    void (*freed)(void *extra, int call, void *block, uintptr_t *arguments);
    void (*resized)(void *extra, int call, void *block, size_t old_bytes, size_t new_bytes,
                    uintptr_t result, uintptr_t *arguments);
    void *extra;
};

enum {
    JEMALLOC_POSIX_MEMALIGN = 1,
    JEMALLOC_ALIGNED_ALLOC = 2,
    JEMALLOC_CALLOC = 3,
    JEMALLOC_MEMALIGN = 4,
    JEMALLOC_RESIZE_XALLOCX = 2,
};

/* The calls after mallocx reallocate. Its number differs between versions, so it is learnt. */
static _Atomic int mallocx_call = 6;
static _Atomic bool is_own_library;

static THREAD_LOCAL bool is_learning;

static size_t size_asked(int call, const uintptr_t *arguments)
{
    if (call == JEMALLOC_POSIX_MEMALIGN)
        return arguments[2];
    if (call == JEMALLOC_CALLOC)
        return arguments[0] * arguments[1];
    bool is_second = call == JEMALLOC_ALIGNED_ALLOC || call == JEMALLOC_MEMALIGN ||
                     call > atomic_load_explicit(&mallocx_call, memory_order_relaxed);
    return arguments[is_second];
}

static inline __attribute__((always_inline)) void block_count(const void *block, size_t size_bytes)
{
    if (!heap_passes(&heap_rules, size_bytes))
        heap_allocated(&(struct heap_allocation){HEAP_MALLOC, block, size_bytes,
                                                 (uintptr_t)__builtin_dwarf_cfa(), is_own_library});
}

/* NOLINTBEGIN(readability-non-const-parameter): the types are jemalloc's. */

static void on_allocated(void *extra, int call, void *block, uintptr_t result, uintptr_t *arguments)
{
    (void)extra;
    if (UNLIKELY(is_learning))
        mallocx_call = call;
    /* After a failure, this one's block is whatever the caller's pointer held before. */
    bool has_failed = call == JEMALLOC_POSIX_MEMALIGN && result != 0;
    block_count(has_failed ? NULL : block, size_asked(call, arguments));
}

static void on_freed(void *extra, int call, void *block, uintptr_t *arguments)
{
    (void)extra, (void)call, (void)arguments;
    if (heap_may_be_sampled(&heap_rules, block))
        heap_freed(HEAP_MALLOC, block);
}

static void on_resized(void *extra, int call, void *block, size_t old_bytes, size_t new_bytes,
                       uintptr_t result, uintptr_t *arguments)
{
    (void)extra, (void)result;
    if (call == JEMALLOC_RESIZE_XALLOCX && new_bytes == old_bytes)
        return;
    heap_freed(HEAP_MALLOC, block);
    block_count(block, call == JEMALLOC_RESIZE_XALLOCX ? new_bytes : arguments[1]);
}

/* NOLINTEND(readability-non-const-parameter) */

static bool jemalloc_hook(void)
{
    struct dl_find_object found;
    is_own_library = _dl_find_object((void *)mallctl, &found) == 0 &&
                     strstr(found.dlfo_link_map->l_name, "jemalloc") != NULL;

    struct jemalloc_hooks hooks = {on_allocated, on_freed, on_resized, NULL};
    void *handle;
    size_t handle_bytes = sizeof handle;
    if (mallocx == NULL || dallocx == NULL ||
        mallctl("experimental.hooks.install", &handle, &handle_bytes, &hooks, sizeof hooks) != 0)
        return false;
    is_learning = true;
    void *block = mallocx(1, 0);
    is_learning = false;
    if (block != NULL)
        dallocx(block, 0);
    return true;
}

/* Whether a call of malloc counts down, under the rules in force. */
static bool malloc_is_heard(void)
{
    uint64_t left_bytes = tacho_heap_left_;
    volatile uint64_t *left = &tacho_heap_left_;
    *left = UINT64_MAX;
    void *volatile block = malloc(1);
    bool is_heard = *left != UINT64_MAX;
    *left = left_bytes;
    free(block);
    return is_heard;
}

enum gap {
    GAP_MALLOC = 1 << 0,
    GAP_OLD_JEMALLOC = 1 << 1,
    GAP_UNKNOWN_MALLOC = 1 << 2,
    GAP_CHECKED = 1 << 3,
    GAP_REFUSED = 1 << 4,
    GAP_SHARED_MAPPINGS = 1 << 5,
};

static _Atomic bool is_connected;
static bool uses_hooks;
static unsigned gaps;

static void gaps_tell(void)
{
    if (gaps & GAP_MALLOC)
        catalogue_notice("The heap figures leave out malloc. It and mmap are sampled only under "
                         "`tacho run` and `tacho exec`, and malloc not if the program has its own "
                         "or preloads one that Tacho does not know; that can call "
                         "tacho_heap_alloc().");
    if (gaps & GAP_OLD_JEMALLOC)
        catalogue_notice("The heap figures leave out operator new and mallocx, for which jemalloc "
                         "5.2 or later is needed.");
    if (gaps & GAP_UNKNOWN_MALLOC)
        catalogue_notice("malloc comes from a library that Tacho does not know. The heap figures "
                         "miss allocations and frees that bypass it, such as that library's own "
                         "operator new and delete, and those of plugins with RTLD_DEEPBIND.");
    if (gaps & GAP_CHECKED)
        catalogue_notice("Under a sanitizer or valgrind, the heap figures leave out mmap, and "
                         "operator new if that has been replaced.");
    if (gaps & GAP_REFUSED)
        catalogue_notice("The heap figures may miss mmap, and allocations and frees that bypass "
                         "malloc, because some references to them could not be changed. That "
                         "needs mprotect, and no library to be loading at that moment.");
    if (gaps & GAP_SHARED_MAPPINGS)
        catalogue_notice("The heap figures leave out mmap by the module that jemalloc is linked "
                         "into, since that cannot be told from what jemalloc maps for malloc.");
}

/* A module that only embeds an allocator calls it directly, where no handler can see it. */
static const struct link_map *allocator_library(const void *marker)
{
    const struct link_map *module = marker != NULL ? module_of(marker) : NULL;
    return module != NULL && strstr(basename(module->l_name), "malloc") != NULL ? module : NULL;
}

/* Lists end with NULL, and hold no module twice. */
static const struct link_map **list_place(const struct link_map **list,
                                          const struct link_map *module)
{
    while (*list != NULL && *list != module)
        list++;
    return list;
}

static void list_add(const struct link_map **list, const struct link_map *module)
{
    *list_place(list, module) = module;
}

/* Returns false if the wrappers' malloc is not an allocator's that Tacho knows. It may then pass
 * calls on to one, which would count them again. */
static bool allocators_rebind(const struct link_map **allocators, const struct link_map *libc,
                              const struct link_map *next)
{
    list_add(allocators, allocator_library(mimalloc));
    list_add(allocators, allocator_library(tcmalloc));
    list_add(allocators, allocator_library(tbbmalloc));
    list_add(allocators, allocator_library(tbbmalloc_proxy));
    if (next != libc && *list_place(allocators, next) == NULL &&
        (mallctl == NULL || next != module_of(mallctl))) {
        allocators[0] = NULL;
        return false;
    }
    heap_entries_rebind_standard(libc);
    for (; *allocators != NULL; allocators++) {
        heap_entries_rebind_standard(*allocators);
        heap_entries_rebind_own(*allocators);
    }
    return true;
}

static void rebind_all(bool is_hooked)
{
    const struct link_map *libc = module_of(gnu_get_libc_version());
    const struct link_map *next = module_of(tacho_next_malloc_());
    const struct link_map *allocators[HEAP_MAX_ALLOCATORS + 1] = {0};
    if (!allocators_rebind(allocators, libc, next))
        gaps |= GAP_UNKNOWN_MALLOC;
    heap_entries_watch_namespaces(libc);

    const struct link_map *counted[HEAP_MAX_ALLOCATORS + 1] = {0};
    for (size_t i = 0; allocators[i] != NULL; i++)
        list_add(counted, allocators[i]);
    list_add(counted, next != libc ? next : NULL);
    list_add(counted, is_hooked ? module_of(mallctl) : NULL);
    if (is_hooked && !is_own_library)
        gaps |= GAP_SHARED_MAPPINGS;
    heap_mappings_rebind(libc, counted);
    if (!rebind_finish(allocators, module_of(tacho_next_malloc_)))
        gaps |= GAP_REFUSED;
}

static void wrappers_follow_rules(void)
{
    if (!uses_hooks)
        heap_wrapper_rules.bucket_counts = heap_rules.bucket_counts;
    heap_wrapper_rules.interval_bytes = uses_hooks ? 0 : heap_rules.interval_bytes;
}

/* Under the profiler's lock, while heap_rules samples. */
static void sources_connect(void)
{
    is_connected = true;
    heap_wrapper_rules.interval_bytes = 0;
    bool is_hooked = mallctl != NULL && jemalloc_hook();
    uses_hooks = is_hooked && malloc_is_heard();
    wrappers_follow_rules();
    if (any_sanitizer != NULL || valgrind_is_running())
        gaps |= GAP_CHECKED;
    else if (tacho_next_malloc_ != NULL)
        rebind_all(is_hooked);
    /* Tacho's own calls are never rebound, so they are not heard if malloc comes before it. */
    if (!rebind_covers(malloc) && !malloc_is_heard())
        gaps = GAP_MALLOC;
    else if (mallctl != NULL && !is_hooked)
        gaps |= GAP_OLD_JEMALLOC;
}

bool heap_awaits_allocation(void)
{
    return heap_rules.interval_bytes != 0 && !is_connected;
}

void heap_connect_late(bool may_allocate)
{
    if (may_allocate) {
        sources_connect();
        gaps_tell();
        return;
    }
    catalogue_notice("heap=on came while the program was busy. Until its next safe moment, such as "
                     "a sleep, the heap figures miss mmap, and allocations and frees that bypass "
                     "malloc.");
}

void heap_configure(const struct settings *settings, bool is_recording, bool may_allocate)
{
    const _Atomic uint8_t *counts = is_recording && settings->heap ? heap_tables_open() : NULL;
    uint64_t interval_bytes = counts != NULL ? settings->heap_interval_bytes : 0;
    if (is_recording && settings->heap && counts == NULL)
        catalogue_notice("The heap is not sampled: there was no memory for its tables.");

    /* Frees are tracked even while paused, or a block that goes during a pause would seem to leak.
     */
    if (counts != NULL)
        heap_rules.bucket_counts = counts;
    heap_rules.interval_bytes = interval_bytes;
    if (may_allocate && heap_awaits_allocation())
        sources_connect();
    wrappers_follow_rules();
    if (counts != NULL)
        gaps_tell();
}
