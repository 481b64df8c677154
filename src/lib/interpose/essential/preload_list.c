#include "lib/interpose/essential/preload_list.h"

#include "common/region/preload.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define ASSIGNMENT "LD_PRELOAD="

/* Bytes of a variable, with one of the separators beside them. */
struct span {
    size_t start;
    size_t end; /* 0 for none */
};

static bool library_is_readable(const char *directory, size_t length)
{
    char path[length + sizeof PRELOAD_LIBRARY];
    memcpy(mempcpy(path, directory, length), PRELOAD_LIBRARY, sizeof PRELOAD_LIBRARY);
    int saved_errno = errno;
    bool is_readable = access(path, R_OK) == 0;
    errno = saved_errno;
    return is_readable;
}

static struct span unreadable_find(const char *variable)
{
    const size_t first = strlen(ASSIGNMENT);
    if (strncmp(variable, ASSIGNMENT, first) != 0)
        return (struct span){0};
    for (const char *at = variable; (at = strstr(at, PRELOAD_SHIM)) != NULL; at++) {
        size_t shim = (size_t)(at - variable);
        struct span span = {shim, shim + strlen(PRELOAD_SHIM)};
        while (span.start > first && strchr(": ", variable[span.start - 1]) == NULL)
            span.start--;
        if (library_is_readable(variable + span.start, shim - span.start))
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
    for (struct span span; (span = unreadable_find(variable)).end != 0;)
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

size_t preload_list_prune_bytes(char *const environment[])
{
    size_t count;
    char *const *variable = variable_find(environment, &count);
    if (variable == NULL || unreadable_find(*variable).end == 0)
        return 0;
    return (count + 1) * sizeof(char *) + strlen(*variable) + 1;
}

char *const *preload_list_prune(char *const environment[], void *room)
{
    size_t count;
    char *const *variable = variable_find(environment, &count);
    if (variable == NULL)
        return environment;
    char **next = room;
    char *pruned = memcpy(next + count + 1, *variable, strlen(*variable) + 1);
    for (char *const *old = environment; *old != NULL; old++)
        if (old != variable)
            *next++ = *old;
        else if (variable_prune(pruned))
            *next++ = pruned;
    *next = NULL;
    return room;
}

/* In place, because setenv() would race with other threads' getenv(). */
void preload_list_prune_own(void)
{
    char *const *variable = variable_find(environ, &(size_t){0});
    if (variable != NULL)
        variable_prune(*variable);
}
