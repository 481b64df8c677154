#include "lib/probes/crash/faults.h"

#include "lib/core/area.h"
#include "lib/core/registry.h"
#include "lib/core/signal_stack.h"
#include "lib/core/status.h"
#include "lib/probes/crash/capture.h"

#include <sys/param.h>
#include <unistd.h>

enum {
    STACK_MAX_BYTES = 64 << 20,
    WAIT_STEP_NS = 200000,
    WAIT_STEPS = 10000,
};

/* All zero again in a forked child. */
static struct faults {
    struct fault *_Atomic records[FAULT_CAPACITY];
    _Atomic bool is_claimed[FAULT_CAPACITY];
    _Atomic uint32_t writer_count; /* threads that are recording a fatal fault */
    _Atomic pid_t killer_tid;      /* the first of them, whose signal is to end the process */
    _Atomic uint32_t final_signal; /* of the first fault that is known to be a crash */
    struct capture_space spaces[FAULT_CAPACITY];
} * faults;

static _Atomic bool is_recording;
static _Atomic bool is_routine[NSIG];

static struct fault *record_allocate(void)
{
    uint32_t offset = pool_allocate(POOL_SLOTS, sizeof(struct fault));
    if (offset == 0)
        return NULL;
    struct fault *fault = region_at(recorder.region, offset);
    fault->older = atomic_load(&recorder.region->newest_fault);
    while (!atomic_compare_exchange_weak(&recorder.region->newest_fault, &fault->older, offset))
        continue;
    return fault;
}

void faults_configure(bool is_wanted)
{
    if (is_wanted && faults == NULL) {
        capture_init();
        faults = recorder_allocate_private(sizeof *faults);
    }
    /* One is made now, since the file system may be full by the time of the crash. */
    if (is_wanted && faults != NULL && faults->records[0] == NULL)
        faults->records[0] = record_allocate();
    atomic_store(&is_recording, is_wanted && faults != NULL);
}

/* Returns the record's number, from 1; 0 if there is no room. */
static uint32_t record_write(struct live_thread *thread, const siginfo_t *info,
                             const ucontext_t *context, enum fault_state state)
{
    for (uint32_t i = 0; i < FAULT_CAPACITY; i++) {
        if (atomic_exchange(&faults->is_claimed[i], true))
            continue;
        struct fault *fault = faults->records[i] ?: record_allocate();
        faults->records[i] = fault;
        if (fault == NULL) {
            atomic_store(&faults->is_claimed[i], false);
            return 0;
        }
        atomic_store(&fault->state, FAULT_WRITING);
        atomic_fetch_add(&fault->sequence, 1);
        fault_capture(fault, &faults->spaces[i], thread, info, context);
        /* Pairs with the load in fault_put(). */
        atomic_store(&fault->state, state);
        return i + 1;
    }
    return 0;
}

static void record_release(uint32_t number)
{
    if (number == 0)
        return;
    atomic_store(&faults->records[number - 1]->state, FAULT_FREE);
    atomic_store(&faults->is_claimed[number - 1], false);
    atomic_store(&recorder.region->crash_signal, 0);
    /* Another thread's fault may stand. */
    for (uint32_t i = 0; i < FAULT_CAPACITY; i++)
        if (faults->records[i] != NULL && faults->records[i]->state == FAULT_HANDLING)
            atomic_store(&recorder.region->crash_signal, faults->records[i]->facts.signal);
    if (faults->final_signal != 0)
        atomic_store(&recorder.region->crash_signal, faults->final_signal);
}

static void crash_announce(struct live_thread *thread, int signal)
{
    atomic_compare_exchange_strong(&faults->final_signal, &(uint32_t){0}, signal);
    atomic_store(&recorder.region->crash_signal, faults->final_signal);
    if (thread != NULL)
        thread_update_cpu(thread);
    status_update();
}

static bool handler_is_above(const struct thread_fault *handling, uintptr_t sp)
{
    return sp < handling->cfa && sp >= handling->floor;
}

/* The thread, if it has a place for the fault that it handles. */
static struct live_thread *thread_followed(struct live_thread *thread)
{
    return thread != NULL && thread->signals != NULL ? thread : NULL;
}

static void handling_forget(struct thread_fault *handling)
{
    /* Most processes end without having written to this page. */
    if (handling->cfa == 0 && handling->record == 0)
        return;
    atomic_store(&handling->cfa, 0);
    record_release(atomic_exchange(&handling->record, 0));
}

static void handling_recover(struct thread_fault *handling)
{
    atomic_store_explicit(&is_routine[handling->signal], true, memory_order_relaxed);
    handling_forget(handling);
}

bool fault_thread_seen(struct live_thread *thread, uintptr_t sp)
{
    if (thread_followed(thread) == NULL || thread->signals->fault.cfa == 0 ||
        handler_is_above(&thread->signals->fault, sp) || faults->killer_tid != 0)
        return false;
    handling_recover(&thread->signals->fault);
    return true;
}

/* The fault that the thread handles has turned out to be a crash. */
static void handling_confirm(struct live_thread *thread, enum fault_state state)
{
    struct thread_fault *handling = &thread->signals->fault;
    atomic_store(&handling->cfa, 0);
    uint32_t number = atomic_exchange(&handling->record, 0);
    if (number != 0)
        atomic_store(&faults->records[number - 1]->state, state);
    else
        record_write(thread, handling->info, handling->context, state);
    crash_announce(thread, handling->signal);
}

/* An exception or setcontext() can leave a handler unnoticed, so unwind to confirm that it is
 * still running. */
static bool handling_is_live(struct live_thread *thread, const ucontext_t *context)
{
    uintptr_t cfa = atomic_load(&thread->signals->fault.cfa);
    uintptr_t sp =
        context != NULL ? context_sp(context) : unwind_program_sp((uintptr_t)__builtin_dwarf_cfa());
    return cfa != 0 && !thread->signals->fault.has_returned &&
           handler_is_above(&thread->signals->fault, sp) &&
           !capture_lacks_frames(thread, context, cfa, thread->signals->fault.sp);
}

static bool is_sent_by_itself(const siginfo_t *info)
{
    return info->si_code <= 0 && info->si_pid == getpid();
}

/* Whether the handler has sent the signal again and returned, as handlers that give up do. */
static bool handling_gave_up(const struct live_thread *thread, const siginfo_t *info,
                             const ucontext_t *context)
{
    const struct thread_fault *handling = &thread->signals->fault;
    return handling->cfa != 0 && handling->record != 0 && handling->has_returned &&
           handling->signal == info->si_signo && handling->sp == context_sp(context) &&
           is_sent_by_itself(info);
}

/* A handler that gives up by kill() has the signal blocked, so it can reach another thread. That is
 * the same crash. Returns true if this was such a signal, and its fault now stands as fatal. */
static bool passed_on_confirm(struct live_thread *thread, const siginfo_t *info)
{
    if (info->si_code != SI_USER || !is_sent_by_itself(info) ||
        (thread_followed(thread) != NULL && thread->signals->fault.cfa != 0))
        return false;
    if (faults->killer_tid != gettid())
        return true;
    for (uint32_t i = 0; i < FAULT_CAPACITY; i++) {
        struct fault *fault = faults->records[i];
        uint32_t state = FAULT_HANDLING;
        if (fault != NULL && fault->facts.signal == (uint64_t)info->si_signo &&
            (atomic_compare_exchange_strong(&fault->state, &state, FAULT_FATAL) ||
             state == FAULT_FATAL))
            return true;
    }
    return false;
}

/* Whether another thread is ending the process for the fault that this one handled. */
static bool handling_was_passed_on(const struct live_thread *thread)
{
    uint32_t number = thread->signals->fault.record;
    return number != 0 && faults->killer_tid != gettid() && thread->signals->fault.has_returned;
}

static void wait_a_step(void)
{
    _Atomic uint32_t never = 0;
    futex_wait(&never, 0, WAIT_STEP_NS);
}

/* The process would be dead by now, so no other thread may end it in another way. */
static void killer_await(void)
{
    pid_t killer = faults->killer_tid;
    for (int i = 0; killer != 0 && killer != gettid() && i < 2 * WAIT_STEPS; i++)
        wait_a_step();
}

void fault_kill(const siginfo_t *info, const ucontext_t *context)
{
    if (!is_recording || !registry_owns_region())
        return;
    atomic_fetch_add(&faults->writer_count, 1);
    atomic_compare_exchange_strong(&faults->killer_tid, &(pid_t){0}, gettid());

    struct live_thread *thread = thread_current();
    bool is_followed = thread_followed(thread) != NULL;
    if (passed_on_confirm(thread, info)) {
        crash_announce(thread, info->si_signo);
    } else if (is_followed &&
               (handling_gave_up(thread, info, context) || handling_was_passed_on(thread))) {
        handling_confirm(thread, FAULT_FATAL);
    } else {
        if (is_followed && handling_is_live(thread, context))
            handling_confirm(thread, FAULT_HANDLED);
        else if (is_followed)
            handling_forget(&thread->signals->fault);
        record_write(thread, info, context, FAULT_FATAL);
        crash_announce(thread, info->si_signo);
    }

    atomic_fetch_sub(&faults->writer_count, 1);
    killer_await();
    for (int i = 0; faults->writer_count != 0 && i < WAIT_STEPS; i++)
        wait_a_step();
    recorder.hooks->crashed();
}

bool fault_handler_begin(const siginfo_t *info, const ucontext_t *context, uintptr_t cfa,
                         bool is_blind)
{
    struct live_thread *thread =
        is_recording && registry_is_current() ? thread_followed(thread_current()) : NULL;
    if (thread == NULL || handling_is_live(thread, context))
        return false;
    struct thread_fault *handling = &thread->signals->fault;
    if (handling->cfa != 0)
        handling_recover(handling);

    handling->signal = info->si_signo;
    handling->info = info;
    handling->context = context;
    handling->sp = context_sp(context);
    handling->has_returned = false;
    bool is_alternate = signal_stack_left_bytes(context) != SIZE_MAX;
    handling->floor =
        is_alternate ? (uintptr_t)context->uc_stack.ss_sp : cfa - MIN(cfa, STACK_MAX_BYTES);
    if ((is_blind || !is_routine[info->si_signo]) && registry_owns_region()) {
        handling->record = record_write(thread, info, context, FAULT_HANDLING);
        if (handling->record != 0)
            atomic_compare_exchange_strong(&recorder.region->crash_signal, &(uint32_t){0},
                                           info->si_signo);
    }
    atomic_store(&handling->cfa, cfa);
    return true;
}

void fault_handler_end(bool is_default)
{
    struct live_thread *thread = thread_followed(thread_self);
    if (thread == NULL || thread->signals->fault.cfa == 0)
        return;
    struct thread_fault *handling = &thread->signals->fault;
    if (handling->signal == SIGABRT && is_sent_by_itself(handling->info) &&
        capture_is_in_abort(thread, handling->context)) {
        /* It goes on to reset the action, by a call that no wrapper sees. */
        handling_confirm(thread, FAULT_FATAL);
    } else if (is_default && registry_owns_region()) {
        if (handling->record == 0)
            handling->record =
                record_write(thread, handling->info, handling->context, FAULT_HANDLING);
        handling->has_returned = true;
    } else {
        handling_recover(handling);
    }
}

void faults_before_end(void)
{
    struct live_thread *thread = thread_followed(thread_self);
    if (faults == NULL)
        return;
    killer_await();
    if (thread != NULL && handling_is_live(thread, NULL))
        handling_confirm(thread, FAULT_HANDLED);
    else if (thread != NULL)
        handling_forget(&thread->signals->fault);
}
