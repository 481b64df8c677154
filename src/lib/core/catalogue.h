/* The writing side of common/format/catalogue.h. Takes no lock. */
#pragma once

#include "common/format/catalogue.h"
#include "common/format/region.h"

#include <stddef.h>
#include <sys/uio.h>

enum {
    CATALOGUE_MAX_TEXT_BYTES = 4096
};

/* A text as part of an entry, with its NUL; NULL is empty. Fills two parts. Text past
 * CATALOGUE_MAX_TEXT_BYTES is left out. */
void catalogue_text(struct iovec parts[2], const char *text);

/* Returns the id of the entry whose content is the concatenation of `parts`, adding it if it is
 * new, or 0 if there is no room. */
uint32_t catalogue_intern(enum catalogue_kind kind, const struct iovec *parts, size_t part_count);

uint32_t catalogue_module(const struct module_identity *module);

/* What a module's entry has before its path. */
struct module_entry catalogue_module_entry(const struct module_identity *module);

/* Whether to add modules that no stack needs yet. They must not take the room of names. */
bool catalogue_is_roomy(void);

/* Tells whoever reads the recording what is missing from it, in a sentence that names the fix. */
void catalogue_notice(const char *text);

/* The same for what found no room in the region. The remedy and the full stop are added. */
void catalogue_notice_no_room(const char *clause);

/* The same for a module whose .debug_frame cannot be used. */
void catalogue_notice_unread_frames(const char *path, const char *reason);

/* Adds an entry whose content is that text. */
void catalogue_name(enum catalogue_kind kind, const char *text, size_t length);

/* Calls `visit` for each whole entry of the kind. */
void catalogue_visit(enum catalogue_kind kind,
                     void (*visit)(void *state, uint32_t id, const void *content), void *state);

/* Gives a forked child's new region the entries of its parent's, notices aside. */
bool catalogue_inherit(struct region_header *child, const struct region_header *parent);
