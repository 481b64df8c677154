/* The executables and libraries of other processes, opened for unwinding. One set serves all the
 * processes of a recording, which so share files, module ids and cached rules. A set and its spaces
 * belong to one thread at a time.
 *
 * Each file keeps a descriptor until the set is freed. Its content is not trusted.
 */
#pragma once

#include "common/unwind/address_space.h"
#include "tool/symbols/mappings.h"

/* Gives a module its id, which is below FRAME_MODULE_INTERPRETED and stands for no other identity,
 * or FRAME_MODULE_NONE to be asked again later. Called when a stack first runs through the module.
 *
 * The path is the one that the process sees, and may mean nothing here, so `fd` lends the open
 * file: dup() it to read symbols later. If the file is out of reach, it is a copy of the tables
 * that the process has loaded (symbols/loaded_image.h), or -1. */
typedef uint32_t module_namer(const struct module_identity *identity, int fd, void *data);

struct module_files;
struct module_file;

struct module_files *module_files_new(module_namer *namer, void *data);

/* Free the spaces first. */
void module_files_free(struct module_files *files);

/* The rest is for process_space.c and process_interpreter.c. */

/* Returns the file behind a mapping and sets its load bias. NULL unless it can be read, and is
 * 64-bit ELF for this processor. */
struct module_file *module_files_open(struct module_files *files, pid_t pid,
                                      const struct mapping *mapping, uintptr_t *bias);

/* All of an address space but find_image() and read_code(). */
struct address_space module_files_space(struct module_files *files);

const char *module_file_path(const struct module_file *file);

/* The ELF address of a name that it defines, or 0. The file is searched once for each name. */
uint64_t module_file_symbol(struct module_file *file, const char *name);

/* The caller sets the range. */
struct elf_image module_file_image(struct module_file *file, uintptr_t bias);
