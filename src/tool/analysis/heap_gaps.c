#include "tool/analysis/heap_gaps.h"

#include <string.h>

/* A process that held this much more than its region should have allocated some of it. */
static const uint64_t LARGE_RESIDENT_BYTES = 32 << 20;
static const uint64_t LITTLE_ALLOCATED_BYTES = 1 << 20;
static const uint64_t MUCH_MAPPED_BYTES = 4 << 20;

/* Where memory is mapped under one of these, an allocator cuts it into blocks that are not seen. */
/* clang-format off */
static const char *const ALLOCATOR_PREFIXES[] = {
    "operator new", "__rust_alloc", "__rust_realloc", "__rustc::__rust_", "__rg_", "alloc::alloc::",
    "_rjem_", "je_pages_", "mi_os_", "_mi_os_", "tcmalloc::", "snmalloc::", "x_cgo_mmap", NULL};
/* clang-format on */

struct evidence {
    uint64_t allocated_bytes;
    uint64_t unnamed_mapped_bytes;
    bool has_own_allocator;
};

/* Such a library is sampled, or the process has said that it is not. What its helpers map, such as
 * tcmalloc's unwinder, holds none of the program's blocks. */
static bool is_allocator_library(const struct module *module)
{
    return module && g_str_has_prefix(module->name, "lib") && strstr(module->name, "malloc");
}

static bool is_under_allocator(const struct stack *stack)
{
    for (; stack && !is_allocator_library(stack->frame->function->module); stack = stack->caller) {
        for (const char *const *prefix = ALLOCATOR_PREFIXES; *prefix; prefix++) {
            if (g_str_has_prefix(stack->frame->function->name, *prefix))
                return true;
        }
    }
    return false;
}

/* By process index. */
static struct evidence *evidence_gather(const struct summary *summary)
{
    struct evidence *all = g_new0(struct evidence, summary->recording->processes->len);
    for (guint i = 0; i < summary->heap->uses->len; i++) {
        const struct heap_use *use = &g_array_index(summary->heap->uses, struct heap_use, i);
        struct evidence *evidence = &all[use->process->index];
        evidence->allocated_bytes += use->allocated.bytes;
        if (!g_str_equal(use->allocator, HEAP_MMAP) || !use->stack)
            continue;
        evidence->has_own_allocator = evidence->has_own_allocator || is_under_allocator(use->stack);
        if (!use->stack->frame->function->is_named)
            evidence->unnamed_mapped_bytes += use->allocated.bytes;
    }
    return all;
}

/* Recorded settings are in one form, in which this is never the first or the last. */
static bool wants_heap(const struct process *process)
{
    return strstr(process->settings, ",heap=on,") != NULL;
}

static bool maps_most(const struct evidence *evidence)
{
    return evidence->unnamed_mapped_bytes >= MUCH_MAPPED_BYTES &&
           evidence->unnamed_mapped_bytes > evidence->allocated_bytes / 2;
}

/* A forked child has its parent's pages resident without having allocated them. */
static uint64_t inherited_bytes(const struct recording *recording, const struct process *process)
{
    for (guint i = 0; i < recording->processes->len; i++) {
        const struct process *parent = recording->processes->pdata[i];
        if (parent->pid == process->parent_pid &&
            g_str_equal(parent->executable, process->executable))
            return parent->peak_resident_bytes;
    }
    return 0;
}

static bool is_large(const struct recording *recording, const struct process *process)
{
    uint64_t least_bytes = process->region_bytes + LARGE_RESIDENT_BYTES;
    return process->peak_resident_bytes > least_bytes &&
           process->peak_resident_bytes - least_bytes > inherited_bytes(recording, process);
}

static bool is_unexplained(const struct summary *summary, const struct process *process,
                           const struct evidence *evidence)
{
    return scope_is_whole_processes(&summary->scope) &&
           (summary->heap->uses->len == 0 || (evidence->allocated_bytes < LITTLE_ALLOCATED_BYTES &&
                                              is_large(summary->recording, process)));
}

void heap_gaps_find(const struct summary *summary, const struct heap_gaps *gaps)
{
    g_autofree struct evidence *all = evidence_gather(summary);
    for (guint i = 0; i < summary->processes->len; i++) {
        const struct process *process = summary->processes->pdata[i];
        const struct evidence *evidence = &all[process->index];
        if (evidence->has_own_allocator)
            g_ptr_array_add(gaps->own_allocator, (char *)process->name);
        else if (maps_most(evidence))
            g_ptr_array_add(gaps->mapping, (char *)process->name);
        else if (wants_heap(process) && process->region_bytes == 0 && !evidence->allocated_bytes)
            g_ptr_array_add(gaps->outside, (char *)process->name);
        else if (wants_heap(process) && is_unexplained(summary, process, evidence))
            g_ptr_array_add(gaps->quiet, (char *)process->name);
    }
}
