/* Samples, and news of tasks, from perf events.
 *
 * The kernel lets children inherit an event with a ring only if it is bound to a CPU. So add()
 * opens a set of events: a task clock and a page-fault counter for each CPU. A thread can still
 * come to have two sets, if it is added just as it inherits one. Each thread therefore has one set
 * that speaks for it, and the records of any other are dropped.
 */
#include "common/unwind/dwarf_cursor.h"
#include "tool/capture/outside/kernel_symbols.h"
#include "tool/capture/outside/perf_rings.h"
#include "tool/capture/outside/source.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define MS_NS INT64_C(1000000)
#define SECOND_NS (1000 * MS_NS)

enum {
    FAULT_PERIOD = 509, /* a prime, so that a loop's faults take turns */
    SHARED_PERIOD_MAX_NS = 2000000,
    FAULT_SAMPLES_USUAL_HZ = 1000,
    SWITCH_BYTES_USUAL_HZ = 8 << 20,
    RING_WANTED_BYTES = 4 << 20,
    /* The kernel copies only as much as the stack has, but takes the whole size from the ring. */
    STACK_MIN_BYTES = 8 << 10,
    STACK_MAX_BYTES = 32 << 10,
    RING_MIN_SAMPLES = 32,
    KERNEL_MAX_DEPTH = 128,
    SPARE_DESCRIPTORS = 256, /* for the rest of the recorder */
};

/* A sample has the registers of the mask in the kernel's order. These are their DWARF numbers. */
#if defined(__x86_64__)
#define REGISTER_MASK UINT64_C(0xff01ff)
static const uint8_t REGISTER_ORDER[] = {0, 3, 2,  1,  4,  5,  6,  7, ARCH_REGISTER_COUNT,
                                         8, 9, 10, 11, 12, 13, 14, 15};
#define REGISTER_NUMBER(index) REGISTER_ORDER[index]
#else
#define REGISTER_MASK ((UINT64_C(1) << (ARCH_REGISTER_COUNT + 1)) - 1)
#define REGISTER_NUMBER(index) (index)
#endif

/* The kernel numbers events as they are opened, so the sets are in order of id. */
struct event_set {
    uint64_t first_id;
    uint64_t first_fault_id;
    uint64_t whole_ns; /* when the last event was opened; 0 if they all start at an exec */
    GArray *fds;       /* NULL once closed */
};

struct thread {
    guint set;          /* the one that speaks for it */
    uint64_t since_ns;  /* before this, any other does */
    uint64_t ended_ns;  /* 0 while it lives */
    bool has_whole_set; /* so add() has nothing to do */
};

struct perf_source {
    struct source source;
    struct perf_rings *rings;
    struct perf_event_attr clock;
    struct kernel_symbols *kernel_symbols;
    GArray *sets;
    size_t descriptor_count;
    GHashTable *threads; /* by tid */
    GHashTable *heirs;   /* the tids of forks that are still in the rings */
    GPtrArray *notices;  /* static strings, each given once */
    guint notices_given;
    const struct source_listener *listener; /* during drain() */
    uint64_t delivered_ns;
    uint64_t drained_ns;
    uint64_t swept_ns;
};

struct task_record {
    struct perf_event_header header;
    uint32_t pid, parent_pid, tid, parent_tid;
};

struct name_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    char name[];
};

struct mapping_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t start, size_bytes, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

struct lost_record {
    struct perf_event_header header;
    uint64_t id, count;
};

static uint64_t now_ns(void)
{
    return (uint64_t)g_get_monotonic_time() * 1000;
}

static void notice_add(struct perf_source *perf, const char *sentence)
{
    if (!g_ptr_array_find(perf->notices, sentence, NULL))
        g_ptr_array_add(perf->notices, (void *)sentence);
}

static struct event_set *set_at(const struct perf_source *perf, guint index)
{
    return &g_array_index(perf->sets, struct event_set, index);
}

static guint set_find(const struct perf_source *perf, uint64_t id)
{
    guint at = 0;
    for (guint count = perf->sets->len; count > 1; count -= count / 2) {
        if (set_at(perf, at + count / 2)->first_id <= id)
            at += count / 2;
    }
    return at;
}

static void set_close(struct perf_source *perf, struct event_set *set)
{
    if (!set->fds)
        return;
    for (guint i = 0; i < set->fds->len; i++)
        close(g_array_index(set->fds, int, i));
    perf->descriptor_count -= set->fds->len;
    g_clear_pointer(&set->fds, g_array_unref);
}

/* Opens an event on each CPU. Returns 0 or an errno. */
static int set_extend(struct perf_source *perf, struct event_set *set,
                      const struct perf_event_attr *attributes, pid_t tid, uint64_t *first_id)
{
    for (size_t i = 0; i < perf->rings->count; i++) {
        int fd = perf_event_open(attributes, tid, perf->rings->each[i].cpu);
        if (fd < 0 && errno == ENODEV) /* the CPU has gone offline */
            continue;
        if (fd < 0)
            return errno;
        g_array_append_val(set->fds, fd);
        perf->descriptor_count++;
        if ((*first_id == UINT64_MAX && ioctl(fd, PERF_EVENT_IOC_ID, first_id) != 0) ||
            ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, perf->rings->each[i].fd) != 0)
            return errno;
    }
    return 0;
}

static struct thread *thread_find(const struct perf_source *perf, uint32_t tid)
{
    return g_hash_table_lookup(perf->threads, GUINT_TO_POINTER(tid));
}

static void thread_put(struct perf_source *perf, uint32_t tid, struct thread thread)
{
    g_hash_table_insert(perf->threads, GUINT_TO_POINTER(tid), g_memdup2(&thread, sizeof thread));
}

/* A fork that was under way while the set was being opened may have inherited only part of it. */
static bool fork_is_whole(const struct perf_source *perf, struct perf_stamp stamp)
{
    return stamp.time_ns > set_at(perf, set_find(perf, stamp.id))->whole_ns + 2 * MS_NS;
}

static void heir_note(void *state, const struct perf_event_header *record, struct perf_stamp stamp)
{
    struct perf_source *perf = state;
    if (fork_is_whole(perf, stamp))
        g_hash_table_add(perf->heirs, GUINT_TO_POINTER(((const struct task_record *)record)->tid));
}

static size_t descriptor_limit_raise(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur < limit.rlim_max)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return limit.rlim_max - MIN(limit.rlim_max / 2, SPARE_DESCRIPTORS);
}

static int set_open(struct perf_source *perf, struct event_set *set, pid_t tid, bool from_exec)
{
    size_t limit = descriptor_limit_raise();
    if (perf->descriptor_count + perf->rings->count > limit) {
        notice_add(perf, "Some threads are not sampled, for want of file descriptors; raise the "
                         "hard limit of `ulimit -n`.");
        return EMFILE;
    }
    struct perf_event_attr event = perf->clock;
    event.disabled = event.enable_on_exec = from_exec;
    int failure = set_extend(perf, set, &event, tid, &set->first_id);
    if (failure || event.sample_period == 0)
        return failure;
    /* Most of the descriptors are kept for clocks. */
    if (perf->descriptor_count > limit / 4) {
        notice_add(perf, "The page faults of some threads are not sampled, for want of file "
                         "descriptors; raise the hard limit of `ulimit -n`.");
        return 0;
    }
    event.config = PERF_COUNT_SW_PAGE_FAULTS;
    event.sample_period = FAULT_PERIOD;
    event.exclude_callchain_kernel = 1;
    event.mmap = event.mmap2 = event.comm = event.comm_exec = event.task = event.context_switch = 0;
    return set_extend(perf, set, &event, tid, &set->first_fault_id);
}

static bool perf_add(struct source *source, pid_t pid, pid_t tid, bool from_exec, GError **error)
{
    struct perf_source *perf = (struct perf_source *)source;
    perf_rings_peek(perf->rings, PERF_RECORD_FORK, heir_note, perf);
    const struct thread *known = thread_find(perf, (uint32_t)tid);
    if ((known && known->has_whole_set && !known->ended_ns) ||
        g_hash_table_contains(perf->heirs, GINT_TO_POINTER(tid)))
        return true;

    struct event_set set = {.first_id = UINT64_MAX,
                            .first_fault_id = UINT64_MAX,
                            .fds = g_array_new(FALSE, FALSE, sizeof(int))};
    int failure = set_open(perf, &set, tid, from_exec);
    set.whole_ns = from_exec ? 0 : now_ns();
    if (failure)
        set_close(perf, &set);
    if (set.first_id != UINT64_MAX) /* even a failed set may have written records */
        g_array_append_val(perf->sets, set);
    if (failure == EACCES || failure == EPERM)
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_ACCES,
                    "cannot use perf events on process %d: it is another user's, or not dumpable; "
                    "that takes CAP_PERFMON or CAP_SYS_PTRACE",
                    pid);
    else if (failure == ESRCH)
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_NOENT, "thread %d has ended", tid);
    else if (failure)
        perf_error_set(error, failure);
    else
        thread_put(perf, (uint32_t)tid,
                   (struct thread){.set = perf->sets->len - 1,
                                   .since_ns = set.whole_ns,
                                   .has_whole_set = true});
    return failure == 0;
}

/* Its events stay open: closing them would take them from all who inherited them. */
static void perf_remove(struct source *source, pid_t tid)
{
    struct thread *thread = thread_find((struct perf_source *)source, (uint32_t)tid);
    if (thread && !thread->ended_ns)
        thread->ended_ns = now_ns();
}

static gboolean thread_is_long_gone(void *tid, void *value, void *until_ns)
{
    (void)tid;
    const struct thread *thread = value;
    return thread->ended_ns && thread->ended_ns + SECOND_NS < *(const uint64_t *)until_ns;
}

/* An event hangs up when its thread and all its heirs have ended. */
static bool set_is_unused(const struct event_set *set)
{
    for (guint i = 0; i < set->fds->len; i++) {
        struct pollfd event = {.fd = g_array_index(set->fds, int, i)};
        if (poll(&event, 1, 0) != 1)
            return false;
    }
    return true;
}

static void sweep(struct perf_source *perf, uint64_t until_ns)
{
    g_hash_table_foreach_remove(perf->threads, thread_is_long_gone, &until_ns);
    for (guint i = 0; i < perf->sets->len; i++) {
        if (set_at(perf, i)->fds && set_is_unused(set_at(perf, i)))
            set_close(perf, set_at(perf, i));
    }
}

static bool set_speaks_for(struct perf_source *perf, guint set, uint32_t type,
                           struct perf_stamp stamp)
{
    struct thread *thread = thread_find(perf, stamp.tid);
    /* A tid lives again when another thread execs, and takes that of the first. */
    if (!thread ||
        (thread->ended_ns && stamp.time_ns > thread->ended_ns && type != PERF_RECORD_EXIT)) {
        thread_put(perf, stamp.tid, (struct thread){.set = set});
        return true;
    }
    return (thread->set == set) == (stamp.time_ns >= thread->since_ns);
}

static uint64_t word_take(struct dwarf_cursor *fields)
{
    return dwarf_unsigned(fields, sizeof(uint64_t));
}

/* Fills `names` from its end, since the kernel lists the innermost first. Returns their number. */
static size_t kernel_chain_take(const struct perf_source *perf, struct dwarf_cursor *fields,
                                const char *names[static KERNEL_MAX_DEPTH])
{
    size_t depth = 0;
    for (uint64_t left = word_take(fields); left > 0 && !fields->failed; left--) {
        uint64_t address = word_take(fields);
        if (address >= (uint64_t)PERF_CONTEXT_MAX || depth == KERNEL_MAX_DEPTH)
            continue;
        const char *name = kernel_symbols_find(perf->kernel_symbols, address - (depth > 0));
        if (name)
            names[KERNEL_MAX_DEPTH - ++depth] = name;
    }
    return depth;
}

static void sample_deliver(struct perf_source *perf, const struct perf_event_header *record,
                           struct perf_stamp stamp, bool is_fault)
{
    const struct perf_sample_start *start = (const struct perf_sample_start *)record;
    struct dwarf_cursor fields = {.at = (const uint8_t *)(start + 1),
                                  .end = (const uint8_t *)record + record->size};
    struct source_sample sample = {
        .kind = is_fault ? SOURCE_SAMPLE_FAULT : SOURCE_SAMPLE_CPU,
        .pid = (pid_t)stamp.pid,
        .tid = (pid_t)stamp.tid,
        .time_ns = perf->delivered_ns,
        .weight = is_fault ? FAULT_PERIOD : perf->clock.sample_period,
        .is_in_kernel = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER,
    };
    if (is_fault)
        sample.fault_address = start->address;
    if (perf->clock.sample_type & PERF_SAMPLE_READ)
        word_take(&fields);
    const char *names[KERNEL_MAX_DEPTH];
    if (perf->kernel_symbols) {
        sample.kernel_depth = kernel_chain_take(perf, &fields, names);
        sample.kernel_functions = names + KERNEL_MAX_DEPTH - sample.kernel_depth;
    }
    uint64_t abi = word_take(&fields);
    sample.has_registers = abi == PERF_SAMPLE_REGS_ABI_64;
    for (unsigned i = 0; abi != PERF_SAMPLE_REGS_ABI_NONE && i <= ARCH_REGISTER_COUNT; i++) {
        if (REGISTER_NUMBER(i) == ARCH_REGISTER_COUNT)
            sample.registers.pc = word_take(&fields);
        else
            sample.registers.general[REGISTER_NUMBER(i)] = word_take(&fields);
    }
    uint64_t room_bytes = word_take(&fields);
    if (room_bytes > 0 && room_bytes < dwarf_left(&fields)) {
        sample.stack.start = sample.registers.general[ARCH_SP];
        sample.stack.bytes = fields.at;
        fields.at += room_bytes;
        sample.stack.size_bytes = word_take(&fields);
    }
    perf->listener->sample(perf->listener->state, &sample);
}

static void fork_deliver(struct perf_source *perf, const struct task_record *task,
                         struct perf_stamp stamp, guint set)
{
    const struct thread *added = thread_find(perf, task->tid);
    bool is_whole = fork_is_whole(perf, stamp);
    if (!added || added->ended_ns || added->since_ns == 0)
        thread_put(perf, task->tid, (struct thread){.set = set, .has_whole_set = is_whole});
    if (!is_whole)
        perf_add(&perf->source, (pid_t)task->pid, (pid_t)task->tid, false, NULL);
    if (perf->listener->forked)
        perf->listener->forked(perf->listener->state, (pid_t)task->pid, (pid_t)task->tid,
                               (pid_t)task->parent_pid, (pid_t)task->parent_tid,
                               perf->delivered_ns);
}

static void mapping_deliver(const struct perf_source *perf, const struct mapping_record *record)
{
    const struct mapping mapping = {
        .start = record->start,
        .end = record->start + record->size_bytes,
        .offset = record->offset,
        .device = makedev(record->major, record->minor),
        .inode = record->inode,
        .path = g_str_equal(record->path, "//anon") ? "" : record->path,
    };
    perf->listener->mapped(perf->listener->state, (pid_t)record->pid, &mapping, perf->delivered_ns);
}

static void record_deliver(void *state, const struct perf_event_header *record,
                           struct perf_stamp stamp)
{
    struct perf_source *perf = state;
    const struct source_listener *to = perf->listener;
    /* An interrupt can come between a record's time and its place in the ring. */
    uint64_t time_ns = perf->delivered_ns = MAX(perf->delivered_ns, stamp.time_ns);
    if (record->type == PERF_RECORD_LOST) {
        if (to->lost)
            to->lost(to->state, ((const struct lost_record *)record)->count, time_ns);
        return;
    }
    const struct task_record *task = (const struct task_record *)record;
    if (record->type == PERF_RECORD_FORK)
        g_hash_table_remove(perf->heirs, GUINT_TO_POINTER(task->tid));
    guint set = set_find(perf, stamp.id);
    bool is_fault = stamp.id >= set_at(perf, set)->first_fault_id;
    /* A thread outside the caller's PID namespace, or one that has been reaped, has no number. */
    if ((pid_t)stamp.tid <= 0 || !set_speaks_for(perf, set, record->type, stamp))
        return;

    const struct name_record *name = (const struct name_record *)record;
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        sample_deliver(perf, record, stamp, is_fault);
        break;
    case PERF_RECORD_FORK:
        fork_deliver(perf, task, stamp, set);
        break;
    case PERF_RECORD_EXIT:
        thread_find(perf, stamp.tid)->ended_ns = stamp.time_ns;
        if (to->exited)
            to->exited(to->state, (pid_t)task->pid, (pid_t)task->tid, time_ns);
        break;
    case PERF_RECORD_COMM:
        if (to->renamed)
            to->renamed(to->state, (pid_t)name->pid, (pid_t)name->tid, name->name,
                        record->misc & PERF_RECORD_MISC_COMM_EXEC, time_ns);
        break;
    case PERF_RECORD_MMAP2:
        if (to->mapped)
            mapping_deliver(perf, (const struct mapping_record *)record);
        break;
    case PERF_RECORD_SWITCH:
        if (to->switched)
            to->switched(to->state, (pid_t)stamp.pid, (pid_t)stamp.tid, perf->rings->cpu,
                         record->misc & PERF_RECORD_MISC_SWITCH_OUT,
                         record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT, time_ns);
        break;
    case PERF_RECORD_THROTTLE:
        notice_add(perf, "The kernel held back samples; lower the rate, or raise "
                         "kernel.perf_event_max_sample_rate.");
        if (to->lost)
            to->lost(to->state, 1, time_ns);
        break;
    default:
        break;
    }
}

/* The time in which a busy CPU fills a third of its ring, or the fullest one just did. */
static int64_t pause_ns(const struct perf_source *perf, size_t fullest_bytes, uint64_t elapsed_ns)
{
    double bytes_hz = perf->clock.context_switch ? SWITCH_BYTES_USUAL_HZ : 1 << 20;
    if (perf->clock.sample_period > 0)
        bytes_hz += (1e9 / (double)perf->clock.sample_period + FAULT_SAMPLES_USUAL_HZ) *
                    perf->clock.sample_stack_user;
    bytes_hz = MAX(bytes_hz, 1e9 * (double)fullest_bytes / (double)MAX(elapsed_ns, 5 * MS_NS));
    int64_t fill_ns = (int64_t)(1e9 * (double)perf->rings->size_bytes / bytes_hz);
    return CLAMP(fill_ns / 3, MS_NS, 100 * MS_NS);
}

static int64_t perf_drain(struct source *source, uint64_t until_ns,
                          const struct source_listener *listener)
{
    struct perf_source *perf = (struct perf_source *)source;
    uint64_t start_ns = now_ns();
    perf->listener = listener;
    size_t fullest_bytes = perf_rings_read(perf->rings, until_ns, record_deliver, perf);
    for (; listener->notice && perf->notices_given < perf->notices->len; perf->notices_given++)
        listener->notice(listener->state, perf->notices->pdata[perf->notices_given]);
    if (start_ns - perf->swept_ns > SECOND_NS) {
        sweep(perf, MIN(until_ns, start_ns));
        perf->swept_ns = start_ns;
    }
    uint64_t elapsed_ns = start_ns - perf->drained_ns;
    perf->drained_ns = start_ns;
    return pause_ns(perf, fullest_bytes, elapsed_ns);
}

static void perf_free(struct source *source)
{
    struct perf_source *perf = (struct perf_source *)source;
    for (guint i = 0; i < perf->sets->len; i++)
        set_close(perf, set_at(perf, i));
    perf_rings_free(perf->rings);
    kernel_symbols_free(perf->kernel_symbols);
    g_array_unref(perf->sets);
    g_hash_table_unref(perf->threads);
    g_hash_table_unref(perf->heirs);
    g_ptr_array_unref(perf->notices);
    g_free(perf);
}

static bool event_is_accepted(struct perf_event_attr *event)
{
    event->disabled = 1;
    int fd = perf_event_open(event, 0, -1);
    return fd >= 0 && close(fd) == 0;
}

static bool kernel_is_visible(void)
{
    struct perf_event_attr probe = perf_rings_attributes();
    probe.exclude_kernel = 0;
    return event_is_accepted(&probe);
}

/* Since Linux 6.12, asking for an inherited clock's count keeps each thread's clock its own. That
 * makes a switch between threads dearer, and is worth it where a period outlasts a thread's turn.
 */
static void clocks_keep_apart(struct perf_event_attr *clock)
{
    struct perf_event_attr probe = *clock;
    probe.sample_type |= PERF_SAMPLE_READ;
    if (clock->sample_period > SHARED_PERIOD_MAX_NS && event_is_accepted(&probe))
        clock->sample_type |= PERF_SAMPLE_READ;
}

/* A little off the round figure, so that samples drift through any loop on a timer. Threads that
 * take turns on a core pass one inherited clock between them, and their turns follow the tick: a
 * period near a whole number of ticks would give one of them all the samples for a long while. */
static uint64_t sample_period_ns(uint32_t rate_hz)
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    uint64_t tick_ns = (uint64_t)tick.tv_nsec;
    uint64_t period_ns = (uint64_t)(0.98693e9 / rate_hz);
    uint64_t drift_ns = tick_ns / 7;
    uint64_t phase_ns = (period_ns + drift_ns) % tick_ns;
    if (period_ns > tick_ns / 2 && phase_ns < 2 * drift_ns)
        period_ns -= phase_ns;
    return period_ns | 1;
}

static void sampling_set_up(struct perf_source *perf, uint32_t rate_hz)
{
    struct perf_event_attr *clock = &perf->clock;
    clock->config = PERF_COUNT_SW_TASK_CLOCK;
    clock->sample_period = sample_period_ns(rate_hz);
    clock->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    clock->sample_regs_user = REGISTER_MASK;
    clock->sample_stack_user =
        CLAMP(perf->rings->size_bytes / RING_MIN_SAMPLES, STACK_MIN_BYTES, STACK_MAX_BYTES);
    clocks_keep_apart(clock);
    perf->source.sees_kernel = kernel_is_visible();
    if (perf->source.sees_kernel) {
        clock->exclude_kernel = 0;
        clock->sample_type |= PERF_SAMPLE_CALLCHAIN;
        clock->exclude_callchain_user = 1;
        perf->kernel_symbols = kernel_symbols_load();
    }
}

struct source *perf_source_new(uint32_t rate_hz, bool wants_switches, GError **error)
{
    static const struct source_methods methods = {
        .add = perf_add, .remove = perf_remove, .drain = perf_drain, .free = perf_free};
    struct perf_rings *rings = perf_rings_new(RING_WANTED_BYTES / (rate_hz ? 1 : 4), error);
    if (!rings)
        return NULL;
    struct perf_source *perf = g_new0(struct perf_source, 1);
    perf->source = (struct source){.methods = &methods, .sees_tasks = true};
    perf->rings = rings;
    perf->sets = g_array_new(FALSE, FALSE, sizeof(struct event_set));
    perf->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    perf->heirs = g_hash_table_new(NULL, NULL);
    perf->notices = g_ptr_array_new();
    struct perf_event_attr *clock = &perf->clock;
    *clock = perf_rings_attributes();
    clock->inherit = clock->mmap = clock->mmap2 = clock->comm = clock->comm_exec = clock->task = 1;
    clock->context_switch = wants_switches;
    if (rate_hz > 0)
        sampling_set_up(perf, rate_hz);
    return &perf->source;
}
