/* Only processes of the caller's PID namespace ask to be supervised, so their ids need no mapping.
 * A region is not trusted: a clock is only given to a thread of the process that it names, and only
 * ever sends SIGURG, which is ignored by default, or SIGSTKFLT to a process that asks for it.
 */
#include "tool/capture/supervisor.h"

#include "common/format/clock.h"
#include "common/proc/ids.h"
#include "common/region/liveness.h"
#include "common/region/view.h"
#include "tool/capture/outside/perf_rings.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    /* The pause between checks doubles, since most of what changes does so early. */
    FIRST_CHECK_NS = 10000000,
    LAST_CHECK_NS = 1000000000,
    LIFE_SIGN_NS = 100000000,
    BUSY_POLL_NS = 10000000, /* a process that takes the signal back waits for this */

    MIN_CLOCK_PERIOD_NS = 50000,
    UNANSWERED_NS = 30000000,
};

struct task_clock {
    int fd; /* -1 if it was refused */
    uint32_t request;
    uint64_t sampled_ns; /* the slot's, at the last check */
    struct supervised *process;
};

struct supervised {
    const struct region_file *file;
    struct region_header *region; /* mapped again, for writing */
    struct region_view view;
    pid_t pid;
    bool is_lost;
    GHashTable *clocks; /* by slot */
    uint32_t clock_changes;
    uint64_t life_sign_due_ns;
    uint64_t check_due_ns;
    uint64_t check_pause_ns;
    uint64_t checked_cpu_ns;
};

struct supervisor {
    int lock_fd;
    GHashTable *processes; /* by region file */
};

static void clock_free(void *pointer)
{
    struct task_clock *clock = pointer;
    if (clock->fd >= 0)
        close(clock->fd);
    atomic_fetch_sub(&clock->process->region->supervision.open_clocks, 1);
    g_free(clock);
}

/* It starts disabled, and the kernel takes it away at exec. */
static int clock_open(pid_t pid, pid_t tid, uint64_t period_ns, int signal)
{
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = MAX(period_ns, MIN_CLOCK_PERIOD_NS),
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .remove_on_exec = 1,
    };
    if (tid <= 0 || tgkill(pid, tid, 0) != 0)
        return -1;
    int fd = perf_event_open(&attributes, tid, -1);
    if (fd < 0)
        return -1;
    if (fcntl(fd, F_SETSIG, signal) == 0 &&
        fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) == 0 &&
        fcntl(fd, F_SETFL, O_ASYNC) == 0)
        return fd;
    close(fd);
    errno = ESRCH;
    return -1;
}

static pid_t slot_tid(const struct slot *slot)
{
    struct thread_identity identity;
    view_copy_newest(&slot->identity_count, slot->identity, &identity, sizeof identity);
    return (pid_t)identity.tid;
}

/* The count rises before the request is read again, and the process withdraws a request before it
 * reads the count. So it never believes that no clock is left while one is about to start. */
static void clock_grant(struct supervised *process, struct slot *slot, uint32_t request)
{
    struct supervision *supervision = &process->region->supervision;
    struct task_clock *clock = g_new(struct task_clock, 1);
    atomic_fetch_add(&supervision->open_clocks, 1);
    errno = ESRCH;
    int fd = clock_open(process->pid, slot_tid(slot), atomic_load(&supervision->clock_period_ns),
                        atomic_load(&supervision->clocks_send_spare) ? SIGSTKFLT : SIGURG);
    if (fd < 0 && errno != ESRCH)
        atomic_store(&supervision->clock_error, errno);
    *clock = (struct task_clock){.fd = fd, .request = request, .process = process};
    g_hash_table_insert(process->clocks, slot, clock);

    if (fd < 0 || atomic_load(&slot->sampling.clock_request) != request ||
        atomic_load(&process->region->ending) == ENDING_EXEC)
        return;
    atomic_store(&slot->sampling.clock_grant, clock_grant_make(request, fd));
    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
}

static void clocks_serve(struct supervised *process)
{
    uint32_t changes = atomic_load(&process->region->supervision.clock_changes);
    if (changes == process->clock_changes)
        return;
    process->clock_changes = changes;
    struct slot_walk walk = slot_walk_begin(&process->view);
    for (struct slot *slot; (slot = (struct slot *)slot_walk_next(&walk));) {
        uint32_t request = atomic_load(&slot->sampling.clock_request);
        const struct task_clock *clock = g_hash_table_lookup(process->clocks, slot);
        if (clock && clock->request == request)
            continue;
        g_hash_table_remove(process->clocks, slot);
        if (request != 0)
            clock_grant(process, slot, request);
    }
}

/* A thread that runs and takes no samples has the signal blocked, or the program has put in a
 * handler of its own behind the wrappers' back, which must not be flooded. */
static void clock_check(struct task_clock *clock, const struct slot *slot, uint64_t ran_ns)
{
    uint64_t sampled_ns = atomic_load(&slot->sampling.sampled_ns);
    if (clock->fd >= 0 && sampled_ns != clock->sampled_ns)
        ioctl(clock->fd, PERF_EVENT_IOC_ENABLE, 0);
    else if (clock->fd >= 0 && ran_ns > UNANSWERED_NS)
        ioctl(clock->fd, PERF_EVENT_IOC_DISABLE, 0);
    clock->sampled_ns = sampled_ns;
}

static void thread_check(struct supervised *process, struct slot *slot)
{
    uint64_t identity_count = atomic_load(&slot->identity_count);
    uint64_t before_ns = atomic_load(&slot->cpu_ns);
    if (atomic_load(&slot->end_ticks) != 0)
        return;
    struct proc_path path = proc_path(process->pid, slot_tid(slot), "schedstat");
    g_autofree char *line = NULL;
    uint64_t cpu_ns =
        g_file_get_contents(path.text, &line, NULL, NULL) ? strtoull(line, NULL, 10) : 0;
    if (cpu_ns <= before_ns || !view_is_unchanged(&slot->identity_count, identity_count) ||
        atomic_load(&process->region->ending) != ENDING_NONE ||
        !atomic_compare_exchange_strong(&slot->cpu_ns, &before_ns, cpu_ns))
        return;
    struct task_clock *clock = g_hash_table_lookup(process->clocks, slot);
    if (clock)
        clock_check(clock, slot, cpu_ns - before_ns);
}

/* Whether the kernel forbids reading the process's waits, as it does once it is not dumpable. */
static bool waits_are_hidden(pid_t pid)
{
    struct proc_path path = proc_path(pid, 0, "syscall");
    g_autofree char *line = NULL;
    g_autoptr(GError) error = NULL;
    return !g_file_get_contents(path.text, &line, NULL, &error) &&
           (error->code == G_FILE_ERROR_ACCES || error->code == G_FILE_ERROR_PERM);
}

/* A thread that has ended has no memory, and its files then belong to root. */
static bool has_memory(pid_t pid)
{
    struct proc_path path = proc_path(pid, 0, "statm");
    g_autofree char *line = NULL;
    return g_file_get_contents(path.text, &line, NULL, NULL) && line[0] != '0';
}

static void process_check(struct supervised *process, uint64_t cpu_ns, bool is_threadless)
{
    struct supervision *supervision = &process->region->supervision;
    if (cpu_ns == process->checked_cpu_ns)
        return;
    process->checked_cpu_ns = cpu_ns;
    if (waits_are_hidden(process->pid) && has_memory(process->pid) &&
        atomic_load(&process->region->ending) == ENDING_NONE) {
        process->is_lost = true;
        atomic_store(&supervision->was_hidden, is_threadless);
        atomic_store(&supervision->lease_ns, 0);
    }
    if (!is_threadless)
        return;
    struct slot_walk walk = slot_walk_begin(&process->view);
    for (const struct slot *slot; (slot = slot_walk_next(&walk));)
        thread_check(process, (struct slot *)slot);
    atomic_fetch_add(&supervision->checks, 1);
}

static void status_publish(struct supervised *process, struct clock_reading now, uint64_t cpu_ns)
{
    struct supervision *supervision = &process->region->supervision;
    uint64_t before_ns = atomic_load(&supervision->discounted_cpu_ns);
    uint64_t count = atomic_load(&supervision->status_count) + 1;
    supervision->status[count % 2] = (struct supervised_status){
        .now = now,
        .cpu_ns = cpu_ns > before_ns ? cpu_ns - before_ns : 0,
    };
    atomic_store(&supervision->status_count, count);
}

/* What is read before the image is seen to be alive is that image's, and not its successor's. */
static void process_visit(struct supervised *process, uint64_t now_ns)
{
    struct region_header *region = process->region;
    struct clock_reading now = clock_read(region->identity.clock_kind);
    clockid_t cpu_clock;
    uint64_t cpu_ns = clock_getcpuclockid(process->pid, &cpu_clock) == 0 ? clock_ns(cpu_clock) : 0;
    if (cpu_ns == 0 || atomic_load(&region->ending) != ENDING_NONE ||
        !region_is_locked(process->file->fd))
        return;

    bool is_threadless = atomic_load(&region->mailbox.is_served) == 0;
    if (!process->is_lost)
        atomic_store(&region->supervision.lease_ns, now_ns + SUPERVISION_LEASE_NS);
    if (now_ns >= process->check_due_ns) {
        process_check(process, cpu_ns, is_threadless);
        process->check_pause_ns = MIN(2 * process->check_pause_ns, LAST_CHECK_NS);
        process->check_due_ns = now_ns + process->check_pause_ns;
    }
    /* An emulated process has a counter of its own, which the command cannot read. */
    if (is_threadless && region->identity.machine == OWN_MACHINE)
        status_publish(process, now, cpu_ns);
}

static void process_free(void *pointer)
{
    struct supervised *process = pointer;
    atomic_store(&process->region->supervision.lease_ns, 0);
    g_hash_table_unref(process->clocks);
    munmap(process->region, process->file->size_bytes);
    g_free(process);
}

struct supervisor *supervisor_start(const struct run_directory *directory, pid_t child,
                                    bool follows_threads)
{
    struct stat namespace;
    if (waits_are_hidden(child) || stat("/proc/self/ns/pid", &namespace) != 0)
        return NULL;
    int fd = open(directory->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    struct flock lock = supervision_lock(F_RDLCK, namespace.st_ino);
    struct flock follows = supervision_lock(F_RDLCK, namespace.st_ino + SUPERVISION_FOLLOWS_OFFSET);
    if (fcntl(fd, F_OFD_SETLK, &lock) != 0 ||
        (follows_threads && fcntl(fd, F_OFD_SETLK, &follows) != 0)) {
        close(fd);
        return NULL;
    }
    struct supervisor *supervisor = g_new(struct supervisor, 1);
    *supervisor = (struct supervisor){fd, g_hash_table_new_full(NULL, NULL, NULL, process_free)};
    return supervisor;
}

/* Reopens the file that was checked, even if its path now names another. */
static struct region_header *region_map_writable(const struct region_file *file)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file->fd);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    void *region = mmap(NULL, file->size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return region != MAP_FAILED ? region : NULL;
}

void supervisor_add(struct supervisor *supervisor, const struct region_file *file)
{
    if (!supervisor || !file->header->supervision.is_expected)
        return;
    struct region_header *region = region_map_writable(file);
    if (!region)
        return;
    uint64_t due_ns = clock_ns(CLOCK_MONOTONIC) + FIRST_CHECK_NS;
    struct supervised *process = g_new(struct supervised, 1);
    *process = (struct supervised){
        .file = file,
        .region = region,
        .pid = (pid_t)region->identity.pid,
        .clocks = g_hash_table_new_full(NULL, NULL, NULL, clock_free),
        .life_sign_due_ns = due_ns,
        .check_due_ns = due_ns,
        .check_pause_ns = FIRST_CHECK_NS,
    };
    if (process->pid > 0 && view_init(&process->view, region, file->size_bytes))
        g_hash_table_insert(supervisor->processes, (void *)file, process);
    else
        process_free(process);
}

void supervisor_remove(struct supervisor *supervisor, const struct region_file *file)
{
    if (supervisor)
        g_hash_table_remove(supervisor->processes, file);
}

int64_t supervisor_poll(struct supervisor *supervisor)
{
    int64_t pause_ns = LIFE_SIGN_NS;
    if (!supervisor)
        return pause_ns;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, supervisor->processes);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct supervised *process = value;
        clocks_serve(process);
        if (now_ns >= MIN(process->life_sign_due_ns, process->check_due_ns)) {
            process->life_sign_due_ns = now_ns + LIFE_SIGN_NS;
            process_visit(process, now_ns);
        }
        if (atomic_load(&process->region->supervision.clock_period_ns) != 0)
            pause_ns = BUSY_POLL_NS;
    }
    return pause_ns;
}

void supervisor_free(struct supervisor *supervisor)
{
    if (!supervisor)
        return;
    close(supervisor->lock_fd);
    g_hash_table_unref(supervisor->processes);
    g_free(supervisor);
}
