#include "tool/fleet/agent/state.h"

#include "common/format/clock.h"
#include "tool/util/each.h"
#include "tool/util/log.h"
#include "tool/util/text.h"

enum {
    MAX_GAPS = 1000,
    CHECKPOINT_PAUSE_FACTOR = 100 /* so processes that come and go cost at most 1% of a core */
};

void state_restore(struct agent *agent, GVariant *state)
{
    g_autoptr(GVariant) baselines = state ? g_variant_get_child_value(state, 0) : NULL;
    g_autoptr(GVariant) snapshots = state ? g_variant_get_child_value(state, 1) : NULL;
    g_autoptr(GVariant) metrics = state ? g_variant_get_child_value(state, 2) : NULL;
    agent->snapshots = snapshots ? figures_restore(snapshots) : figures_new();
    agent->metrics = metrics_new(metrics);
    regions_search(agent, baselines);
}

static GVariant *state_new(struct agent *agent)
{
    return g_variant_new_tuple((GVariant *[]){regions_save(agent), figures_save(agent->snapshots),
                                              metrics_save(agent->metrics)},
                               3);
}

static void gap_note(struct agent *agent, const struct interval *interval)
{
    void *key = GSIZE_TO_POINTER(interval_id(&(struct interval){.labels = interval->labels}));
    struct interval *gap = g_hash_table_lookup(agent->gaps, key);
    if (gap)
        gap->end_unix_ns = MAX(gap->end_unix_ns, interval->end_unix_ns);
    else if (g_hash_table_size(agent->gaps) < MAX_GAPS)
        g_hash_table_insert(agent->gaps, key,
                            interval_new(&(struct process){0}, interval->labels,
                                         interval->start_unix_ns, interval->end_unix_ns));
}

static void gaps_tell(const struct agent *agent, struct batch *batch)
{
    TABLE_EACH(entry, agent->gaps) {
        const struct interval *gap = entry.value;
        g_autofree char *text =
            g_strdup_printf("the %s before this were not sent: the spool was full",
                            text_duration((int64_t)(gap->end_unix_ns - gap->start_unix_ns)).text);
        batch_add_incident(batch, &(struct incident){"gap", interval_id(gap), gap->labels, 0,
                                                     gap->end_unix_ns, text, ""});
    }
}

/* All that is in no batch of the spool yet. NULL if there is nothing. */
static GVariant *rows_gather(struct agent *agent)
{
    if (!agent->batch)
        return NULL;
    struct batch *batch = batch_new();
    if (agent->inherited)
        batch_add_rows(batch, agent->inherited);
    g_autoptr(GVariant) begun = batch_peek(agent->batch);
    batch_add_rows(batch, begun);
    TABLE_EACH(entry, agent->regions) {
        const struct followed *followed = entry.value;
        if (followed->unsent)
            batch_add_interval(batch, followed->unsent);
    }
    gaps_tell(agent, batch);
    GVariant *rows = batch_size_bytes(batch) > 0 ? batch_peek(batch) : NULL;
    batch_free(batch);
    return rows;
}

static void rows_forget(struct agent *agent, bool is_gap)
{
    TABLE_EACH(entry, agent->regions) {
        struct followed *followed = entry.value;
        if (followed->unsent && is_gap)
            gap_note(agent, followed->unsent);
        g_clear_pointer(&followed->unsent, interval_free);
    }
    batch_clear(agent->batch);
}

/* Inherited rows stay, within a bound, since they may tell of earlier gaps. */
static void rows_drop(struct agent *agent)
{
    if (g_hash_table_size(agent->gaps) == 0)
        log_print(
            "the spool has no room, so new batches are dropped until it has; see --spool-size");
    agent->dropped_batches++;
    rows_forget(agent, true);
    batch_forget_stacks(agent->batch);
    if (agent->inherited && g_variant_get_size(agent->inherited) > agent->options->spool_bytes / 4)
        g_clear_pointer(&agent->inherited, g_variant_unref);
    state_checkpoint(agent);
}

void state_end_interval(struct agent *agent)
{
    /* A batch that was given up may have had the only copy of a stack's text. */
    uint64_t refusals = agent_spool_refusals(agent->spool);
    if (agent->batch && refusals != agent->seen_refusals)
        batch_forget_stacks(agent->batch);
    agent->seen_refusals = refusals;
    regions_read(agent);
    g_autoptr(GVariant) rows = rows_gather(agent);
    g_autoptr(GError) error = NULL;
    bool is_saved = (!rows || agent_spool_has_room(agent->spool, g_variant_get_size(rows))) &&
                    agent_spool_save(agent->spool, rows, state_new(agent), &error);
    log_error(&error);
    agent->wants_checkpoint = false;
    if (rows && !is_saved) {
        rows_drop(agent);
    } else if (rows) {
        rows_forget(agent, false);
        g_clear_pointer(&agent->inherited, g_variant_unref);
        g_hash_table_remove_all(agent->gaps);
    }
}

void state_checkpoint(struct agent *agent)
{
    uint64_t cpu_before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    g_autoptr(GVariant) rows = rows_gather(agent);
    g_autoptr(GError) error = NULL;
    bool is_saved = agent_spool_checkpoint(agent->spool, rows, state_new(agent), &error);
    if (!agent->has_checkpoint_failed)
        log_error(&error);
    agent->has_checkpoint_failed = !is_saved;
    agent->wants_checkpoint = false;
    uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
    agent->next_checkpoint_ns =
        clock_ns(CLOCK_MONOTONIC) + MAX(NS_PER_S, CHECKPOINT_PAUSE_FACTOR * cost_ns);
}
