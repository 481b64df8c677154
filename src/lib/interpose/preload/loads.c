/* Sees each library as it is loaded, without wrapping dlopen(), whose search path and namespace
 * depend on who calls it.
 *
 * The _init() that glibc's crti.o puts in every library calls __gmon_start__() if anybody defines
 * it, before the library's constructors. A program built with -pg has its own, which comes first.
 * A library's would be hidden by this one, so the call is passed on.
 */
#include "lib/interpose/essential/wrap.h"

WRAPPER void __gmon_start__(void); /* NOLINT(*-identifier*) */

void __gmon_start__(void) /* NOLINT(*-identifier*) */
{
    void *own = tacho_runtime_hooks_.library_loaded(__builtin_return_address(0));
    void *hidden = real_find("__gmon_start__") ?: own;
    if (hidden != NULL)
        ((void (*)(void))hidden)();
}
