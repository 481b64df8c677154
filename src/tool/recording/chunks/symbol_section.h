/* SECTION_SYMBOLS: the names of the frames that one chunk uses. docs/format.md has the layout. */
#pragma once

#include "common/format/buffer.h"
#include "common/format/cursor.h"
#include "tool/symbols/resolver.h"

#include <glib.h>

/* Resolves a set of frames (tool/recording/chunks/digest.h) whose modules are in `catalogue`.
 * Appends the content of SECTION_SYMBOLS to `symbols`, that of SECTION_MISSING_MODULES to `missing`
 * and that of SECTION_UNREAD_MODULES to `unread`. Generated code is named only with a `process`. */
void symbol_section_write(GHashTable *frames, struct cursor catalogue,
                          const struct process_entry *process, const struct resolver *resolver,
                          struct buffer *symbols, struct buffer *missing, struct buffer *unread);

/* Calls `take` for each frame. Its strings point into the section. Returns false if it is bad. */
bool symbol_section_read(struct cursor section,
                         void (*take)(void *state, frame_t frame,
                                      const struct resolved_address *resolved),
                         void *state);

/* Appends the content of a section that has only the names of `frames`. With `edit_function`, which
 * returns a new string, the names of functions go through it and files lose their directories. */
void symbol_section_copy(struct cursor section, GHashTable *frames,
                         char *(*edit_function)(const char *name), struct buffer *symbols);

/* Takes the next entry of SECTION_UNREAD_MODULES. The reason points into the section. */
bool unread_module_get(struct cursor *section, uint64_t *module_id, const char **reason);
void unread_module_put(struct buffer *section, uint64_t module_id, const char *reason);

/* Like symbol_section_read(), for the kernel functions that a catalogue names. */
void kernel_symbols_read(struct cursor catalogue,
                         void (*take)(void *state, frame_t frame,
                                      const struct resolved_address *resolved),
                         void *state);

/* Makes a section an entry at a time. The strings that are put must last until it is finished,
 * which appends the content to `symbols` and frees the writer. */
struct symbol_writer *symbol_writer_new(void);
void symbol_writer_put(struct symbol_writer *writing, frame_t frame,
                       const struct resolved_address *resolved);
void symbol_writer_finish(struct symbol_writer *writer, struct buffer *symbols);

/* Module id to struct module_identity, whose path points into the catalogue. */
GHashTable *catalogue_modules(struct cursor catalogue);

/* The members of a set of frames, in the order that is best for a resolver. The caller frees it. */
void **frames_sorted(GHashTable *frames, guint *count);
