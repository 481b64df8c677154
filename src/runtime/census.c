#include "runtime/census.h"

#include "recorder/registry.h"
#include "recorder/thread_name.h"
#include "runtime/procfs.h"
#include "sampler/sampler.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

void census_open(struct census *census)
{
    census->directory =
        (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY);
}

/* 0 if unknown. A main thread that has left still counts. */
static size_t census_thread_count(const struct census *census)
{
    struct stat status;
    return syscall(SYS_fstat, census->directory, &status) == 0 ? status.st_nlink - 2 : 0;
}

static bool census_consider(const struct census *census, pid_t tid)
{
    char name[32];
    if (tid <= 0 || tid == census->own_tids[0] || tid == census->own_tids[1] ||
        registry_visit_tid(tid, NULL, NULL) ||
        !procfs_read_task(census->directory, tid, "comm", name, sizeof name))
        return false;
    registry_add_found(tid, name);
    return true;
}

bool census_search(struct census *census)
{
    size_t count = census_thread_count(census);
    size_t live = registry_live_count();
    if (count == 0 || count == live + 1 ||
        (count == census->last_count && live == census->last_live))
        return false;

    bool has_found = false;
    _Alignas(struct dirent64) char entries[4096];
    lseek(census->directory, 0, SEEK_SET);
    for (ssize_t size; (size = getdents64(census->directory, entries, sizeof entries)) > 0;) {
        const struct dirent64 *entry;
        for (ssize_t at = 0; at < size; at += entry->d_reclen) {
            entry = (const struct dirent64 *)(entries + at);
            has_found |= census_consider(census, (pid_t)strtol(entry->d_name, NULL, 10));
        }
    }
    census->last_count = count;
    census->last_live = registry_live_count();
    return has_found;
}

static void thread_check(struct thread *thread, void *state)
{
    const struct census *census = state;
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
    if (procfs_read_task(census->directory, thread->tid, "comm", name, sizeof name))
        thread_follow_kernel_name(thread, name);
    sampler_audit(thread, false);
}

void census_check(struct census *census)
{
    registry_visit(thread_check, census);
    census->last_count = 0;
}

static bool census_main_has_left(const struct census *census)
{
    char status[512];
    procfs_read_task(census->directory, getpid(), "stat", status, sizeof status);
    const char *name_end = strrchr(status, ')');
    return name_end != NULL && strncmp(name_end, ") Z", 3) == 0;
}

bool census_host_has_left(const struct census *census)
{
    size_t count = census_thread_count(census);
    if (count == 0)
        return registry_live_count() == 0;
    return count <= 3 && census_main_has_left(census);
}
