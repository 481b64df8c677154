#include "tool/capture/follow.h"

#include "common/proc/ids.h"
#include "tool/capture/collector.h"
#include "tool/capture/outside/outside.h"
#include "tool/launch/program.h"
#include "tool/util/text.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MILLISECOND_NS INT64_C(1000000)

/* A command that took longer was itself the job, as a build that leaves a cache server is. */
#define LAUNCHER_MAX_NS (10000 * MILLISECOND_NS)
#define LAUNCHER_MAX_CPU_NS (1000 * MILLISECOND_NS)

/* A daemon calls setsid() after the fork that lets its parent exit. */
#define DETACH_GRACE_NS (200 * MILLISECOND_NS)
#define DETACH_POLL_NS (10 * MILLISECOND_NS)

struct following {
    struct child *child;
    struct inside *inside;
    struct collector *collector;
    struct outside *outside; /* NULL if the system refuses it */
    struct supervisor *supervisor;
    int64_t collector_due_ns;
    int64_t outside_due_ns;
    bool has_reaped; /* since the orphans were last listed */
};

static int64_t clock_now_ns(void)
{
    return g_get_monotonic_time() * 1000;
}

static void end_note(void *state, pid_t pid, int wait_status)
{
    struct following *following = state;
    following->has_reaped = true;
    if (!following->outside)
        return;
    collector_discover(following->collector);
    outside_note_end(following->outside, pid, wait_status);
}

static void regions_discover(void *collector)
{
    collector_discover(collector);
}

static void outside_catch_up(struct following *following)
{
    if (following->outside) {
        int64_t pause_ns = outside_poll(following->outside);
        following->outside_due_ns = clock_now_ns() + pause_ns;
    }
    collector_forget_dead(following->collector);
}

/* Polls whichever recorder is due, and waits for the next one or for a signal. */
static void follow_step(struct following *following, int64_t until_ns)
{
    int64_t now_ns = clock_now_ns();
    if (now_ns >= following->collector_due_ns) {
        int64_t slack_ns = collector_poll(following->collector);
        following->collector_due_ns = clock_now_ns() + slack_ns;
    }
    if (now_ns >= following->outside_due_ns)
        outside_catch_up(following);
    int64_t pause_ns = supervisor_poll(following->supervisor);
    until_ns = MIN(until_ns, MIN(now_ns + pause_ns, following->collector_due_ns));
    if (following->outside)
        until_ns = MIN(until_ns, following->outside_due_ns);
    child_wait(following->child, MAX(until_ns - clock_now_ns(), 0));
}

/* An orphan that has left the caller's session, or 0. */
static pid_t daemon_await(struct following *following)
{
    int64_t deadline_ns = clock_now_ns() + DETACH_GRACE_NS;
    for (;;) {
        g_autoptr(GArray) orphans = child_list_orphans();
        for (guint i = 0; i < orphans->len; i++) {
            pid_t pid = g_array_index(orphans, pid_t, i);
            if (getsid(pid) != getsid(0))
                return pid;
        }
        int64_t next_ns = clock_now_ns() + DETACH_POLL_NS;
        if (orphans->len == 0 || next_ns > deadline_ns)
            return 0;
        while (clock_now_ns() < next_ns)
            follow_step(following, next_ns);
    }
}

static pid_t orphan_find(void)
{
    g_autoptr(GArray) orphans = child_list_orphans();
    return orphans->len > 0 ? g_array_index(orphans, pid_t, 0) : 0;
}

static char *process_describe(pid_t pid)
{
    struct proc_path path = proc_path(pid, 0, "comm");
    g_autofree char *comm = NULL;
    g_file_get_contents(path.text, &comm, NULL, NULL);
    g_autofree char *name = text_safe(comm ? g_strchomp(comm) : "a process");
    return g_strdup_printf("%s (pid %d)", name, pid);
}

/* Whether to go on after a command that ran for `ran_ns`. */
static bool survivors_are_wanted(struct following *following, enum follow_until until,
                                 int64_t ran_ns)
{
    const struct child *child = following->child;
    if (until == UNTIL_COMMAND_ENDS || child->was_interrupted)
        return false;
    pid_t pid = until == UNTIL_ALL_END ? orphan_find() : daemon_await(following);
    if (pid == 0)
        return false;
    g_autofree char *survivor = process_describe(pid);
    bool was_launcher = child_exit_status(child) == 0 && ran_ns <= LAUNCHER_MAX_NS &&
                        child->cpu_ns <= LAUNCHER_MAX_CPU_NS;
    if (until == UNTIL_ALL_END || was_launcher) {
        fprintf(stderr,
                "tacho: the command left %s running. Recording until it ends; Ctrl-C saves the "
                "recording and leaves it running.\n",
                survivor);
        return true;
    }
    fprintf(stderr,
            "tacho: the command left %s running. Not waiting for it, since the command %s; "
            "--until=all would.\n",
            survivor, child_exit_status(child) != 0 ? "failed" : "did more than start a daemon");
    return false;
}

static void survivors_follow(struct following *following)
{
    following->has_reaped = true;
    while (!following->child->was_interrupted) {
        if (following->has_reaped && orphan_find() == 0)
            return;
        following->has_reaped = false;
        follow_step(following, INT64_MAX);
    }
}

/* Without the outside recorder, only a program that loads Tacho is recorded. */
static bool child_launch(struct following *following, const struct follow_options *options,
                         GError **error)
{
    struct outside_options outside_options = {
        .settings = options->settings,
        .sink = collector_outside_sink(following->collector),
        .inside = following->inside,
        .refresh_inside = regions_discover,
        .state = following->collector,
        .is_launched = true,
    };
    g_autoptr(GError) refusal = NULL;
    struct problem unloadable;
    following->outside = outside_start(&following->child->pid, 1, &outside_options, &refusal);
    if (following->outside)
        following->supervisor = supervisor_start(options->directory, following->child->pid,
                                                 outside_follows_threads(following->outside));
    collector_set_supervisor(following->collector, following->supervisor);
    if (!following->outside && options->lacks_preload) {
        child_cancel(following->child);
        return fail(error, "cannot record from outside: %s", refusal->message);
    }
    if (following->outside || program_check(options->program, PROGRAM_PRELOADS, &unloadable))
        return child_release(following->child, options->program, error);
    child_cancel(following->child);
    return fail(error, "%s. Nor can it be recorded from outside: %s", unloadable.text,
                refusal->message);
}

bool follow_child(struct child *child, const struct follow_options *options, GError **error)
{
    struct following following = {.child = child, .inside = inside_new()};
    following.collector =
        collector_start(options->directory, child->pid, options->sink, following.inside);
    child->on_end = end_note;
    child->state = &following;

    int64_t started_ns = clock_now_ns();
    bool has_run = child_launch(&following, options, error);
    while (has_run && !child->has_ended)
        follow_step(&following, INT64_MAX);
    int64_t ended_ns = clock_now_ns();
    if (has_run && survivors_are_wanted(&following, options->until, ended_ns - started_ns))
        survivors_follow(&following);

    if (child->was_interrupted)
        collector_note_interrupt(following.collector);
    child->on_end = NULL;
    child->state = NULL;
    outside_catch_up(&following);
    g_clear_pointer(&following.outside, outside_finish);
    collector_set_supervisor(following.collector, NULL);
    supervisor_free(following.supervisor);
    bool expects_region = has_run && !options->lacks_preload &&
                          program_check(options->program, PROGRAM_PRELOADS, NULL);
    bool has_recorded = collector_finish(following.collector, child->wait_status, ended_ns,
                                         expects_region, has_run ? error : NULL);
    inside_free(following.inside);
    return has_run && has_recorded;
}
