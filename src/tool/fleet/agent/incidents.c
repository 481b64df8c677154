/* Keeps crashes and snapshots, with their symbols, where a reboot does not take them. */
#include "tool/analysis/why/words.h"
#include "tool/fleet/agent/folder.h"
#include "tool/fleet/agent/inside.h"
#include "tool/fleet/agent/log.h"
#include "tool/fleet/labels.h"
#include "tool/fleet/summing.h"
#include "tool/recording/edit/edit.h"
#include "tool/util/output.h"

#include <sys/stat.h>
#include <unistd.h>

#define SNAPSHOT_SUFFIX ".snapshot.tacho"

static char *folder_new(const struct agent *agent)
{
    return g_build_filename(agent->options->state_directory, "incidents", NULL);
}

/* Names start with the time. The newest stays whatever its size. */
static void oldest_remove(const struct agent *agent)
{
    g_autofree char *folder = folder_new(agent);
    g_autoptr(GPtrArray) paths = folder_list(folder, ".tacho");
    uint64_t kept_bytes = 0;
    for (guint i = paths->len; i-- > 0;) {
        kept_bytes += file_size_bytes(paths->pdata[i]);
        if (kept_bytes > agent->options->incident_bytes && i + 1 < paths->len)
            unlink(paths->pdata[i]);
    }
}

static char *path_new(const struct agent *agent, const struct incident *incident,
                      const struct process *process)
{
    g_autofree char *folder = folder_new(agent);
    g_autoptr(GDateTime) time =
        g_date_time_new_from_unix_utc((gint64)(incident->unix_ns / NS_PER_S));
    g_autofree char *stamp = g_date_time_format(time, "%Y%m%d-%H%M%S");
    g_autofree char *program =
        g_strcanon(g_strndup(process->name, 64), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-", '_');
    g_mkdir_with_parents(folder, 0700);
    return g_strdup_printf("%s/%s.%06u.%s.%u.%s.tacho", folder, stamp,
                           (unsigned)(incident->unix_ns % NS_PER_S / 1000), program, process->pid,
                           incident->kind);
}

static bool save(struct agent *agent, struct recording *recording, const char *path, GError **error)
{
    struct output *output = output_open(path, error);
    if (output &&
        edit_write(recording, &EDIT_NOTHING, &agent->resolver, output_stream(output), error))
        return output_commit(output, error);
    output_abort(output);
    return false;
}

/* Files it under the moment of the incident, so that telling it again changes nothing. */
static void tell(struct agent *agent, struct recording *recording, const char *kind,
                 int64_t time_ns, uint64_t id, const char *text)
{
    const struct process *process = recording->processes->pdata[0];
    g_autoptr(GTree) labels = labels_of(process, agent->options->labels);
    struct incident incident = {kind, id, labels, process->pid, recording->start_unix_ns + time_ns,
                                text, ""};
    g_autofree char *path = path_new(agent, &incident, process);
    g_autoptr(GError) error = NULL;
    if (save(agent, recording, path, &error)) {
        incident.path = path;
        log_print("%s of %s (pid %u): %s; saved %s", kind, process->name, process->pid, text, path);
    }
    log_error(&error);
    oldest_remove(agent);
    metrics_add_incident(agent->metrics, labels, g_str_equal(kind, "crash"));
    if (agent->batch)
        batch_add_incident(agent->batch, &incident);
}

static void note_open_zone(void *text, const struct zone_event *zone)
{
    enum {
        MAX_BYTES = 500
    };
    if (zone->is_open && ((GString *)text)->len < MAX_BYTES)
        g_string_append_printf(text, "%s%s",
                               ((GString *)text)->len > 0 ? ", " : " inside: ", zone->site->name);
}

void incidents_add_crash(struct agent *agent, const struct followed *followed)
{
    g_autoptr(GError) error = NULL;
    struct watch *watch = watch_new(&followed->target, ALL_HISTORY, &agent->resolver, &error);
    struct recording *recording = watch ? watch_take(watch, &error) : NULL;
    if (recording) {
        const struct process *process = recording->processes->pdata[0];
        g_autofree char *summary = process->crash ? crash_summary(process->crash) : NULL;
        g_autoptr(GString) zones = g_string_new(NULL);
        recording_read(recording, &FILTER_ALL,
                       &(struct visitor){.state = zones, .zone = note_open_zone}, &error);
        g_autofree char *text = g_strconcat(summary ?: "crashed or was killed", zones->str, NULL);
        tell(agent, recording, "crash", process->end_ns, process->id, text);
    }
    recording_close(recording);
    g_clear_pointer(&watch, watch_free);
    log_error(&error);
}

static char *describe_snapshot(struct recording *recording, const struct trigger *trigger)
{
    if (trigger->kind != TRIGGER_BUDGET)
        return g_strdup(trigger->kind == TRIGGER_CALL && *trigger->reason ? trigger->reason
                                                                          : "was asked for");
    struct why *why =
        why_new(recording, &SCOPE_ALL, &(struct why_question){.name = trigger->site->name}, NULL);
    const struct why_finding *finding = why ? why->findings->pdata[0] : NULL;
    g_autofree char *cause =
        finding && finding->causes->len > 0
            ? why_words_cause(finding, (struct why_cause *)finding->causes->data)
            : NULL;
    g_clear_pointer(&why, why_free);
    return g_strdup_printf("%s passed its budget%s%s", trigger->site->name, cause ? ": " : "",
                           cause ?: "");
}

/* As with a region, a file chooses where symbols are read from, so it must be the user's own. */
static void snapshot_add(struct agent *agent, const char *path, const char *name)
{
    struct stat status;
    if (lstat(path, &status) != 0 || status.st_uid != geteuid())
        return;
    g_autoptr(GError) error = NULL;
    struct recording *recording = recording_open(path, &agent->resolver, &error);
    if (recording && recording->triggers->len > 0) {
        const struct trigger *trigger = recording->triggers->pdata[0];
        g_autofree char *text = describe_snapshot(recording, trigger);
        tell(agent, recording, "snapshot", trigger->time_ns, text_id(trigger->process->id, name),
             text);
    }
    recording_close(recording);
    log_error(&error);
}

void incidents_search_snapshots(struct agent *agent)
{
    g_autoptr(GPtrArray) paths = folder_list(agent->region_directory, SNAPSHOT_SUFFIX);
    g_autoptr(GHashTable) known = agent->snapshots;
    agent->snapshots = figures_new();
    for (guint i = 0; i < paths->len; i++) {
        const char *name = strrchr(paths->pdata[i], '/') + 1;
        if (!g_str_is_ascii(name))
            continue;
        figures_set(agent->snapshots, name, true);
        if (!figures_get(known, name))
            snapshot_add(agent, paths->pdata[i], name);
    }
}
