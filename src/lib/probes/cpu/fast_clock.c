#include "lib/probes/cpu/fast_clock.h"

#include "lib/core/catalogue.h"
#include "lib/core/registry.h"
#include "lib/core/sparse.h"
#include "lib/core/supervision.h"
#include "lib/probes/cpu/sampling.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_DESCRIPTORS = 1024,
    OPEN_BATCH = 64,
    MAX_QUIET_TICKS = 3
};

/* By descriptor. Only the service thread writes these. */
static struct {
    struct live_thread *_Atomic thread;
    _Atomic pid_t tid;
} clocks[MAX_DESCRIPTORS] SPARSE;
static int descriptor_end;

static _Atomic int open_count;
static _Atomic bool has_requests;
static _Atomic bool has_dismissals;
static _Atomic bool uses_supervisor;

/* A period that divided the tick would lock to it, and every tick could land in the delivery of our
 * own signal and pass for system time. */
uint64_t fast_clock_period_ns(void)
{
    uint64_t period_ns = atomic_load_explicit(&sampling.period_ns, memory_order_relaxed);
    return period_ns + period_ns / 128;
}

static bool state_change(struct live_thread *thread, uint8_t from, uint8_t to)
{
    return atomic_compare_exchange_strong(&thread->sampling.fast_clock, &from, to);
}

void fast_clocks_use_supervisor(int signal)
{
    bool is_used = signal != 0;
    atomic_store(&recorder.region->supervision.clocks_send_spare, signal == SIGSTKFLT);
    atomic_store(&uses_supervisor, is_used);
    atomic_store(&recorder.region->supervision.clock_period_ns,
                 is_used ? fast_clock_period_ns() : 0);
}

static void supervisor_ask(struct live_thread *thread, bool is_wanted)
{
    static _Atomic uint32_t last_request;
    uint32_t request = is_wanted ? atomic_fetch_add(&last_request, 2) + 1 : 0;
    if (atomic_exchange(&thread->slot->sampling.clock_request, request) != request)
        atomic_fetch_add(&recorder.region->supervision.clock_changes, 1);
}

void fast_clock_heard(struct live_thread *thread)
{
    atomic_store_explicit(&thread->sampling.quiet_ticks, 0, memory_order_relaxed);
    if (state_change(thread, FAST_CLOCK_WANTED, FAST_CLOCK_RUNNING))
        atomic_store(&thread->sampling.system_ns, thread_system_ns(thread));
}

bool fast_clock_has_fallen_silent(struct live_thread *thread)
{
    return atomic_load(&uses_supervisor) &&
           atomic_fetch_add(&thread->sampling.quiet_ticks, 1) >= MAX_QUIET_TICKS &&
           state_change(thread, FAST_CLOCK_RUNNING, FAST_CLOCK_WANTED);
}

static struct live_thread *granted_thread(int descriptor)
{
    struct live_thread *thread = registry_check_pointer(thread_self);
    if (thread == NULL || thread->slot == NULL)
        return NULL;
    const struct slot_sampling *shared = &thread->slot->sampling;
    uint32_t request = atomic_load(&shared->clock_request);
    bool is_granted = atomic_load(&shared->clock_grant) == clock_grant_make(request, descriptor);
    return request != 0 && is_granted ? thread : NULL;
}

bool fast_clock_request(struct live_thread *thread)
{
    if (!state_change(thread, FAST_CLOCK_NONE, FAST_CLOCK_WANTED))
        return false;
    if (atomic_load(&uses_supervisor)) {
        supervisor_ask(thread, true);
        /* Another thread may have dismissed it in between. */
        if (atomic_load(&thread->sampling.fast_clock) == FAST_CLOCK_REFUSED)
            supervisor_ask(thread, false);
        return false;
    }
    atomic_store(&has_requests, true);
    return true;
}

void fast_clock_dismiss(struct live_thread *thread)
{
    if (atomic_exchange(&thread->sampling.fast_clock, FAST_CLOCK_REFUSED) == FAST_CLOCK_RUNNING)
        atomic_store(&has_dismissals, true);
    supervisor_ask(thread, false);
}

static bool is_running(const struct live_thread *thread)
{
    return atomic_load(&thread->sampling.fast_clock) == FAST_CLOCK_RUNNING;
}

struct live_thread *fast_clock_thread(const siginfo_t *info)
{
    if (info->si_code == POLL_IN && atomic_load(&uses_supervisor))
        return granted_thread(info->si_fd);
    if (info->si_code != POLL_IN || info->si_fd < 0 || info->si_fd >= MAX_DESCRIPTORS)
        return NULL;
    struct live_thread *thread = atomic_load(&clocks[info->si_fd].thread);
    if (thread == NULL || !is_running(thread))
        return NULL;
    /* A signal that was blocked can outlive its descriptor, which may be another thread's by now.
     */
    return thread == thread_self || atomic_load(&clocks[info->si_fd].tid) == gettid() ? thread
                                                                                      : NULL;
}

bool fast_clocks_are_open(void)
{
    return atomic_load(&open_count) > 0 ||
           (atomic_load(&recorder.region->supervision.open_clocks) > 0 && supervision_holds());
}

static void clock_close(int descriptor)
{
    close(descriptor);
    atomic_fetch_sub(&open_count, 1);
}

static int clock_open(pid_t tid)
{
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = fast_clock_period_ns(),
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    int descriptor = (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, 0);
    if (descriptor < 0)
        return -1;

    atomic_fetch_add(&open_count, 1);
    struct f_owner_ex owner = {F_OWNER_TID, tid};
    int signal = atomic_load(&sampling.signal);
    if (descriptor >= MAX_DESCRIPTORS || signal == 0 || fcntl(descriptor, F_SETSIG, signal) != 0 ||
        fcntl(descriptor, F_SETOWN_EX, &owner) != 0 || fcntl(descriptor, F_SETFL, O_ASYNC) != 0) {
        clock_close(descriptor);
        errno = descriptor >= MAX_DESCRIPTORS ? EMFILE : ESRCH;
        return -1;
    }
    return descriptor;
}

static void notice_refusal(int error)
{
    if (error != ESRCH)
        catalogue_notice(fast_clock_refusal((uint32_t)error));
}

struct request {
    struct live_thread *thread;
    pid_t tid;
    int descriptor;
};

struct requests {
    struct request items[OPEN_BATCH];
    size_t count;
};

static void request_collect(struct live_thread *thread, void *state)
{
    struct requests *requests = state;
    if (atomic_load(&thread->sampling.fast_clock) != FAST_CLOCK_WANTED)
        return;
    if (requests->count < OPEN_BATCH)
        requests->items[requests->count++] = (struct request){thread, thread->tid, -1};
    else
        atomic_store(&has_requests, true);
}

static void request_answer(struct live_thread *thread, void *state)
{
    struct requests *requests = state;
    for (struct request *item = requests->items; item < requests->items + requests->count; item++) {
        if (item->thread != thread || item->tid != thread->tid)
            continue;
        atomic_store(&thread->sampling.system_ns, thread_system_ns(thread));
        bool is_open = item->descriptor >= 0;
        if (state_change(thread, FAST_CLOCK_WANTED,
                         is_open ? FAST_CLOCK_RUNNING : FAST_CLOCK_REFUSED) &&
            is_open) {
            atomic_store(&clocks[item->descriptor].tid, item->tid);
            atomic_store(&clocks[item->descriptor].thread, thread);
            if (item->descriptor >= descriptor_end)
                descriptor_end = item->descriptor + 1;
            item->descriptor = -1;
        }
    }
}

/* Closes the clocks that are dismissed. None of these threads can have a new one yet. */
static void clocks_close_dismissed(void)
{
    if (!atomic_exchange(&has_dismissals, false))
        return;
    for (int descriptor = 0; descriptor < descriptor_end; descriptor++) {
        struct live_thread *thread = atomic_load(&clocks[descriptor].thread);
        if (thread != NULL && !is_running(thread)) {
            atomic_store(&clocks[descriptor].thread, NULL);
            clock_close(descriptor);
        }
    }
}

/* Opening can take milliseconds, so it happens between two visits and not under the lock. */
static void clocks_open_requested(void)
{
    struct requests requests = {.count = 0};
    registry_visit(request_collect, &requests);
    clocks_close_dismissed();

    for (size_t i = 0; i < requests.count; i++)
        if ((requests.items[i].descriptor = clock_open(requests.items[i].tid)) < 0)
            notice_refusal(errno);
    registry_visit(request_answer, &requests);
    for (size_t i = 0; i < requests.count; i++)
        if (requests.items[i].descriptor >= 0)
            clock_close(requests.items[i].descriptor);
}

void fast_clocks_serve(void)
{
    clocks_close_dismissed();
    while (atomic_exchange(&has_requests, false))
        clocks_open_requested();
}

void fast_clocks_reset(void)
{
    atomic_store(&open_count, 0);
    for (; descriptor_end > 0; descriptor_end--)
        atomic_store(&clocks[descriptor_end - 1].thread, NULL);
}
