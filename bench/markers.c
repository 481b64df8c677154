/* The cost of a marker on the calling thread, through the shared library. */
#include "measure.h"
#include "read_back.h"

#include <stdlib.h>
#include <tacho.h>

enum {
    RING_LAP_MARKERS = 4 << 20
};

TACHO_MARKER_TYPE(request, ("Request"), TACHO_U64("id"), TACHO_I32("status"), TACHO_TEXT("path"));

static void markers_run(size_t times)
{
    for (size_t i = 0; i < times; i++) {
        const char *path = "/index/home.html";
        __asm__ volatile("" : "+r"(path) : : "memory");
        TACHO_MARK_DATA("request", request, i, 200, tacho_text_n(path, 16));
    }
}

static void intervals_run(size_t times)
{
    tacho_time began = tacho_now();
    for (size_t i = 0; i < times; i++)
        TACHO_MARK_DATA_WITH("interval", (.since = began), request, i, 200, "/index/home.html");
}

static void counters_run(size_t times)
{
    for (size_t i = 0; i < times; i++)
        TACHO_COUNTER("sent", 1500);
}

static void contexts_run(size_t times)
{
    for (size_t i = 0; i < times; i++) {
        TACHO_ZONE_WITH("served", (.context = i + 1));
    }
}

int main(int argc, char **argv)
{
    const struct workload off = {"marker, recording off", markers_run, 0.06};
    const struct workload on = {"marker, two integers and 16 bytes", markers_run, 1.0};
    const struct workload others[] = {{"the same as an interval", intervals_run, 2.5},
                                      {"counter", counters_run, 1.25},
                                      {"zone with a context", contexts_run, 1.5}};

    bool met = measure(&off, 1, 1);
    recording_start("Waits.enabled=off"); /* the harness's own would be counted as events */
    /* The ring's first lap also pays for its pages. */
    markers_run(RING_LAP_MARKERS);
    met &= measure(&on, 1, 1);
    size_t emitted = RING_LAP_MARKERS + measure_repeats();
    met &= measure(&on, 1, 2);
    recording_save(argc, argv, emitted + measure_repeats());
    met &= measure(others, sizeof others / sizeof *others, 1);
    return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
