/* The harness of chain_harness.h, for programs/chain.rs. */
#include "chain_harness.h"

#define EXPORT __attribute__((visibility("default")))

EXPORT bool chain_is_preparing(void);
EXPORT void chain_serve(void (*prepare)(void), void (*handle)(bool is_slow));

static void __attribute__((constructor)) set_up(void)
{
    stage_create();
}

bool chain_is_preparing(void)
{
    return LOAD(stage->is_preparing);
}

void chain_serve(void (*prepare)(void), void (*handle)(bool is_slow))
{
    serve(prepare, handle);
}
