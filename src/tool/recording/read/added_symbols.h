/* Gives a chunk the names and lines that it was stored without. What it has is never lost. */
#pragma once

#include "tool/recording/chunks/sections.h"
#include "tool/symbols/resolver.h"

#include <glib.h>

/* With a resolver and otherwise zeroed, it is ready. */
struct added_symbols {
    const struct resolver *resolver;
    /* Also looks again at modules that have lines, and for frames that have no entry. */
    bool is_thorough;
    /* Told of each frame that was looked up, as it now is. May be NULL. */
    void (*observe)(void *state, const struct module_identity *module, uint64_t address,
                    const struct resolved_address *resolved, bool is_improved);
    void *state;
    struct buffer symbols;
    struct buffer missing;
    struct buffer unread;
    struct buffer sources;
};

/* Returns whether anything was added. If so, the sections for which section_is_of_symbols() holds
 * have new contents, which last until the next call. */
bool added_symbols_apply(struct added_symbols *added, struct sections *sections);
void added_symbols_clear(struct added_symbols *added);

static inline bool section_is_of_symbols(unsigned tag)
{
    return tag == SECTION_SYMBOLS || tag == SECTION_MISSING_MODULES ||
           tag == SECTION_UNREAD_MODULES || tag == SECTION_SOURCES;
}

/* Adds the frames that a chunk uses outside its blocks to a set like that of
 * tool/recording/chunks/digest.h. */
void sections_collect_frames(struct sections *sections, GHashTable *frames);
