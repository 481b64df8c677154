/* The agent's life: its start, its rounds, and the batch that ends each interval. */
#include "common/format/clock.h"
#include "common/region/directory.h"
#include "tool/fleet/agent/inside.h"
#include "tool/fleet/agent/log.h"
#include "tool/symbols/symbols.h"
#include "tool/util/each.h"
#include "tool/util/http_server.h"
#include "tool/util/text.h"

#include <errno.h>
#include <sys/resource.h>

#define STATE_TYPE "(" BASELINES_TYPE FIGURES_TYPE METRICS_TYPE ")"

enum {
    POLL_NS = 50000000,
    SEARCH_NS = 250000000,
    MAX_GAPS = 1000
};

static void gaps_note(struct agent *agent, const GPtrArray *intervals)
{
    for (guint i = 0; i < intervals->len; i++) {
        const struct interval *interval = intervals->pdata[i];
        void *key = GSIZE_TO_POINTER(interval_id(&(struct interval){.labels = interval->labels}));
        struct interval *gap = g_hash_table_lookup(agent->gaps, key);
        if (gap)
            gap->end_unix_ns = MAX(gap->end_unix_ns, interval->end_unix_ns);
        else if (g_hash_table_size(agent->gaps) < MAX_GAPS)
            g_hash_table_insert(agent->gaps, key,
                                interval_new(&(struct process){0}, interval->labels,
                                             interval->start_unix_ns, interval->end_unix_ns));
    }
}

static void gaps_tell(const struct agent *agent)
{
    TABLE_EACH(entry, agent->gaps) {
        const struct interval *gap = entry.value;
        g_autofree char *text =
            g_strdup_printf("the %s before this were not sent: the spool was full",
                            text_duration((int64_t)(gap->end_unix_ns - gap->start_unix_ns)).text);
        batch_add_incident(agent->batch, &(struct incident){"gap", interval_id(gap), gap->labels, 0,
                                                            gap->end_unix_ns, text, ""});
    }
}

/* NULL if there are none. */
static GVariant *rows_take(struct agent *agent, GPtrArray *intervals)
{
    TABLE_EACH(entry, agent->regions) {
        struct followed *followed = entry.value;
        if (followed->unsent) {
            batch_add_interval(agent->batch, followed->unsent);
            g_ptr_array_add(intervals, g_steal_pointer(&followed->unsent));
        }
    }
    gaps_tell(agent);
    return batch_size_bytes(agent->batch) > 0 ? batch_take(agent->batch) : NULL;
}

static void interval_end(struct agent *agent)
{
    /* A batch that was given up may have had the only copy of a stack's text. */
    uint64_t refusals = agent_spool_refusals(agent->spool);
    if (agent->batch && refusals != agent->seen_refusals)
        batch_forget_stacks(agent->batch);
    agent->seen_refusals = refusals;
    regions_read(agent);
    g_autoptr(GPtrArray) intervals = g_ptr_array_new_with_free_func((GDestroyNotify)interval_free);
    g_autoptr(GVariant) rows = agent->batch ? rows_take(agent, intervals) : NULL;
    bool fits = !rows || agent_spool_has_room(agent->spool, g_variant_get_size(rows));
    GVariant *state =
        g_variant_new_tuple((GVariant *[]){regions_save(agent), figures_save(agent->snapshots),
                                           metrics_save(agent->metrics)},
                            3);
    g_autoptr(GError) error = NULL;
    bool is_saved = agent_spool_save(agent->spool, fits ? rows : NULL, state, &error);
    log_error(&error);
    if (!rows || (fits && is_saved)) {
        g_hash_table_remove_all(agent->gaps);
        return;
    }
    if (g_hash_table_size(agent->gaps) == 0)
        log_print(
            "the spool has no room, so new batches are dropped until it has; see --spool-size");
    agent->dropped_batches++;
    gaps_note(agent, intervals);
    batch_forget_stacks(agent->batch);
}

uint64_t agent_step(struct agent *agent)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&agent->lock);
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns >= agent->next_search_ns) {
        regions_search(agent, NULL);
        incidents_search_snapshots(agent);
        agent->next_search_ns = now_ns + SEARCH_NS;
    }
    regions_poll(agent);
    if (now_ns >= agent->next_batch_ns) {
        interval_end(agent);
        agent->next_batch_ns = now_ns + agent->options->interval_ns;
    }
    return POLL_NS;
}

static void state_restore(struct agent *agent, GVariant *state)
{
    g_autoptr(GVariant) baselines = state ? g_variant_get_child_value(state, 0) : NULL;
    g_autoptr(GVariant) snapshots = state ? g_variant_get_child_value(state, 1) : NULL;
    g_autoptr(GVariant) metrics = state ? g_variant_get_child_value(state, 2) : NULL;
    agent->snapshots = snapshots ? figures_restore(snapshots) : figures_new();
    agent->metrics = metrics_new(metrics);
    regions_search(agent, baselines);
}

static struct agent *agent_new(const struct agent_options *options, const char *directory)
{
    struct agent *agent = g_new(struct agent, 1);
    *agent = (struct agent){
        .options = options,
        .region_directory = g_strdup(directory),
        .next_batch_ns = clock_ns(CLOCK_MONOTONIC) + options->interval_ns,
        .regions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, followed_free),
        .batch = options->clickhouse ? batch_new() : NULL,
        .listeners = g_ptr_array_new(),
        .gaps = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)interval_free),
        .symbolizer = symbolizer_new(),
    };
    agent->resolver = symbolizer_resolver(agent->symbolizer);
    g_mutex_init(&agent->lock);
    g_cond_init(&agent->stopping);
    return agent;
}

static void agent_free(struct agent *agent)
{
    g_clear_pointer(&agent->spool, agent_spool_close);
    g_hash_table_destroy(agent->regions);
    g_clear_pointer(&agent->snapshots, g_hash_table_destroy);
    g_clear_pointer(&agent->metrics, metrics_free);
    g_clear_pointer(&agent->batch, batch_free);
    g_ptr_array_unref(agent->listeners);
    g_hash_table_destroy(agent->gaps);
    symbolizer_free(agent->symbolizer);
    g_cond_clear(&agent->stopping);
    g_mutex_clear(&agent->lock);
    g_free(agent->region_directory);
    g_free(agent);
}

static bool parts_start(struct agent *agent, GError **error)
{
    const struct agent_options *options = agent->options;
    g_autoptr(GVariant) state = NULL;
    agent->spool =
        agent_spool_open(options->state_directory, options->spool_bytes, STATE_TYPE, &state, error);
    struct clickhouse *server =
        agent->spool && options->clickhouse ? clickhouse_new(options->clickhouse, error) : NULL;
    if (!agent->spool || (options->clickhouse && !server))
        return false;

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&agent->lock);
    agent->server = http_server_start(options->listen, agent_answer, agent, error);
    if (!agent->server) {
        g_clear_pointer(&server, clickhouse_free);
        return false;
    }
    log_print("following %s and serving %s/metrics", agent->region_directory,
              http_server_url(agent->server));
    state_restore(agent, state);
    if (server)
        agent_spool_send_to(agent->spool, server);
    return true;
}

struct agent *agent_start(const struct agent_options *options, GError **error)
{
    char directory[PATH_MAX];
    if (!directory_prepare(directory, sizeof directory)) {
        fail(error, "cannot look for regions in %s: %s; set TACHO_DIR as the processes have it",
             directory, g_strerror(errno));
        return NULL;
    }
    /* Each process takes two descriptors. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});

    struct agent *agent = agent_new(options, directory);
    if (!parts_start(agent, error))
        g_clear_pointer(&agent, agent_free);
    return agent;
}

void agent_stop(struct agent *agent)
{
    g_mutex_lock(&agent->lock);
    agent->is_stopping = true;
    g_cond_broadcast(&agent->stopping);
    g_mutex_unlock(&agent->lock);
    http_server_stop(agent->server);
    regions_search(agent, NULL);
    incidents_search_snapshots(agent);
    interval_end(agent);
    agent_free(agent);
}
