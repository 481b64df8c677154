/* The cost of a switch among 100,000 live fibers, each of which is inside a zone. */
#include "measure.h"
#include "read_back.h"

#include <stdlib.h>
#include <tacho.h>

enum {
    FIBER_COUNT = 100000,
    RING_LAP_SWITCHES = 12 << 20,
};

static tacho_fiber *in_turn[FIBER_COUNT];
static tacho_fiber *shuffled[FIBER_COUNT];

static void switches_run(tacho_fiber **fibers, size_t times)
{
    static size_t next;
    for (size_t i = 0; i < times; i++) {
        tacho_fiber_switch(fibers[next]);
        next = next + 1 < FIBER_COUNT ? next + 1 : 0;
    }
    tacho_fiber_switch(NULL);
}

static void in_turn_run(size_t times)
{
    switches_run(in_turn, times);
}

static void shuffled_run(size_t times)
{
    switches_run(shuffled, times);
}

int main(void)
{
    recording_start("size=256M");
    unsigned seed = 1;
    for (size_t i = 0; i < FIBER_COUNT; i++) {
        size_t other = (size_t)rand_r(&seed) % (i + 1);
        shuffled[i] = shuffled[other];
        shuffled[other] = in_turn[i] = tacho_fiber_create("job");
        tacho_fiber_switch(in_turn[i]);
        TACHO_ZONE_BEGIN("wait");
    }
    /* The ring's first lap also pays for its pages. */
    in_turn_run(RING_LAP_SWITCHES);

    const struct workload workloads[] = {
        {"fiber switch, in turn", in_turn_run, 1.5},
        {"fiber switch, shuffled", shuffled_run, 1.5},
    };
    return measure(workloads, 2, 1) ? EXIT_SUCCESS : EXIT_FAILURE;
}
