/* A task's NSpid line has its id in each namespace from that of /proc inwards, and the caller's own
 * line says which of them is the caller's. Makes system calls itself, for the reason in
 * lib/core/procfs.c. */
#include "common/proc/ids.h"

#include "common/proc/lines.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_LEVELS = 33, /* the kernel's limit on nesting */
    KNOWN_THREADS = 4096,
    NEWEST_THREADS = 32,
    ANY_THREAD = O_EXCL, /* PIDFD_THREAD, since Linux 6.9 */
};

struct nested_ids {
    int count;
    pid_t at[MAX_LEVELS];
};

static _Atomic int own_levels; /* 0 until it is known */

/* A thread's own id and the one shown, by the former. It is a hint, checked at each use. */
static _Atomic uint64_t known_threads[KNOWN_THREADS];

static bool match_nested_ids(void *state, const char *line)
{
    static const char KEY[] = "NSpid:";
    struct nested_ids *ids = state;
    if (strncmp(line, KEY, strlen(KEY)) != 0)
        return false;
    for (char *at = (char *)line + strlen(KEY); *at == '\t' && ids->count < MAX_LEVELS;)
        ids->at[ids->count++] = (pid_t)strtol(at, &at, 10);
    return true;
}

static struct nested_ids nested_ids_read(int directory, const char *path)
{
    struct nested_ids ids = {0};
    proc_lines_search(directory, path, match_nested_ids, &ids);
    return ids;
}

pid_t proc_innermost_id(const char *status_path)
{
    struct nested_ids ids = nested_ids_read(AT_FDCWD, status_path);
    return ids.count > 0 ? ids.at[ids.count - 1] : 0;
}

bool proc_has_own_ids(void)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/task/%d", getpid());
    struct stat status;
    return stat(path, &status) == 0;
}

void proc_ids_forget(void)
{
    atomic_store_explicit(&own_levels, 0, memory_order_relaxed);
}

static int levels_count(void)
{
    int levels = atomic_load_explicit(&own_levels, memory_order_relaxed);
    if (levels == 0) {
        levels = proc_has_own_ids() ? 1 : nested_ids_read(AT_FDCWD, "/proc/self/status").count ?: 1;
        atomic_store_explicit(&own_levels, levels, memory_order_relaxed);
    }
    return levels;
}

bool proc_is_outer(void)
{
    return levels_count() > 1;
}

/* The task's id at the caller's level, though perhaps in a namespace beside the caller's. */
static pid_t id_at_own_level(int directory, const char *folder, pid_t shown)
{
    char path[48];
    (void)snprintf(path, sizeof path, "%s%d/status", folder, shown);
    return nested_ids_read(directory, path).at[levels_count() - 1];
}

static pid_t thread_recall(pid_t tid)
{
    uint64_t known =
        atomic_load_explicit(&known_threads[(uint32_t)tid % KNOWN_THREADS], memory_order_relaxed);
    return known >> 32 == (uint32_t)tid ? (pid_t)(uint32_t)known : 0;
}

pid_t proc_thread_own(int tasks, pid_t shown)
{
    if (!proc_is_outer())
        return shown;
    pid_t tid = id_at_own_level(tasks, "", shown);
    if (tid != 0)
        atomic_store_explicit(&known_threads[tid % KNOWN_THREADS],
                              (uint64_t)tid << 32 | (uint32_t)shown, memory_order_relaxed);
    return tid;
}

static pid_t thread_search_from(int tasks, off_t position, pid_t tid)
{
    _Alignas(struct dirent64) char entries[1024];
    lseek(tasks, position, SEEK_SET);
    for (ssize_t size; (size = getdents64(tasks, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            pid_t shown = (pid_t)strtol(entries + at + offsetof(struct dirent64, d_name), NULL, 10);
            if (shown > 0 && proc_thread_own(tasks, shown) == tid)
                return shown;
        }
    }
    return 0;
}

/* The folder has a link and a position for each thread, in the order of their starts. */
static pid_t thread_search(int tasks, pid_t tid)
{
    /* The caller may be in the midst of listing it. */
    int own = (int)syscall(SYS_openat, tasks, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (own < 0)
        return 0;
    struct stat status;
    pid_t shown = 0;
    if (syscall(SYS_fstat, own, &status) == 0 && status.st_nlink > NEWEST_THREADS)
        shown = thread_search_from(own, (off_t)status.st_nlink - NEWEST_THREADS, tid);
    shown = shown ?: thread_search_from(own, 0, tid);
    syscall(SYS_close, own);
    return shown;
}

pid_t proc_thread_shown(int tasks, pid_t tid)
{
    if (!proc_is_outer())
        return tid;
    pid_t shown = thread_recall(tid);
    char name[16];
    (void)snprintf(name, sizeof name, "%d", shown);
    struct stat status;
    return shown != 0 && syscall(SYS_newfstatat, tasks, name, &status, 0) == 0
               ? shown
               : thread_search(tasks, tid);
}

pid_t proc_neighbour_own(pid_t shown)
{
    if (!proc_is_outer())
        return shown;
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/ns/pid", shown);
    struct stat theirs;
    struct stat ours;
    return stat(path, &theirs) == 0 && stat("/proc/self/ns/pid", &ours) == 0 &&
                   theirs.st_ino == ours.st_ino
               ? id_at_own_level(AT_FDCWD, "/proc/", shown)
               : 0;
}

static bool match_pid(void *state, const char *line)
{
    static const char KEY[] = "Pid:";
    if (strncmp(line, KEY, strlen(KEY)) != 0)
        return false;
    *(long *)state = strtol(line + strlen(KEY), NULL, 10);
    return true;
}

pid_t proc_process_shown(pid_t pid)
{
    if (!proc_is_outer())
        return pid;
    if (pid == getpid())
        return nested_ids_read(AT_FDCWD, "/proc/self/status").at[0];
    long process = syscall(SYS_pidfd_open, pid, 0);
    if (process < 0)
        process = syscall(SYS_pidfd_open, pid, ANY_THREAD);
    if (process < 0) {
        pid_t shown = thread_recall(pid);
        return id_at_own_level(AT_FDCWD, "/proc/", shown) == pid ? shown : 0;
    }
    char path[48];
    (void)snprintf(path, sizeof path, "/proc/thread-self/fdinfo/%ld", process);
    long shown = 0;
    proc_lines_search(AT_FDCWD, path, match_pid, &shown);
    syscall(SYS_close, process);
    return shown > 0 ? (pid_t)shown : 0;
}

pid_t proc_process_own(pid_t shown)
{
    if (!proc_is_outer())
        return shown;
    pid_t pid = id_at_own_level(AT_FDCWD, "/proc/", shown);
    return pid != 0 && proc_process_shown(pid) == shown ? pid : 0;
}

struct proc_path proc_path(pid_t pid, pid_t tid, const char *file)
{
    struct proc_path path;
    pid = proc_process_shown(pid);
    if (tid == 0) {
        (void)snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, file);
        return path;
    }
    if (proc_is_outer()) {
        (void)snprintf(path.text, sizeof path.text, "/proc/%d/task", pid);
        int tasks = (int)syscall(SYS_openat, AT_FDCWD, path.text, O_PATH | O_CLOEXEC);
        tid = tasks >= 0 ? proc_thread_shown(tasks, tid) : 0;
        if (tasks >= 0)
            syscall(SYS_close, tasks);
    }
    (void)snprintf(path.text, sizeof path.text, "/proc/%d/task/%d/%s", pid, tid, file);
    return path;
}

struct proc_path proc_descriptor_path(pid_t pid, pid_t tid, int descriptor)
{
    char file[16];
    (void)snprintf(file, sizeof file, "fd/%d", descriptor);
    return proc_path(pid, tid, file);
}
