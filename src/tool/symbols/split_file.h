/* Reads a unit of split DWARF from a .dwo file, an object file or a .dwp package. */
#pragma once

#include "tool/symbols/dwarf_sections.h"
#include "tool/symbols/unread.h"

#include <time.h>

/* A copy in memory, which nothing that happens to its file can change. */
struct split_unit {
    struct dwarf_sections sections;
    Dwarf *image;
    Dwarf_Die die;
    size_t size_bytes;
};

struct split_file;

/* NULL unless the path is absolute and names a regular file. Keeps a descriptor. */
struct split_file *split_file_open(const char *path, struct unread *unread);
void split_file_close(struct split_file *file);

const char *split_file_path(const struct split_file *file);
struct timespec split_file_time(const struct split_file *file); /* when it was last written */
bool split_file_is_package(const struct split_file *file);

/* NULL if the file has no unit with that id, is damaged, or has changed since it was opened.
 * `addresses` is the skeleton's part of .debug_addr, and must outlive the result. */
struct split_unit *split_file_read(struct split_file *file, uint64_t id, struct cursor addresses);
void split_unit_free(struct split_unit *unit); /* accepts NULL */
