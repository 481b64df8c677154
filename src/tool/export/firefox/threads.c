/* The profile's threads. The format has no table of processes: each thread describes its own. */
#include "tool/export/firefox/profile.h"
#include "tool/util/progress.h"

static void put_end(struct json *json, const char *key, int64_t end_ns, bool has_ended)
{
    if (has_ended)
        put_ms(json, key, end_ns);
    else
        json_put_null(json, key);
}

static void put_process(struct json *json, const struct process *process, const char *pid)
{
    json_put_string(json, "pid", pid);
    json_put_string(json, "processName", process->name);
    json_put_string(json, "processType", "default");
    put_ms(json, "processStartupTime", process->start_ns);
    put_end(json, "processShutdownTime", process->end_ns, process->fate != FATE_RUNNING);
}

static void put_thread(struct json *json, const struct thread *thread, const char *tid)
{
    const struct process *process = thread->process;
    json_put_string(json, "tid", tid);
    json_put_string(json, "name", thread->name);
    json_put_bool(json, "isMainThread", thread->is_main);
    put_ms(json, "registerTime", thread->start_ns);
    put_end(json, "unregisterTime", thread->end_ns,
            process->fate != FATE_RUNNING || thread->end_ns < process->end_ns);
    json_put_bool(json, "showMarkersInTimeline", true);
    json_put_array(json, "pausedRanges");
    json_end_array(json);
}

void threads_put(struct json *json, const struct firefox_profile *profile)
{
    const GPtrArray *threads = profile->recording->threads;
    struct progress progress = progress_begin("Writing threads", threads->len);

    json_put_array(json, "threads");
    for (guint i = 0; i < threads->len; i++) {
        const struct thread *thread = threads->pdata[i];
        if (!scope_has_thread(profile->scope, thread))
            continue;
        progress_update(&progress, i);
        json_begin_object(json);
        put_process(json, thread->process, profile->ids.pids->pdata[thread->process->index]);
        put_thread(json, thread, profile->ids.tids->pdata[i]);
        samples_put(json, &profile->samples, thread);
        markers_put(json, &profile->markers, thread);
        allocations_put(json, &profile->allocations, thread);
        json_end_object(json);
    }
    json_end_array(json);
    progress_end(&progress);
}
