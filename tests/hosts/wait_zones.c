/* A server that is idle for long, and then waits inside a request. */
#include "work.h"

#include <poll.h>
#include <tacho.h>
#include <unistd.h>

static NOINLINE void serve(uint64_t request)
{
    tacho_context_set(request);
    {
        TACHO_ZONE("request");
        usleep(150000); /* longer than a busy machine holds up the recorder's polls */
    }
    tacho_context_set(0);
}

static void serves(void)
{
    for (uint64_t request = 1; request <= 5; request++) {
        poll(NULL, 0, 100);
        serve(request);
    }
    poll(NULL, 0, 100);
}

static void changes_settings(void)
{
    const char *const changes[] = {"wall=off", "wall=on", "paused=on", "paused=off", "off"};
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        REQUIRE(tacho_start(changes[i]) == 0);
        tacho_context_set(i + 1);
        usleep(200000);
    }
}

SCENARIOS(SCENARIO(serves), SCENARIO(changes_settings))
