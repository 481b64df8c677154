#include "tool/launch/become.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/format/printable.h"
#include "common/region/directory.h"
#include "tool/launch/environment.h"
#include "tool/launch/program.h"

/* The program would run regardless, and its user would find out only after the crash. */
static bool directory_check(struct problem *problem)
{
    char path[PATH_MAX];
    return (directory_prepare(path, sizeof path) && access(path, W_OK) == 0) ||
           problem_set(problem,
                       "cannot record into %s: %s; set TACHO_DIR to a directory of yours on tmpfs",
                       path, errno == EPERM ? "it is not private to you" : strerror(errno));
}

static bool environment_prepare(const struct settings *settings, struct problem *problem)
{
    struct variables variables;
    if (!variables_make(&variables, settings, true, problem))
        return false;
    bool is_ready = directory_check(problem);
    for (size_t i = 0; i < variables.count && is_ready; i++)
        is_ready =
            setenv(variables.items[i].name, variables.items[i].value, true) == 0 ||
            problem_set(problem, "cannot set %s: %s", variables.items[i].name, strerror(errno));
    variables_free(&variables);
    return is_ready;
}

int program_become(char **command, const struct settings *settings, struct problem *problem)
{
    char program[PATH_MAX];
    if (!program_find(command[0], program, problem))
        return EXIT_NOT_FOUND;
    bool is_foreign = program_has_foreign_loader(program);
    if (!is_foreign && !program_check(program, PROGRAM_PRELOADS, problem))
        return EXIT_CANNOT_RUN;
    if (!environment_prepare(settings, problem))
        return EXIT_FAILURE;
    char shown[PATH_MAX];
    if (is_foreign)
        fprintf(stderr,
                "tacho: %s runs without the flight recorder, which needs a 64-bit glibc 2.35 or "
                "later; `tacho record %d` can record it\n",
                printable_copy(shown, sizeof shown, program), getpid());
    execvp(program, command);
    problem_set(problem, "cannot run %s: %s", program, strerror(errno));
    return EXIT_CANNOT_RUN;
}
