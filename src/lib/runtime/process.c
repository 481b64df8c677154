/* The start and the end of the process. */
#include "common/format/printable.h"
#include "lib/core/own_stack.h"
#include "lib/core/recorder.h"
#include "lib/core/registry.h"
#include "lib/core/status.h"
#include "lib/core/thread.h"
#include "lib/probes/cpu/claims.h"
#include "lib/probes/cpu/hold.h"
#include "lib/probes/cpu/sampler.h"
#include "lib/probes/crash/faults.h"
#include "lib/probes/file_locks.h"
#include "lib/probes/heap_peak.h"
#include "lib/probes/offcpu/account.h"
#include "lib/probes/streams/traffic.h"
#include "lib/runtime/early.h"
#include "lib/runtime/identity.h"
#include "lib/runtime/region_file.h"
#include "lib/runtime/runtime.h"
#include "lib/runtime/safe_point.h"
#include "lib/runtime/service.h"
#include "lib/runtime/snapshots.h"

#include <tacho/control.h>
#include <tacho/functions.h>
#include <tacho/notes.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Connects code that was built with TACHO_OPTIONAL to this copy of the library. */

#define DECLARE(name) extern void own_##name(void) __asm__(#name);
TACHO_FUNCTIONS_(DECLARE)

#define ENTRY(name) {#name, own_##name},
static const struct {
    const char *name;
    void *address;
} functions[] = {TACHO_FUNCTIONS_(ENTRY)};

/* False until this copy knows that it is the one that records. */
static _Atomic bool is_welcoming;

/* A function of a later version stays unconnected, and goes on returning zero. */
static void *function_find(const char *name)
{
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (strcmp(functions[i].name, name) == 0)
            return functions[i].address;
    return NULL;
}

/* A module stays with the first copy of the library that connected it, whose handles it may hold.
 */
static void note_connect(uint32_t type, void *target, const char *name, void *state)
{
    bool *is_foreign = state;
    if (type == TACHO_NOTE_FUNCTION_ && !*is_foreign) {
        void *address = function_find(name);
        void *before = NULL;
        *is_foreign = !atomic_compare_exchange_strong((void *_Atomic *)target, &before, address) &&
                      before != address;
    } else if (type == TACHO_NOTE_GATE_ && !*is_foreign) {
        /* Pairs with the acquire in the TACHO_OPEN_ of tacho/optional.h. */
        atomic_store_explicit((const uint32_t *_Atomic *)target, recorder_gate(),
                              memory_order_release);
    }
}

static int module_connect(struct tacho_module_ *module, size_t size, void *state)
{
    (void)size;
    (void)state;
    tacho_notes_visit_(module, note_connect, &(bool){false});
    return 0;
}

__attribute__((used)) static void modules_connect(void)
{
    if (atomic_load(&is_welcoming))
        tacho_modules_visit_(module_connect, NULL);
}

/* clang-format off */
__asm__(".pushsection .note.tacho, \"a\", %note\n"
        TACHO_NOTE_(TACHO_NOTE_RECORDER_, "modules_connect", "")
        ".popsection");
/* clang-format on */

/* Connects the modules that are loaded, and lets later ones ask. Takes the loader's lock. */
static void optional_modules_welcome(void)
{
    atomic_store(&is_welcoming, true);
    modules_connect();
}

bool runtime_is_forwarded;

static void thread_check_self(struct live_thread *thread, void *state)
{
    (void)state;
    thread_follow_own_kernel_name(thread);
    thread_update_cpu(thread);
    atomic_store(&thread->slot->sampling.ends_process, true);
    sampler_audit(thread, true);
}

/* A pending signal outlives exec, and its handler does not. Any but SIGURG could then kill. */
static void sampler_spare_next_image(enum ending ending)
{
    static _Atomic bool has_withdrawn;
    int signal = sampler_signal();
    if (ending == ENDING_EXEC && signal != 0 && !hold_can_outlive_exec(signal) &&
        sampler_suspend()) {
        hold_release(signal);
        has_withdrawn = true;
    } else if (ending == ENDING_NONE && atomic_exchange(&has_withdrawn, false)) {
        sampler_resume();
        claims_renew_mask();
    }
}

/* A child in another PID namespace has no PID that its parent's region could name. */
static void vfork_child_announce(enum ending ending)
{
    if (ending != ENDING_EXIT && recorder.region != NULL &&
        getppid() == (pid_t)recorder.region->identity.pid)
        region_file_expect_child(ending == ENDING_EXEC ? getpid() : -getpid());
}

struct end {
    enum ending ending;
    int exit_status;
};

static void end_record(void *pointer)
{
    enum ending ending = ((const struct end *)pointer)->ending;
    int exit_status = ((const struct end *)pointer)->exit_status;
    if (ending == ENDING_EXIT)
        file_locks_release_all();
    if (ending != ENDING_NONE) {
        traffic_turn_away();
        faults_before_end();
        safe_point_pass(SAFE_POINT_CALL);
        account_close(thread_self);
        sampler_check_handler();
        registry_visit_self(thread_check_self, NULL);
        if (registry_live_count() > 1)
            service_check_now();
        heap_peak_finish();
        status_update();
    }
    sampler_spare_next_image(ending);
    atomic_store(&recorder.region->exit_status, exit_status);
    atomic_store(&recorder.region->ending, ending);
    if (ending != ENDING_NONE)
        snapshots_finish(false, service_is_running);
    bool has_failed = exit_status > 0 || atomic_load(&recorder.region->crash_signal) != 0;
    if (ending != ENDING_NONE && has_failed)
        region_file_rescue();
    else if (ending == ENDING_EXIT && !region_file_is_collected())
        region_file_remove();
}

void runtime_announce_end(enum ending ending, int exit_status)
{
    if (registry_owns_region())
        own_stack_call(end_record, &(struct end){ending, exit_status});
    else
        vfork_child_announce(ending);
}

static void on_process_exit(int status, void *unused)
{
    (void)unused;
    runtime_announce_end(ENDING_EXIT, status & 0xff);
    if (registry_owns_region())
        snapshots_finish(true, service_is_running);
}

/* A setuid program ignores TACHO. Whoever sets the variable has asked to hear what is wrong with
 * it. */
__attribute__((constructor(102))) static void on_process_start(int argc, char **argv)
{
    static bool has_started;
    if (runtime_is_forwarded || has_started)
        return;
    has_started = true;
    identity_remember_arguments(argc, argv);
    optional_modules_welcome();
    /* Exit handlers run in reverse order, so this one comes after the program's own. */
    on_exit(on_process_exit, NULL);

    const char *text = secure_getenv("TACHO");
    char shown[1024];
    if (text != NULL && text[0] != '\0' && !runtime_apply(text))
        dprintf(STDERR_FILENO, "tacho: not recording: TACHO: %s\n",
                printable_copy(shown, sizeof shown, tacho_error()));
}

void runtime_start_early(int argc, char **argv, char **environment)
{
    if (early_start_prepare(argv, environment))
        on_process_start(argc, argv);
}
