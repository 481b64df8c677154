/* Remembers each image's id by what it is (its path and build id), never by where it is alone: a
 * library loaded where another was has the same range and the same link_map. Runs in signal
 * handlers, and opens nothing.
 *
 * A slot is one word, a fingerprint above an id, written once. So relaxed ordering is enough.
 */
#include "lib/core/unwind/module_ids.h"
#include "lib/core/sparse.h"

#include "common/format/frame.h"
#include "lib/core/unwind/image_path.h"

#include <dlfcn.h>
#include <errno.h>

enum {
    SLOT_COUNT = 8192, /* half full at 4,096 modules */
    PROBES_MAX = 128,
    ID_BITS = 64 - FRAME_ADDRESS_BITS,
    ID_MASK = (1 << ID_BITS) - 1,
};

static unwind_module_namer *_Atomic module_namer;
static _Atomic uint64_t slots[SLOT_COUNT] SPARSE;

void module_ids_init(unwind_module_namer *namer)
{
    image_path_init();
    /* Pairs with the acquire in id_find(). */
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

/* 0 if it cannot be taken now. Only an unloadable library with no build id needs system calls. */
static uint64_t fingerprint_take(const struct elf_image *image, bool is_loading)
{
    struct dwarf_cursor build_id = image_build_id(image);
    if (dwarf_left(&build_id) > 0 || image->is_permanent)
        return hash_text(hash_bytes(1, build_id), image_name(image));

    struct module_identity identity;
    struct image_path *path = image_path_claim(image, is_loading, &identity);
    if (!path)
        return 0;
    uint64_t hash = hash_text(image->end - image->start, identity.path);
    image_path_release(path);
    return hash_add(hash_add(hash, identity.file_bytes), identity.modified_unix_ns);
}

static uint32_t module_name(const struct elf_image *image, bool is_loading)
{
    struct module_identity identity;
    struct image_path *path = image_path_claim(image, is_loading, &identity);
    if (!path)
        return FRAME_MODULE_NONE;
    int saved_errno = errno;
    uint32_t id = module_namer(&identity);
    errno = saved_errno;
    image_path_release(path);
    return id;
}

static uint32_t id_find(const struct elf_image *image, bool is_loading)
{
    if (!atomic_load_explicit(&module_namer, memory_order_acquire))
        return FRAME_MODULE_NONE;
    uint64_t fingerprint = fingerprint_take(image, is_loading) << ID_BITS;
    for (uint64_t probe = 0; fingerprint && probe < PROBES_MAX; probe++) {
        _Atomic uint64_t *slot = &slots[((fingerprint >> ID_BITS) + probe) % SLOT_COUNT];
        uint64_t known = atomic_load_explicit(slot, memory_order_relaxed);
        if (known == 0) {
            /* If another module wins the slot, this one is named again next time. */
            uint32_t id = module_name(image, is_loading);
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

/* Without a build id, a library is known only by its file, which can go. So the id that it had as
 * it was loaded is pinned to its place, name and layout, until the next load of the same. A pin is
 * like a slot, but is rewritten under the loader's lock. */
enum {
    PIN_COUNT = 512,
    PIN_PROBES_MAX = 16
};

static _Atomic uint64_t pins[PIN_COUNT] SPARSE;

/* The image's pin, else a free one, else NULL. Sets the fingerprint. */
static _Atomic uint64_t *pin_find(const struct elf_image *image, uint64_t *fingerprint)
{
    struct dwarf_cursor build_id = image_build_id(image);
    if (dwarf_left(&build_id) > 0 || image->is_permanent)
        return NULL;
    uint64_t hash = hash_text(image->start, image_name(image));
    for (size_t i = 0; i < image->segment_count; i++)
        hash = hash_add(hash, image->segments[i].p_memsz);
    *fingerprint = hash << ID_BITS;
    for (uint64_t probe = 0; probe < PIN_PROBES_MAX; probe++) {
        _Atomic uint64_t *pin = &pins[(hash + probe) % PIN_COUNT];
        uint64_t known = atomic_load_explicit(pin, memory_order_relaxed);
        if (known == 0 || (known ^ *fingerprint) <= ID_MASK)
            return pin;
    }
    return NULL;
}

static void pin_set(const struct elf_image *image, uint32_t id)
{
    uint64_t fingerprint;
    _Atomic uint64_t *pin = pin_find(image, &fingerprint);
    if (pin)
        atomic_store_explicit(pin, fingerprint | id, memory_order_relaxed);
}

void module_ids_unpin(const struct elf_image *image)
{
    pin_set(image, FRAME_MODULE_NONE);
}

uint32_t module_ids_pin(const struct elf_image *image)
{
    uint32_t id = id_find(image, true);
    pin_set(image, id);
    return id;
}

uint32_t module_ids_find(const struct elf_image *image)
{
    uint64_t fingerprint;
    _Atomic uint64_t *pin = pin_find(image, &fingerprint);
    uint64_t known = pin ? atomic_load_explicit(pin, memory_order_relaxed) : 0;
    bool is_pinned = (known & ID_MASK) != FRAME_MODULE_NONE && (known ^ fingerprint) <= ID_MASK;
    return is_pinned ? known & ID_MASK : id_find(image, false);
}

enum {
    MAX_MODULES = 4096
};

/* Another thread can change the loader's list at any moment. So only the entries that came with the
 * program are read directly, and an address from any other is only looked up. */
struct list_walk {
    const struct link_map *next;
    uint32_t count;
    struct link_map map; /* of the current module */
    bool is_permanent;
};

__attribute__((no_sanitize("thread"))) static bool walk_advance(struct list_walk *walk)
{
    if (walk->next == NULL || walk->count++ == MAX_MODULES)
        return false;
    walk->is_permanent = image_map_is_permanent(walk->next);
    if (walk->is_permanent)
        walk->map = *walk->next;
    else if (kernel_copy(&walk->map, (uintptr_t)walk->next, sizeof walk->map) != sizeof walk->map)
        return false;
    walk->next = walk->map.l_next;
    return true;
}

static uint64_t list_digest(void)
{
    uint64_t digest = 1;
    for (struct list_walk walk = {.next = image_program_map()}; walk_advance(&walk);)
        digest = (digest ^ (uintptr_t)walk.map.l_ld) * UINT64_C(0x9e3779b97f4a7c15);
    return digest;
}

void loaded_modules_name(uint64_t *digest, bool (*has_room)(void))
{
    uint64_t before = *digest;
    *digest = list_digest();
    if (*digest == before)
        return;

    struct image_copy copy = {0};
    for (struct list_walk walk = {.next = image_program_map()};
         has_room() && walk_advance(&walk);) {
        struct elf_image image;
        if (image_copy_find(&copy, (uintptr_t)walk.map.l_ld, &image))
            module_ids_find(&image);
        else
            *digest = 0; /* it is being loaded or unloaded */
    }
    image_copy_free(&copy);
}

void loaded_libraries_visit(void (*visit)(const struct link_map *copy))
{
    struct dl_find_object found;
    for (struct list_walk walk = {.next = image_program_map()}; walk_advance(&walk);)
        if (!walk.is_permanent && _dl_find_object(walk.map.l_ld, &found) == 0)
            visit(&walk.map);
}
