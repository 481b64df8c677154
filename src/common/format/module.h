/* What identifies an executable or shared library well enough to find its symbols later. */
#pragma once

#include <stdint.h>
#include <string.h>

enum {
    MODULE_BUILD_ID_MAX_BYTES = 32
};

struct module_identity {
    const char *path; /* absolute, or "[vdso]" */
    uint8_t build_id[MODULE_BUILD_ID_MAX_BYTES];
    uint32_t build_id_bytes;
    /* A module without a build id is known by these; they are 0 otherwise. */
    uint64_t file_bytes;
    uint64_t modified_unix_ns;
    const char *open_path; /* leads to the file now, where `path` may not; or NULL. Not stored. */
    uint32_t pid;          /* of a process that may have it loaded now; or 0. Not stored. */
};

/* Leaves out the mark that the kernel puts after the path of a deleted file or a memfd. */
static inline size_t module_path_length(const char *path)
{
    static const char DELETED[] = " (deleted)";
    size_t length = strlen(path);
    size_t mark = sizeof DELETED - 1;
    return length > mark && strcmp(path + length - mark, DELETED) == 0 ? length - mark : length;
}
