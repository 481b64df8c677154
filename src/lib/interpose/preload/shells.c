/* libc starts these shells and waits for them by inner calls, which no other wrapper sees. */
#include "lib/interpose/essential/timed.h"

#include "lib/interpose/essential/preload_list.h"

#include <stdio.h>
#include <stdlib.h>

REAL(system)
REAL(popen)

static inline __attribute__((always_inline)) int shell_run(const char *command)
{
    RETURN_TIMED(CALL_CHILD, WAIT_CALL_system, real_system()(command), 0, 0);
}

WRAPPER int system(const char *command)
{
    preload_list_prune_own();
    bool was_concealed = tacho_runtime_hooks_.mask_reveal();
    int status = shell_run(command);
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
