/* Prepares the launch of a program with Tacho preloaded. */
#pragma once

#include "common/settings/settings.h"
#include "tool/util/error.h"

/* Finds the program that a command names, and checks that Tacho can be loaded into it. */

/* As shells use them. */
enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
};

/* Whether it can run, but with a loader that passes Tacho over: musl, 32-bit or an older glibc. */
bool program_has_foreign_loader(const char *path);

/* Searches PATH as a shell does. Returns NULL if there is no such file; one that is found may still
 * not be executable. Free it with g_free(). */
char *program_find(const char *name, GError **error);

enum program_need {
    PROGRAM_RUNS,     /* it will be recorded from outside */
    PROGRAM_IS_PLAIN, /* it must also gain no privileges */
    PROGRAM_PRELOADS, /* it must load Tacho, or be linked with it */
};

/* Fails for a program that cannot be executed, or that would run without being recorded. */
bool program_check(const char *path, enum program_need need, GError **error);

/* The environment that loads Tacho into a program and its descendants. */

/* Applies the variable TACHO and then each text of --set, on top of the command's defaults. */
bool settings_gather(struct settings *settings, const GPtrArray *texts, GError **error);

/* Whether this is the self-contained command, with no library to preload. */
bool command_is_alone(void);

/* The caller's environment with TACHO added. Free it with g_strfreev(). */
char **environment_with_settings(const struct settings *settings);

/* The caller's environment with TACHO and the preload library added. Free it with g_strfreev(). */
char **environment_build(const struct settings *settings, GError **error);
