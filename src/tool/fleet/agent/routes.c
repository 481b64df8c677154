/* What the agent serves. Each request has a thread of its own. */
#include "common/format/clock.h"
#include "tool/export/gzip.h"
#include "tool/export/pprof/pprof.h"
#include "tool/fleet/agent/inside.h"
#include "tool/util/each.h"
#include "tool/util/http_server.h"
#include "tool/util/text.h"

#include <inttypes.h>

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

struct http_answer agent_answer(void *state, const char *path, const struct http_request *request)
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
