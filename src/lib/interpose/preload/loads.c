/* Sees each library as it is loaded, without wrapping dlopen(), whose search path and namespace
 * depend on who calls it.
 *
 * The _init() that glibc's crti.o puts in every library calls __gmon_start__() if anybody defines
 * it, before the library's constructors. A program built with -pg has its own, which comes first.
 */
#include "lib/interpose/essential/wrap.h"

WRAPPER void __gmon_start__(void); /* NOLINT(*-identifier*) */

void __gmon_start__(void) /* NOLINT(*-identifier*) */
{
    tacho_runtime_hooks_.library_loaded(__builtin_return_address(0));
}
