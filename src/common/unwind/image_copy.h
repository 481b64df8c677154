/* Images as one thread may see them while it walks another's stack.
 *
 * That other thread can wake and unload a library at any moment. So nothing of an unloadable
 * library is read directly: the parts that are needed are copied through the kernel into a mirror,
 * at their own offsets, which keeps the relative pointers in its unwind data right.
 */
#pragma once

#include "common/unwind/image.h"

#include <limits.h>

/* Start it zeroed. It holds one image at a time. */
struct image_copy {
    uint8_t *mirror;
    size_t mirror_bytes;
    bool has_unwind_data;
    bool has_failed; /* something that was asked for since image_copy_find() is missing */
    struct link_map map;
    char name[PATH_MAX];
    _Alignas(Elf64_Ehdr) uint8_t headers[IMAGE_HEADER_BYTES];
};

/* Copies from this process's memory, up to the first unreadable page. Returns the bytes read. */
size_t kernel_copy(void *to, uintptr_t from, size_t size_bytes);

/* Like image_find(). With a NULL `copy`, it is just that. */
bool image_copy_find(struct image_copy *copy, uintptr_t address, struct elf_image *image);

/* Makes these bytes of the mirror whole. Does nothing for an image that is read directly. */
void image_copy_fill(const struct elf_image *image, uintptr_t in_mirror, size_t size_bytes);

/* Copies the FDE at this place in the mirror, and its CIE. Likewise. */
void image_copy_fill_function(const struct elf_image *image, uintptr_t fde);

/* Gives back the pages that unwind data took. */
void image_copy_trim(struct image_copy *copy);

/* Gives back the mirror. */
void image_copy_free(struct image_copy *copy);
