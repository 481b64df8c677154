/* How the code that writes and reads recordings asks for the names of addresses, without knowing
 * about ELF or DWARF. */
#pragma once

#include "common/format/module.h"
#include "tool/symbols/source_stamp.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    RESOLVED_MAX_LEVELS = 64
};

struct resolved_level {
    const char *function; /* demangled, or "module+0xSTART" for a function without a name */
    const char *file;     /* NULL if unknown */
    uint32_t line;        /* of the address, or of the call to the next level; 0 if unknown */
};

/* The strings last as long as the resolver. */
struct resolved_address {
    uint64_t function_start; /* of the outermost function; the address itself if unknown */
    uint64_t function_bytes; /* 0 if unknown */
    bool named;              /* false if the name is "module+0x..." */
    const char *unread; /* the module's reason so far (unread.h), or NULL; only from resolve() */
    size_t level_count; /* at least 1: the real function, then what was inlined into it */
    struct resolved_level levels[RESOLVED_MAX_LEVELS];
};

struct process_entry;

struct resolver {
    void *state;
    bool adds_to_stored; /* a reader also asks about frames stored without names or lines */
    /* Opens the module's file now, so that it can still be read after it is deleted or replaced.
     * Quick. Unlike resolve(), it may be called from a second thread. */
    void (*hold)(void *state, const struct module_identity *module);
    /* Always gives an answer. Returns false if no file that matches the module was found. */
    bool (*resolve)(void *state, const struct module_identity *module, uint64_t address,
                    struct resolved_address *out);
    /* For code outside any module. Returns false, and no answer, if it has no name. May be NULL. */
    bool (*resolve_generated)(void *state, const struct process_entry *process, uint64_t address,
                              struct resolved_address *out);
    /* For a file that resolve() named at the address. The source itself is read only with
     * `is_recording`: later it is no witness of what was run. May be NULL. */
    struct source_stamp (*stamp_source)(void *state, const struct module_identity *module,
                                        uint64_t address, const char *path, bool is_recording);
};
