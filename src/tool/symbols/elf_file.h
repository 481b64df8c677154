/* Opens ELF files whose paths and contents are not trusted, and checks which build they are. */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>
#include <stdbool.h>

#include "common/format/module.h"

struct build_id {
    const uint8_t *bytes;
    size_t size_bytes; /* 0 if there is none */
};

struct elf_file {
    Elf *elf;
    int fd;            /* -1 once detached */
    char *path;        /* NULL for the vDSO */
    void *image;       /* the vDSO's bytes */
    size_t read_bytes; /* its share of the budget for reading; 0 if it is mapped */
};

/* Returns a descriptor, or -1 unless the path is absolute and names a regular file. */
int regular_file_open(const char *path);

/* These return NULL for anything but an ELF file. The first takes over `fd`, which may be -1. */
struct elf_file *elf_file_adopt(int fd, const char *path);
struct elf_file *elf_file_open(const char *path);
struct elf_file *elf_file_open_vdso(void);

/* These two accept NULL. Detaching closes the descriptor; what was read before stays valid. */
void elf_file_detach(struct elf_file *file);
void elf_file_close(struct elf_file *file);

struct build_id module_build_id(const struct module_identity *module);
bool elf_file_has_build_id(const struct elf_file *file, struct build_id id);
bool elf_file_has_crc(const struct elf_file *file, uint32_t crc);
bool elf_file_matches(const struct elf_file *file, const struct module_identity *module);

/* The contents of a section and its header, or NULL if the file does not hold them. */
Elf_Data *elf_section_read(Elf_Scn *section, GElf_Shdr *header);
Elf_Scn *elf_section_find(Elf *elf, const char *name);
