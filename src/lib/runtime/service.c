/* glibc runs exit() on the last thread to leave. That must never be the service thread, which
 * cannot see the host's descriptors and would lose its buffered output. So when the thread that
 * started the service leaves, it starts a keeper: a thread that shares the host's descriptors and
 * only waits for the service thread, which in turn leaves once the host's own threads have.
 *
 * A thread that ends by the system call bypasses all that. The service thread then finds the host
 * gone, and ends the process with the status that it would have had.
 */
#include "lib/runtime/service.h"

#include "common/proc/ids.h"
#include "lib/core/catalogue.h"
#include "lib/core/lock.h"
#include "lib/core/procfs.h"
#include "lib/core/registry.h"
#include "lib/core/ring.h"
#include "lib/core/status.h"
#include "lib/core/thread.h"
#include "lib/core/unwind/errand.h"
#include "lib/core/unwind/module_ids.h"
#include "lib/probes/cpu/fast_clock.h"
#include "lib/probes/cpu/sampler.h"
#include "lib/probes/offcpu/offcpu.h"
#include "lib/probes/timed_calls.h"
#include "lib/probes/usage.h"
#include "lib/runtime/interpreters.h"
#include "lib/runtime/own_thread.h"
#include "lib/runtime/region_file.h"
#include "lib/runtime/runtime.h"
#include "lib/runtime/snapshots.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/wait.h>
#include <unistd.h>

/* The service thread's view of the other threads, through /proc/self/task. */

struct thread_scan {
    int directory;     /* -1 without /proc */
    pid_t service_tid; /* not recorded, nor is the keeper */
    size_t last_count; /* the kernel's count of threads at the last search */
    size_t last_live;  /* the registry's, likewise */
};

/* 0 without a keeper, and -1 while it has yet to say which thread it is. */
static pid_t keeper_tid_find(void);

static void thread_scan_open(struct thread_scan *scan)
{
    scan->directory = (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY);
}

/* 0 if unknown. A main thread that has left still counts. */
static size_t thread_scan_thread_count(const struct thread_scan *scan)
{
    struct stat status;
    return syscall(SYS_fstat, scan->directory, &status) == 0 ? status.st_nlink - 2 : 0;
}

static bool thread_scan_consider(struct thread_scan *scan, pid_t tid)
{
    pid_t keeper_tid = keeper_tid_find();
    if (keeper_tid < 0 || errand_is_running()) {
        scan->last_count = 0; /* so that the next round searches again */
        return false;
    }
    char name[32];
    if (tid <= 0 || tid == scan->service_tid || tid == keeper_tid ||
        registry_visit_tid(tid, NULL, NULL) ||
        !procfs_read_task(scan->directory, tid, "comm", name, sizeof name))
        return false;
    registry_add_found(tid, name);
    return true;
}

/* Adds threads that have not attached themselves. Cheap when nothing changed. Returns whether it
 * found any. */
static bool thread_scan_search(struct thread_scan *scan)
{
    size_t count = thread_scan_thread_count(scan);
    size_t live = registry_live_count();
    if (count == 0 || count == live + 1 || (count == scan->last_count && live == scan->last_live))
        return false;

    scan->last_count = count;
    bool has_found = false;
    _Alignas(struct dirent64) char entries[4096];
    lseek(scan->directory, 0, SEEK_SET);
    for (ssize_t size; (size = getdents64(scan->directory, entries, sizeof entries)) > 0;) {
        const struct dirent64 *entry;
        for (ssize_t at = 0; at < size; at += entry->d_reclen) {
            entry = (const struct dirent64 *)(entries + at);
            pid_t shown = (pid_t)strtol(entry->d_name, NULL, 10);
            has_found |= thread_scan_consider(scan, proc_thread_own(scan->directory, shown));
        }
    }
    scan->last_live = registry_live_count();
    return has_found;
}

static void thread_check(struct live_thread *thread, void *state)
{
    const struct thread_scan *scan = state;
    uint64_t cpu_before_ns = atomic_load(&thread->slot->cpu_ns);
    if (!thread_update_cpu(thread)) {
        if (!thread_exists(thread->tid))
            registry_retire(thread);
        return;
    }
    /* Threads nearly always name themselves, so an idle one is spared the read from /proc. */
    char name[32];
    if (atomic_load(&thread->slot->cpu_ns) == cpu_before_ns)
        return;
    if (procfs_read_task(scan->directory, thread->tid, "comm", name, sizeof name))
        thread_follow_kernel_name(thread, name);
    sampler_audit(thread, false);
}

/* Brings each thread's CPU time, name and missed samples up to date, and retires those that are
 * gone. */
static void thread_scan_check(struct thread_scan *scan)
{
    registry_visit(thread_check, scan);
    scan->last_count = 0;
}

/* Its exit status, which is the file's last field, or -1 while it runs. */
static int thread_scan_main_status(const struct thread_scan *scan)
{
    char status[1024];
    procfs_read_task(scan->directory, getpid(), "stat", status, sizeof status);
    const char *name_end = strrchr(status, ')');
    if (name_end == NULL || strncmp(name_end, ") Z", 3) != 0)
        return -1;
    return WEXITSTATUS((int)strtol(strrchr(name_end, ' '), NULL, 10));
}

/* Whether all of the host's own threads have ended. */
static bool thread_scan_host_has_left(const struct thread_scan *scan)
{
    /* First, or a keeper that the count lacks could stand in for a thread of the host's. */
    bool has_keeper = keeper_tid_find() > 0;
    size_t count = thread_scan_thread_count(scan);
    if (count == 0)
        return has_keeper && registry_live_count() == 0;
    return count <= (has_keeper ? 3 : 2) && thread_scan_main_status(scan) >= 0;
}

/* The pause between rounds doubles while nothing changes. Checks of every thread start often too,
 * since threads name themselves early. */
enum {
    MIN_PAUSE_NS = 5000000,
    MAX_PAUSE_NS = 100000000,
    MAX_CHECK_PAUSE_NS = 1000000000,
    CHECK_WAIT_NS = 100000000,

    /* Once no thread has run for a while, the pause is a part of that time. */
    PARK_AFTER_NS = 1000000000,
    PARK_PAUSE_PARTS = 4,

    GONE_TRIES = 1000,
    GONE_PAUSE_NS = 20000,
};

static struct {
    pthread_t thread;
    pthread_key_t starter_key;
    bool has_key;

    _Atomic bool is_joinable; /* whoever clears it joins the thread */
    _Atomic uint32_t is_running;
    _Atomic bool must_stop;
    _Atomic uint32_t checks_wanted;
    _Atomic uint32_t checks_done;
    _Atomic bool has_keeper;
    _Atomic pid_t keeper_tid;
    _Atomic pid_t tid;
    _Atomic int secure_bits;    /* which no other thread can ask the kernel for */
    _Atomic int last_status;    /* of the last thread that was seen to end */
    _Atomic bool has_main_said; /* its status, which may since have been replaced */
} service;

static const uint64_t max_park_pause_ns = 4000000000;

static char keeper_role;

struct rounds {
    struct thread_scan thread_scan;
    uint64_t pause_ns;
    uint64_t next_reading_ns; /* from now */
    uint64_t check_pause_ns;
    uint64_t next_check_ns;
    uint64_t own_cpu_ns;
    uint64_t host_cpu_ns; /* an upper bound, as of `stirred_ns` */
    uint64_t stirred_ns;  /* when the host was last seen to have run */
};

static pid_t keeper_tid_find(void)
{
    return atomic_load(&service.has_keeper) ? atomic_load(&service.keeper_tid) ?: -1 : 0;
}

bool service_is_running(void)
{
    return atomic_load(&service.is_running);
}

static void own_cpu_discount(struct rounds *rounds)
{
    uint64_t own_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    status_discount_cpu(own_cpu_ns - rounds->own_cpu_ns);
    rounds->own_cpu_ns = own_cpu_ns;
}

void service_name_modules(void)
{
    static _Atomic uint64_t last_digest;
    uint64_t digest = atomic_load(&last_digest);
    loaded_modules_name(&digest, catalogue_is_roomy);
    if (atomic_exchange(&last_digest, digest) != digest || digest == 0)
        interpreters_find_unseen();
}

static void service_check(struct rounds *rounds)
{
    uint32_t wanted = atomic_load(&service.checks_wanted);
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (wanted == atomic_load(&service.checks_done) && now_ns < rounds->next_check_ns)
        return;
    rounds->check_pause_ns = MIN(rounds->check_pause_ns * 2, MAX_CHECK_PAUSE_NS);
    rounds->next_check_ns = now_ns + rounds->check_pause_ns;

    thread_scan_check(&rounds->thread_scan);
    service_name_modules();
    own_cpu_discount(rounds);
    status_update();

    if (atomic_exchange(&service.checks_done, wanted) != wanted)
        futex_wake(&service.checks_done, INT_MAX);
}

static void service_round(struct rounds *rounds, bool has_descriptors)
{
    atomic_store_explicit(&recorder.region->alive_ticks, recorder_now(), memory_order_relaxed);
    sampler_check_handler();
    if (has_descriptors)
        fast_clocks_serve();
    for (int channel = 0; channel < CHANNEL_COUNT; channel++)
        ring_grow_ahead(&recorder.region->rings[channel]);

    bool has_found = thread_scan_search(&rounds->thread_scan);
    rounds->pause_ns = has_found ? MIN_PAUSE_NS : MIN(rounds->pause_ns * 2, MAX_PAUSE_NS);
    service_check(rounds);
    uint64_t longest_pause_ns = snapshots_serve();
    rounds->next_reading_ns = usage_serve(rounds->thread_scan.directory);
    rounds->pause_ns = MIN(rounds->pause_ns, longest_pause_ns);
}

/* For how long none of the host's threads has run. The process's clock includes this thread's,
 * which is read on both sides of it. */
static uint64_t host_idle_ns(struct rounds *rounds)
{
    uint64_t own_before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t process_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    uint64_t own_after_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (process_ns > rounds->host_cpu_ns + own_after_ns || rounds->stirred_ns == 0) {
        rounds->host_cpu_ns = process_ns - own_before_ns;
        rounds->stirred_ns = now_ns;
    }
    return now_ns - rounds->stirred_ns;
}

/* The next thread that records, is sampled or ends a wait wakes this one. The timer is for a thread
 * that runs and does none of that. */
static void service_park(struct rounds *rounds, uint32_t wakes, uint64_t pause_ns)
{
    struct region_header *region = recorder.region;
    offcpu_serve(rounds->thread_scan.directory);
    atomic_store(&region->is_parked, true);
    atomic_store(&region->is_summoned, true);
    offcpu_before_sleep();
    mailbox_wait(&region->mailbox.wakes, wakes, MIN(pause_ns, max_park_pause_ns));
    offcpu_after_sleep(MIN(pause_ns, max_park_pause_ns));
    atomic_store(&region->is_parked, false);
}

void service_unpark(void)
{
    int saved_errno = errno;
    if (atomic_load(&recorder.region->is_parked))
        recorder_wake_service();
    errno = saved_errno;
}

/* Runs the off-CPU sampler meanwhile, which is due far more often than a round. */
static void service_pause(struct rounds *rounds, uint32_t wakes, uint64_t pause_ns)
{
    struct mailbox *mailbox = &recorder.region->mailbox;
    uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + pause_ns;
    for (;;) {
        uint64_t next_poll_ns = offcpu_serve(rounds->thread_scan.directory);
        own_cpu_discount(rounds);
        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (now_ns >= end_ns || atomic_load(&mailbox->wakes) != wakes)
            return;
        uint64_t timeout_ns = MIN(end_ns - now_ns, next_poll_ns);
        offcpu_before_sleep();
        mailbox_wait(&mailbox->wakes, wakes, timeout_ns);
        offcpu_after_sleep(timeout_ns);
    }
}

/* Has the kernel mark the region when this thread dies. The list replaces glibc's, which a thread
 * that takes no robust mutex has no use for, and is private so that no reader can redirect it. */
static void service_futex_take(void)
{
    static struct robust_list_head head;
    static struct robust_list entry = {&head.list};
    _Atomic uint32_t *futex = &recorder.region->service_futex;
    head.list.next = &entry;
    head.futex_offset = (long)((uintptr_t)futex - (uintptr_t)&entry);
    if (syscall(SYS_set_robust_list, &head, sizeof head) == 0)
        atomic_store(futex, (uint32_t)gettid());
}

void service_note_exit(int status)
{
    atomic_store(&service.last_status, status & 0xff);
    if (status != 0 && gettid() == getpid())
        atomic_store(&service.has_main_said, true);
    service_unpark();
}

/* With a status of 0 the keeper ends the process, so that glibc can run exit() if that is due. */
static void process_end_for_host(const struct thread_scan *scan)
{
    int status = atomic_load(&service.last_status);
    if (status == 0 && !atomic_load(&service.has_main_said))
        status = MAX(thread_scan_main_status(scan), 0);
    if (status == 0 && atomic_load(&service.has_keeper))
        return;
    runtime_announce_end(ENDING_EXIT, status);
    syscall(SYS_exit_group, status);
}

static void service_run(void)
{
    struct rounds rounds = {
        .thread_scan = {.directory = -1, .service_tid = gettid()},
        .pause_ns = MIN_PAUSE_NS,
        .check_pause_ns = MIN_PAUSE_NS,
    };
    atomic_store(&service.tid, gettid());
    service_futex_take();
    bool has_descriptors = region_hold_take(region_file_path());
    if (has_descriptors)
        thread_scan_open(&rounds.thread_scan);
    else
        catalogue_notice(
            "close_range is denied, so only threads that call Tacho or that `tacho run` "
            "sees start were sampled, and at most at the kernel's tick rate.");

    struct mailbox *mailbox = &recorder.region->mailbox;
    bool has_host_left = false;
    for (;;) {
        uint32_t wakes = atomic_load(&mailbox->wakes);
        if (atomic_load(&service.must_stop))
            break;
        bool is_served = runtime_serve_mailbox();
        service_round(&rounds, has_descriptors);
        has_host_left = thread_scan_host_has_left(&rounds.thread_scan);
        if (has_host_left)
            break;
        uint64_t pause_ns = is_served ? rounds.pause_ns : MIN_PAUSE_NS;
        uint64_t idle_ns = host_idle_ns(&rounds);
        if (is_served && idle_ns >= PARK_AFTER_NS && snapshots_are_idle())
            service_park(&rounds, wakes, idle_ns / PARK_PAUSE_PARTS);
        else
            service_pause(&rounds, wakes, MIN(pause_ns, rounds.next_reading_ns));
    }
    snapshots_flush();
    offcpu_finish();
    usage_finish();
    fast_clocks_reset();
    atomic_store(&recorder.region->service_futex, 0);
    atomic_store(&service.is_running, false);
    futex_wake(&service.is_running, INT_MAX);
    if (has_host_left)
        process_end_for_host(&rounds.thread_scan);
}

static void service_join(void)
{
    if (atomic_exchange(&service.is_joinable, false))
        pthread_join(service.thread, NULL);
}

static void keeper_run(void)
{
    atomic_store(&service.keeper_tid, gettid());
    recorder_wake_service();
    service_join();
    atomic_store(&service.keeper_tid, 0);
    atomic_store(&service.has_keeper, false);
    pthread_detach(pthread_self());
}

void *service_main(void *role)
{
    own_thread_has_begun();
    timed_calls_ignore_thread();
    prctl(PR_SET_NAME, "tacho");
    if (role == &keeper_role)
        keeper_run();
    else
        service_run();
    return NULL;
}

static bool thread_spawn(pthread_t *thread, void *role)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigdelset(&all, SIGSYS); /* see lib/core/lock.c */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool is_started = own_thread_start(thread, service_main, role);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return is_started;
}

static void on_starter_exit(void *unused)
{
    (void)unused;
    pthread_t keeper;
    if (!atomic_load(&service.is_joinable) || atomic_exchange(&service.has_keeper, true))
        return;
    if (!thread_spawn(&keeper, &keeper_role))
        service_stop();
}

bool service_start(void)
{
    if (atomic_load(&service.is_running))
        return true;
    if (!service.has_key && pthread_key_create(&service.starter_key, on_starter_exit) != 0)
        return false;
    service.has_key = true;

    atomic_store(&service.tid, 0);
    atomic_store(&service.secure_bits, prctl(PR_GET_SECUREBITS));
    atomic_store(&service.must_stop, false);
    atomic_store(&service.is_running, true);
    if (pthread_setspecific(service.starter_key, &service) != 0 ||
        !thread_spawn(&service.thread, NULL)) {
        atomic_store(&service.is_running, false);
        return false;
    }
    atomic_store(&service.is_joinable, true);
    return true;
}

/* The kernel counts a thread for a moment after it has been joined. */
static void thread_await_gone(pid_t tid)
{
    for (int i = 0; i < GONE_TRIES && tid != 0 && tid != gettid() && thread_exists(tid); i++)
        futex_wait(&service.is_running, false, GONE_PAUSE_NS);
}

void service_stop(void)
{
    pid_t keeper_tid = atomic_load(&service.keeper_tid);
    atomic_store(&service.must_stop, true);
    recorder_wake_service();
    service_join();
    /* If the keeper does the joining, wait until it is done with the handle. */
    while (atomic_load(&service.is_running) || atomic_load(&service.keeper_tid) != 0)
        futex_wait(&service.is_running, atomic_load(&service.is_running), MIN_PAUSE_NS / 10);
    thread_await_gone(atomic_load(&service.tid));
    thread_await_gone(keeper_tid);
}

static bool capabilities_read(pid_t tid,
                              struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3])
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, tid};
    return syscall(SYS_capget, &header, sets) == 0;
}

bool service_shares_credentials(void)
{
    struct __user_cap_data_struct own[_LINUX_CAPABILITY_U32S_3] = {{0}};
    struct __user_cap_data_struct other[_LINUX_CAPABILITY_U32S_3] = {{0}};
    pid_t tid = atomic_load(&service.tid);
    return tid != 0 && prctl(PR_GET_SECUREBITS) == atomic_load(&service.secure_bits) &&
           capabilities_read(0, own) && capabilities_read(tid, other) &&
           memcmp(own, other, sizeof own) == 0;
}

void service_reset(void)
{
    atomic_store(&service.is_joinable, false);
    atomic_store(&service.is_running, false);
    atomic_store(&service.has_keeper, false);
    atomic_store(&service.keeper_tid, 0);
    atomic_store(&service.last_status, 0);
    atomic_store(&service.has_main_said, false);
}

static void thread_check_here(struct live_thread *thread, void *state)
{
    (void)state;
    if (thread_update_cpu(thread))
        sampler_audit(thread, false);
}

void service_await_round(void)
{
    if (atomic_load(&service.is_running))
        service_check_now();
    else
        futex_wait(&service.is_running, false, MIN_PAUSE_NS);
}

void service_check_now(void)
{
    if (!atomic_load(&service.is_running)) {
        registry_visit(thread_check_here, NULL);
        return;
    }
    uint32_t done = atomic_load(&service.checks_done);
    atomic_fetch_add(&service.checks_wanted, 1);
    recorder_wake_service();
    futex_wait(&service.checks_done, done, CHECK_WAIT_NS);
}
