#include "lib/interpose/essential/preload_list.h"

#include "common/region/preload.h"
#include "lib/runtime/hooks.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define ASSIGNMENT "LD_PRELOAD="
#define START_ASSIGNMENT "TACHO="

/* Bytes of a variable, with one of the separators beside them. */
struct span {
    size_t start;
    size_t end; /* 0 for none */
};

static bool library_is_readable(const char *directory, size_t length)
{
    char path[length + sizeof PRELOAD_LIBRARY];
    memcpy(mempcpy(path, directory, length), PRELOAD_LIBRARY, sizeof PRELOAD_LIBRARY);
    return access(path, R_OK) == 0 || errno == EPERM;
}

static struct span unusable_find(const char *variable)
{
    const size_t first = strlen(ASSIGNMENT);
    if (strncmp(variable, ASSIGNMENT, first) != 0)
        return (struct span){0};
    bool is_safe = tacho_runtime_hooks_.sandbox_meets(NEED_NEXT_IMAGE);
    for (const char *at = variable; (at = strstr(at, PRELOAD_SHIM)) != NULL; at++) {
        size_t shim = (size_t)(at - variable);
        struct span span = {shim, shim + strlen(PRELOAD_SHIM)};
        while (span.start > first && strchr(": ", variable[span.start - 1]) == NULL)
            span.start--;
        if (is_safe && library_is_readable(variable + span.start, shim - span.start))
            continue;
        if (span.start > first)
            span.start--;
        else if (variable[span.end] != '\0')
            span.end++;
        return span;
    }
    return (struct span){0};
}

/* Returns false if nothing is left of the list. */
static bool variable_prune(char *variable)
{
    for (struct span span; (span = unusable_find(variable)).end != 0;)
        memmove(variable + span.start, variable + span.end, strlen(variable + span.end) + 1);
    return strcmp(variable, ASSIGNMENT) != 0;
}

/* The loader reads the last of several. Returns NULL if there is none. */
static char *const *variable_find(char *const environment[], size_t *count)
{
    char *const *found = NULL;
    for (*count = 0; environment != NULL && environment[*count] != NULL; ++*count)
        if (strncmp(environment[*count], ASSIGNMENT, strlen(ASSIGNMENT)) == 0)
            found = &environment[*count];
    return found;
}

/* It would start the recorder of a program that is linked with Tacho. */
static bool is_unsafe_start(const char *variable)
{
    return strncmp(variable, START_ASSIGNMENT, strlen(START_ASSIGNMENT)) == 0 &&
           !tacho_runtime_hooks_.sandbox_meets(NEED_NEXT_IMAGE);
}

static size_t copy_bytes(char *const environment[])
{
    size_t count;
    char *const *variable = variable_find(environment, &count);
    bool must_change = variable != NULL && unusable_find(*variable).end != 0;
    for (size_t i = 0; i < count; i++)
        must_change |= is_unsafe_start(environment[i]);
    if (!must_change)
        return 0;
    return (count + 1) * sizeof(char *) + (variable != NULL ? strlen(*variable) + 1 : 0);
}

static char *const *copy_make(char *const environment[], void *room)
{
    size_t count;
    char *const *variable = variable_find(environment, &count);
    char **next = room;
    char *pruned = (char *)(next + count + 1);
    for (char *const *old = environment; *old != NULL; old++)
        if (old != variable && !is_unsafe_start(*old))
            *next++ = *old;
        else if (old == variable && variable_prune(memcpy(pruned, *old, strlen(*old) + 1)))
            *next++ = pruned;
    *next = NULL;
    return room;
}

/* strstr() and a path take more stack than a wrapper may. */
struct pruning {
    char *const *environment;
    void *room;
    size_t room_bytes;
};

static void pruning_run(void *pointer)
{
    struct pruning *pruning = pointer;
    if (pruning->room == NULL)
        pruning->room_bytes = copy_bytes(pruning->environment);
    else
        pruning->environment = copy_make(pruning->environment, pruning->room);
}

size_t preload_list_prune_bytes(char *const environment[])
{
    struct pruning pruning = {.environment = environment};
    tacho_runtime_hooks_.own_stack_call(pruning_run, &pruning);
    return pruning.room_bytes;
}

char *const *preload_list_prune(char *const environment[], void *room)
{
    struct pruning pruning = {.environment = environment, .room = room};
    tacho_runtime_hooks_.own_stack_call(pruning_run, &pruning);
    return pruning.environment;
}

/* In place, because setenv() would race with other threads' getenv(). */
static void own_prune(void *unused)
{
    (void)unused;
    size_t count;
    char *const *variable = variable_find(environ, &count);
    if (variable != NULL)
        variable_prune(*variable);
    for (size_t i = 0; i < count; i++)
        if (is_unsafe_start(environ[i]))
            environ[i] = (char *)START_ASSIGNMENT;
}

void preload_list_prune_own(void)
{
    tacho_runtime_hooks_.own_stack_call(own_prune, NULL);
}
