/* Zones with contexts, repeated so that all but the first of each take the fast paths. */
#include "work.h"

#include <tacho.h>

enum {
    ROUNDS = 100
};

TACHO_CATEGORY(disk, "Disk", TACHO_COLOR_BLUE);
TACHO_CATEGORY(net, "Net", TACHO_COLOR_GREEN);

/* Records of every size, which meet the end of a block at many offsets. */
static void widths(void)
{
    for (uint64_t i = 0; i < 20000; i++) {
        TACHO_ZONE_WITH("request", (.context = (UINT64_C(1) << i % 63) + i / 63));
    }
}

static void plain(void)
{
    TACHO_ZONE("plain");
}

static void nested(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        {
            TACHO_ZONE_WITH("outer", (.context = 1));
            plain();
            plain();
            {
                TACHO_ZONE_WITH("inner", (.context = 2));
                plain();
                tacho_context_set(3);
            }
            REQUIRE(tacho_context() == 1);
            plain();
            TACHO_ZONE_WITH("none", (.context = 0));
        }
        REQUIRE(tacho_context() == 0);
        plain();
    }
}

static void descend(uint64_t depth)
{
    TACHO_ZONE_WITH("level", (.context = depth));
    if (depth < 65)
        descend(depth + 1);
}

static void deep(void)
{
    descend(1);
    descend(1);
    REQUIRE(tacho_context() == 0);
}

static void categories(void)
{
    const tacho_category *each[] = {NULL, &disk, &net};
    for (uint64_t i = 0; i < 3 * ROUNDS; i++) {
        TACHO_ZONE_WITH("request", (.category = each[i % 3], .context = i % 3 + 1));
    }
}

static void serve(uint64_t context)
{
    for (int i = 0; i < ROUNDS; i++) {
        TACHO_ZONE_WITH("request", (.context = context));
    }
}

static void owners(void)
{
    TACHO_THREAD("self");
    tacho_thread_id other = tacho_fiber_id(tacho_fiber_create("other"));
    serve(1);
    tacho_impersonate(other);
    serve(2);
    tacho_impersonate(0);
    serve(3);
    tacho_thread_exclude();
    serve(4);
    tacho_thread_include();
    serve(5);
}

SCENARIOS(SCENARIO(widths), SCENARIO(nested), SCENARIO(deep), SCENARIO(categories),
          SCENARIO(owners))
