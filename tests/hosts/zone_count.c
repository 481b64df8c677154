/* zone_count N [crash]: records N zones as fast as it can, then exits or crashes. */
#include <signal.h>
#include <stdlib.h>
#include <tacho.h>

int main(int argc, char **argv)
{
    for (long i = strtol(argv[1], NULL, 10); i > 0; i--) {
        TACHO_ZONE("step");
    }
    return argc > 2 ? raise(SIGSEGV) : 0;
}
