/* A library that is instrumented, yet needs no Tacho to link or to run:
 *
 *     cc -shared -fPIC $(pkg-config --cflags tacho) library.c -o libwords.so
 *     cc library_user.c -L. -lwords -Wl,-rpath,. -o library_user
 *     ./library_user                 # runs where Tacho is not installed
 *     tacho run -- ./library_user    # records the library's zones
 */
#define TACHO_OPTIONAL
#include <tacho.h>

#include "library.h"

size_t words_count(const char *text)
{
    TACHO_ZONE("count words");
    size_t count = 0;
    for (const char *at = text; *at != '\0'; at++)
        count += *at != ' ' && (at == text || at[-1] == ' ');
    if (count == 0)
        TACHO_MARK("no words");
    return count;
}
