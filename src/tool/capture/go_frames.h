/* Unwind rules for Go code, which has no .eh_frame. Safe on any bytes. */
#pragma once

#include "common/unwind/address_space.h"

/* The .gopclntab section, which stripping leaves. */
struct go_table {
    uint64_t address;
    uint64_t size_bytes;
    uint64_t text; /* the address that it counts from; 0 if unknown */
};

/* `address` is an ELF address. */
struct unwind_rule go_rule_find(const struct elf_image *image, struct go_table table,
                                uint64_t address);
