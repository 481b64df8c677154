/* Turns a linker's symbol into the name that the programmer wrote. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
    NAME_MAX_BYTES = 4096
};

/* Demangled, without version, clone suffix, parameters or hash. The caller frees it. */
char *name_from_symbol(const char *symbol);

/* The same with a C++ function's parameter list, which tells overloads apart. */
char *name_with_parameters(const char *symbol);

/* Whether one of those two gave up, as libiberty does on some conversion operators. */
bool name_is_mangled(const char *name);

#define RUST_CLOSURE "{{closure}}"

/* Whether `fine` is `coarse` with a parameter list or with numbers for its closures. */
bool name_refines(const char *fine, const char *coarse);

/* Demangles what std::type_info::name() gives, or returns NULL. The caller frees it. */
char *name_from_type(const char *mangled);

/* Frees `text` and returns a copy in `strings` that is valid UTF-8 and cut to NAME_MAX_BYTES. */
const char *name_keep(GStringChunk *strings, char *text);
