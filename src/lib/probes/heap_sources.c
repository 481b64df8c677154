#include "lib/probes/heap_sources.h"

#include "common/format/heap.h"
#include "lib/core/catalogue.h"
#include "lib/probes/heap.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#define IF_LOADED extern __attribute__((weak, visibility("default")))

IF_LOADED int mallctl(const char *name, void *old, size_t *old_bytes, void *new, size_t new_bytes);
IF_LOADED void *mallocx(size_t size_bytes, int flags);
IF_LOADED void dallocx(void *block, int flags);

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

static enum source {
    SOURCE_UNKNOWN,
    SOURCE_NONE,
    SOURCE_HOOKS,
    SOURCE_WRAPPERS,
    SOURCE_OLD_JEMALLOC,
} source;

static enum source source_find(void)
{
    bool is_hooked = mallctl != NULL && jemalloc_hook();
    if (is_hooked && malloc_is_heard())
        return SOURCE_HOOKS;
    heap_wrapper_rules.bucket_counts = heap_rules.bucket_counts;
    heap_wrapper_rules.interval_bytes = heap_rules.interval_bytes;
    if (!malloc_is_heard())
        return SOURCE_NONE;
    return mallctl != NULL && !is_hooked ? SOURCE_OLD_JEMALLOC : SOURCE_WRAPPERS;
}

/* Under the profiler's lock, while heap_rules samples. Installs the hooks at the first call,
 * leaves a notice of what cannot be observed, and returns whether the wrappers are to count. */
static bool heap_sources_connect(bool may_allocate)
{
    if (source == SOURCE_UNKNOWN && may_allocate)
        source = source_find();
    if (source == SOURCE_NONE)
        catalogue_notice("The heap figures leave out malloc. It is sampled under `tacho run` and "
                         "`tacho exec`, unless the program has a malloc of its own or preloads "
                         "one; that can call tacho_heap_alloc().");
    if (source == SOURCE_OLD_JEMALLOC)
        catalogue_notice("The heap figures leave out operator new and mallocx, for which jemalloc "
                         "5.2 or later is needed.");
    return source == SOURCE_WRAPPERS || source == SOURCE_OLD_JEMALLOC;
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
    bool uses_wrappers = counts != NULL && heap_sources_connect(may_allocate);
    if (uses_wrappers)
        heap_wrapper_rules.bucket_counts = counts;
    heap_wrapper_rules.interval_bytes = uses_wrappers ? interval_bytes : 0;
}
