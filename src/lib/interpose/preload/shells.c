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
    return real_system()(command);
}

WRAPPER FILE *popen(const char *command, const char *mode)
{
    preload_list_prune_own();
    return real_popen()(command, mode);
}
