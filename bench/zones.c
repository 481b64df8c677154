/* The cost of a zone on the calling thread, through the shared library. */
#include "measure.h"
#include "read_back.h"

#include <stdlib.h>
#include <tacho.h>

enum {
    RING_LAP_ZONES = 4 << 20,
    SITE_COUNT = 1000
};

static void zones_run(size_t times)
{
    for (size_t i = 0; i < times; i++) {
        TACHO_ZONE("zone");
        __asm__ volatile("" : : : "memory");
    }
}

/* A loop over what the macro would make, so that the caller's own code stays in the cache. */
static tacho_site_ sites[SITE_COUNT];

static void sites_run(size_t times)
{
    for (size_t i = 0; i < times / SITE_COUNT; i++) {
        for (tacho_site_ *site = sites; site < sites + SITE_COUNT; site++)
            tacho_zone_end(TACHO_OPEN_(TACHO_GATE_ZONES_) ? tacho_zone_begin_(site) : 0);
    }
}

int main(int argc, char **argv)
{
    for (uint32_t i = 0; i < SITE_COUNT; i++) {
        TACHO_SITE_(site, TACHO_SITE_ZONE_, TACHO_SITE_SCOPE_, "zone", NULL, NULL);
        sites[i] = site;
        sites[i].line = i;
    }
    const struct workload off = {"zone, recording off", zones_run, 0.06};
    const struct workload on[] = {{"zone", zones_run, 1.05},
                                  {"zone, 1,000 sites", sites_run, 1.25}};

    bool met = measure(&off, 1, 1);
    recording_start("Waits.enabled=off"); /* the harness's own would be counted as events */
    /* The ring's first lap also pays for its pages. */
    zones_run(RING_LAP_ZONES);
    met &= measure(on, 2, 1);
    size_t emitted = RING_LAP_ZONES + 2 * measure_repeats();
    met &= measure(on, 1, 2);
    recording_save(argc, argv, emitted + measure_repeats());
    return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
