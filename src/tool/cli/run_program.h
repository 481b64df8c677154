/* Finds the program that a command names, and checks that Tacho can be loaded into it. */
#pragma once

#include "tool/util/error.h"

/* As shells use them. */
enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
};

/* Searches PATH as a shell does. Returns NULL if there is no such file; one that is found may still
 * not be executable. Free it with g_free(). */
char *program_find(const char *name, GError **error);

/* Fails for a program that cannot be executed, or that would run without being recorded. */
bool program_check(const char *path, GError **error);
