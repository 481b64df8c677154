/* Unless a call is sampled, its handler ends in a jump to the real function. Otherwise exceptions
 * pass through it, since it has nothing to undo.
 *
 * An allocator's calls of its own entry points pass the handlers by, so a block counts once. Frees
 * are the exception: the second of two finds no sample.
 */
#include "lib/probes/heap_entries.h"

#include "common/format/heap.h"
#include "lib/core/catalogue.h"
#include "lib/core/exports.h"
#include "lib/core/own_stack.h"
#include "lib/core/rebind.h"
#include "lib/probes/heap.h"
#include "lib/probes/timed_calls.h"

#include <dlfcn.h>
#include <string.h>

/* Where a function has what. Arguments are numbered from 1, and 0 is for none. */
struct signature {
    uint8_t old;  /* the block that it replaces */
    uint8_t size; /* without one, the block is a string */
    uint8_t count;
    uint8_t buffer;       /* the caller's own memory, which it may return in a block's place */
    bool is_indirect;     /* the first argument points to the block, and the result is an error */
    bool frees_if_failed; /* as reallocf() does */
    bool is_wide;         /* the string has 16-bit characters */
};

/* Names are separated by spaces, in an array, so that no process has to relocate them. */
struct family {
    struct signature signature;
    char names[256];
};

#define NEW(suffix) " _Znwm" suffix " _Znam" suffix
#define DELETE(suffix) " _ZdlPv" suffix " _ZdaPv" suffix
#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"

static const struct family STANDARD[] = {
    {{.size = 1}, "malloc valloc pvalloc __libc_malloc __libc_valloc __libc_pvalloc"},
    {{.size = 2}, "memalign aligned_alloc __libc_memalign"},
    {{.count = 1, .size = 2}, "calloc __libc_calloc"},
    {{.old = 1, .size = 2}, "realloc __libc_realloc"},
    {{.size = 3, .is_indirect = true}, "posix_memalign __posix_memalign"},
};
static const char STANDARD_FREES[] = "free cfree __libc_free __libc_cfree";

static const struct family OWN[] = {
    {{.size = 1}, NEW("") NEW(NOTHROW) NEW(ALIGNED) NEW(ALIGNED NOTHROW)},
    {{.size = 1},
     "mi_malloc mi_malloc_small mi_malloc_aligned mi_malloc_aligned_at mi_zalloc mi_zalloc_small "
     "mi_zalloc_aligned mi_zalloc_aligned_at mi_valloc mi_pvalloc mi_new mi_new_nothrow "
     "mi_new_aligned mi_new_aligned_nothrow"},
    {{.size = 1},
     "mi_umalloc mi_umalloc_small mi_umalloc_aligned mi_uzalloc_small mi_uzalloc_aligned"},
    {{.size = 1},
     "tc_malloc tc_malloc_skip_new_handler tc_valloc tc_pvalloc tc_new tc_newarray tc_new_nothrow "
     "tc_newarray_nothrow tc_new_aligned tc_newarray_aligned tc_new_aligned_nothrow "
     "tc_newarray_aligned_nothrow scalable_malloc scalable_aligned_malloc"},
    {{.size = 2},
     "mi_memalign mi_aligned_alloc _aligned_malloc mi_heap_malloc mi_heap_malloc_small "
     "mi_heap_malloc_aligned mi_heap_malloc_aligned_at mi_heap_zalloc mi_heap_zalloc_aligned "
     "mi_heap_zalloc_aligned_at mi_heap_alloc_new tc_memalign"},
    {{.size = 2},
     "mi_heap_zalloc_small mi_theap_malloc mi_theap_malloc_small mi_theap_malloc_aligned "
     "mi_theap_zalloc mi_theap_zalloc_small"},
    {{.count = 1, .size = 2},
     "mi_calloc mi_calloc_aligned mi_calloc_aligned_at mi_mallocn mi_new_n tc_calloc "
     "mi_ucalloc scalable_calloc"},
    {{.count = 2, .size = 3},
     "mi_heap_calloc mi_heap_calloc_aligned mi_heap_calloc_aligned_at mi_heap_mallocn "
     "mi_heap_alloc_new_n mi_theap_calloc"},
    {{.size = 3, .is_indirect = true},
     "mi_posix_memalign tc_posix_memalign scalable_posix_memalign"},
    {{.old = 1, .size = 2},
     "mi_realloc mi_realloc_aligned mi_realloc_aligned_at mi_rezalloc mi_rezalloc_aligned "
     "mi_rezalloc_aligned_at mi_new_realloc mi_urealloc tc_realloc scalable_realloc "
     "scalable_aligned_realloc"},
    {{.old = 1, .size = 2, .frees_if_failed = true}, "reallocf mi_reallocf"},
    {{.old = 1, .count = 2, .size = 3},
     "reallocarray mi_reallocarray mi_reallocn mi_new_reallocn mi_recalloc mi_recalloc_aligned "
     "mi_recalloc_aligned_at mi_aligned_recalloc mi_aligned_offset_recalloc"},
    {{.old = 1, .count = 2, .size = 3, .is_indirect = true}, "reallocarr mi_reallocarr"},
    {{.old = 2, .size = 3},
     "mi_heap_realloc mi_heap_realloc_aligned mi_heap_realloc_aligned_at mi_heap_rezalloc "
     "mi_heap_rezalloc_aligned mi_heap_rezalloc_aligned_at mi_theap_realloc"},
    {{.old = 2, .size = 3, .frees_if_failed = true}, "mi_heap_reallocf"},
    {{.old = 2, .count = 3, .size = 4},
     "mi_heap_reallocn mi_heap_recalloc mi_heap_recalloc_aligned mi_heap_recalloc_aligned_at"},
    {{0}, "strdup strndup mi_strdup mi_strndup mi_mbsdup mi_heap_strdup mi_heap_strndup"},
    {{.is_wide = true}, "mi_wcsdup"},
    {{.is_indirect = true}, "mi_dupenv_s"},
    {{.buffer = 2}, "realpath mi_realpath"},
    {{.buffer = 3}, "mi_heap_realpath"},
};
/* clang-format off */
static const char OWN_FREES[] =
    DELETE("") DELETE("m") DELETE(NOTHROW) DELETE(ALIGNED) DELETE("m" ALIGNED)
    DELETE(ALIGNED NOTHROW)
    " vfree free_sized free_aligned_sized mi_free mi_cfree mi_free_size mi_free_aligned "
    "mi_free_small mi_ufree "
    "mi_free_size_aligned tc_free tc_cfree tc_free_sized tc_free_aligned_sized tc_delete "
    "tc_deletearray tc_delete_sized tc_deletearray_sized tc_delete_nothrow tc_deletearray_nothrow "
    "tc_delete_aligned tc_deletearray_aligned tc_delete_sized_aligned tc_deletearray_sized_aligned "
    "tc_delete_aligned_nothrow tc_deletearray_aligned_nothrow scalable_free scalable_aligned_free";
/* clang-format on */

static size_t size_asked(const struct signature *signature, const uintptr_t *arguments)
{
    size_t size_bytes = arguments[signature->size];
    if (signature->count != 0 &&
        __builtin_mul_overflow(size_bytes, arguments[signature->count], &size_bytes))
        return SIZE_MAX;
    return size_bytes;
}

static size_t string_bytes(const void *string, bool is_wide)
{
    if (!is_wide)
        return strlen(string) + 1;
    const uint16_t *end = string;
    while (*end++ != 0)
        ;
    return (size_t)((const char *)end - (const char *)string);
}

static const void *block_before(const struct signature *signature, const uintptr_t *arguments)
{
    const void *const *old = (void *)arguments[signature->old];
    return signature->is_indirect && old != NULL ? *old : (const void *)old;
}

/* NULL if the call made none. */
static const void *block_after(const struct signature *signature, const uintptr_t *arguments,
                               uintptr_t result)
{
    if (signature->is_indirect)
        return (int)result == 0 ? *(void **)arguments[1] : NULL;
    return result != arguments[signature->buffer] ? (void *)result : NULL;
}

/* Serves any signature. A reallocation counts as a free and an allocation. */
static __attribute__((noinline)) uintptr_t on_any(REBOUND_PARAMETERS, double token)
{
    const struct rebinding *rebinding = rebinding_of(token);
    const struct signature *signature = rebinding->context;
    const uintptr_t arguments[] = {0, REBOUND_ARGUMENTS};
    const void *old = block_before(signature, arguments);
    struct heap_sample sample;
    bool was_sampled = old != NULL && heap_detach(old, &sample);

    uintptr_t result = rebinding->real(REBOUND_ARGUMENTS);
    const void *block = block_after(signature, arguments, result);
    size_t size_bytes = signature->size == 0 && block != NULL
                            ? string_bytes(block, signature->is_wide)
                            : size_asked(signature, arguments);
    if (was_sampled)
        heap_settle(old, &sample, block != NULL || size_bytes == 0 || signature->frees_if_failed);
    if (block != NULL && !heap_passes(&heap_rules, size_bytes))
        heap_allocated(&(struct heap_allocation){HEAP_MALLOC, block, size_bytes,
                                                 (uintptr_t)__builtin_dwarf_cfa(), false});
    return result;
}

/* For malloc and operator new, whose size comes first. */
static uintptr_t on_allocate(REBOUND_PARAMETERS, double token)
{
    if (LIKELY(heap_passes(&heap_rules, a)))
        return rebinding_of(token)->real(REBOUND_ARGUMENTS);
    return on_any(REBOUND_ARGUMENTS, token);
}

static __attribute__((noinline)) uintptr_t on_sampled_free(REBOUND_PARAMETERS, double token)
{
    heap_freed(HEAP_MALLOC, (void *)a);
    return rebinding_of(token)->real(REBOUND_ARGUMENTS);
}

static uintptr_t on_free(REBOUND_PARAMETERS, double token)
{
    if (LIKELY(!heap_may_be_sampled(&heap_rules, (void *)a)))
        return rebinding_of(token)->real(REBOUND_ARGUMENTS);
    return on_sampled_free(REBOUND_ARGUMENTS, token);
}

/* An aligned allocation begins at a multiple of its alignment within the block. */
static bool mimalloc_block_free(const void *heap, const void *area, const char *block,
                                size_t size_bytes, void *unused)
{
    (void)heap, (void)area, (void)unused;
    for (size_t offset = 0; block != NULL && offset < size_bytes;) {
        uintptr_t address = (uintptr_t)block + offset;
        heap_freed(HEAP_MALLOC, (void *)address);
        offset += address & -address;
    }
    return true;
}

/* mi_heap_destroy() frees every block of a heap at once. The context is mi_heap_visit_blocks(). */
static uintptr_t on_mimalloc_destroy(REBOUND_PARAMETERS, double token)
{
    const struct rebinding *rebinding = rebinding_of(token);
    bool (*visit)(uintptr_t heap, bool visits_blocks, __typeof__(&mimalloc_block_free), void *) =
        rebinding->context;
    if (a != 0)
        visit(a, true, mimalloc_block_free, NULL);
    return rebinding->real(REBOUND_ARGUMENTS);
}

static void names_rebind(const struct link_map *module, const char *names,
                         struct rebinding rebinding)
{
    while (*(names += strspn(names, " ")) != '\0') {
        char name[64] = "";
        size_t length = strcspn(names, " ");
        memcpy(name, names, length);
        rebind_export(module, name, rebinding);
        names += length;
    }
}

static void families_rebind(const struct link_map *module, const struct family *families,
                            size_t count)
{
    for (const struct family *family = families; family < families + count; family++) {
        rebind_handler *handler = family->signature.size == 1 ? on_allocate : on_any;
        names_rebind(module, family->names,
                     (struct rebinding){handler, NULL, &family->signature, .is_outer_only = true});
    }
}

void heap_entries_rebind_standard(const struct link_map *module)
{
    families_rebind(module, STANDARD, sizeof STANDARD / sizeof *STANDARD);
    names_rebind(module, STANDARD_FREES, (struct rebinding){.handler = on_free});
}

void heap_entries_rebind_own(const struct link_map *module)
{
    families_rebind(module, OWN, sizeof OWN / sizeof *OWN);
    names_rebind(module, OWN_FREES, (struct rebinding){.handler = on_free});
    const void *visit = export_find_in(module, "mi_heap_visit_blocks");
    if (visit != NULL)
        rebind_export(module, "mi_heap_destroy",
                      (struct rebinding){.handler = on_mimalloc_destroy, .context = visit});
}

static void namespace_notice(void *unused)
{
    (void)unused;
    catalogue_notice("The heap figures leave out libraries in another namespace of the loader, as "
                     "dlmopen() makes, since those have a libc and a malloc of their own.");
}

/* It has to end in a jump: the loader takes its search path from the return address. */
static uintptr_t on_dlmopen(REBOUND_PARAMETERS, double token)
{
    if ((Lmid_t)a != LM_ID_BASE && thread_may_record_calls())
        own_stack_call(namespace_notice, NULL);
    return rebinding_of(token)->real(REBOUND_ARGUMENTS);
}

void heap_entries_watch_namespaces(const struct link_map *libc)
{
    rebind_export(libc, "dlmopen", (struct rebinding){.handler = on_dlmopen});
    /* glibc raises the version with the second namespace. */
    if (_r_debug.r_version > 1)
        namespace_notice(NULL);
}
