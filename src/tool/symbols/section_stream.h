/* Reads a section of an ELF file piece by piece, and expands it if it is compressed: with zlib or
 * zstd as the gABI says, or with zlib under a name that starts with .zdebug.
 *
 * libelf holds all of a section at once, and knows zstd only from 0.189, and only if built with it.
 */
#pragma once

#include <gelf.h>
#include <stdbool.h>

#include "tool/symbols/unread.h"

enum section_packing {
    PACKING_NONE,
    PACKING_ZLIB,
    PACKING_ZSTD
};

struct stored_section {
    int fd;
    const char *name;
    enum section_packing packing;
    uint64_t offset; /* in the file, past any compression header */
    uint64_t stored_bytes;
    uint64_t plain_bytes;
};

/* Both return false, with a reason in `unread`, if the section cannot be read. */

bool stored_section_find(struct stored_section *section, Elf *elf, int fd, const char *name,
                         const GElf_Shdr *header, struct unread *unread);

/* `take` gets `plain_bytes` in all, in order and never more. If it fails it sets errno. */
bool stored_section_read(const struct stored_section *section,
                         bool (*take)(void *state, const void *bytes, size_t size_bytes),
                         void *state, struct unread *unread);
