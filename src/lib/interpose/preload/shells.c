/* libc starts these shells by an inner call, which no wrapper of exec sees. */
#include "lib/interpose/essential/preload_list.h"
#include "lib/interpose/essential/wrap.h"

#include <stdio.h>
#include <stdlib.h>

REAL(system)
REAL(popen)

WRAPPER int system(const char *command)
{
    preload_list_prune_own();
    bool was_concealed = tacho_runtime_hooks_.mask_reveal();
    int status = real_system()(command);
    if (was_concealed)
        tacho_runtime_hooks_.mask_conceal();
    return status;
}

WRAPPER FILE *popen(const char *command, const char *mode)
{
    preload_list_prune_own();
    bool was_concealed = tacho_runtime_hooks_.mask_reveal();
    FILE *stream = real_popen()(command, mode);
    if (was_concealed)
        tacho_runtime_hooks_.mask_conceal();
    return stream;
}
