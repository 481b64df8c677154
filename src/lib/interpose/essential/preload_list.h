/* Takes Tacho out of LD_PRELOAD where the next program's loader could not open it, and would say
 * so: under another root directory, as another user, or once it is uninstalled. Under a seccomp
 * filter that Tacho would not survive, the variable TACHO goes too.
 *
 * All of this is safe after vfork, and keeps errno. */
#pragma once

#include <alloca.h>
#include <stddef.h>

/* The memory that preload_list_prune() needs; 0 if the environment can stay as it is. */
size_t preload_list_prune_bytes(char *const environment[]);

/* Returns a copy of the environment, made in `room`. */
char *const *preload_list_prune(char *const environment[], void *room);

/* Changes the process's own environment. */
void preload_list_prune_own(void);

/* Points the variable at a copy on the caller's stack, if it has to change. */
#define PRELOAD_LIST_PRUNE(environment)                                          \
    do {                                                                         \
        size_t room_bytes = preload_list_prune_bytes(environment);               \
        if (room_bytes != 0)                                                     \
            (environment) = preload_list_prune(environment, alloca(room_bytes)); \
    } while (0)
