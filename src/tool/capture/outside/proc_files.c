#include "tool/capture/outside/proc_files.h"

#include "common/format/clock.h"
#include "common/proc/ids.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

ssize_t proc_read(pid_t pid, pid_t tid, const char *file, char *text, size_t capacity)
{
    text[0] = '\0';
    int fd = open(proc_path(pid, tid, file).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t length = read(fd, text, capacity - 1);
    int failure = errno;
    close(fd);
    errno = failure;
    text[MAX(length, 0)] = '\0';
    return length;
}

uint64_t proc_number_after(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

pid_t proc_process_after(const char *text, const char *label)
{
    return proc_process_own((pid_t)proc_number_after(text, label));
}

char *proc_executable(pid_t pid)
{
    struct proc_path link = proc_path(pid, 0, "exe");
    char *path = g_file_read_link(link.text, NULL);
    if (path && g_str_has_suffix(path, " (deleted)"))
        *strrchr(path, ' ') = '\0';
    return path;
}

uint64_t proc_pid_namespace(pid_t pid)
{
    struct proc_path path = proc_path(pid, 0, "ns/pid");
    struct stat status;
    return stat(path.text, &status) == 0 ? status.st_ino : 0;
}

pid_t proc_own_tid(pid_t pid, pid_t tid)
{
    return proc_innermost_id(proc_path(pid, tid, "status").text) ?: tid;
}

GArray *proc_list(pid_t pid)
{
    GArray *ids = g_array_new(false, false, sizeof(pid_t));
    DIR *directory = opendir(pid ? proc_path(pid, 0, "task").text : "/proc");
    if (!directory)
        return ids;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        id = pid ? proc_thread_own(dirfd(directory), id) : proc_process_own(id);
        if (id > 0)
            g_array_append_val(ids, id);
    }
    closedir(directory);
    return ids;
}

/* As proc(5) numbers them. */
enum {
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_MINOR_FAULTS = 10,
    STAT_MAJOR_FAULTS = 12,
    STAT_SYSTEM_TICKS = 15,
    STAT_THREADS = 20,
    STAT_START = 22,
    STAT_CODE_START = 26,
    STAT_CODE_END = 27,
    STAT_STACK_START = 28,
    STAT_PENDING = 31,
    STAT_EXIT_CODE = 52,

    FLAG_EXITING = 0x4,
    FLAG_FORKED = 0x40,
    FLAG_SIGNALED = 0x400,
    FLAG_KERNEL_THREAD = 0x200000,
};

bool proc_read_stat(pid_t pid, pid_t tid, struct proc_stat *stat)
{
    char text[1280];
    proc_read(pid, tid, "stat", text, sizeof text);
    char *name = strchr(text, '(');
    char *at = strrchr(text, ')');
    if (!name || !at || strlen(at) < sizeof ") R")
        return false;
    *at = '\0';
    char state = at[2];
    at += strlen(") R");
    uint64_t field[STAT_EXIT_CODE + 1] = {0};
    for (int i = STAT_PARENT; i <= STAT_EXIT_CODE; i++)
        field[i] = strtoull(at, &at, 10);
    *stat = (struct proc_stat){
        .state = state,
        .parent_pid = proc_process_own((pid_t)field[STAT_PARENT]),
        .is_exiting = field[STAT_FLAGS] & FLAG_EXITING,
        .is_killed = field[STAT_FLAGS] & FLAG_SIGNALED || field[STAT_PENDING] & 1U << (SIGKILL - 1),
        .is_forked = field[STAT_FLAGS] & FLAG_FORKED,
        .is_kernel_thread = field[STAT_FLAGS] & FLAG_KERNEL_THREAD,
        .minor_faults = field[STAT_MINOR_FAULTS],
        .major_faults = field[STAT_MAJOR_FAULTS],
        .system_ns = field[STAT_SYSTEM_TICKS] * (1000000000 / (uint64_t)sysconf(_SC_CLK_TCK)),
        .thread_count = field[STAT_THREADS],
        .start_ticks = field[STAT_START],
        .layout = field[STAT_CODE_END] != 0 && field[STAT_CODE_START] != 0
                      ? field[STAT_CODE_END] + field[STAT_STACK_START]
                      : 0,
        .wait_status = (int)field[STAT_EXIT_CODE],
    };
    g_strlcpy(stat->name, name + 1, sizeof stat->name);
    return true;
}

bool proc_read_schedule(pid_t pid, pid_t tid, struct proc_schedule *schedule)
{
    char text[96];
    if (proc_read(pid, tid, "schedstat", text, sizeof text) <= 0)
        return false;
    char *at = text;
    schedule->cpu_ns = strtoull(at, &at, 10);
    schedule->queued_ns = strtoull(at, &at, 10);
    schedule->turns = strtoull(at, NULL, 10);
    return true;
}

uint64_t proc_cpu_ns(pid_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) == 0 ? clock_ns(clock) : 0;
}

/* Whether its real, effective and saved ids on that line of `status` are all `id`. */
static bool ids_are(const char *status, const char *label, unsigned long id)
{
    char *at = strstr(status, label);
    if (!at)
        return true;
    at += strlen(label);
    for (int i = 0; i < 3; i++) {
        if (strtoul(at, &at, 10) != id)
            return false;
    }
    return true;
}

static uint64_t capabilities_of(const char *status)
{
    const char *at = strstr(status, "\nCapPrm:");
    return at ? strtoull(at + strlen("\nCapPrm:"), NULL, 16) : 0;
}

/* The kernel's checks, in its own order. */
char *proc_obstacle(pid_t pid)
{
    char status[PROC_STATUS_BYTES];
    char own[PROC_STATUS_BYTES];
    if (proc_read(pid, 0, "syscall", status, sizeof status) >= 0 ||
        (errno != EACCES && errno != EPERM))
        return NULL;
    proc_read(pid, 0, "status", status, sizeof status);
    proc_read(getpid(), 0, "status", own, sizeof own);
    if (!ids_are(status, "\nUid:", geteuid()) || !ids_are(status, "\nGid:", getegid()))
        return g_strdup("it runs as another user or group, or is setuid; run tacho as that user, "
                        "or as root with CAP_SYS_PTRACE");
    if (capabilities_of(status) & ~capabilities_of(own))
        return g_strdup("it has capabilities that tacho lacks; that takes CAP_SYS_PTRACE");
    struct proc_path path = proc_path(pid, 0, "status");
    struct stat file;
    if (stat(path.text, &file) == 0 && file.st_uid != geteuid())
        return g_strdup("it is not dumpable; it can call prctl(PR_SET_DUMPABLE, 1), or run tacho "
                        "as root with CAP_SYS_PTRACE");
    g_autofree char *scope = NULL;
    if (g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &scope, NULL, NULL) &&
        scope[0] != '0')
        return g_strdup_printf("kernel.yama.ptrace_scope is %s; that takes a scope of 0, or below "
                               "3 with CAP_SYS_PTRACE",
                               g_strchomp(scope));
    return g_strdup("it is not dumpable, is in another user namespace, or is guarded by a security "
                    "module; that takes CAP_SYS_PTRACE");
}

uint64_t proc_steal_advance(GArray *ticks, const char *stat)
{
    enum {
        STEAL_COLUMN = 8,
        CPUS_MAX = 8192,
    };
    uint64_t most = 0;
    for (char *at = strstr(stat, "\ncpu"); at; at = strstr(at, "\ncpu")) {
        uint64_t cpu = strtoull(at + strlen("\ncpu"), &at, 10);
        uint64_t count = 0;
        for (int column = 0; column < STEAL_COLUMN; column++)
            count = *at == ' ' ? strtoull(at, &at, 10) : 0;
        for (const uint64_t unknown = UINT64_MAX; ticks->len <= cpu && cpu < CPUS_MAX;)
            g_array_append_val(ticks, unknown);
        if (cpu >= CPUS_MAX)
            continue;
        most = MAX(most, count - MIN(count, g_array_index(ticks, uint64_t, cpu)));
        g_array_index(ticks, uint64_t, cpu) = count;
    }
    return most;
}
