/* Filters are only ever appended, without a lock, since some programs install theirs in a signal
 * handler. They lie in ordinary variables, which a fork keeps as it keeps the filters. */
#include "lib/core/sandbox.h"

#include "common/unwind/arch.h"
#include "lib/core/seccomp_filter.h"
#include "lib/core/sparse.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/single_threaded.h>
#include <time.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum {
    MAX_FILTERS = 64,
    MAX_INSTRUCTIONS = 32768, /* the kernel's limit for one thread */
    /* A jump out of a signal handler, or a fork, can leave a call begun for ever. */
    DRAIN_TRIES = 500,
    DRAIN_PAUSE_NS = 1000000,
};

enum stage {
    STAGE_NONE,
    STAGE_ANNOUNCED,
    STAGE_ENFORCED,
    STAGE_INSTALLED,
};

struct sandbox_filter {
    _Atomic enum stage stage; /* storing it publishes the rest */
    pid_t borrower;
    const struct sock_filter *code;
    size_t length; /* 0 allows nothing */
};

static struct sandbox_filter filters[MAX_FILTERS] SPARSE;
static struct sock_filter instructions[MAX_INSTRUCTIONS] SPARSE;
static _Atomic size_t filter_count;
static _Atomic size_t instruction_count;

static _Atomic bool has_inherited;
static _Atomic bool forbids_counter;
static _Atomic uint32_t calls_in_progress;
static _Atomic long last_pid;
static long first_mode;

/* The last one stands for all that found no room. */
static struct sandbox_filter *const overflow = &filters[MAX_FILTERS - 1];

void sandbox_detect(void)
{
    static _Atomic bool has_looked;
    if (!atomic_exchange(&has_looked, true))
        has_inherited = arch_syscall(SYS_prctl, (long[6]){PR_GET_SECCOMP}) != 0;
}

static struct sandbox_filter *filters_end(void)
{
    size_t count = atomic_load(&filter_count);
    return filters + MIN(count, MAX_FILTERS);
}

bool sandbox_has_filter(void)
{
    for (const struct sandbox_filter *filter = filters; filter < filters_end(); filter++)
        if (filter->stage != STAGE_NONE)
            return true;
    return false;
}

void sandbox_note_start(void)
{
    first_mode = sandbox_syscall(SYS_prctl, (long[6]){PR_GET_SECCOMP});
}

bool sandbox_has_unseen_filter(void)
{
    return !sandbox_has_filter() &&
           sandbox_syscall(SYS_prctl, (long[6]){PR_GET_SECCOMP}) != first_mode;
}

/* Once the child of vfork has gone, its parent finds the filter in the memory that they shared. */
static bool filter_is_anothers(const struct sandbox_filter *filter)
{
    return filter->borrower != 0 &&
           seccomp_filter_run(filter->code, filter->length, SYS_getpid, NULL) == VERDICT_ALLOW &&
           arch_syscall(SYS_getpid, (long[6]){0}) != filter->borrower;
}

static enum verdict filters_run(enum stage least, long number, const long *arguments)
{
    enum verdict worst = VERDICT_ALLOW;
    for (const struct sandbox_filter *filter = filters; filter < filters_end(); filter++) {
        if (filter->stage < least || filter_is_anothers(filter))
            continue;
        enum verdict verdict = seccomp_filter_run(filter->code, filter->length, number, arguments);
        worst = MAX(worst, verdict);
    }
    return worst;
}

static bool call_is_allowed(enum stage least, long number, const long *arguments)
{
    bool is_beyond_service =
        number == SYS_perf_event_open || number == SYS_mincore || number == SYS_sched_setattr;
    return !(has_inherited && is_beyond_service) &&
           (filter_count == 0 || filters_run(least, number, arguments) == VERDICT_ALLOW);
}

bool sandbox_allows(long number)
{
    return call_is_allowed(STAGE_ANNOUNCED, number, NULL);
}

bool sandbox_allows_clock(clockid_t clock)
{
    return !forbids_counter &&
           (filter_count == 0 ||
            call_is_allowed(STAGE_ENFORCED, SYS_clock_gettime, (long[6]){clock}));
}

bool sandbox_enter(long number, const long arguments[static 6])
{
    /* Either this sees the stage that sandbox_enforce() stores, or that sees this count. */
    atomic_fetch_add(&calls_in_progress, 1);
    if (call_is_allowed(STAGE_ENFORCED, number, arguments))
        return true;
    sandbox_leave();
    return false;
}

void sandbox_leave(void)
{
    atomic_fetch_sub(&calls_in_progress, 1);
}

long sandbox_syscall(long number, const long arguments[static 6])
{
    /* Without its PID a process could not mark its own end, and would seem to have been killed. */
    if (!sandbox_enter(number, arguments))
        return number == SYS_getpid ? last_pid : -EPERM;
    long result = arch_syscall(number, arguments);
    sandbox_leave();
    return result;
}

/* clang-format off */
static const short RECORDING_CALLS[] = {SYS_rt_sigprocmask, SYS_getpid, SYS_gettid};

/* A timer that could not be deleted would later send its signal to a handler of the program's. */
static const short SAMPLING_CALLS[] = {
    SYS_rt_sigaction, SYS_rt_sigreturn, SYS_clock_gettime, SYS_timer_create, SYS_timer_settime,
    SYS_timer_delete,
};

static const short CRASH_CALLS[] = {SYS_rt_sigaction, SYS_rt_sigreturn};

/* What the kernel and glibc do in a thread's name, as it starts, waits, allocates, follows a
 * setuid() and ends. */
static const short THREAD_CALLS[] = {
    SYS_exit, SYS_futex, SYS_munmap, SYS_restart_syscall, SYS_rseq, SYS_rt_sigaction,
    SYS_rt_sigreturn,
};
static const short THREAD_CALLS_THAT_MAY_FAIL[] = {
    SYS_brk, SYS_clone, SYS_clone3, SYS_getrandom, SYS_madvise, SYS_mmap, SYS_mprotect,
    SYS_sched_getaffinity, SYS_set_robust_list, SYS_tgkill,
};

/* With those above, all that Tacho calls under an inherited filter. */
static const short OTHER_CALLS[] = {
    SYS_clock_getres, SYS_clock_nanosleep, SYS_close, SYS_close_range, SYS_connect, SYS_faccessat,
    SYS_fchmod, SYS_fcntl, SYS_flock, SYS_fstat, SYS_fstatfs, SYS_ftruncate, SYS_getcwd,
    SYS_getdents64, SYS_geteuid, SYS_getpeername, SYS_getppid, SYS_getrusage, SYS_getsockname,
    SYS_getsockopt, SYS_kill, SYS_lseek, SYS_memfd_create, SYS_mkdirat, SYS_mremap, SYS_munlock,
    SYS_newfstatat, SYS_openat, SYS_prctl, SYS_pread64, SYS_prlimit64, SYS_process_vm_readv,
    SYS_read, SYS_readlinkat, SYS_renameat, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_sendmsg,
    SYS_sigaltstack, SYS_socket, SYS_sysinfo, SYS_uname, SYS_unlinkat, SYS_write,
    SYS_rt_sigtimedwait, SYS_sched_getattr, SYS_capget,
};
/* clang-format on */

static bool calls_get(enum verdict worst, const short *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (filters_run(STAGE_ANNOUNCED, numbers[i], NULL) > worst)
            return false;
    return true;
}

#define ALLOWED(calls) calls_get(VERDICT_ALLOW, calls, COUNT(calls))
#define HARMLESS(calls) calls_get(VERDICT_ERROR, calls, COUNT(calls))

static bool may_record(void)
{
    return ALLOWED(RECORDING_CALLS) &&
           call_is_allowed(STAGE_ANNOUNCED, SYS_clock_gettime, (long[6]){CLOCK_MONOTONIC});
}

static bool may_signal_itself(void)
{
    long pid = sandbox_syscall(SYS_getpid, (long[6]){0});
    return call_is_allowed(STAGE_ANNOUNCED, SYS_tgkill, (long[6]){pid, pid, SIGSEGV});
}

static bool may_have_thread(void)
{
    return ALLOWED(THREAD_CALLS) && HARMLESS(THREAD_CALLS_THAT_MAY_FAIL);
}

bool sandbox_meets(enum sandbox_need need)
{
    if (forbids_counter)
        return false;
    if (filter_count == 0)
        return true;
    if (!may_record())
        return false;
    switch (need) {
    case NEED_RECORDING:
        return true;
    case NEED_SAMPLING:
        return ALLOWED(SAMPLING_CALLS);
    case NEED_CRASH_HANDLER:
        return ALLOWED(CRASH_CALLS) && may_signal_itself();
    case NEED_THREAD:
        return may_have_thread();
    case NEED_EVERYTHING:
        return ALLOWED(THREAD_CALLS_THAT_MAY_FAIL) && ALLOWED(OTHER_CALLS);
    default:
        return may_have_thread() && HARMLESS(SAMPLING_CALLS) && HARMLESS(OTHER_CALLS);
    }
}

static bool filter_is_installed(const struct sock_filter *code, size_t length)
{
    for (const struct sandbox_filter *filter = filters; filter < filters_end(); filter++)
        if (filter->stage == STAGE_INSTALLED && filter->borrower == 0 && filter->length == length &&
            (length == 0 || memcmp(filter->code, code, length * sizeof *code) == 0))
            return true;
    return false;
}

struct sandbox_filter *sandbox_announce(const struct sock_filter *code, size_t length,
                                        pid_t borrower)
{
    sandbox_detect();
    last_pid = sandbox_syscall(SYS_getpid, (long[6]){0});
    if (filter_is_installed(code, length))
        return NULL;
    size_t index = atomic_fetch_add(&filter_count, 1);
    if (index >= MAX_FILTERS - 1) {
        atomic_compare_exchange_strong(&overflow->stage, &(enum stage){STAGE_NONE},
                                       STAGE_ANNOUNCED);
        return overflow;
    }

    struct sandbox_filter *filter = &filters[index];
    size_t start = atomic_fetch_add(&instruction_count, length);
    if (length != 0 && start + length <= MAX_INSTRUCTIONS) {
        filter->code = memcpy(&instructions[start], code, length * sizeof *code);
        filter->length = length;
    }
    filter->borrower = borrower;
    filter->stage = STAGE_ANNOUNCED;
    return filter;
}

void sandbox_enforce(struct sandbox_filter *filter, bool binds_others)
{
    const struct timespec pause = {0, DRAIN_PAUSE_NS};
    const long arguments[6] = {CLOCK_MONOTONIC, 0, (long)&pause};
    bool may_sleep = call_is_allowed(STAGE_ENFORCED, SYS_clock_nanosleep, arguments);
    if (filter != NULL)
        filter->stage = STAGE_ENFORCED;
    if (!binds_others || __libc_single_threaded)
        return;
    for (int i = 0; i < DRAIN_TRIES && may_sleep && calls_in_progress != 0; i++)
        arch_syscall(SYS_clock_nanosleep, arguments);
}

void sandbox_settle(struct sandbox_filter *filter, bool is_installed)
{
    if (filter != NULL && filter != overflow)
        filter->stage = is_installed ? STAGE_INSTALLED : STAGE_NONE;
}

void sandbox_forbid_counter(void)
{
    forbids_counter = true;
}
