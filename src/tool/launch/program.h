/* Finds the program that a command names, and checks that Tacho can be loaded into it. */
#pragma once

#include "tool/launch/problem.h"

/* As shells use them. */
enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
};

/* Searches PATH as a shell does. A file that is found may still not be executable. */
bool program_find(const char *name, char path[PATH_MAX], struct problem *problem);

/* Whether it can run, but with a loader that passes Tacho over: musl, 32-bit or an older glibc. */
bool program_has_foreign_loader(const char *path);

enum program_need {
    PROGRAM_RUNS,     /* it will be recorded from outside */
    PROGRAM_IS_PLAIN, /* it must also gain no privileges */
    PROGRAM_PRELOADS, /* it must load Tacho, or be linked with it */
};

/* Fails for a program that cannot be executed, or that would run without being recorded. */
bool program_check(const char *path, enum program_need need, struct problem *problem);
