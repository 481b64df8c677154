/* An executable or library in some address space, read by its program headers. Safe in a signal
 * handler, and on any bytes.
 */
#pragma once

#include "common/format/module.h"
#include "common/unwind/eh_frame.h"

#include <elf.h>

/* A sparse copy of an image that cannot be read in place. Each part lies at its own offset, which
 * keeps the relative pointers in the unwind data right. */
struct image_mirror {
    uintptr_t origin; /* where ELF address 0 would be */
    bool has_failed;  /* a fill fell short since the image was found, so no rule is cached */

    /* Copies in the bytes that belong at this place. False if some are missing. */
    bool (*fill)(struct image_mirror *mirror, uintptr_t place, size_t size_bytes);
};

struct elf_image {
    const void *module; /* the address space's own record of it */
    uintptr_t start;    /* the range around the address that was looked up */
    uintptr_t end;
    uintptr_t bias; /* from an ELF address to a run-time one */
    const Elf64_Phdr *segments;
    struct image_mirror *mirror; /* NULL if it is read in place */
    uint32_t segment_count;
    bool is_permanent; /* never unloaded, so its rules are cached by run-time address */
};

/* Where ELF address 0 would be read. */
static inline uintptr_t image_origin(const struct elf_image *image)
{
    return image->mirror ? image->mirror->origin : image->bias;
}

/* The bytes at an ELF address; failed unless one segment with these PF_ flags holds them all. */
struct dwarf_cursor image_bytes(const struct elf_image *image, uintptr_t address, size_t size_bytes,
                                uint32_t flags);

/* Empty if the image has none. A mirror must already hold the notes. */
struct dwarf_cursor image_build_id(const struct elf_image *image);

/* Clears the identity, and sets its build id. */
void image_identify(const struct elf_image *image, struct module_identity *identity);

/* Finds the FDE of a run-time address. */
bool image_function(const struct elf_image *image, uintptr_t pc, struct eh_function *function);
