/* The images of this process, as its loader knows them, without the loader's lock.
 *
 * A thread reads images in place for its own stack: code that it will return to cannot be unloaded.
 * That is safe in a signal handler. But another thread can wake and unload a library at any moment,
 * so for its stack the parts that are needed are copied through the kernel.
 */
#pragma once

#include "common/unwind/elf_image.h"

#include <limits.h>
#include <link.h>

enum {
    IMAGE_HEADER_BYTES = 4096 /* only the first page is sure to be mapped */
};

/* Not for a signal handler. */
void image_init(void);

/* The image is read in place. */
bool image_find(uintptr_t address, struct elf_image *image);

/* The path that the loader was given, which is empty for the program. */
static inline const char *image_name(const struct elf_image *image)
{
    return ((const struct link_map *)image->module)->l_name;
}

/* The head of the loader's list. May be NULL. */
const struct link_map *image_program_map(void);

bool image_is_program(const struct elf_image *image);
bool image_is_vdso(const struct elf_image *image);

/* True only if it was loaded with the program, and so is never unloaded. Does not read `map`. */
bool image_map_is_permanent(const struct link_map *map);

/* Whether `pc` is in the loader's entry code, which runs constructors and has no caller. */
bool image_is_loader_entry(uintptr_t pc);

/* Start it zeroed. It holds one image at a time. */
struct image_copy {
    struct image_mirror mirror;
    uint8_t *pages;
    size_t pages_bytes;
    uintptr_t start; /* of the image, which begins `pages` */
    size_t image_bytes;
    bool has_unwind_data;
    struct link_map map;
    char name[PATH_MAX];
    _Alignas(Elf64_Ehdr) uint8_t headers[IMAGE_HEADER_BYTES];
};

/* Copies from this process's memory, up to the first unreadable page. Returns the bytes read. */
size_t kernel_copy(void *to, uintptr_t from, size_t size_bytes);

/* Like image_find(), but copies an image that can be unloaded. Not for a signal handler. */
bool image_copy_find(struct image_copy *copy, uintptr_t address, struct elf_image *image);

/* Gives back the pages that unwind data took. */
void image_copy_trim(struct image_copy *copy);

/* Gives back the mirror. */
void image_copy_free(struct image_copy *copy);
