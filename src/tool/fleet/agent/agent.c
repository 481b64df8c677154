/* The agent's main loop, and the HTTP endpoints that it serves.
 *
 * Each round drains the regions, and each interval ends with a batch of rows for the spool. */
#include "tool/fleet/agent/agent.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>

#include "common/format/clock.h"
#include "common/region/directory.h"
#include "tool/export/export.h"
#include "tool/export/pprof/pprof.h"
#include "tool/fleet/agent/state.h"
#include "tool/symbols/symbols.h"
#include "tool/util/each.h"
#include "tool/util/http_server.h"
#include "tool/util/log.h"
#include "tool/util/text.h"

/* What the agent serves. Each request has a thread of its own. */

#define PROFILE_PATH "/debug/pprof/profile"

enum {
    DEFAULT_SECONDS = 30,
    MAX_SECONDS = 600,
    PERIOD_NS = 10000000, /* of the default rate; each sample has its own weight */
};

struct live_profile {
    uint64_t pid;        /* 0 for any */
    const char *service; /* NULL for any */
    struct pprof *pprof;
    uint64_t count;
};

static bool is_wanted(const struct live_profile *profile, const struct followed *followed)
{
    return followed->watch && followed->levels.labels &&
           (profile->pid == 0 || profile->pid == followed->target.file.header->identity.pid) &&
           (!profile->service ||
            g_str_equal(profile->service, g_tree_lookup(followed->levels.labels, "service")));
}

static void hear(void *state, const struct followed *followed, struct recording *recording)
{
    struct live_profile *profile = state;
    if (is_wanted(profile, followed))
        pprof_add_recording(profile->pprof, recording, &SCOPE_ALL, stack_views, &profile->count,
                            NULL);
}

static GBytes *profile_take(struct agent *agent, struct live_profile *profile, uint64_t seconds)
{
    char *bytes;
    size_t size;
    FILE *memory = open_memstream(&bytes, &size);
    FILE *gzip = gzip_open(memory);
    profile->pprof = pprof_begin_view(gzip, stack_views, PERIOD_NS, clock_ns(CLOCK_REALTIME),
                                      (int64_t)seconds * NS_PER_S);
    struct listener listener = {profile, hear};
    g_ptr_array_add(agent->listeners, &listener);
    gint64 until_us = g_get_monotonic_time() + (gint64)seconds * G_USEC_PER_SEC;
    while (!agent->is_stopping && g_cond_wait_until(&agent->stopping, &agent->lock, until_us))
        continue;
    regions_read(agent);
    g_ptr_array_remove(agent->listeners, &listener);
    if (agent->is_stopping)
        pprof_add_comment(profile->pprof, "The agent stopped before the time was up.");
    pprof_end(profile->pprof);
    fclose(gzip);
    fclose(memory);
    return g_bytes_new_take(bytes, size);
}

static bool number_parse(const char *text, uint64_t max, uint64_t *number)
{
    return !text || g_ascii_string_to_unsigned(text, 10, 1, max, number, NULL);
}

static struct http_answer answer_profile(struct agent *agent, const char *pid,
                                         const struct http_request *request)
{
    struct live_profile profile = {.service = http_parameter(request, "service")};
    uint64_t seconds = DEFAULT_SECONDS;
    if (!number_parse(http_parameter(request, "seconds"), MAX_SECONDS, &seconds))
        return http_refusal(400, "Give seconds as a whole number from 1 to %d.", MAX_SECONDS);
    if (!number_parse(pid ?: http_parameter(request, "pid"), INT32_MAX, &profile.pid))
        return http_refusal(400, "Give the pid as a number; / lists the processes.");

    regions_search(agent, NULL);
    regions_read(agent);
    TABLE_EACH(entry, agent->regions) {
        if (is_wanted(&profile, entry.value))
            return (struct http_answer){.type = "application/octet-stream",
                                        .body = profile_take(agent, &profile, seconds)};
    }
    return http_refusal(404, "No such process is being recorded; / lists those that are.");
}

static struct http_answer answer_metrics(struct agent *agent)
{
    regions_search(agent, NULL);
    regions_read(agent);
    g_autoptr(GPtrArray) live = g_ptr_array_new();
    TABLE_EACH(entry, agent->regions) {
        if (is_wanted(&(struct live_profile){0}, entry.value))
            g_ptr_array_add(live, &((struct followed *)entry.value)->levels);
    }
    GString *text = g_string_new(NULL);
    metrics_print(agent->metrics, live, text);
    /* Prometheus would take a lower count after a kill for a reset, and add all of it again. */
    state_checkpoint(agent);
    metric_print(text, "tacho_agent_spool_bytes", "Batches that wait to be sent.",
                 agent_spool_bytes(agent->spool));
    metric_print(text, "tacho_agent_send_failures_total", "Attempts to send a batch that failed.",
                 agent_spool_failures(agent->spool));
    metric_print(text, "tacho_agent_refused_batches_total",
                 "Batches that the server refused for good, or that could not be read.",
                 agent_spool_refusals(agent->spool));
    metric_print(text, "tacho_agent_dropped_batches_total",
                 "Batches that the spool had no room for.", agent->dropped_batches);
    return (struct http_answer){.type = "text/plain; version=0.0.4; charset=utf-8",
                                .body = g_string_free_to_bytes(text)};
}

static struct http_answer answer_index(const struct agent *agent)
{
    GString *text = g_string_new("/metrics\n" PROFILE_PATH "?seconds=30\n");
    TABLE_EACH(entry, agent->regions) {
        const struct followed *followed = entry.value;
        if (!followed->watch)
            continue;
        g_autofree char *name = text_safe(followed->target.name);
        g_string_append_printf(text, "/%" PRIu32 PROFILE_PATH "?seconds=30  %s\n",
                               followed->target.file.header->identity.pid, name);
    }
    return (struct http_answer){.body = g_string_free_to_bytes(text)};
}

/* Takes agent->lock. */
static struct http_answer agent_answer(void *state, const char *path,
                                       const struct http_request *request)
{
    struct agent *agent = state;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&agent->lock);
    if (g_str_equal(path, "/metrics"))
        return answer_metrics(agent);
    if (g_str_equal(path, "/"))
        return answer_index(agent);
    if (!g_str_has_suffix(path, PROFILE_PATH))
        return http_refusal(404, "There is no such page; / lists those that there are.");
    size_t prefix_bytes = strlen(path) - strlen(PROFILE_PATH);
    g_autofree char *pid = prefix_bytes > 0 ? g_strndup(path + 1, prefix_bytes - 1) : NULL;
    return answer_profile(agent, pid, request);
}

/* Start, main loop and stop. */

enum {
    POLL_NS = 50000000,
    FULL_BATCH_BYTES = 16 << 20, /* the texts of new stacks then end an interval early */
    SEARCH_NS = 250000000,
};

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
    bool is_full = agent->batch && batch_size_bytes(agent->batch) > FULL_BATCH_BYTES;
    if (is_full || now_ns >= agent->next_batch_ns) {
        state_end_interval(agent);
        agent->next_batch_ns = now_ns + agent->options->interval_ns;
    }
    if (agent->wants_checkpoint && now_ns >= agent->next_checkpoint_ns)
        state_checkpoint(agent);
    return POLL_NS;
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
    g_clear_pointer(&agent->inherited, g_variant_unref);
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
    agent->spool = agent_spool_open(options->state_directory, options->spool_bytes, STATE_TYPE,
                                    &state, &agent->inherited, error);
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
    if (agent->inherited)
        agent->next_batch_ns = 0;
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
    state_end_interval(agent);
    agent_free(agent);
}
