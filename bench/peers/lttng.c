/* A zone and a marker in LTTng-UST. Prints the number of events to standard error. */
#define TRACEPOINT_CREATE_PROBES
#define TRACEPOINT_DEFINE
#include "measure.h"
#include "peers/lttng_events.h"

#include <stdio.h>

static void zones_run(size_t times)
{
    for (size_t i = 0; i < times; i++) {
        tracepoint(peer, begin);
        tracepoint(peer, end);
    }
}

static void markers_run(size_t times)
{
    for (size_t i = 0; i < times; i++)
        tracepoint(peer, request, i, 200, "/index/home.html");
}

int main(void)
{
    const struct workload workloads[] = {{"LTTng-UST zone", zones_run, 0},
                                         {"LTTng-UST marker", markers_run, 0}};
    measure_shorten();
    measure(workloads, 2, 1);
    fprintf(stderr, "%zu\n", 3 * measure_repeats());
    return 0;
}
