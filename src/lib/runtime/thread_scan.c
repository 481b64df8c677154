#include "lib/runtime/thread_scan.h"

#include "lib/core/procfs.h"
#include "lib/core/registry.h"
#include "lib/core/thread_name.h"
#include "lib/probes/cpu/sampler.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

void thread_scan_open(struct thread_scan *thread_scan)
{
    thread_scan->directory =
        (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY);
}

/* 0 if unknown. A main thread that has left still counts. */
static size_t thread_scan_thread_count(const struct thread_scan *thread_scan)
{
    struct stat status;
    return syscall(SYS_fstat, thread_scan->directory, &status) == 0 ? status.st_nlink - 2 : 0;
}

static bool thread_scan_consider(const struct thread_scan *thread_scan, pid_t tid)
{
    char name[32];
    if (tid <= 0 || tid == thread_scan->own_tids[0] || tid == thread_scan->own_tids[1] ||
        registry_visit_tid(tid, NULL, NULL) ||
        !procfs_read_task(thread_scan->directory, tid, "comm", name, sizeof name))
        return false;
    registry_add_found(tid, name);
    return true;
}

bool thread_scan_search(struct thread_scan *thread_scan)
{
    size_t count = thread_scan_thread_count(thread_scan);
    size_t live = registry_live_count();
    if (count == 0 || count == live + 1 ||
        (count == thread_scan->last_count && live == thread_scan->last_live))
        return false;

    bool has_found = false;
    _Alignas(struct dirent64) char entries[4096];
    lseek(thread_scan->directory, 0, SEEK_SET);
    for (ssize_t size; (size = getdents64(thread_scan->directory, entries, sizeof entries)) > 0;) {
        const struct dirent64 *entry;
        for (ssize_t at = 0; at < size; at += entry->d_reclen) {
            entry = (const struct dirent64 *)(entries + at);
            has_found |= thread_scan_consider(thread_scan, (pid_t)strtol(entry->d_name, NULL, 10));
        }
    }
    thread_scan->last_count = count;
    thread_scan->last_live = registry_live_count();
    return has_found;
}

static void thread_check(struct live_thread *thread, void *state)
{
    const struct thread_scan *thread_scan = state;
    uint64_t cpu_before_ns = atomic_load(&thread->slot->cpu_ns);
    if (!thread_update_cpu(thread)) {
        if (!thread_exists(thread->tid))
            registry_retire(thread);
        return;
    }
    /* Threads nearly always name themselves, so an idle one is spared the cost of a look. */
    char name[32];
    if (atomic_load(&thread->slot->cpu_ns) == cpu_before_ns)
        return;
    if (procfs_read_task(thread_scan->directory, thread->tid, "comm", name, sizeof name))
        thread_follow_kernel_name(thread, name);
    sampler_audit(thread, false);
}

void thread_scan_check(struct thread_scan *thread_scan)
{
    registry_visit(thread_check, thread_scan);
    thread_scan->last_count = 0;
}

static bool thread_scan_main_has_left(const struct thread_scan *thread_scan)
{
    char status[512];
    procfs_read_task(thread_scan->directory, getpid(), "stat", status, sizeof status);
    const char *name_end = strrchr(status, ')');
    return name_end != NULL && strncmp(name_end, ") Z", 3) == 0;
}

bool thread_scan_host_has_left(const struct thread_scan *thread_scan)
{
    size_t count = thread_scan_thread_count(thread_scan);
    if (count == 0)
        return registry_live_count() == 0;
    return count <= 3 && thread_scan_main_has_left(thread_scan);
}
