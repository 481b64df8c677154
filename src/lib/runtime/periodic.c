/* There is no lock, so a callback may call anything and a fork inherits nothing held. What belongs
 * to one process carries its pid. Nobody joins the thread, so tacho_stop() never waits for a
 * callback. */
#include "lib/runtime/periodic.h"

#include "lib/core/catalogue.h"
#include "lib/core/registry.h"
#include "lib/core/sparse.h"
#include "lib/probes/cpu/claims.h"
#include "lib/runtime/host.h"
#include "lib/runtime/own_thread.h"
#include "lib/runtime/runtime.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <tacho/periodic.h>
#include <unistd.h>

enum {
    LEAVE_TRIES = 2000,
    LEAVE_PAUSE_NS = 1000000,
    MAX_CALLBACKS = 256,
    MIN_PERIOD_NS = 1000000,
    DEFAULT_PERIOD_NS = 1000000000,
    MAX_PAUSE_NS = 250000000,
    EXIT_WAIT_NS = 1000000000,
};

enum entry_state {
    ENTRY_FREE,
    ENTRY_FILLING,
    ENTRY_IDLE,
    ENTRY_RUNNING,
};

struct tacho_periodic {
    _Atomic uint32_t state;
    _Atomic bool is_removed;    /* it is not called again */
    _Atomic uint64_t period_ns; /* in force; 0 while it is switched off */

    /* Constant until it is freed. */
    pid_t pid;
    uint64_t asked_ns;
    void (*callback)(void *);
    void *callback_state;
    char name[SETTINGS_NAME_BYTES];

    /* The runner's. */
    uint64_t last_due_ns;
    bool has_removed_itself;
};

static tacho_periodic entries[MAX_CALLBACKS] SPARSE;
static _Atomic bool has_entries;

static struct {
    _Atomic pid_t pid; /* of the process in which it runs, else 0 */
    _Atomic pid_t tid;
    _Atomic bool is_wanted;
    _Atomic bool is_exiting;
    _Atomic uint32_t wakes;
} runner;

static bool entry_move(tacho_periodic *entry, uint32_t from, enum entry_state to)
{
    return atomic_compare_exchange_strong(&entry->state, &from, to);
}

static bool entry_may_run(const tacho_periodic *entry)
{
    return atomic_load(&entry->period_ns) != 0 && !atomic_load(&entry->is_removed) &&
           !atomic_load(&runner.is_exiting) && recorder_gate_is_open(TACHO_GATE_MARKERS_);
}

/* Calls it if it is due, and returns when it next is. Calls that were missed are not made up. */
static uint64_t entry_run(tacho_periodic *entry)
{
    uint64_t period_ns = MAX(atomic_load(&entry->period_ns), MIN_PERIOD_NS);
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    uint64_t due_ns = entry->last_due_ns != 0 ? entry->last_due_ns + period_ns : now_ns;
    if (due_ns > now_ns)
        return due_ns;
    entry->last_due_ns = now_ns - (now_ns - due_ns) % period_ns;
    entry->callback(entry->callback_state);
    return entry->last_due_ns + period_ns;
}

static uint64_t entries_run(void)
{
    uint64_t next_ns = clock_ns(CLOCK_MONOTONIC) + MAX_PAUSE_NS;
    for (tacho_periodic *entry = entries; entry < entries + MAX_CALLBACKS; entry++) {
        if (atomic_load(&entry->state) != ENTRY_IDLE ||
            !entry_move(entry, ENTRY_IDLE, ENTRY_RUNNING))
            continue;
        uint64_t due_ns = entry_may_run(entry) ? entry_run(entry) : next_ns;
        next_ns = MIN(next_ns, due_ns);
        atomic_store(&entry->state, entry->has_removed_itself ? ENTRY_FREE : ENTRY_IDLE);
        if (atomic_load(&entry->is_removed) || atomic_load(&runner.is_exiting))
            futex_wake(&entry->state, INT_MAX);
    }
    return next_ns;
}

/* It takes none of the program's signals, but is sampled, and can crash like any other thread. */
static void runner_mask_signals(void)
{
    const int open[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t mask;
    sigfillset(&mask);
    for (size_t i = 0; i < sizeof open / sizeof *open; i++)
        sigdelset(&mask, open[i]);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    claims_mask_conceal();
}

static bool runner_claim(void)
{
    pid_t pid = getpid();
    return atomic_exchange(&runner.pid, pid) != pid;
}

/* A start that came just after the stop found this thread still there, and made no other. */
static bool runner_goes_on(void)
{
    if (atomic_load(&runner.is_wanted))
        return true;
    atomic_store(&runner.pid, 0);
    return atomic_load(&runner.is_wanted) && runner_claim();
}

static void *runner_main(void *unused)
{
    own_thread_has_begun();
    prctl(PR_SET_NAME, "tacho-periodic");
    atomic_store(&runner.tid, gettid());
    size_t own_count = thread_current() != NULL;
    for (uint32_t wakes = atomic_load(&runner.wakes); runner_goes_on();
         wakes = atomic_load(&runner.wakes)) {
        /* It must not keep alive a process whose own threads have all ended. */
        if (registry_live_count() <= own_count) {
            atomic_store(&runner.pid, 0);
            break;
        }
        runner_mask_signals();
        uint64_t next_ns = entries_run();
        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (next_ns > now_ns)
            futex_wait(&runner.wakes, wakes, next_ns - now_ns);
    }
    return unused;
}

/* It inherits the mask of the lock's holder, who has every signal blocked. */
static void runner_start(void)
{
    pthread_t thread;
    if (!runner_claim())
        return;
    if (own_thread_start(&thread, runner_main, NULL)) {
        pthread_detach(thread);
        return;
    }
    atomic_store(&runner.pid, 0);
    catalogue_notice("Periodic callbacks did not run, because no thread could be started.");
}

/* Returns whether it is this process's. */
static bool entry_configure(tacho_periodic *entry, const struct settings *settings, pid_t pid)
{
    if (atomic_load(&entry->state) < ENTRY_IDLE)
        return false;
    if (settings->rule_count > 0 && registry_is_current())
        catalogue_name(CATALOGUE_CALLBACK, entry->name, strlen(entry->name));
    struct rule_values values = settings_for_site(settings, entry->name, "", "");
    uint64_t period_ns = values.given & RULE_PERIOD ? values.period_ns : entry->asked_ns;
    atomic_store(&entry->period_ns, entry->pid == pid && values.enabled ? period_ns : 0);
    return entry->pid == pid;
}

bool periodic_is_running(void)
{
    return atomic_load(&runner.pid) != 0;
}

void periodic_await_leave(void)
{
    for (int i = 0; i < LEAVE_TRIES; i++) {
        pid_t tid = atomic_load(&runner.tid);
        if (tid == gettid() || (!periodic_is_running() && (tid == 0 || !thread_exists(tid))))
            return;
        nanosleep(&(struct timespec){0, LEAVE_PAUSE_NS}, NULL);
    }
}

void periodic_configure(const struct settings *settings, bool must_leave, bool may_start_thread)
{
    if (!atomic_load(&has_entries))
        return;
    pid_t pid = getpid();
    bool has_work = false;
    for (tacho_periodic *entry = entries; entry < entries + MAX_CALLBACKS; entry++)
        has_work |= entry_configure(entry, settings, pid) && settings->on;
    if (has_work && !settings->service)
        catalogue_notice("Periodic callbacks did not run: service=off forbids their thread.");

    atomic_store(&runner.is_wanted, has_work && settings->service && !must_leave);
    if (atomic_load(&runner.is_wanted) && may_start_thread)
        runner_start();
    atomic_fetch_add(&runner.wakes, 1);
    futex_wake(&runner.wakes, 1);
}

static bool entry_is_running_elsewhere(const tacho_periodic *entry)
{
    return atomic_load(&entry->state) == ENTRY_RUNNING && entry->pid == getpid() &&
           atomic_load(&runner.tid) != gettid();
}

/* Each add registers this anew, so it comes before the destructors of all that a callback's state
 * was made from. */
static void callbacks_end(void)
{
    atomic_store(&runner.is_exiting, true);
    for (tacho_periodic *entry = entries; entry < entries + MAX_CALLBACKS; entry++)
        if (entry_is_running_elsewhere(entry))
            futex_wait(&entry->state, ENTRY_RUNNING, EXIT_WAIT_NS);
}

tacho_periodic *tacho_periodic_add(const char *name, uint64_t period_ns,
                                   void (*callback)(void *state), void *state)
{
    static _Atomic uint32_t exit_handlers;
    tacho_periodic *entry = entries;
    while (callback != NULL && entry < entries + MAX_CALLBACKS &&
           !entry_move(entry, ENTRY_FREE, ENTRY_FILLING))
        entry++;
    if (callback == NULL || entry == entries + MAX_CALLBACKS)
        return NULL;

    atomic_store(&entry->is_removed, false);
    atomic_store(&entry->period_ns, 0);
    entry->pid = getpid();
    entry->asked_ns = period_ns != 0 ? MIN(period_ns, INT64_MAX) : DEFAULT_PERIOD_NS;
    entry->callback = callback;
    entry->callback_state = state;
    (void)snprintf(entry->name, sizeof entry->name, "%s", name != NULL ? name : "");
    entry->last_due_ns = 0;
    entry->has_removed_itself = false;
    atomic_store(&entry->state, ENTRY_IDLE);
    atomic_store(&has_entries, true);

    if (atomic_fetch_add(&exit_handlers, 1) < MAX_CALLBACKS)
        (void)atexit(callbacks_end);
    host_note_thread(); /* the callbacks' own */
    runtime_apply_quietly("");
    return entry;
}

void tacho_periodic_remove(tacho_periodic *periodic)
{
    if (periodic == NULL)
        return;
    atomic_store(&periodic->is_removed, true);
    while (!entry_move(periodic, ENTRY_IDLE, ENTRY_FREE)) {
        if (entry_is_running_elsewhere(periodic)) {
            futex_wait(&periodic->state, ENTRY_RUNNING, MAX_PAUSE_NS);
        } else if (atomic_load(&periodic->state) != ENTRY_IDLE &&
                   (periodic->pid != getpid() || atomic_load(&runner.tid) == gettid())) {
            periodic->has_removed_itself = true;
            return;
        }
    }
}
