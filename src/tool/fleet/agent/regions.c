/* Finds and drains the regions that the agent follows, and reports their crashes and snapshots
 * as incidents. */
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/format/clock.h"
#include "tool/capture/region_list.h"
#include "tool/fleet/agent/regions.h"
#include "tool/fleet/agent/resume.h"
#include "tool/fleet/agent/spool.h"
#include "tool/fleet/interval.h"
#include "tool/fleet/labels.h"
#include "tool/recording/edit/edit.h"
#include "tool/report/text/why.h"
#include "tool/util/each.h"
#include "tool/util/log.h"
#include "tool/util/output.h"

/* Keeps crashes and snapshots, with their symbols, where a reboot does not take them. */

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

/* Uses the incident's own time, so that reporting it twice is idempotent. */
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
    metrics_add_incident(agent->metrics, labels,
                         g_str_equal(kind, "crash") ? COUNT_CRASH : COUNT_SNAPSHOT);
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

static void incidents_add_crash(struct agent *agent, const struct followed *followed)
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

/* Following regions.
 *
 * Follows the regions. Each is read every few seconds, and what it gained becomes an interval. */

#define COUNTED_TO "counted to"
#define HAS_ENDED "has ended"
#define OVERWRITTEN "overwritten"
#define PID "pid"

enum {
    MAX_UNREAD_BYTES = 512 << 10,
    TIME_SLACK_NS = 1000 /* two readers can put one event this far apart */
};

static const uint64_t READ_INTERVAL_NS = UINT64_C(10) * NS_PER_S;
static const uint64_t HELD_SEARCH_INTERVAL_NS = UINT64_C(30) * NS_PER_S;

struct reading {
    struct agent *agent;
    struct followed *followed;
    struct interval *interval;
    int64_t skipped_ns;
    GHashTable *level_times;
};

static void followed_leave(struct followed *followed)
{
    if (!followed->watch)
        return;
    g_clear_pointer(&followed->watch, watch_free);
    target_close(&followed->target);
}

void followed_free(void *pointer)
{
    struct followed *followed = pointer;
    followed_leave(followed);
    g_clear_pointer(&followed->unsent, interval_free);
    g_clear_pointer(&followed->levels.labels, g_tree_unref);
    g_hash_table_destroy(followed->levels.by_name);
    g_hash_table_destroy(followed->baseline);
    g_free(followed);
}

static struct interval *interval_at(void *state, const struct process *process, int64_t time_ns)
{
    const struct reading *reading = state;
    return time_ns > reading->skipped_ns || time_ns == process->end_ns ? reading->interval : NULL;
}

static void add_stack(void *state, const struct interval *interval, uint64_t id,
                      const struct stack *stack)
{
    batch_add_stack(((struct reading *)state)->agent->batch, interval, id, stack);
}

static void add_level(void *state, const struct counter_event *counter)
{
    struct reading *reading = state;
    struct levels *levels = &reading->followed->levels;
    const struct site *site = counter->site;
    size_t time_ns = MAX(counter->time_ns, 0);
    if (time_ns < GPOINTER_TO_SIZE(g_hash_table_lookup(reading->level_times, site->name)))
        return;
    g_hash_table_insert(reading->level_times, (char *)site->name, GSIZE_TO_POINTER(time_ns));
    if (site->is_usage && g_str_equal(site->name, USAGE_RESIDENT_NAME))
        levels->resident_bytes = counter->value;
    if (!site->is_usage)
        g_hash_table_insert(levels->by_name, g_strdup(site->name),
                            g_memdup2(&counter->value, sizeof counter->value));
}

static struct interval *interval_read(struct agent *agent, struct followed *followed,
                                      struct recording *recording, GError **error)
{
    const struct process *process = recording->processes->pdata[0];
    if (!followed->levels.labels) {
        followed->levels.labels = labels_of(process, agent->options->labels);
        figures_set(followed->baseline, PID, process->pid);
        agent->wants_checkpoint = true;
    }
    uint64_t start_unix_ns =
        figures_get(followed->baseline, COUNTED_TO) ?: recording->start_unix_ns;
    uint64_t end_unix_ns = MAX(recording->start_unix_ns + process->end_ns, start_unix_ns);
    figures_set(followed->baseline, COUNTED_TO, end_unix_ns);

    g_autoptr(GHashTable) level_times = g_hash_table_new(NULL, NULL);
    struct reading reading = {
        agent, followed, interval_new(process, followed->levels.labels, start_unix_ns, end_unix_ns),
        INT64_MIN, level_times};
    /* The intervals cover a process's whole life, so what its rings no longer held is loss. */
    uint64_t overwritten =
        figures_raise(followed->baseline, OVERWRITTEN, process->overwritten_events);
    if (followed->skipped_unix_ns > 0)
        reading.skipped_ns =
            (int64_t)(followed->skipped_unix_ns - recording->start_unix_ns) + TIME_SLACK_NS;
    else
        reading.interval->loss[LOSS_READER_BEHIND] = overwritten;
    followed->skipped_unix_ns = 0;
    resume_note_positions(followed->baseline, followed->watch);
    struct summing summing = {&reading, interval_at, agent->batch ? add_stack : NULL, add_level};
    sum_events(recording, &summing, error);
    sum_totals(recording, &summing, &followed->baseline);
    return reading.interval;
}

static void interval_count(struct agent *agent, struct followed *followed,
                           struct interval *interval)
{
    metrics_add_interval(agent->metrics, interval);
    if (followed->unsent)
        interval_add(followed->unsent, interval);
    if (followed->unsent || !agent->batch)
        interval_free(interval);
    else
        followed->unsent = interval;
}

static void followed_read(struct agent *agent, struct followed *followed)
{
    g_autoptr(GError) error = NULL;
    struct recording *recording = watch_take(followed->watch, &error);
    enum process_fate fate =
        region_file_is_alive(&followed->target.file) ? FATE_RUNNING : FATE_EXITED;
    if (recording) {
        interval_count(agent, followed, interval_read(agent, followed, recording, &error));
        for (guint i = 0; i < agent->listeners->len; i++) {
            const struct listener *listener = agent->listeners->pdata[i];
            listener->hear(listener->state, followed, recording);
        }
        const struct process *process = recording->processes->pdata[0];
        fate = process->crash && process->fate != FATE_RUNNING ? FATE_KILLED : process->fate;
    }
    recording_close(recording);
    log_error(&error);
    followed->unread_bytes = 0;
    followed->next_read_ns = clock_ns(CLOCK_MONOTONIC) + READ_INTERVAL_NS;
    /* The process keeps these pages. Mapped here they would only inflate the agent's RSS. */
    madvise((void *)followed->target.file.header, followed->target.file.size_bytes, MADV_DONTNEED);

    if (fate == FATE_KILLED)
        incidents_add_crash(agent, followed);
    if (fate != FATE_RUNNING) {
        figures_set(followed->baseline, HAS_ENDED, true);
        agent->wants_checkpoint = true;
        followed_leave(followed);
    }
}

void regions_read(struct agent *agent)
{
    TABLE_EACH(entry, agent->regions) {
        if (((struct followed *)entry.value)->watch)
            followed_read(agent, entry.value);
    }
}

void regions_poll(struct agent *agent)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    TABLE_EACH(entry, agent->regions) {
        struct followed *followed = entry.value;
        if (!followed->watch)
            continue;
        followed->unread_bytes += watch_poll(followed->watch);
        if (followed->unread_bytes > MAX_UNREAD_BYTES || now_ns >= followed->next_read_ns)
            followed_read(agent, followed);
    }
}

/* Returns false if the region is not ready yet. */
static bool followed_join(struct agent *agent, struct followed *followed, const char *path)
{
    g_autoptr(GError) error = NULL;
    struct region_file file;
    enum region_opening opening = region_file_open(&file, path, &error);
    if (opening == REGION_UNBORN)
        return false;
    if (opening == REGION_OPENED)
        region_file_close(&file);
    if (opening == REGION_OPENED && target_open(&followed->target, path, &error)) {
        followed->watch = watch_new(&followed->target, ALL_HISTORY, &agent->resolver, &error);
        if (!followed->watch)
            target_close(&followed->target);
        else if (!resume_seek(followed->baseline, followed->watch))
            followed->skipped_unix_ns = figures_get(followed->baseline, COUNTED_TO);
    }
    log_error(&error);
    return true;
}

static void region_add(struct agent *agent, const char *path, const char *name, GVariant *baselines)
{
    g_autoptr(GVariant) saved =
        baselines ? g_variant_lookup_value(baselines, name, G_VARIANT_TYPE(FIGURES_TYPE)) : NULL;
    struct followed *followed = g_new0(struct followed, 1);
    followed->baseline = saved ? figures_restore(saved) : figures_new();
    followed->levels.by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    resume_restore_levels(followed->baseline, &followed->levels);
    baseline_forget_consumer(followed->baseline);
    g_hash_table_remove(followed->baseline, OVERWRITTEN);
    if (figures_get(followed->baseline, HAS_ENDED) || followed_join(agent, followed, path))
        g_hash_table_insert(agent->regions, g_strdup(name), followed);
    else
        followed_free(followed);
}

/* A region that is removed while it is followed stays open, so these are rare, and costly to find.
 */
static void held_regions_search(struct agent *agent, GVariant *baselines)
{
    static uint64_t next_search_ns;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns < next_search_ns)
        return;
    next_search_ns = now_ns + HELD_SEARCH_INTERVAL_NS;
    g_autoptr(GArray) regions = held_regions_list(agent->region_directory);
    for (guint i = 0; i < regions->len; i++) {
        const struct held_region *held = &g_array_index(regions, struct held_region, i);
        g_autofree char *name = g_strdup_printf("%016" PRIx64 REGION_SUFFIX, held->id);
        if (!held->is_collected && !g_hash_table_contains(agent->regions, name))
            region_add(agent, held->path, name, baselines);
    }
}

/* A process that exits cleanly removes its region, with all that no agent had read. */
static void missed_exit_tell(struct agent *agent, const char *name, GVariant *saved)
{
    static const char TEXT[] = "it ended while no agent ran, and what it did after this is missing";
    g_autoptr(GHashTable) baseline = figures_restore(saved);
    g_autoptr(GTree) labels = resume_labels_new(baseline);
    if (!labels || figures_get(baseline, HAS_ENDED))
        return;
    uint32_t pid = (uint32_t)figures_get(baseline, PID);
    log_print("pid %" PRIu32 " ended while no agent ran, so its last records are missing", pid);
    metrics_add_incident(agent->metrics, labels, COUNT_MISSED_EXIT);
    if (agent->batch)
        batch_add_incident(agent->batch,
                           &(struct incident){"gap", text_id(0, name), labels, pid,
                                              figures_get(baseline, COUNTED_TO), TEXT, ""});
}

static void missed_exits_search(struct agent *agent, GVariant *baselines)
{
    GVariantIter iterator;
    g_variant_iter_init(&iterator, baselines);
    const char *name;
    for (GVariant *saved; g_variant_iter_loop(&iterator, "{&s@" FIGURES_TYPE "}", &name, &saved);) {
        if (!g_hash_table_contains(agent->regions, name))
            missed_exit_tell(agent, name, saved);
    }
}

void regions_search(struct agent *agent, GVariant *baselines)
{
    g_autoptr(GPtrArray) paths = folder_list(agent->region_directory, REGION_SUFFIX);
    g_autoptr(GHashTable) present = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < paths->len; i++) {
        char *name = strrchr(paths->pdata[i], '/') + 1;
        g_hash_table_add(present, name);
        if (!g_hash_table_contains(agent->regions, name) && g_str_is_ascii(name))
            region_add(agent, paths->pdata[i], name, baselines);
    }
    held_regions_search(agent, baselines);
    if (baselines)
        missed_exits_search(agent, baselines);
    TABLE_EACH(entry, agent->regions) {
        struct followed *followed = entry.value;
        if (followed->watch && !region_file_is_alive(&followed->target.file))
            followed_read(agent, followed);
        if (!followed->watch && !followed->unsent && !g_hash_table_contains(present, entry.key))
            g_hash_table_iter_remove(&entry.iterator);
    }
}

GVariant *regions_save(const struct agent *agent)
{
    GVariantBuilder builder = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE(BASELINES_TYPE));
    TABLE_EACH(entry, agent->regions) {
        struct followed *followed = entry.value;
        if (followed->levels.labels)
            resume_note_levels(followed->baseline, &followed->levels);
        g_variant_builder_add(&builder, "{s@" FIGURES_TYPE "}", entry.key,
                              figures_save(followed->baseline));
    }
    return g_variant_builder_end(&builder);
}
