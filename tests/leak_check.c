/* Linked into the recorded programs of a sanitizer build. LeakSanitizer checks from a process of
 * its own, which `tacho run` would record among the program's, so it checks only their other runs.
 */
#include <stdlib.h>

int leak_check_is_off(void) __asm__("__lsan_is_turned_off");

int leak_check_is_off(void)
{
    return getenv("TACHO_RUN_DIR") != NULL;
}
