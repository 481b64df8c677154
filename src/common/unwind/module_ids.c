/* Remembers the ids of modules by what they are, never by where they are: a library loaded where
 * another was has the same range and the same link_map. Runs in signal handlers.
 *
 * A slot is one word, a fingerprint above an id, written once. So relaxed ordering is enough.
 */
#include "common/unwind/module_ids.h"

#include "common/unwind/arch.h"
#include "common/unwind/image_path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    SLOT_COUNT = 8192, /* half full at 4,096 modules */
    PROBES_MAX = 128,
    ID_BITS = 64 - FRAME_ADDRESS_BITS,
    ID_MASK = (1 << ID_BITS) - 1,
};

static unwind_module_namer *_Atomic module_namer;
static _Atomic uint64_t slots[SLOT_COUNT];

void module_ids_init(unwind_module_namer *namer)
{
    image_path_init();
    /* Pairs with the acquire in module_ids_find(). */
    atomic_store_explicit(&module_namer, namer, memory_order_release);
}

static uint64_t hash_add(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    while (*text)
        hash = hash_add(hash, (uint8_t)*text++);
    return hash;
}

static uint64_t hash_bytes(uint64_t hash, struct dwarf_cursor bytes)
{
    while (dwarf_left(&bytes) > 0)
        hash = hash_add(hash, dwarf_byte(&bytes));
    return hash;
}

/* Returns the path that the identity borrows, or NULL. */
static struct image_path *identity_fill(struct module_identity *identity,
                                        const struct elf_image *image)
{
    *identity = (struct module_identity){0};
    struct dwarf_cursor build_id = image_build_id(image);
    while (dwarf_left(&build_id) > 0 && identity->build_id_bytes < MODULE_BUILD_ID_MAX_BYTES)
        identity->build_id[identity->build_id_bytes++] = dwarf_byte(&build_id);

    struct image_path *path = image_path_claim(image, identity->build_id_bytes > 0);
    if (!path)
        return NULL;
    identity->path = path->text;
    if (identity->build_id_bytes == 0) {
        struct stat status = {0};
        arch_syscall(SYS_newfstatat, (long[6]){AT_FDCWD, (long)path->text, (long)&status});
        identity->file_bytes = (uint64_t)status.st_size;
        identity->modified_unix_ns =
            (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
    }
    return path;
}

/* 0 if it cannot be taken now. Only an unloadable library with no build id needs system calls. */
static uint64_t fingerprint_take(const struct elf_image *image)
{
    struct dwarf_cursor build_id = image_build_id(image);
    if (dwarf_left(&build_id) > 0 || image_is_permanent(image))
        return hash_text(hash_bytes(1, build_id), image->map->l_name);

    struct module_identity identity;
    struct image_path *path = identity_fill(&identity, image);
    if (!path)
        return 0;
    uint64_t hash = hash_text(image->end - image->start, identity.path);
    image_path_release(path);
    return hash_add(hash_add(hash, identity.file_bytes), identity.modified_unix_ns);
}

static uint32_t module_name(const struct elf_image *image)
{
    struct module_identity identity;
    struct image_path *path = identity_fill(&identity, image);
    if (!path)
        return FRAME_MODULE_NONE;
    int saved_errno = errno;
    uint32_t id = module_namer(&identity);
    errno = saved_errno;
    image_path_release(path);
    return id;
}

uint32_t module_ids_find(const struct elf_image *image)
{
    if (!atomic_load_explicit(&module_namer, memory_order_acquire))
        return FRAME_MODULE_NONE;
    uint64_t fingerprint = fingerprint_take(image) << ID_BITS;
    for (uint64_t probe = 0; fingerprint && probe < PROBES_MAX; probe++) {
        _Atomic uint64_t *slot = &slots[((fingerprint >> ID_BITS) + probe) % SLOT_COUNT];
        uint64_t known = atomic_load_explicit(slot, memory_order_relaxed);
        if (known == 0) {
            /* If another module wins the slot, this one is named again next time. */
            uint32_t id = module_name(image);
            if (id != FRAME_MODULE_NONE)
                atomic_compare_exchange_strong_explicit(slot, &known, fingerprint | id,
                                                        memory_order_relaxed, memory_order_relaxed);
            return id;
        }
        if ((known ^ fingerprint) <= ID_MASK)
            return known & ID_MASK;
    }
    return FRAME_MODULE_NONE;
}
