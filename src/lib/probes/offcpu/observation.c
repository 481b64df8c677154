/* Reads a thread's system call and scheduler counters from /proc, and unwinds its stack.
 *
 * If the thread runs during the read, the data may be torn. Its CPU clock has then moved, so the
 * stack is discarded and the thread counts as running.
 */
#include "lib/probes/offcpu/observation.h"

#include "common/format/wait.h"
#include "common/proc/ids.h"
#include "lib/core/catalogue.h"
#include "lib/core/interpreted.h"
#include "lib/core/procfs.h"
#include "lib/core/sandbox.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SYSCALL_FUNCTION_BYTES = 64,
    AMPLE_DESCRIPTORS = 256,
};

#if defined(__x86_64__)
#define FIRST_LIBC_VERSION "GLIBC_2.2.5"
#else
#define FIRST_LIBC_VERSION "GLIBC_2.17"
#endif

static _Atomic uintptr_t libc_syscall;

/* By its version, since the bare name is a wrapper's. The service thread cannot look it up: that
 * would wait for the loader's lock. */
__attribute__((constructor(101))) static void libc_syscall_find(void)
{
    libc_syscall = (uintptr_t)dlvsym(RTLD_DEFAULT, "syscall", FIRST_LIBC_VERSION);
}

static bool is_libc_own_call(uintptr_t pc)
{
    struct dl_find_object libc;
    return pc - (libc_syscall ?: (uintptr_t)syscall) >= SYSCALL_FUNCTION_BYTES &&
           _dl_find_object((void *)gnu_get_libc_version(), &libc) == 0 &&
           pc >= (uintptr_t)libc.dlfo_map_start && pc < (uintptr_t)libc.dlfo_map_end;
}

/* A process that is not dumpable may not read even its own threads' registers. */
static bool task_read_state(int directory, pid_t tid)
{
    catalogue_notice(NOT_DUMPABLE_NOTICE);
    char line[128];
    procfs_read_task(directory, tid, "stat", line, sizeof line);
    const char *name_end = strrchr(line, ')');
    return name_end != NULL && strncmp(name_end, ") R", 3) != 0;
}

static int task_file_open(int directory, pid_t tid, const char *file)
{
    char path[32];
    (void)snprintf(path, sizeof path, "%d/%s", proc_thread_shown(directory, tid), file);
    return (int)syscall(SYS_openat, directory, path, O_RDONLY | O_CLOEXEC);
}

static void task_files_close(struct task_files *files)
{
    if (files->thread_id != 0 && files->syscall >= 0)
        syscall(SYS_close, files->syscall);
    if (files->thread_id != 0 && files->schedstat >= 0)
        syscall(SYS_close, files->schedstat);
    files->thread_id = 0;
}

void observation_close_files(struct observation *observation)
{
    for (int i = 0; i < KEPT_THREADS; i++)
        task_files_close(&observation->files[i]);
}

/* Under a low limit the descriptors are needed for task clocks and snapshots. */
static bool descriptors_are_ample(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur >= AMPLE_DESCRIPTORS;
}

/* A thread's files are opened when it is observed twice with no rival for its entry between. */
static struct task_files task_files_find(struct observation *observation, int directory,
                                         const struct live_thread *thread)
{
    struct task_files *files = &observation->files[thread->slot->index % KEPT_THREADS];
    if (files->thread_id != thread->id && files->last_thread_id == thread->id &&
        descriptors_are_ample()) {
        task_files_close(files);
        files->thread_id = thread->id;
        files->syscall = task_file_open(directory, thread->tid, "syscall");
        files->schedstat = task_file_open(directory, thread->tid, "schedstat");
    }
    files->last_thread_id = thread->id;
    return files->thread_id == thread->id ? *files
                                          : (struct task_files){.syscall = -1, .schedstat = -1};
}

/* `kept` is the file's descriptor, or -1. */
static bool task_file_read(int directory, pid_t tid, const char *file, int kept, char *text,
                           size_t capacity)
{
    long length = kept >= 0 ? syscall(SYS_pread64, kept, text, capacity - 1, 0L) : 0;
    if (length <= 0)
        return procfs_read_task(directory, tid, file, text, capacity);
    text[text[length - 1] == '\n' ? length - 1 : length] = '\0';
    return true;
}

static bool block_read(int directory, pid_t tid, int kept, struct task_block *block)
{
    char line[256];
    *block = (struct task_block){.blocked.number = -1};
    errno = 0;
    if (!task_file_read(directory, tid, "syscall", kept, line, sizeof line))
        return (errno == EACCES || errno == EPERM) && task_read_state(directory, tid);

    if (!task_block_parse(line, block))
        return false;
    block->blocked.is_raw = !is_libc_own_call(block->pc);
    return true;
}

bool task_read_block(int directory, pid_t tid, struct task_block *block)
{
    return block_read(directory, tid, -1, block);
}

/* Leaves `schedule` alone if the kernel keeps no such counts. */
static void schedule_read(int directory, pid_t tid, int kept, struct task_schedule *schedule)
{
    char line[96];
    char *at = task_file_read(directory, tid, "schedstat", kept, line, sizeof line)
                   ? strchr(line, ' ')
                   : NULL;
    if (at == NULL)
        return;
    schedule->queued_ns = strtoull(at, &at, 10);
    schedule->turns = strtoull(at, NULL, 10);
}

/* Like kernel_copy(), but that takes the mmap lock. The descriptors are the service thread's own.
 */
static size_t pipe_copy(void *to, uintptr_t from, size_t size_bytes)
{
    int ends[2];
    if (!sandbox_allows(SYS_close) ||
        sandbox_syscall(SYS_pipe2, (long[6]){(long)ends, O_NONBLOCK | O_CLOEXEC}) != 0)
        return kernel_copy(to, from, size_bytes);
    size_t done_bytes = 0;
    while (done_bytes < size_bytes) {
        uintptr_t at = from + done_bytes;
        long length = (long)MIN(size_bytes - done_bytes, PIPE_BUF - at % PIPE_BUF);
        if (sandbox_syscall(SYS_write, (long[6]){ends[1], (long)at, length}) != length ||
            sandbox_syscall(SYS_read, (long[6]){ends[0], (long)to + (long)done_bytes, length}) !=
                length)
            break;
        done_bytes += (size_t)length;
    }
    sandbox_syscall(SYS_close, (long[6]){ends[0]});
    sandbox_syscall(SYS_close, (long[6]){ends[1]});
    return done_bytes;
}

static bool may_await_mmap_lock(long call)
{
    return call < 0 || call == SYS_mmap || call == SYS_munmap || call == SYS_mremap ||
           call == SYS_mprotect || call == SYS_madvise || call == SYS_brk;
}

static bool has_run(const struct observation *observation, const struct live_thread *thread)
{
    return clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT)) != observation->cpu_ns;
}

__attribute__((no_sanitize("thread"))) static void place_capture(struct observation *observation,
                                                                 const struct live_thread *thread,
                                                                 const struct task_block *block)
{
    const struct tacho_fiber *fiber = __atomic_load_n(&thread->fiber, __ATOMIC_ACQUIRE);
    /* Not fiber_is_excluded(), which ThreadSanitizer checks: the fiber may be reused by now. */
    if (atomic_load_explicit(&fiber->is_excluded, memory_order_relaxed)) {
        memset(&observation->place, 0, offsetof(struct wait_place, frames));
        observation->active_ticks = 0;
        return;
    }
    const struct zone_stack *zones = __atomic_load_n(&thread->zones, __ATOMIC_ACQUIRE);
    uint32_t depth = atomic_load_explicit(&zones->depth, memory_order_acquire);
    depth = MIN(depth, MIN(zones->capacity, THREAD_ZONE_DEPTH));

    struct stack_workspace *workspace = &observation->workspace;
    struct unwind_trace trace = {.frames = workspace->walked, .capacity = WAIT_MAX_FRAMES - depth};
    observation->walker.copy = may_await_mmap_lock(block->blocked.number) ? pipe_copy : NULL;
    if (block->pc != 0) {
        unwind_blocked(&observation->walker, block->pc, block->sp, &trace);
        interpreted_weave_blocked(&trace, thread, block->sp, observation->walker.copy);
    }
    stack_merge(workspace, &trace, zones->zones, depth);

    struct wait_place *place = &observation->place;
    place->thread_id = thread->id;
    place->fiber_id = fiber->id;
    place->context = atomic_load_explicit(&zones->context, memory_order_relaxed);
    place->end = (uint16_t)workspace->end;
    place->frame_count = (uint32_t)workspace->count;
    memcpy(place->call, block->call, sizeof place->call);
    memcpy(place->frames, workspace->frames, workspace->count * sizeof *place->frames);

    uint64_t opened_ticks = depth > 0 ? atomic_load(&zones->zones[depth - 1].start_ticks) : 0;
    uint64_t recorded_ticks =
        *(const volatile uint64_t *)&thread->channels[CHANNEL_EVENTS].clock_ticks;
    observation->active_ticks =
        MAX(opened_ticks, recorded_ticks <= observation->ticks ? recorded_ticks : 0);
}

void observation_take(struct observation *observation, int directory,
                      const struct live_thread *thread, uint64_t cpu_ns)
{
    observation->ticks = recorder_now();
    observation->cpu_ns = cpu_ns;
    struct task_files files = task_files_find(observation, directory, thread);
    struct task_block block = {0};
    bool is_running = has_run(observation, thread);
    bool is_blocked = !is_running && block_read(directory, thread->tid, files.syscall, &block);
    place_capture(observation, thread, is_blocked ? &block : &(struct task_block){0});
    is_running = is_running || has_run(observation, thread);

    observation->call = block.blocked;
    observation->sp = is_blocked && !is_running && block.pc != 0 ? block.sp : 0;
    observation->place.state = is_running ? SAMPLE_CPU : is_blocked ? SAMPLE_WAIT : SAMPLE_RUNNABLE;
    schedule_read(directory, thread->tid, files.schedstat, &observation->schedule);
}
