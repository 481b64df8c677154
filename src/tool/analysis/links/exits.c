#include "tool/analysis/links/exits.h"

#include "tool/analysis/links/records.h"

#include <signal.h>

enum {
    /* The end of a process that was killed, or that never loaded Tacho, is found by polling. */
    END_SLACK_NS = 20000000,
    LOOKS_MAX = 64,
};

struct wait {
    const struct thread *thread;
    int64_t start_ns;
    int64_t end_ns;
    uint32_t id; /* 0 for a shell's, which libc keeps to itself */
    bool is_join;
    bool starts_child;
};

struct exits {
    struct link_search *search;
    GArray *waits;
    struct thread_ids *ids;
    GArray *ended; /* const struct process *, by parent, then end */
    guint link_count;
};

static void *begin(struct link_search *search)
{
    struct exits exits = {.search = search,
                          .waits = g_array_new(false, false, sizeof(struct wait))};
    return g_memdup2(&exits, sizeof exits);
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct exits *exits = state;
    enum call_kind kind;
    if (!wanted_call_of(exits->search, marker, &kind) || kind < CALL_JOIN || kind > CALL_SIGNAL ||
        (kind == CALL_SIGNAL && field_number(marker, CALL_FIELD_SIGNAL, 0) != SIGCHLD) ||
        field_text(marker, CALL_FIELD_WAIT_ERROR))
        return;
    struct wait wait = {
        .thread = marker->carrier,
        .start_ns = marker->start_ns,
        .end_ns = marker_end_ns(marker),
        .id = (uint32_t)field_number(marker, CALL_FIELD_ID, 0),
        .is_join = kind == CALL_JOIN,
        .starts_child = g_strcmp0(field_text(marker, CALL_FIELD_CALL), "system") == 0,
    };
    record_keep(exits->search, exits->waits, &wait);
}

static struct link link_to(const struct wait *wait, const struct thread *thread)
{
    return (struct link){.kind = LINK_EXIT,
                         .waiter = wait->thread,
                         .waker = thread,
                         .start_ns =
                             thread ? MAX(wait->start_ns, thread->start_ns) : wait->start_ns,
                         .end_ns = thread ? MIN(wait->end_ns, thread->end_ns) : wait->end_ns};
}

static void link_join(struct exits *exits, const struct wait *wait)
{
    g_autoptr(GPtrArray) found =
        thread_ids_find(exits->ids, wait->id, wait->start_ns, wait->end_ns);
    for (guint i = 0; i < found->len; i++) {
        const struct thread *thread = found->pdata[i];
        if (thread->process == wait->thread->process) {
            link_keep(exits->search, &exits->link_count, link_to(wait, thread));
            return;
        }
    }
}

static bool process_has_ended(const struct process *process)
{
    return process->fate == FATE_EXITED || process->fate == FATE_KILLED;
}

static int compare_ends(const void *left, const void *right)
{
    const struct process *a = *(const struct process *const *)left;
    const struct process *b = *(const struct process *const *)right;
    return ORDER(a->parent_pid, b->parent_pid) ?: ORDER(a->end_ns, b->end_ns);
}

static bool child_began_within(const struct exits *exits, uint32_t pid, const struct wait *wait)
{
    g_autoptr(GPtrArray) before = thread_ids_find(exits->ids, pid, wait->start_ns, wait->start_ns);
    return before->len == 0;
}

/* The only child that can have been the shell, or 0. */
static uint32_t shell_of(const struct exits *exits, const struct wait *wait)
{
    const struct process *key =
        &(struct process){.parent_pid = wait->thread->process->pid, .end_ns = wait->start_ns};
    uint32_t pid = 0;
    guint first = records_until(exits->ended, &key, compare_ends);
    for (guint i = first; i < exits->ended->len; i++) {
        const struct process *child = g_array_index(exits->ended, const struct process *, i);
        int64_t slack_ns = pid == 0 ? END_SLACK_NS : 0;
        if (child->parent_pid != key->parent_pid || child->end_ns - wait->end_ns > slack_ns)
            break;
        if (i - first == LOOKS_MAX)
            return 0;
        bool is_later = child->start_ns > wait->end_ns;
        if (is_later || wait->starts_child != child_began_within(exits, child->pid, wait))
            continue;
        if (pid != 0)
            return 0;
        pid = child->pid;
    }
    return pid;
}

/* Each image of the child answers for its own time. A wait also returns when a child stops. */
static void link_child(struct exits *exits, const struct wait *wait)
{
    uint32_t pid = wait->id ?: shell_of(exits, wait);
    if (pid == 0)
        return;
    g_autoptr(GPtrArray) found = thread_ids_find(exits->ids, pid, wait->start_ns, wait->end_ns);
    if (found->len == 0) {
        struct link link = link_to(wait, NULL);
        link.peer = peer_named(exits->search, "process", pid);
        link_keep(exits->search, &exits->link_count, link);
    }
    for (guint i = found->len; i-- > 0;) {
        const struct thread *main = found->pdata[i];
        const struct process *child = main->process;
        if (child->pid != pid || child->parent_pid != wait->thread->process->pid)
            continue;
        if (child->fate == FATE_RUNNING || child->end_ns - wait->end_ns > END_SLACK_NS)
            return;
        link_keep(exits->search, &exits->link_count, link_to(wait, main));
    }
}

static void finish(void *state)
{
    struct exits *exits = state;
    const struct recording *recording = exits->search->recording;
    exits->ids = thread_ids_new(recording);
    exits->ended = g_array_new(false, false, sizeof(const struct process *));
    for (guint i = 0; i < recording->processes->len; i++) {
        if (process_has_ended(recording->processes->pdata[i]))
            g_array_append_val(exits->ended, recording->processes->pdata[i]);
    }
    g_array_sort(exits->ended, compare_ends);
    for (guint i = 0; i < exits->waits->len; i++) {
        const struct wait *wait = &g_array_index(exits->waits, struct wait, i);
        (wait->is_join ? link_join : link_child)(exits, wait);
    }
    thread_ids_free(exits->ids);
    g_array_unref(exits->ended);
    g_array_unref(exits->waits);
    g_free(exits);
}

const struct link_source LINKS_OF_EXITS = {begin, add_marker, NULL, finish};
