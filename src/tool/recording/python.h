/* What the reader knows of CPython: which native functions are the interpreter's own, and where it
 * keeps its libraries. It goes by names alone, since the files may be gone. */
#pragma once

#include "tool/recording/model.h"

/* What a native function is to a stack that has Python frames. */
enum python_part {
    PYTHON_NONE,
    PYTHON_API,      /* surely the interpreter's */
    PYTHON_INTERNAL, /* the interpreter's, unless a bundled library called it */
    PYTHON_BUNDLED,  /* of a library that is linked into the interpreter, such as SQLite */
};

/* Whether the file is `python` or libpython, and so has no code of an embedding program. */
bool python_is_whole_module(const struct module *module);

enum python_part python_part_of(const struct function *function);

/* For a source file or an extension module. `inner`, which may be NULL, is set to the end of the
 * path: what follows the library's directory, or for the user's files the base name. */
enum file_origin python_origin_of(const char *path, const char **inner);

/* "json.dumps", for an interpreted function. Free it with g_free(). */
char *python_dotted_name(const struct function *function);

/* What a report calls any source file: its base name, or "json/__init__.py". It points into `path`.
 */
const char *source_short_name(const char *path);
