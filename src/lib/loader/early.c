/* libtacho-early.so, whose constructor the loader runs before any other (-z initfirst).
 *
 * It is not part of libtacho.so, whose own constructor has to run in its usual place for the
 * programs that cannot be recorded this early.
 */
#include "lib/runtime/hooks.h"

#pragma weak tacho_runtime_hooks_

__attribute__((constructor)) static void on_load(int argc, char **argv, char **environment)
{
    const struct runtime_hooks *volatile hooks = &tacho_runtime_hooks_;
    if (hooks != NULL)
        hooks->start_early(argc, argv, environment);
}
