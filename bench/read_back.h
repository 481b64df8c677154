/* Lets bench/suite check that what a benchmark timed was really recorded. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <tacho.h>

static inline void recording_start(const char *settings)
{
    if (tacho_start(settings) != 0) {
        fprintf(stderr, "%s\n", tacho_error());
        exit(EXIT_FAILURE);
    }
}

/* Saves to the path in the first argument, if there is one, with the count that it must account
 * for.
 */
static inline void recording_save(int argc, char **argv, size_t emitted)
{
    if (argc > 1 && tacho_save(argv[1]) == 0)
        fprintf(stderr, "%zu\n", emitted);
}
