/* Another thread can change the loader's list at any moment. So only the entries that came with the
 * program are read directly, and an address from any other is only looked up. */
#include "common/unwind/loaded.h"

#include "common/unwind/image_copy.h"
#include "common/unwind/module_ids.h"

enum {
    MAX_MODULES = 4096
};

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
