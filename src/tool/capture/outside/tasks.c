/* The table of processes and their images, and the source's news of tasks. */
#include "tool/capture/child.h"
#include "tool/capture/outside/state.h"

#include <unistd.h>

#include <sys/resource.h>
#include <sys/wait.h>

enum {
    BLANK_MAX_NS = 100 * MILLISECOND_NS,
    EXEC_MAX_NS = 20 * MILLISECOND_NS, /* from a region's note of an exec to the new layout */
};

/* Images. */

static void command_set(struct outside_process *process, const char *command, size_t size_bytes)
{
    g_bytes_unref(process->command);
    process->command = g_bytes_new(command, size_bytes);
    built_process_set_command(process->built, command, size_bytes);
}

static void executable_set(struct outside_process *process, const char *path)
{
    g_free(process->executable);
    process->executable = g_strdup(path);
    built_process_set_executable(process->built, path);
}

static void limits_read(struct outside_process *process)
{
    struct resource_limits limits = {0};
    struct rlimit limit;
    for (int resource = 0;
         resource < RESOURCE_COUNT && prlimit(process->pid, resource, NULL, &limit) == 0;
         resource++) {
        limits.known |= UINT64_C(1) << resource;
        limits.soft[resource] = limit.rlim_cur + 1;
        limits.hard[resource] = limit.rlim_max + 1;
    }
    if (limits.known != 0)
        built_process_set_limits(process->built, &limits);
}

/* By now the process may be running another program, whose title is not this image's. */
static void title_read(struct outside_process *process)
{
    char command[REGION_COMMAND_BYTES + 1];
    ssize_t length = proc_read(process->pid, 0, "cmdline", command, sizeof command);
    g_autofree char *executable = proc_executable(process->pid);
    if (length > 0 && (!executable || g_strcmp0(executable, process->executable) == 0))
        command_set(process, command, (size_t)length);
}

void process_check_access(struct outside_process *process)
{
    g_autofree char *obstacle = process->is_hidden ? NULL : proc_obstacle(process->pid);
    struct proc_stat stat;
    /* The files of a process that has lost its memory belong to root. */
    if (!obstacle || !proc_read_stat(process->pid, 0, &stat) || stat.is_exiting)
        return;
    process->is_hidden = true;
    process->obstacle = g_steal_pointer(&obstacle);
}

/* Left until a flush, when it is known whether the process samples itself. If so it may tell of the
 * obstacle too, and equal notices are shown once. */
static void obstacle_tell(struct outside_process *process)
{
    g_autofree char *obstacle = g_steal_pointer(&process->obstacle);
    if (!obstacle)
        return;
    g_autofree char *notice = g_strdup_printf(
        "%s of process %d have no stacks: %s.",
        process->is_followed || process->has_region ? "The waits" : "The CPU time and the waits",
        process->pid, obstacle);
    bool is_shared = process->has_region && !strstr(obstacle, "yama");
    built_process_add_notice(process->built, is_shared ? NOT_DUMPABLE_NOTICE : notice);
}

static void interpreter_tell(struct outside_process *process)
{
    const char *note =
        process->has_interpreter_notice ? NULL : process_space_interpreter_note(process->space);
    if (!note)
        return;
    process->has_interpreter_notice = true;
    built_process_add_notice(process->built, note);
}

static void image_describe(struct outside_process *process, const struct proc_stat *stat)
{
    g_autofree char *executable = proc_executable(process->pid);
    executable_set(process, executable ?: stat->name);
    command_set(process, process->executable, strlen(process->executable) + 1);
    title_read(process);
    limits_read(process);
    process->layout = stat->layout;
    process_space_refresh(process->space, NULL);
}

static void image_open(struct outside_process *process, uint64_t parent_id, uint64_t time_ns)
{
    struct outside *outside = process->outside;
    bool is_own = uses_own_ids(process) && is_nested(process);
    struct process_facts facts = {
        .pid = (uint32_t)(is_own ? proc_own_tid(process->pid, process->pid) : process->pid),
        .parent_pid = (uint32_t)process->parent_pid,
        .uid = process->uid,
        .pid_namespace = is_own ? process->pid_namespace : outside->pid_namespace,
        .parent_id = parent_id,
        .start_ns = time_ns,
        .cpu_count = outside->options.is_launched ? child_cpu_count() : 0,
    };
    process->built = built_process_start(outside->builder, &facts);
    process->parent_id = parent_id;
    process->image_ns = time_ns;
    process->is_blank = true;
    process->is_hidden = process->has_source_notice = process->has_region = false;
    process->ended_cpu_ns = process->clock_cpu_ns = 0;
    g_array_set_size(process->module_ids, 0);

    char settings[REGION_SETTINGS_BYTES];
    settings_format(&outside->settings, settings, sizeof settings);
    built_process_set_settings(process->built, settings, outside->settings.rate_hz);
    for (guint i = 0; i < outside->notices->len; i++)
        built_process_add_notice(process->built, outside->notices->pdata[i]);
}

/* Whether the polled image runs on after a region's exec. If so it is the successor, even if both
 * are of one program. For a moment that is open, since the exec may be under way. */
static bool image_outlives_exec(struct outside_process *process)
{
    /* One that was found during the exec has no layout yet. */
    if (process->layout == 0)
        return true;
    if (process->outlived_ns != 0 && process->layout_ns > process->outlived_ns + EXEC_MAX_NS)
        return true;
    struct proc_stat stat;
    if (!proc_read_stat(process->pid, 0, &stat) || stat.layout == 0 ||
        stat.layout != process->layout)
        return false;
    process->outlived_ns = process->outlived_ns ?: monotonic_ns();
    return true;
}

void process_find_region(struct outside_process *process, uint64_t until_ns)
{
    struct inside *inside = process->outside->options.inside;
    struct inside_process region;
    if (!inside || process->awaits_exec ||
        !inside_find_process(inside, process->pid, process->image_ns, until_ns, &region))
        return;
    /* The image that was found running is not one that has called exec. */
    if (!process->has_region && region.replaced_program && process->image_ns < process->attached_ns)
        return;
    /* Polls can miss a whole image, such as that of `env`, whose region is not its successor's. */
    if (!process->has_region && !process->is_followed && region.replaced_program &&
        (strncmp(region.replaced_program, process->executable ?: "", REGION_PATH_BYTES) != 0 ||
         image_outlives_exec(process)))
        return;
    if (!process->has_region)
        built_process_join(process->built, region.region_id);
    else if (region.region_id != process->region.region_id)
        return;
    process->has_region = true;
    process->region = region;
}

static uint64_t image_cpu_ns(const struct outside_process *process)
{
    uint64_t cpu_ns = process->ended_cpu_ns;
    for (GList *link = process->threads.head; link; link = link->next)
        cpu_ns += ((struct outside_thread *)link->data)->cpu.used_ns;
    return MAX(cpu_ns, process->clock_cpu_ns);
}

static void image_close(struct outside_process *process, struct process_end end)
{
    obstacle_tell(process);
    if (!process->is_blank)
        interpreter_tell(process);
    /* Threads that came and went between two polls. */
    uint64_t unseen_ns = excess(process->clock_cpu_ns, process->ended_cpu_ns);
    if (process->outside->period_ns != 0 && !process->has_region)
        built_process_add_loss(process->built, NULL, LOSS_UNSAMPLED,
                               unseen_ns / process->outside->period_ns);
    built_process_set_cpu(process->built, image_cpu_ns(process));
    built_process_end(process->built, end);
}

/* The few instructions between a fork and its exec do not deserve a process of their own. Nor does
 * an image that was seen only once, since that look may have straddled the exec. */
static bool image_is_reusable(const struct outside_process *process, uint64_t time_ns)
{
    bool is_seen_once = !process->is_followed && process->layout_ns < process->found_ns;
    bool is_young_fork =
        process->is_forked && time_ns < MAX(process->image_ns, process->found_ns) + BLANK_MAX_NS;
    return process->threads.length == 1 && thread_find(process->outside, process->pid) &&
           (process->awaits_exec ||
            (process->is_blank && !process->has_region && (is_seen_once || is_young_fork)));
}

/* The thread that called exec goes on under the process's id, and so do the kernel's counts. */
static void image_replace(struct outside_process *process, const char *name, uint64_t time_ns)
{
    struct outside_thread *main = thread_find(process->outside, process->pid);
    struct outside_thread before = {0};
    if (main && process->threads.length == 1) {
        thread_close(main, time_ns);
        before = *main;
        thread_free(main);
    }
    while (process->threads.head)
        thread_end(process->threads.head->data, time_ns);
    process->base_cpu_ns += image_cpu_ns(process);
    image_close(process, (struct process_end){.time_ns = time_ns, .ending = ENDING_EXEC});
    image_open(process, process->parent_id, time_ns);

    main = thread_start(process, process->pid, NULL, name, time_ns);
    if (before.process) {
        main->schedule = before.schedule;
        main->usage = before.usage;
        main->is_added = before.is_added;
        return;
    }
    proc_read_schedule(process->pid, main->tid, &main->schedule);
    usage_begin_thread(main);
    if (!process->is_followed)
        thread_add_to_source(main);
}

/* `region_ns` divides the regions of the two images. */
static void process_exec(struct outside_process *process, const char *name, uint64_t time_ns,
                         uint64_t region_ns)
{
    process_find_region(process, region_ns);
    if (image_is_reusable(process, time_ns)) {
        samples_free(process->threads.head->data); /* their mappings are about to go */
        thread_set_name(process->threads.head->data, name);
    } else {
        image_replace(process, name, time_ns);
    }
    process->image_ns = region_ns;
    process->awaits_exec = process->is_forked = false;
    process->refresh_ns = process->outlived_ns = 0;
    process->has_interpreter_notice = process->has_tried_stops = false;
    process->bursts = (struct burst_account){0};
    process_space_free(process->space);
    process->space = process_space_new(process->outside->files, process->pid);
}

bool process_check_exec(struct outside_process *process, const struct proc_stat *stat)
{
    if (process->is_followed || stat->layout == 0 || stat->layout == process->layout)
        return false;
    /* The layout is also withheld once a process stops being dumpable. */
    g_autofree char *executable = proc_executable(process->pid);
    if (process->layout == 0 ||
        (!executable && !process->awaits_exec && g_str_equal(stat->name, process->name))) {
        if (process->layout == 0 && executable)
            image_describe(process, stat);
        process->layout = stat->layout;
        process_check_access(process);
        return false;
    }
    /* The other threads are dropped, but may be the new image's, found before the exec was. */
    process->outside->must_scan |= process->threads.length > 1;
    g_strlcpy(process->name, stat->name, sizeof process->name);
    process_exec(process, stat->name, MAX(process->layout_ns, process->found_ns),
                 process->layout_ns);
    process->found_ns = monotonic_ns();
    image_describe(process, stat);
    process_check_access(process);
    process_find_region(process, UINT64_MAX);
    return true;
}

/* Processes. */

static struct outside_process *process_new(struct outside *outside, pid_t pid, pid_t parent_pid,
                                           uint64_t time_ns)
{
    const struct outside_process *parent = process_find(outside, parent_pid);
    struct outside_process *process = g_new(struct outside_process, 1);
    char status[PROC_STATUS_BYTES];
    bool exists = proc_read(pid, 0, "status", status, sizeof status) > 0;
    *process = (struct outside_process){
        .outside = outside,
        .pid = pid,
        .parent_pid = parent_pid,
        .uid = exists || !parent ? (uint32_t)proc_number_after(status, "\nUid:") : parent->uid,
        .pid_namespace =
            proc_pid_namespace(pid) ?: (parent ? parent->pid_namespace : outside->pid_namespace),
        .module_ids = g_array_new(false, true, sizeof(uint32_t)),
        .layout_ns = time_ns,
        .usage.of[USAGE_PERIOD_NS] = time_ns,
    };
    image_open(process, parent ? built_process_id(parent->built) : 0, time_ns);
    g_hash_table_insert(outside->processes, GINT_TO_POINTER(pid), process);
    return process;
}

struct outside_process *process_adopt(struct outside *outside, pid_t pid, bool is_new)
{
    struct proc_stat stat;
    if (!proc_read_stat(pid, 0, &stat) || (stat.is_exiting && stat.thread_count <= 1))
        return NULL;
    uint64_t cpu_ns = proc_cpu_ns(pid);
    struct outside_process *process =
        process_new(outside, pid, stat.parent_pid, excess(monotonic_ns(), is_new ? cpu_ns : 0));
    const struct outside_process *parent = process_find(outside, stat.parent_pid);
    process->is_forked = is_new && parent && parent->layout == stat.layout;
    process->start_ticks = stat.start_ticks;
    process->space = process_space_new(outside->files, pid);
    g_strlcpy(process->name, stat.name, sizeof process->name);
    image_describe(process, &stat);
    /* Its region can be as old as it is. A new one is found late if its fork event was lost. */
    uint64_t born_ns = stat.start_ticks * (SECOND_NS / (uint64_t)sysconf(_SC_CLK_TCK));
    uint64_t age_ns = excess(clock_ns(CLOCK_BOOTTIME), born_ns);
    process->image_ns = excess(process->image_ns, is_new ? MAX(age_ns, SECOND_NS) : age_ns);
    if (!is_new) {
        process->attached_ns = process->outside->options.is_launched ? 0 : monotonic_ns();
        process->base_cpu_ns = cpu_ns;
        usage_begin_process(process);
    }
    return process;
}

void process_free(struct outside_process *process)
{
    while (process->threads.head)
        thread_free(process->threads.head->data);
    g_hash_table_remove(process->outside->processes, GINT_TO_POINTER(process->pid));
    process_space_free(process->space);
    g_array_unref(process->module_ids);
    g_bytes_unref(process->command);
    g_free(process->executable);
    g_free(process->obstacle);
    g_free(process);
}

/* `status` is as from wait(), or -1 if it is not known. */
static void process_end(struct outside_process *process, int status)
{
    while (process->threads.head) {
        struct outside_thread *thread = process->threads.head->data;
        thread_end(thread, thread->looked_ns);
    }
    struct process_end end = {.time_ns = process->ended_ns, .exit_status = -1};
    if (status < 0) {
        end.ending = ENDING_EXIT; /* its parent was quicker, which is no sign of a crash */
    } else if (WIFEXITED(status)) {
        end.ending = ENDING_EXIT;
        end.exit_status = WEXITSTATUS(status);
    } else {
        end.signal = WTERMSIG(status);
    }
    /* It may have exec'd and ended between two polls. */
    bool is_unstarted = process->awaits_exec && process->is_followed;
    if (process->awaits_exec && !is_unstarted) {
        process->awaits_exec = false;
        executable_set(process, process->name);
        command_set(process, process->name, strlen(process->name) + 1);
    }
    process_find_region(process, process->is_followed ? end.time_ns : UINT64_MAX);
    if (is_unstarted)
        built_process_hold(process->built, true);
    else
        image_close(process, end);
    process_free(process);
}

void process_check_end(struct outside_process *process)
{
    if (process->threads.length > 0)
        return;
    struct proc_stat stat;
    bool exists = proc_read_stat(process->pid, 0, &stat) &&
                  (stat.start_ticks == process->start_ticks || process->start_ticks == 0);
    void *noted;
    if (exists)
        g_strlcpy(process->name, stat.name, sizeof process->name);
    if (g_hash_table_steal_extended(process->outside->statuses, GINT_TO_POINTER(process->pid), NULL,
                                    &noted)) {
        process_end(process, GPOINTER_TO_INT(noted));
    } else if (!exists || process->start_ticks == 0) {
        process_end(process, -1);
    } else if (stat.state == 'Z' && stat.thread_count <= 1) {
        /* A status that is withheld reads as 0. */
        process_end(process, stat.wait_status != 0 || !process->is_hidden ? stat.wait_status : -1);
    } else if (!stat.is_exiting && stat.layout != 0) {
        /* An exec that gains privilege ends perf events as an exit does. */
        process->is_followed = false;
        process_exec(process, stat.name, process->ended_ns, process->ended_ns);
        image_describe(process, &stat);
        process_check_access(process);
    }
}

/* A forked worker names itself at once, and may not live until a flush. */
void process_check_title(struct outside_process *process, uint64_t now_ns)
{
    uint64_t age_ns = excess(now_ns, process->image_ns);
    /* A younger one is more likely on its way to an exec. */
    if (!process->is_forked || age_ns < 5 * (uint64_t)MILLISECOND_NS ||
        age_ns > 3 * (uint64_t)SECOND_NS || now_ns < process->title_due_ns)
        return;
    process->title_due_ns = now_ns + MIN(age_ns / 2, 50 * (uint64_t)MILLISECOND_NS);
    title_read(process);
}

void process_prepare_flush(struct outside_process *process)
{
    /* A new worker often names itself in less time than it takes to be seen running. */
    bool is_young = monotonic_ns() < process->image_ns + 3 * (uint64_t)SECOND_NS;
    if ((process->has_run || is_young) && !process->awaits_exec &&
        !mmap_lock_is_contended(process)) {
        title_read(process);
        limits_read(process);
        usage_read_peak(process);
        if (!process->is_followed) /* one library may have taken another's place */
            process_space_refresh(process->space, NULL);
    }
    obstacle_tell(process);
    interpreter_tell(process);
    process->has_run = false;
    for (GList *link = process->threads.head; link; link = link->next) {
        struct outside_thread *thread = link->data;
        waits_publish(thread);
        built_thread_set_cpu(thread->built, thread->cpu.used_ns);
    }
    built_process_set_cpu(process->built, image_cpu_ns(process));
    built_process_hold(process->built, process->awaits_exec);
    process->is_blank = false;
}

/* The source's events. */

static struct outside_process *process_fork(struct outside_process *parent, pid_t pid,
                                            uint64_t time_ns)
{
    struct outside_process *process = process_find(parent->outside, pid);
    if (process)
        process_end(process, -1);
    process_find_region(parent, time_ns);
    process = process_new(parent->outside, pid, parent->pid, time_ns);
    struct proc_stat stat;
    process->start_ticks = proc_read_stat(pid, 0, &stat) ? stat.start_ticks : 0;
    process->is_followed = process->is_forked = true;
    process->space = process_space_fork(parent->space, pid);
    executable_set(process, parent->executable);
    size_t size_bytes;
    const char *command = g_bytes_get_data(parent->command, &size_bytes);
    command_set(process, command, size_bytes);
    return process;
}

void tasks_forked(void *state, pid_t pid, pid_t tid, pid_t parent_pid, pid_t parent_tid,
                  uint64_t time_ns)
{
    struct outside *outside = state;
    struct outside_process *process = process_find(outside, pid == tid ? parent_pid : pid);
    const struct outside_thread *known = thread_find(outside, tid);
    if (!process || (pid == tid && outside->options.ignores_descendants) ||
        (known && known->looked_ns >= time_ns))
        return;
    if (pid == tid)
        process = process_fork(process, pid, time_ns);
    const struct outside_thread *parent = thread_find(outside, parent_tid);
    struct outside_thread *thread =
        thread_start(process, tid, parent, parent ? parent->name : "", time_ns);
    thread->waits.is_off = thread->waits.is_preempted = outside->settings.wall;
}

void tasks_renamed(void *state, pid_t pid, pid_t tid, const char *name, bool is_exec,
                   uint64_t time_ns)
{
    stops_drain(state, time_ns);
    struct outside_process *process = process_find(state, pid);
    struct outside_thread *thread = thread_find(state, tid);
    if (process && is_exec) {
        process_exec(process, name, time_ns, time_ns);
        executable_set(process, NULL);
        /* No mapping is reported after an exec that gains privilege. */
        built_process_set_executable(process->built, name);
        command_set(process, name, strlen(name) + 1);
    } else if (thread) {
        thread_set_name(thread, name);
    }
}

/* An exec maps the program before its interpreter. */
void tasks_mapped(void *state, pid_t pid, const struct mapping *mapping, uint64_t time_ns)
{
    (void)time_ns;
    struct outside_process *process = process_find(state, pid);
    if (!process)
        return;
    process_space_map(process->space, mapping);
    if (process->executable || mapping->inode == 0)
        return;
    executable_set(process, mapping->path);
    title_read(process);
    limits_read(process);
    process->has_run = true;
}

void tasks_exited(void *state, pid_t pid, pid_t tid, uint64_t time_ns)
{
    struct outside_thread *thread = thread_find(state, tid);
    if (!thread || thread->process->pid != pid)
        return;
    stops_drain(state, time_ns);
    process_find_region(thread->process, time_ns);
    thread_end(thread, time_ns);
}
