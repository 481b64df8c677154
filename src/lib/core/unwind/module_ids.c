/* Works out what each loaded image is (its path and build id), and remembers its id by that, never
 * by where it is: a library loaded where another was has the same range and the same link_map. Runs
 * in signal handlers, and opens nothing.
 *
 * A slot is one word, a fingerprint above an id, written once. So relaxed ordering is enough.
 */
#include "lib/core/unwind/module_ids.h"
#include "lib/core/sparse.h"

#include "common/format/frame.h"
#include "common/unwind/arch.h"
#include "lib/core/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* A path is too large for a handler's stack, so it is lent from a small pool. */
struct image_path {
    atomic_bool is_claimed;
    char text[PATH_MAX];
};

enum {
    POOL_PATHS = 16
};

static struct image_path pool[POOL_PATHS] SPARSE;
static char program_path[PATH_MAX] BULKY;
static uintptr_t page_bytes;

static bool link_read(const char *link, char text[static PATH_MAX])
{
    long length =
        sandbox_syscall(SYS_readlinkat, (long[6]){AT_FDCWD, (long)link, (long)text, PATH_MAX - 1});
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

/* Appends what fits before `end`, and returns the new terminator. */
static char *text_append(char *at, const char *end, const char *text)
{
    while (*text && at + 1 < end)
        *at++ = *text++;
    *at = '\0';
    return at;
}

static char *hex_append(char *at, uintptr_t value)
{
    for (int shift = (63 - __builtin_clzl(value | 1)) & ~3; shift >= 0; shift -= 4)
        *at++ = "0123456789abcdef"[value >> shift & 15];
    *at = '\0';
    return at;
}

static void image_path_init(void)
{
    page_bytes = getauxval(AT_PAGESZ);
    /* If the loader was run as the command, /proc/self/exe is the loader. */
    if (!getauxval(AT_BASE) || !link_read("/proc/self/exe", program_path))
        text_append(program_path, program_path + PATH_MAX, (const char *)getauxval(AT_EXECFN));
}

static bool segment_path_read(uintptr_t start, size_t size_bytes, char text[static PATH_MAX])
{
    char link[sizeof "/proc/self/map_files/0123456789abcdef-0123456789abcdef"];
    char *at = text_append(link, link + sizeof link, "/proc/self/map_files/");
    at = hex_append(at, start & -page_bytes);
    *at++ = '-';
    hex_append(at, (start + size_bytes + page_bytes - 1) & -page_bytes);
    return link_read(link, text);
}

/* A link is named by the exact range of a mapping, and the kernel splits and merges some. */
static bool mapped_path_read(const struct elf_image *image, char text[static PATH_MAX])
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == PT_LOAD &&
            segment_path_read(image->bias + segment->p_vaddr, segment->p_filesz, text))
            return true;
    }
    return false;
}

/* Takes the path from the loader where that is enough, and otherwise from the kernel, which is
 * right even after a change of directory. Not inlined, so that its stack is free while the namer
 * runs. */
__attribute__((noinline)) static void path_find(const struct elf_image *image, bool has_build_id,
                                                char text[static PATH_MAX])
{
    const char *end = text + PATH_MAX;
    if (image_is_vdso(image)) {
        text_append(text, end, "[vdso]");
        return;
    }
    const char *name = image_is_program(image) ? program_path : image_name(image);
    bool is_relative = name[0] != '/';
    if ((is_relative || !has_build_id) && mapped_path_read(image, text))
        return;

    long directory_bytes =
        is_relative ? sandbox_syscall(SYS_getcwd, (long[6]){(long)text, PATH_MAX}) : 0;
    char *at = directory_bytes > 0 ? text_append(text + directory_bytes - 1, end, "/") : text;
    text_append(at, end, name);
}

/* NULL if the pool is empty. Without a build id, nothing could tell a replaced file from the loaded
 * one later, so such a path ends in " (deleted)". */
static struct image_path *image_path_claim(const struct elf_image *image, bool has_build_id)
{
    for (struct image_path *path = pool; path < pool + POOL_PATHS; path++) {
        /* Pairs with the release in image_path_release(). */
        if (!atomic_exchange_explicit(&path->is_claimed, true, memory_order_acquire)) {
            path_find(image, has_build_id, path->text);
            return path;
        }
    }
    return NULL;
}

static void image_path_release(struct image_path *path)
{
    atomic_store_explicit(&path->is_claimed, false, memory_order_release);
}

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
    image_identify(image, identity);
    struct image_path *path = image_path_claim(image, identity->build_id_bytes > 0);
    if (!path)
        return NULL;
    identity->path = path->text;
    if (identity->build_id_bytes == 0) {
        struct stat status = {0};
        sandbox_syscall(SYS_newfstatat, (long[6]){AT_FDCWD, (long)path->text, (long)&status});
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
    if (dwarf_left(&build_id) > 0 || image->is_permanent)
        return hash_text(hash_bytes(1, build_id), image_name(image));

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

enum {
    MAX_MODULES = 4096
};

/* Another thread can change the loader's list at any moment. So only the entries that came with the
 * program are read directly, and an address from any other is only looked up. */
struct list_walk {
    const struct link_map *next;
    uint32_t count;
    uintptr_t address; /* in the current module */
};

__attribute__((no_sanitize("thread"))) static bool walk_advance(struct list_walk *walk)
{
    struct link_map map;
    if (walk->next == NULL || walk->count++ == MAX_MODULES)
        return false;
    if (image_map_is_permanent(walk->next))
        map = *walk->next;
    else if (kernel_copy(&map, (uintptr_t)walk->next, sizeof map) != sizeof map)
        return false;
    walk->address = (uintptr_t)map.l_ld;
    walk->next = map.l_next;
    return true;
}

static uint64_t list_digest(void)
{
    uint64_t digest = 1;
    for (struct list_walk walk = {.next = image_program_map()}; walk_advance(&walk);)
        digest = (digest ^ walk.address) * UINT64_C(0x9e3779b97f4a7c15);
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
        if (image_copy_find(&copy, walk.address, &image))
            module_ids_find(&image);
        else
            *digest = 0; /* it is being loaded or unloaded */
    }
    image_copy_free(&copy);
}
