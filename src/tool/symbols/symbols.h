/* Turns addresses in modules into functions, files and lines.
 *
 * A file is used only if it matches the module's identity, so a replaced binary never lends its
 * names. A symbolizer belongs to one thread at a time.
 */
#pragma once

#include "tool/symbols/resolver.h"

struct symbolizer;

struct symbolizer *symbolizer_new(void);
void symbolizer_free(struct symbolizer *symbolizer);

/* The symbolizer as a struct resolver. Valid until symbolizer_free(). */
struct resolver symbolizer_resolver(struct symbolizer *symbolizer);
