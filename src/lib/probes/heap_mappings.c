/* The table changes after the kernel's, and no lock spans both. So once a thread has unmapped a
 * range, another may map and enter it first. Hence the stamps: a range gets one after its call has
 * returned, and a call removes only the ranges that are older than its start.
 */
#include "lib/probes/heap_mappings.h"

#include "common/format/heap.h"
#include "lib/core/catalogue.h"
#include "lib/core/exports.h"
#include "lib/core/lock.h"
#include "lib/core/own_stack.h"
#include "lib/core/rebind.h"
#include "lib/core/registry.h"
#include "lib/probes/heap_ranges.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

static const struct link_map *allocators[HEAP_MAX_ALLOCATORS];
static _Atomic uint64_t last_stamp;

struct call {
    uintptr_t caller;
    uintptr_t caller_sp;
    uint64_t stamp;
    struct address_range gone; /* what the call has unmapped */
    struct address_range made; /* what it has mapped or changed */
    bool is_anonymous;
    bool is_reserved;
};

#define CALL_HERE                                                                            \
    ((struct call){(uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa(), \
                   .stamp = ++last_stamp})

static struct address_range pages_of(uintptr_t start, size_t size_bytes)
{
    return (struct address_range){start, start + roundup(size_bytes, (size_t)getpagesize())};
}

static bool grants_nothing(uintptr_t protection)
{
    return (protection & (PROT_READ | PROT_WRITE | PROT_EXEC)) == 0;
}

static void room_notice(void)
{
    _Static_assert(HEAP_MAX_RANGES == 131072, "the notice states the limit");
    catalogue_notice("The figures of mmap are too low, because a process keeps track of at most "
                     "131,072 mappings at once.");
}

/* Returns the pages that it removed from one range, which are none if no range matches. */
static struct address_range range_cut(const struct heap_range_query *query)
{
    struct heap_range_cut cut;
    if (!heap_ranges_cut(query, &cut))
        return (struct address_range){0};
    if (cut.lacked_room)
        room_notice();
    if (cut.whole.sample.id != 0)
        heap_sample_close(HEAP_MMAP, &cut.whole.sample,
                          (struct heap_sample[]){cut.rests[0].sample, cut.rests[1].sample},
                          cut.rest_count);
    return (struct address_range){MAX(cut.whole.start, query->start),
                                  MIN(cut.whole.end, query->end)};
}

static void pages_forget(struct address_range pages, uint64_t before_stamp)
{
    struct heap_range_query query = {pages.start, pages.end, .before_stamp = before_stamp};
    while (range_cut(&query).end != 0)
        ;
}

static void pages_enter(struct address_range pages, const struct call *call)
{
    struct heap_range range = {pages.start, pages.end, ++last_stamp,
                               .is_reserved = call->is_reserved};
    if (!call->is_reserved)
        heap_sample_open(&(struct heap_allocation){HEAP_MMAP, (void *)pages.start,
                                                   pages.end - pages.start, call->caller_sp, false},
                         &range.sample);
    enum heap_range_outcome outcome = heap_ranges_add(&range);
    if (outcome == HEAP_RANGE_NO_ROOM)
        room_notice();
    if (outcome != HEAP_RANGE_ADDED && range.sample.id != 0)
        heap_sample_close(HEAP_MMAP, &range.sample, NULL, 0);
}

static bool is_counted_allocator(const struct link_map *module)
{
    for (size_t i = 0; module != NULL && i < HEAP_MAX_ALLOCATORS; i++)
        if (allocators[i] == module)
            return true;
    return false;
}

/* For an allocator that was loaded later, or is linked into the module. */
static void allocator_notice(const struct link_map *module)
{
    static const char markers[][16] = {"mi_version", "tc_version", "scalable_malloc", "mallctl"};
    static const struct link_map *_Atomic last_seen;
    if (module == NULL || atomic_exchange(&last_seen, module) == module)
        return;
    for (size_t i = 0; i < sizeof markers / sizeof *markers; i++) {
        if (export_find_symbol(module, markers[i]) == NULL)
            continue;
        char text[320];
        (void)snprintf(text, sizeof text,
                       "The allocator in %.80s is not sampled, because it was linked in statically "
                       "or loaded after the start. The heap figures have only the memory that it "
                       "maps, under mmap, whether or not that is in use.",
                       *module->l_name != '\0' ? basename(module->l_name) : "the program");
        catalogue_notice(text);
        return;
    }
}

static void mapping_record(void *pointer)
{
    const struct call *call = pointer;
    const struct link_map *module = module_of((void *)call->caller);
    bool is_counted = call->is_anonymous && !is_counted_allocator(module);
    pages_forget(call->gone, call->stamp);
    /* Whatever was there has been replaced, or was unmapped by a call that is not recorded yet. */
    pages_forget(call->made, UINT64_MAX);
    if (is_counted) {
        allocator_notice(module);
        pages_enter(call->made, call);
    }
}

static void release_prepare(void *pointer)
{
    const struct call *call = pointer;
    struct heap_range_query query = {call->gone.start, call->gone.end, UINT64_MAX,
                                     .skips_reserved = true};
    struct heap_sample sample;
    uint64_t bytes = 0;
    for (struct heap_range range; heap_ranges_find(&query, &range); query.start = range.end) {
        if (range.sample.id == 0)
            continue;
        sample = range.sample;
        bytes += MIN(range.end, query.end) - MAX(range.start, query.start);
    }
    if (bytes != 0)
        heap_sample_before_close(&sample, bytes);
}

static void protection_record(void *pointer)
{
    struct call *call = pointer;
    if (call->is_reserved) {
        call->gone = call->made;
        release_prepare(call);
    }
    struct heap_range_query query = {call->made.start, call->made.end, call->stamp,
                                     call->is_reserved, !call->is_reserved};
    for (struct address_range pages; (pages = range_cut(&query)).end != 0; query.start = pages.end)
        pages_enter(pages, call);
}

static void move_prepare(void *pointer)
{
    struct call *call = pointer;
    release_prepare(call);
    struct heap_range range;
    uintptr_t start = call->gone.start;
    call->is_anonymous = heap_ranges_find(
        &(struct heap_range_query){start, start + 1, .before_stamp = UINT64_MAX}, &range);
    call->is_reserved = call->is_anonymous && range.is_reserved;
}

/* With one of Tacho's locks held, the call is made on Tacho's behalf. */
static void call_handle(void (*handle)(void *), struct call *call)
{
    if (!lock_is_any_held() && registry_is_current())
        own_stack_call(handle, call);
}

static uintptr_t on_mmap(REBOUND_PARAMETERS, double token)
{
    if (!(d & (MAP_ANONYMOUS | MAP_FIXED)))
        return rebinding_of(token)->real(REBOUND_ARGUMENTS);
    struct call call = CALL_HERE;
    if (d & MAP_FIXED) {
        call.gone = pages_of(a, b);
        call_handle(release_prepare, &call);
    }
    uintptr_t result = rebinding_of(token)->real(REBOUND_ARGUMENTS);
    call.made = pages_of(result, b);
    call.is_anonymous = d & MAP_ANONYMOUS;
    call.is_reserved = grants_nothing(c);
    if ((void *)result != MAP_FAILED)
        call_handle(mapping_record, &call);
    return result;
}

static uintptr_t on_munmap(REBOUND_PARAMETERS, double token)
{
    struct call call = CALL_HERE;
    call.gone = pages_of(a, b);
    call_handle(release_prepare, &call);
    uintptr_t result = rebinding_of(token)->real(REBOUND_ARGUMENTS);
    if ((int)result == 0)
        call_handle(mapping_record, &call);
    return result;
}

/* As with realloc, the old memory is freed and the new allocated. With an old size of 0 there are
 * then two views of the same pages, which count once. */
static uintptr_t on_mremap(REBOUND_PARAMETERS, double token)
{
    struct call call = CALL_HERE;
    call.gone = pages_of(a, b);
    if (b != 0)
        call_handle(move_prepare, &call);
    uintptr_t result = rebinding_of(token)->real(REBOUND_ARGUMENTS);
    if (d & MREMAP_DONTUNMAP)
        call.gone = (struct address_range){0};
    call.made = pages_of(result, c);
    if ((void *)result != MAP_FAILED)
        call_handle(mapping_record, &call);
    return result;
}

static uintptr_t on_mprotect(REBOUND_PARAMETERS, double token)
{
    struct call call = CALL_HERE;
    uintptr_t result = rebinding_of(token)->real(REBOUND_ARGUMENTS);
    call.made = pages_of(a, b);
    call.is_reserved = grants_nothing(c);
    if ((int)result == 0)
        call_handle(protection_record, &call);
    return result;
}

/* tcmalloc has its own of some, which the program then gets. */
static void module_rebind(const struct link_map *module)
{
    rebind_export(module, "mmap", (struct rebinding){.handler = on_mmap, .is_outer_only = true});
    rebind_export(module, "mmap64", (struct rebinding){.handler = on_mmap, .is_outer_only = true});
    rebind_export(module, "munmap", (struct rebinding){.handler = on_munmap});
    rebind_export(module, "mremap", (struct rebinding){.handler = on_mremap});
    rebind_export(module, "mprotect", (struct rebinding){.handler = on_mprotect});
    rebind_export(module, "pkey_mprotect", (struct rebinding){.handler = on_mprotect});
}

void heap_mappings_rebind(const struct link_map *libc, const struct link_map *const *counted)
{
    if (!heap_ranges_open()) {
        catalogue_notice("The heap figures leave out mmap: there was no memory for its table.");
        return;
    }
    module_rebind(libc);
    for (size_t i = 0; counted[i] != NULL; i++) {
        allocators[i] = counted[i];
        if (export_find_symbol(counted[i], "tc_version") != NULL)
            module_rebind(counted[i]);
    }
}
