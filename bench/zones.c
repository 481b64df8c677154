/* The cost of a zone on the calling thread, through the shared library. */
#include "measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <tacho.h>

enum {
    RING_LAP_ZONES = 4 << 20
};

static void zones_run(size_t times)
{
    for (size_t i = 0; i < times; i++) {
        TACHO_ZONE("zone");
        __asm__ volatile("" : : : "memory");
    }
}

int main(void)
{
    const struct workload off = {"zone, recording off", zones_run, 0.06};
    const struct workload on = {"zone", zones_run, 1.10};

    bool met = measure(&off, 1, 1);
    if (tacho_start("on") != 0) {
        fprintf(stderr, "%s\n", tacho_error());
        return EXIT_FAILURE;
    }
    /* The ring's first lap also pays for its pages. */
    zones_run(RING_LAP_ZONES);
    met &= measure(&on, 1, 1);
    met &= measure(&on, 1, 2);
    return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
