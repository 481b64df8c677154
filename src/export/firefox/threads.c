/* The profile's threads. The format has no table of processes: each thread describes its own. */
#include "base/progress.h"
#include "export/firefox/profile.h"

/* The viewer tells processes and threads apart by their ids, which `exec` keeps and the kernel
 * reuses. So the second holder of 123 is "123.1". `uses` counts the holders of each id. */
static char *unique_id_new(GHashTable *uses, uint32_t id)
{
    guint earlier = GPOINTER_TO_UINT(g_hash_table_lookup(uses, GUINT_TO_POINTER(id)));
    g_hash_table_insert(uses, GUINT_TO_POINTER(id), GUINT_TO_POINTER(earlier + 1));
    return earlier ? g_strdup_printf("%u.%u", id, earlier) : g_strdup_printf("%u", id);
}

static GPtrArray *unique_pids_new(const GPtrArray *processes)
{
    g_autoptr(GHashTable) uses = g_hash_table_new(NULL, NULL);
    GPtrArray *pids = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < processes->len; i++) {
        const struct process *process = processes->pdata[i];
        g_ptr_array_add(pids, unique_id_new(uses, process->pid));
    }
    return pids;
}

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
    g_autoptr(GPtrArray) pids = unique_pids_new(profile->recording->processes);
    g_autoptr(GHashTable) tid_uses = g_hash_table_new(NULL, NULL);
    struct progress progress = progress_begin("Writing threads", threads->len);

    json_put_array(json, "threads");
    for (guint i = 0; i < threads->len; i++) {
        const struct thread *thread = threads->pdata[i];
        g_autofree char *tid = unique_id_new(tid_uses, thread->tid);
        if (!scope_has_thread(profile->scope, thread))
            continue;
        progress_update(&progress, i);
        json_begin_object(json);
        put_process(json, thread->process, pids->pdata[thread->process->index]);
        put_thread(json, thread, tid);
        samples_put(json, &profile->samples, thread);
        markers_put(json, &profile->markers, thread);
        json_end_object(json);
    }
    json_end_array(json);
    progress_end(&progress);
}
