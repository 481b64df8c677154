/* Runs in signal handlers and wrappers. */
#include "lib/runtime/upkeep.h"

#include "lib/core/registry.h"
#include "lib/core/status.h"
#include "lib/core/supervision.h"
#include "lib/probes/cpu/sampler.h"
#include "lib/probes/usage.h"
#include "lib/runtime/host.h"
#include "lib/runtime/service.h"

#include <sys/param.h>

/* The pause between checks doubles, so that a short process has had some. */
enum {
    MIN_CHECK_PAUSE_NS = 10000000,
    MAX_CHECK_PAUSE_NS = 1000000000,
};

static _Atomic uint64_t due_ns;
static _Atomic uint32_t checks_done; /* of those that a supervisor asked for */
static uint64_t check_due_ns;
static uint64_t check_pause_ns;

static uint64_t coarse_now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC_COARSE);
}

void upkeep_restart(void)
{
    check_pause_ns = MIN_CHECK_PAUSE_NS;
    check_due_ns = coarse_now_ns() + check_pause_ns;
    atomic_store(&due_ns, check_due_ns);
}

bool upkeep_is_due(void)
{
    if (supervision_holds())
        return atomic_load(&recorder.region->supervision.checks) != atomic_load(&checks_done);
    return coarse_now_ns() >= atomic_load_explicit(&due_ns, memory_order_relaxed);
}

static void process_check(void)
{
    sampler_check_handler();
    service_name_modules();
    status_update();
}

static void own_name_check(struct live_thread *thread, void *state)
{
    (void)state;
    thread_follow_own_kernel_name(thread);
}

void upkeep_run(void)
{
    if (!upkeep_is_due())
        return;
    if (supervision_holds()) {
        atomic_store(&checks_done, atomic_load(&recorder.region->supervision.checks));
        process_check();
        return;
    }
    uint64_t now_ns = coarse_now_ns();
    if (now_ns >= check_due_ns) {
        check_pause_ns = MIN(2 * check_pause_ns, MAX_CHECK_PAUSE_NS);
        check_due_ns = now_ns + check_pause_ns;
        host_count_threads();
        registry_visit_self(own_name_check, NULL);
        service_check_now();
        process_check();
    }
    uint64_t reading_pause_ns = usage_serve_here(!host_has_threads());
    atomic_store(&due_ns, now_ns + MIN(check_due_ns - now_ns, reading_pause_ns));
}
