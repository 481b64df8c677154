/* The DWARF of a module or its debug file, with the file into which dwz moved what is shared. */
#pragma once

#include "tool/symbols/dwarf_sections.h"
#include "tool/symbols/elf_file.h"
#include "tool/symbols/spill.h"
#include "tool/symbols/unread.h"

struct dwarf_file {
    struct dwarf_sections sections;
    Dwarf *dwarf;
    uint64_t code_start; /* no real code lies below this address */
    bool lacks_names;    /* its shared file is missing; addresses and lines are still right */

    struct elf_file *shared_file; /* these may be NULL */
    Dwarf *shared;
    struct spill *own_info;
    GString *own_abbreviations;
};

/* False if `file` is NULL or has no usable DWARF. It must outlive `out`. */
bool dwarf_file_open(struct dwarf_file *out, struct elf_file *file, struct unread *unread);
void dwarf_file_close(struct dwarf_file *file);
