/* Turns a linker's symbol into the name that the programmer wrote. */
#pragma once

#include <glib.h>

enum {
    NAME_MAX_BYTES = 4096
};

/* Demangled, without version, clone suffix, parameters or hash. The caller frees it. */
char *name_from_symbol(const char *symbol);

/* Demangles what std::type_info::name() gives, or returns NULL. The caller frees it. */
char *name_from_type(const char *mangled);

/* Frees `text` and returns a copy in `strings` that is valid UTF-8 and cut to NAME_MAX_BYTES. */
const char *name_keep(GStringChunk *strings, char *text);
