#include "tool/analysis/diff_endings.h"

#include "tool/analysis/order.h"
#include "tool/recording/read/crashes.h"
#include "tool/util/each.h"

#include <signal.h>

enum severity {
    SEVERITY_NONE,
    SEVERITY_STOPPED, /* by somebody's choice, or by the end of a pipe */
    SEVERITY_FAILED,
    SEVERITY_CRASHED,
};

struct ending_tally {
    char *program;
    char *ending;
    enum severity severity;
    bool is_command;
    unsigned count;
};

struct endings {
    unsigned recordings;
    GHashTable *tallies; /* by program, unless that is the command, and ending */
    GHashTable *others;  /* how many other processes had each ending */
    bool were_stopped;
};

static void tally_free(void *data)
{
    struct ending_tally *tally = data;
    g_free(tally->program);
    g_free(tally->ending);
    g_free(tally);
}

struct endings *endings_new(void)
{
    struct endings *endings = g_new0(struct endings, 1);
    endings->tallies = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, tally_free);
    endings->others = g_hash_table_new(g_str_hash, g_str_equal);
    return endings;
}

void endings_free(struct endings *endings)
{
    g_hash_table_destroy(endings->others);
    g_hash_table_destroy(endings->tallies);
    g_free(endings);
}

bool endings_were_stopped(const struct endings *endings)
{
    return endings->were_stopped;
}

static bool asks_to_stop(int signal)
{
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGPIPE;
}

/* A shell passes on its child's signal as a status. */
static enum severity severity_of(const struct process *process)
{
    if (process->crash)
        return SEVERITY_CRASHED;
    if (process->fate == FATE_RUNNING)
        return SEVERITY_STOPPED;
    if (process->fate == FATE_KILLED) {
        if (process->signal == 0 || asks_to_stop(process->signal))
            return SEVERITY_STOPPED;
        return process->signal == SIGKILL ? SEVERITY_FAILED : SEVERITY_CRASHED;
    }
    if (process->fate == FATE_EXECED || process->exit_status <= 0)
        return SEVERITY_NONE;
    return asks_to_stop(process->exit_status - 128) ? SEVERITY_STOPPED : SEVERITY_FAILED;
}

static char *ending_of(const struct process *process)
{
    int signal = process->crash ? process->crash->signal : process->signal;
    if (process->crash || (process->fate == FATE_KILLED && signal != 0)) {
        g_autofree char *name = signal_name(signal);
        return g_strconcat("died of ", name, NULL);
    }
    if (process->fate == FATE_KILLED)
        return g_strdup("was killed");
    if (process->fate == FATE_RUNNING)
        return g_strdup("was still running");
    if (process->fate == FATE_EXECED || process->exit_status < 0)
        return g_strdup("ended with an unknown status");
    return g_strdup_printf("exited with status %d", process->exit_status);
}

static unsigned others_with(const struct endings *endings, const char *ending)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(endings->others, ending));
}

static void ending_add(struct endings *endings, const struct process *process, bool is_command)
{
    g_autofree char *ending = ending_of(process);
    g_autofree char *key = g_strconcat(ending, is_command ? NULL : "\n", process->name, NULL);
    struct ending_tally *tally = g_hash_table_lookup(endings->tallies, key);
    if (!tally) {
        tally = g_new(struct ending_tally, 1);
        *tally = (struct ending_tally){g_strdup(process->name), g_steal_pointer(&ending),
                                       severity_of(process), is_command, 0};
        g_hash_table_insert(endings->tallies, g_steal_pointer(&key), tally);
    }
    tally->count++;
    if (is_command)
        endings->were_stopped |= tally->severity == SEVERITY_STOPPED;
    else
        g_hash_table_insert(endings->others, tally->ending,
                            GUINT_TO_POINTER(others_with(endings, tally->ending) + 1));
}

void endings_add(struct endings *endings, const GPtrArray *processes)
{
    const struct process *command = processes->pdata[0];
    for (guint i = 1; i < processes->len; i++) {
        const struct process *process = processes->pdata[i];
        if (command->fate == FATE_EXECED && process->pid == command->pid)
            command = process;
        else if (severity_of(process) != SEVERITY_NONE && process->fate != FATE_RUNNING)
            ending_add(endings, process, false);
    }
    ending_add(endings, command, true);
    endings->recordings++;
}

static bool is_more_often(const struct endings *const sides[2], unsigned before, unsigned after)
{
    return (uint64_t)after * sides[0]->recordings > (uint64_t)before * sides[1]->recordings;
}

/* Children fail and are stopped in the normal course of a script, in numbers that vary. One that
 * only has a new name ends as its predecessor did. */
static bool is_new_failure(const struct endings *const sides[2], const struct ending_tally *tally,
                           const unsigned counts[2])
{
    if (tally->severity < SEVERITY_FAILED || !is_more_often(sides, counts[0], counts[1]))
        return false;
    if (tally->is_command)
        return true;
    return (counts[0] == 0 || tally->severity == SEVERITY_CRASHED) &&
           is_more_often(sides, others_with(sides[0], tally->ending),
                         others_with(sides[1], tally->ending));
}

static void change_add(GArray *changes, const struct endings *const sides[2], const char *key,
                       const struct ending_tally *tally)
{
    struct ending_change change = {tally->program, tally->ending, .is_command = tally->is_command};
    for (int side = 0; side < 2; side++) {
        const struct ending_tally *own = g_hash_table_lookup(sides[side]->tallies, key);
        change.counts[side] = own ? own->count : 0;
    }
    bool differs = (uint64_t)change.counts[0] * sides[1]->recordings !=
                   (uint64_t)change.counts[1] * sides[0]->recordings;
    change.is_new_failure = is_new_failure(sides, tally, change.counts);
    change.spoils_before =
        tally->is_command && change.counts[0] > 0 && !change.is_new_failure &&
        (tally->severity == SEVERITY_CRASHED || (tally->severity == SEVERITY_FAILED && differs));
    if (differs || tally->severity == SEVERITY_CRASHED)
        g_array_append_val(changes, change);
}

static int compare_changes(const void *left, const void *right)
{
    const struct ending_change *a = left;
    const struct ending_change *b = right;
    return order_descending(a->is_new_failure, b->is_new_failure)
               ?: order_descending(a->is_command, b->is_command)
               ?: strcmp(a->program, b->program) ?: strcmp(a->ending, b->ending);
}

GArray *endings_compare(const struct endings *before, const struct endings *after)
{
    const struct endings *const sides[] = {before, after};
    GArray *changes = g_array_new(false, false, sizeof(struct ending_change));
    TABLE_EACH(entry, after->tallies)
        change_add(changes, sides, entry.key, entry.value);
    TABLE_EACH(entry, before->tallies) {
        if (!g_hash_table_contains(after->tallies, entry.key))
            change_add(changes, sides, entry.key, entry.value);
    }
    g_array_sort(changes, compare_changes);
    return changes;
}
