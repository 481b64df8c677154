/* A region that is not locked is dead. A lock proves less, since a child holds it too for as long
 * as it has its parent's mapping: after _Fork() or clone(), say, or with the recorder off. The
 * service thread's futex then decides, which works from any PID namespace, and failing that /proc.
 */
#include "common/region/liveness.h"

#include "common/proc/ids.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool identity_is_of_this_boot(const struct process_identity *identity)
{
    char boot_id[36]; /* a UUID */
    if (identity->machine != OWN_MACHINE)
        return false;
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_same = read(fd, boot_id, sizeof boot_id) == sizeof boot_id &&
                   memcmp(boot_id, identity->boot_id, sizeof boot_id) == 0;
    close(fd);
    return is_same;
}

bool identity_is_local(const struct process_identity *identity)
{
    struct stat namespace;
    return stat("/proc/self/ns/pid", &namespace) == 0 &&
           namespace.st_ino == identity->pid_namespace && identity_is_of_this_boot(identity);
}

enum {
    /* Fields of /proc/PID/stat, as proc(5) numbers them. */
    STAT_STATE = 3,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,
    STAT_TICK_NS = 10000000,

    MAX_CHECK_AGE_NS = 2000000000, /* rounds refresh the status every second */
};

bool region_is_locked(int file)
{
    if (flock(file, LOCK_SH | LOCK_NB) != 0)
        return true;
    flock(file, LOCK_UN);
    return false;
}

/* `text` has the file's path, and gets the start of the file in its place. */
static bool file_read(char *text, size_t capacity)
{
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t size = read(file, text, capacity - 1);
    close(file);
    text[size > 0 ? size : 0] = '\0';
    return true;
}

/* Returns where the fields after the name begin, or NULL. */
static const char *stat_read(pid_t pid, char *line, size_t capacity)
{
    (void)snprintf(line, capacity, "/proc/%d/stat", pid);
    return proc_has_own_ids() && file_read(line, capacity) ? strrchr(line, ')') : NULL;
}

uint64_t thread_cpu_ns(pid_t pid, uint32_t tid)
{
    struct proc_path file = proc_path(pid, (pid_t)tid, "schedstat");
    return file_read(file.text, sizeof file.text) ? strtoull(file.text, NULL, 10) : 0;
}

static const char *stat_field(const char *name_end, int number)
{
    for (int field = STAT_STATE - 1; field < number && *name_end != '\0'; name_end++)
        field += *name_end == ' ';
    return name_end;
}

static bool process_is_alive(pid_t pid, uint64_t started_boot_ns)
{
    char line[512];
    const char *fields = stat_read(pid, line, sizeof line);
    if (fields == NULL)
        return tgkill(pid, pid, 0) == 0 || errno != ESRCH;
    /* A main thread that has left the others behind is a zombie too. */
    if (*stat_field(fields, STAT_STATE) == 'Z' &&
        strtol(stat_field(fields, STAT_THREADS), NULL, 10) <= 1)
        return false;
    /* A process that is younger than the region has only been given the same PID. */
    uint64_t born_ns = strtoull(stat_field(fields, STAT_START_TIME), NULL, 10) * STAT_TICK_NS;
    return started_boot_ns == 0 || born_ns <= started_boot_ns;
}

/* Whether the caller sees into the process's PID namespace, and the process is not there. This
 * reads all of /proc. */
static bool namespace_lacks(const struct process_identity *identity)
{
    int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (proc < 0)
        return false;
    bool is_seen = false;
    bool may_be_there = false;
    _Alignas(struct dirent64) char entries[1024];
    for (ssize_t size; !may_be_there && (size = getdents64(proc, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            const char *name = entries + at + offsetof(struct dirent64, d_name);
            char path[64];
            struct stat status;
            (void)snprintf(path, sizeof path, "/proc/%.16s/ns/pid", name);
            bool is_known = stat(path, &status) == 0;
            if (is_known ? status.st_ino != identity->pid_namespace : errno != EACCES)
                continue;
            (void)snprintf(path, sizeof path, "/proc/%.16s/status", name);
            uint32_t pid = (uint32_t)proc_innermost_id(path);
            is_seen |= is_known;
            may_be_there |= pid == identity->pid || (is_known && pid == 0);
        }
    }
    close(proc);
    return is_seen && !may_be_there;
}

/* For one in another PID namespace. The search is too dear for a process that has given no sign. */
static bool foreign_process_has_ended(int file, const struct process_identity *identity,
                                      uint32_t ending)
{
    uint32_t crash_signal = 0;
    return (ending == ENDING_EXIT ||
            (REGION_FIELD_READ(file, crash_signal, &crash_signal) && crash_signal != 0)) &&
           identity_is_of_this_boot(identity) && namespace_lacks(identity);
}

bool region_is_alive(int file)
{
    if (!region_is_locked(file))
        return false;
    uint32_t service = 0;
    if (!REGION_FIELD_READ(file, service_futex, &service) || (service & FUTEX_TID_MASK) != 0)
        return true;

    bool service_has_died = (service & FUTEX_OWNER_DIED) != 0;
    struct process_identity identity;
    uint32_t ending;
    uint64_t started_boot_ns;
    if (!REGION_FIELD_READ(file, identity, &identity) ||
        !REGION_FIELD_READ(file, ending, &ending) ||
        !REGION_FIELD_READ(file, started_boot_ns, &started_boot_ns))
        return !service_has_died;
    if (!identity_is_local(&identity))
        return !service_has_died && !foreign_process_has_ended(file, &identity, ending);
    /* The thread's death alone is not enough here: a seccomp filter can kill a single thread. */
    return !(service_has_died && ending == ENDING_EXEC) &&
           process_is_alive((pid_t)identity.pid, started_boot_ns);
}

uint64_t region_alive_after_ns(const struct region_header *region,
                               const struct process_status *status)
{
    struct clock_reading started = region->identity.started;
    uint64_t alive_ticks = atomic_load_explicit(&region->alive_ticks, memory_order_relaxed);
    if (alive_ticks <= status->now.ticks || status->now.ticks <= started.ticks)
        return 0;
    double tick_ns = (double)(status->now.monotonic_ns - started.monotonic_ns) /
                     (double)(status->now.ticks - started.ticks);
    double after_ns = (double)(alive_ticks - status->now.ticks) * tick_ns;
    return after_ns < MAX_CHECK_AGE_NS ? (uint64_t)after_ns : 0;
}
