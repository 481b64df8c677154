/* Notes the children of posix_spawn(), whose exec no wrapper sees, so that `tacho run` can say
 * which of them it did not record. */
#include "lib/interpose/essential/preload_list.h"
#include "lib/interpose/essential/wrap.h"

#include <spawn.h>

REAL(posix_spawn)
REAL(posix_spawnp)

#define WRAP_SPAWN(name)                                                                          \
    WRAPPER int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,     \
                     const posix_spawnattr_t *attributes, char *const argv[], char *const envp[]) \
    {                                                                                             \
        PRELOAD_LIST_PRUNE(envp);                                                                 \
        pid_t own;                                                                                \
        pid_t *child = pid != NULL ? pid : &own;                                                  \
        bool was_concealed = tacho_runtime_hooks_.mask_reveal();                                  \
        int error = real_##name()(child, path, actions, attributes, argv, envp);                  \
        if (was_concealed)                                                                        \
            tacho_runtime_hooks_.mask_conceal();                                                  \
        if (error == 0)                                                                           \
            tacho_runtime_hooks_.expect_child(*child);                                            \
        return error;                                                                             \
    }

WRAP_SPAWN(posix_spawn)
WRAP_SPAWN(posix_spawnp)
