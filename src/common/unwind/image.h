/* A loaded executable or library, as the loader mapped it. Safe in a signal handler except for
 * image_init().
 *
 * An image is read directly: code that the calling thread will return to cannot be unloaded.
 */
#pragma once

#include "common/unwind/eh_frame.h"

#include <link.h>

enum {
    IMAGE_HEADER_BYTES = 4096 /* only the first page is sure to be mapped */
};

struct elf_image {
    const struct link_map *map;
    uintptr_t start; /* the range around the address that was looked up */
    uintptr_t end;
    const Elf64_Phdr *segments;
    size_t segment_count;
    struct image_copy *copy; /* NULL if it is read directly; see common/unwind/image_copy.h */
    uintptr_t shift;         /* from an address in the image to where its content is read */
};

void image_init(void);

bool image_find(uintptr_t address, struct elf_image *image);

void image_find_segments(struct elf_image *image, const Elf64_Ehdr *header);

/* The head of the loader's list. May be NULL. */
const struct link_map *image_program_map(void);

bool image_is_program(const struct elf_image *image);
bool image_is_vdso(const struct elf_image *image);

/* True only if the image was loaded with the program, and so is never unloaded. */
bool image_is_permanent(const struct elf_image *image);

/* The same, without reading `map`. */
bool image_map_is_permanent(const struct link_map *map);

/* Whether `pc` is in the loader's entry code, which runs constructors and has no caller. */
bool image_is_loader_entry(uintptr_t pc);

/* The segment that holds `address` and has these PF_ flags; failed if there is none. */
struct dwarf_cursor image_segment(const struct elf_image *image, uintptr_t address, uint32_t flags);

/* Empty if the image has none. */
struct dwarf_cursor image_build_id(const struct elf_image *image);

bool image_function(const struct elf_image *image, uintptr_t pc, struct eh_function *function);
