/* Opens ELF files whose paths and contents are not trusted, and checks which build they are. */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>
#include <stdbool.h>

#include "common/format/module.h"
#include "tool/symbols/debug_copy.h"

struct build_id {
    const uint8_t *bytes;
    size_t size_bytes; /* 0 if there is none */
};

struct file_stamp {
    uint64_t size_bytes;
    uint64_t modified_unix_ns;
};

struct elf_file {
    Elf *elf;                /* not for libdw: see elf_file_debug_sections() */
    int fd;                  /* -1 once detached */
    char *path;              /* NULL for one in memory */
    void *image;             /* the bytes of one in memory */
    struct file_stamp stamp; /* when it was opened */
    bool is_copied;
    struct debug_copy copy;
};

/* Returns a descriptor, or -1 unless the path is absolute and names a regular file. */
int regular_file_open(const char *path);

/* These return NULL for anything but an ELF file. The first takes over `fd`, which may be -1, and
 * the second `image`, which is from g_malloc(). */
struct elf_file *elf_file_adopt(int fd, const char *path);
struct elf_file *elf_file_adopt_bytes(void *image, size_t size_bytes);
struct elf_file *elf_file_open(const char *path);
struct elf_file *elf_file_open_vdso(void);

/* The file's DWARF and .symtab, uncompressed and read-only (debug_copy.h): what libdw is given.
 * Call it before detaching. It lasts until the file is closed. NULL if `file` is, or on failure. */
Elf *elf_file_debug_sections(struct elf_file *file, struct unread *unread);

/* These two accept NULL. Detaching closes the descriptor; what was read before stays valid. */
void elf_file_detach(struct elf_file *file);
void elf_file_close(struct elf_file *file);

struct build_id module_build_id(const struct module_identity *module);
struct build_id elf_file_build_id(const struct elf_file *file);
char *build_id_hexadecimal(struct build_id id); /* the caller frees it */
bool elf_file_has_build_id(const struct elf_file *file, struct build_id id);
bool elf_file_has_crc(const struct elf_file *file, uint32_t crc);
bool elf_file_matches(const struct elf_file *file, const struct module_identity *module);

/* Returns the file if it matches, and otherwise closes it. Accepts NULL. */
struct elf_file *elf_file_keep_matching(struct elf_file *file,
                                        const struct module_identity *module);

/* The contents of a section and its header, or NULL if the file does not hold them. */
Elf_Data *elf_section_read(Elf_Scn *section, GElf_Shdr *header);
Elf_Scn *elf_section_find(Elf *elf, const char *name);
