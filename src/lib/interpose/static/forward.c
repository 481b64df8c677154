/* Keeps a process to one recorder when it has both libtacho.a and libtacho.so, as a program linked
 * with the archive does under `tacho run`.
 *
 * In the archive every public function is a stub that jumps through a pointer. The pointers lead to
 * the archive's own functions unless the shared library is found at start-up. This file names the
 * stubs stub_NAME; cmake/Static.cmake gives them their public names.
 */
#include "lib/core/exports.h"
#include "lib/interpose/stub.h"
#include "lib/runtime/runtime.h"
#include "tacho/base.h"
#include "tacho/functions.h"

#include <stdbool.h>
#include <stddef.h>

#define PUBLIC_FUNCTION(name)                               \
    extern void own_##name(void) __asm__(#name);            \
    __attribute__((used)) void *target_##name = own_##name; \
    STUB_DEFINE(stub_##name, target_##name);
TACHO_FUNCTIONS_(PUBLIC_FUNCTION)
#undef PUBLIC_FUNCTION

static const struct {
    const char *name;
    void **target;
} functions[] = {
#define PUBLIC_FUNCTION(name) {#name, &target_##name},
    TACHO_FUNCTIONS_(PUBLIC_FUNCTION)
#undef PUBLIC_FUNCTION
};

enum {
    FUNCTION_COUNT = sizeof functions / sizeof functions[0]
};

/* Runs just before the runtime's constructor. */
__attribute__((constructor(101))) static void forward_to_shared(void)
{
    /* No copy of the archive exports this name. */
    const struct link_map *shared = export_find_module("tacho_runtime_hooks_");
    const uint32_t **gate = shared ? export_find_in(shared, "tacho_gate_") : NULL;
    if (!gate)
        return;
    runtime_is_forwarded = true;

    /* All or none: a handle from one copy means nothing to the other, so a shared library too old
     * to have every function gets no calls. */
    void *addresses[FUNCTION_COUNT];
    for (size_t i = 0; i < FUNCTION_COUNT; i++) {
        addresses[i] = export_find_in(shared, functions[i].name);
        if (!addresses[i])
            return;
    }
    for (size_t i = 0; i < FUNCTION_COUNT; i++)
        *functions[i].target = addresses[i];
    tacho_gate_ = *gate;
}
