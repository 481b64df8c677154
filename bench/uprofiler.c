/* The cost of an event of the uprofiler interface, which must find its site by name each time. */
#include "measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <tacho.h>
#include <tacho/uprofiler.h>

enum {
    RING_LAP_EVENTS = 4 << 20
};

static void events_run(size_t times)
{
    const char *names[] = {"frames", "stream"};
    const unsigned char types[] = {UPROFILER_TYPE_UINT, UPROFILER_TYPE_POINTER};
    for (size_t i = 0; i < times; i++)
        uprofiler_simple_event_marker("data_callback", 'M', 'I', 2, names, types,
                                      (unsigned long long[]){i, 0x1000});
}

int main(void)
{
    const struct workload off = {"uprofiler event, recording off", events_run, 0.25};
    const struct workload on = {"uprofiler event, two arguments", events_run, 5};

    bool met = measure(&off, 1, 1);
    if (tacho_start("on") != 0) {
        fprintf(stderr, "%s\n", tacho_error());
        return EXIT_FAILURE;
    }
    events_run(RING_LAP_EVENTS);
    met &= measure(&on, 1, 1);
    return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
