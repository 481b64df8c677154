/* `diff_scene ROUNDS MS`: steady() takes 2 ms a round, and changing() takes MS. */
#include "work.h"

#include <tacho.h>

static NOINLINE void steady(void)
{
    TACHO_TOTAL("steady");
    burn_ms(2);
}

static NOINLINE void changing(unsigned duration_ms)
{
    TACHO_ZONE("changing");
    burn_ms(duration_ms);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        TACHO_ZONE("round");
        steady();
        changing((unsigned)strtol(argv[2], NULL, 10));
    }
    return EXIT_SUCCESS;
}
