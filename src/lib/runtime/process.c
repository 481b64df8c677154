/* The start and the end of the process. */
#include "lib/runtime/runtime.h"

#include "lib/core/registry.h"
#include "lib/core/thread_name.h"
#include "lib/probes/cpu/sampler.h"
#include "lib/probes/crash/faults.h"
#include "lib/runtime/identity.h"
#include "lib/runtime/optional.h"
#include "lib/runtime/region_file.h"
#include "lib/runtime/service.h"
#include "lib/runtime/snapshots.h"
#include "lib/runtime/status.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <tacho/control.h>
#include <unistd.h>

bool runtime_is_forwarded;

bool runtime_owns_region(void)
{
    return registry_is_current() && recorder.region->identity.pid == (uint32_t)getpid();
}

static void thread_check_self(struct live_thread *thread, void *state)
{
    (void)state;
    thread_follow_own_kernel_name(thread);
    thread_update_cpu(thread);
    sampler_audit(thread, true);
}

/* A pending signal outlives exec, and its handler does not. Any but SIGURG could then kill. */
static void sampler_spare_next_image(enum ending ending)
{
    static _Atomic bool has_withdrawn;
    if (ending == ENDING_EXEC && sampler_signal() != SIGURG && sampler_withdraw(service_check_now))
        has_withdrawn = true;
    else if (ending == ENDING_NONE && atomic_exchange(&has_withdrawn, false))
        runtime_apply_quietly("");
}

/* A child in another PID namespace has no PID that its parent's region could name. */
static void vfork_child_announce(enum ending ending)
{
    if (ending != ENDING_EXIT && recorder.region != NULL &&
        getppid() == (pid_t)recorder.region->identity.pid)
        region_file_expect_child(ending == ENDING_EXEC ? getpid() : -getpid());
}

void runtime_announce_end(enum ending ending, int exit_status)
{
    if (!runtime_owns_region()) {
        vfork_child_announce(ending);
        return;
    }
    int saved_errno = errno;
    if (ending != ENDING_NONE) {
        faults_before_end();
        sampler_check_handler();
        registry_visit_self(thread_check_self, NULL);
        if (registry_live_count() > 1)
            service_check_now();
        status_update();
    }
    sampler_spare_next_image(ending);
    atomic_store(&recorder.region->exit_status, exit_status);
    atomic_store(&recorder.region->ending, ending);
    if (ending != ENDING_NONE)
        snapshots_finish(false);
    bool has_failed = exit_status > 0 || atomic_load(&recorder.region->crash_signal) != 0;
    if (ending != ENDING_NONE && has_failed)
        region_file_rescue();
    else if (ending == ENDING_EXIT && !region_file_is_collected())
        region_file_remove();
    errno = saved_errno;
}

static void on_process_exit(int status, void *unused)
{
    (void)unused;
    runtime_announce_end(ENDING_EXIT, status & 0xff);
    if (runtime_owns_region())
        snapshots_finish(true);
}

/* A setuid program ignores TACHO. Whoever sets the variable has asked to hear what is wrong with
 * it. */
__attribute__((constructor(102))) static void on_process_start(int argc, char **argv)
{
    if (runtime_is_forwarded)
        return;
    identity_remember_arguments(argc, argv);
    optional_modules_welcome();
    /* Exit handlers run in reverse order, so this one comes after the program's own. */
    on_exit(on_process_exit, NULL);

    const char *text = secure_getenv("TACHO");
    if (text != NULL && text[0] != '\0' && !runtime_apply(text))
        dprintf(STDERR_FILENO, "tacho: not recording: TACHO: %s\n", tacho_error());
}
