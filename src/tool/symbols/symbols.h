/* Turns addresses in modules into functions, files and lines.
 *
 * A file is used only if it matches the module's identity, so a replaced binary never lends its
 * names. A symbolizer belongs to one thread at a time.
 */
#pragma once

#include "tool/symbols/resolver.h"

#include <glib.h>

struct symbolizer;

struct symbolizer *symbolizer_new(void);
void symbolizer_free(struct symbolizer *symbolizer);

/* The symbolizer as a struct resolver. Valid until symbolizer_free(). */
struct resolver symbolizer_resolver(struct symbolizer *symbolizer);

/* Where a module's names come from. It lasts as long as the symbolizer. */
struct module_source {
    struct module_identity identity;
    const char *path; /* of the debug file, or else of the binary; NULL for none, or the vDSO */
    bool has_names;   /* from more than the binary's own symbol table */
    bool has_lines;
    bool is_replaced; /* no file was found, and the one at its path is of another build */
};

const struct module_source *symbolizer_source(struct symbolizer *symbolizer,
                                              const struct module_identity *module);

/* Those of all modules that were asked about. The caller frees the array. */
GPtrArray *symbolizer_sources(const struct symbolizer *symbolizer);
