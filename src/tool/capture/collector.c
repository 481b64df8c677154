/* The loop that finds and drains regions. */
#include "tool/capture/collector.h"

#include "common/format/entries.h"
#include "common/region/consumer.h"
#include "common/region/liveness.h"
#include "tool/capture/child.h"
#include "tool/capture/process_tracker.h"
#include "tool/capture/region_file.h"
#include "tool/recording/chunks/sections.h"
#include "tool/util/text.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define MILLISECOND_NS INT64_C(1000000)
#define MIN_INTERVAL_NS (1 * MILLISECOND_NS)
#define MAX_INTERVAL_NS (50 * MILLISECOND_NS)
#define SCAN_INTERVAL_NS (4 * MILLISECOND_NS)
#define LIFE_CHECK_INTERVAL_NS (100 * MILLISECOND_NS)
#define BUSY_FLUSH_INTERVAL_NS (1000 * MILLISECOND_NS)
#define IDLE_FLUSH_INTERVAL_NS (30000 * MILLISECOND_NS)
#define DEAD_KEPT_NS (100 * MILLISECOND_NS)
#define EXEC_GRACE_NS (250 * MILLISECOND_NS)

enum {
    POLLS_PER_LAP = 16,    /* of a ring, which leaves room for being scheduled late */
    FLOOD_BYTES_PER_NS = 1 /* two threads that do nothing but record zones */
};

/* One region that is being followed. */
struct source {
    char *path;
    struct region_file file;
    struct consumer *consumer;
    struct process_death death;
    bool is_command; /* an image of the command's own process */
    bool is_busy;    /* something was drained since the last flush */
    int64_t flushed_ns;
    int64_t seen_alive_ns;
    uint32_t expected_changes; /* that the tracker has seen */
};

/* The outside recorder still asks about a region when it comes to its process's last events. */
struct dead_region {
    struct region_file file;
    int64_t since_ns;
};

struct collector {
    const struct run_directory *directory;
    pid_t command_pid;
    struct chunk_sink sink;
    struct inside *inside;
    struct supervisor *supervisor;
    GHashTable *waiting; /* path to struct region_file, with no descriptor; see waiting_add() */
    GQueue dead_regions; /* oldest first */
    bool has_outside_chunks;
    bool was_interrupted;
    struct process_tracker *tracker;
    GHashTable *live; /* path to struct source */
    size_t max_live;  /* regions past this wait their turn in the directory */
    /* One dead source stays unfinished, to carry the wait status and the closing notices. It is the
     * command's newest image if there is one. */
    struct source *last;
    GError *refusal; /* why a region could not be followed in the latest scan */
    int64_t polled_ns;
    int64_t scanned_ns;
    int64_t interval_ns;
};

static int64_t clock_now_ns(void)
{
    return g_get_monotonic_time() * 1000;
}

/* NULL, with no error, while its process is setting it up. */
static struct source *source_open(const struct collector *collector, const char *path,
                                  GError **error)
{
    struct region_file file;
    enum region_opening opening = region_file_open(&file, path, error);
    if (opening == REGION_UNBORN)
        g_clear_error(error);
    if (opening != REGION_OPENED)
        return NULL;
    struct consumer *consumer =
        consumer_create(file.header, file.size_bytes, FOLLOW_FROM_START, collector->sink);
    if (!consumer) {
        fail(error, "cannot read %s: %s", path,
             errno == EINVAL ? "its process wrote over it" : g_strerror(errno));
        region_file_close(&file);
        return NULL;
    }
    consumer_set_cpu_count(consumer, child_cpu_count());
    const struct process_identity *identity = &file.header->identity;
    inside_add(collector->inside, file.header, file.size_bytes);
    struct source *source = g_new(struct source, 1);
    *source = (struct source){
        .path = g_strdup(path),
        .file = file,
        .consumer = consumer,
        .is_command = (pid_t)identity->pid == collector->command_pid &&
                      (pid_t)identity->parent_pid == getpid(),
        .flushed_ns = clock_now_ns(),
    };
    return source;
}

static void source_finish(struct collector *collector, struct source *source, bool is_dead)
{
    consumer_flush(source->consumer, is_dead ? &source->death : NULL);
    consumer_destroy(source->consumer);
    struct dead_region dead = {source->file, clock_now_ns()};
    g_queue_push_tail(&collector->dead_regions, g_memdup2(&dead, sizeof dead));
    g_free(source->path);
    g_free(source);
}

static bool source_outranks(const struct source *source, const struct source *other)
{
    if (source->is_command != other->is_command)
        return source->is_command;
    return source->file.header->identity.started.monotonic_ns >
           other->file.header->identity.started.monotonic_ns;
}

static void source_note_children(const struct collector *collector, struct source *source)
{
    uint32_t changes = atomic_load(&source->file.header->expected_changes);
    if (changes != source->expected_changes)
        tracker_expect_children(collector->tracker, source->file.header);
    source->expected_changes = changes;
}

static void source_retire(struct collector *collector, struct source *source)
{
    supervisor_remove(collector->supervisor, &source->file);
    source_note_children(collector, source);
    tracker_add(collector->tracker, source->file.header, true);
    run_directory_release(collector->directory, source->path);
    if (!collector->last || source_outranks(source, collector->last)) {
        struct source *displaced = collector->last;
        collector->last = source;
        source = displaced;
        consumer_poll(collector->last->consumer);
        collector->last->is_busy = true;
    }
    if (source)
        source_finish(collector, source, true);
}

/* A whole liveness check costs far more than polling the rings, so it is rare. */
static bool source_has_died(struct source *source, int64_t now_ns)
{
    if (now_ns - source->seen_alive_ns < LIFE_CHECK_INTERVAL_NS)
        return source->file.header->ending != ENDING_NONE && !region_is_locked(source->file.fd);
    if (!region_file_is_alive(&source->file))
        return true;
    source->seen_alive_ns = now_ns;
    return false;
}

/* Returns how long the source can be left alone. Even an idle one could start a flood. */
static int64_t source_drain(struct source *source, int64_t now_ns, int64_t elapsed_ns)
{
    size_t drained_bytes = consumer_poll(source->consumer);
    source->is_busy |= drained_bytes > 0;
    if (now_ns - source->flushed_ns >=
        (source->is_busy ? BUSY_FLUSH_INTERVAL_NS : IDLE_FLUSH_INTERVAL_NS)) {
        consumer_flush(source->consumer, NULL);
        source->flushed_ns = now_ns;
        source->is_busy = false;
    }
    double ring_bytes = (double)source->file.size_bytes / CHANNEL_COUNT;
    double bytes_per_ns = (double)drained_bytes / MAX(elapsed_ns, 1);
    return (int64_t)(ring_bytes / MAX(bytes_per_ns * POLLS_PER_LAP, FLOOD_BYTES_PER_NS));
}

/* Its region is gone, so what is not written would be lost if the run were killed. */
static void last_save(struct source *last, int64_t now_ns)
{
    if (!last || !last->is_busy || now_ns - last->flushed_ns < BUSY_FLUSH_INTERVAL_NS)
        return;
    consumer_flush(last->consumer, &last->death);
    last->is_busy = false;
}

static void dead_regions_close(struct collector *collector, int64_t until_ns)
{
    for (struct dead_region *dead;
         (dead = g_queue_peek_head(&collector->dead_regions)) && dead->since_ns <= until_ns;) {
        inside_remove(collector->inside, dead->file.header);
        region_file_close(&dead->file);
        g_free(g_queue_pop_head(&collector->dead_regions));
    }
}

void collector_forget_dead(struct collector *collector)
{
    dead_regions_close(collector, clock_now_ns() - DEAD_KEPT_NS);
}

static bool collector_is_full(const struct collector *collector)
{
    return g_hash_table_size(collector->live) + collector->dead_regions.length >=
           collector->max_live;
}

/* The outside recorder must know even of a region that waits its turn, or it would record that
 * process a second time. A mapping needs no descriptor. */
static void waiting_add(struct collector *collector, const char *path)
{
    struct region_file file;
    if (g_hash_table_contains(collector->waiting, path) ||
        region_file_open(&file, path, NULL) != REGION_OPENED)
        return;
    close(file.fd);
    file.fd = -1;
    inside_add(collector->inside, file.header, file.size_bytes);
    g_hash_table_insert(collector->waiting, g_strdup(path), g_memdup2(&file, sizeof file));
}

static void waiting_free(void *file)
{
    region_file_close(file);
    g_free(file);
}

static void waiting_remove(struct collector *collector, const char *path)
{
    const struct region_file *file = g_hash_table_lookup(collector->waiting, path);
    if (file)
        inside_remove(collector->inside, file->header);
    g_hash_table_remove(collector->waiting, path);
}

/* Returns whether there was a new region. */
static bool collector_scan(struct collector *collector)
{
    g_autoptr(GPtrArray) paths = run_directory_list(collector->directory);
    run_directory_pass_libraries(collector->directory, &collector->sink);
    g_clear_error(&collector->refusal);
    bool found = false;
    for (size_t i = 0; i < paths->len; i++) {
        if (g_hash_table_contains(collector->live, paths->pdata[i]))
            continue;
        if (collector_is_full(collector)) {
            waiting_add(collector, paths->pdata[i]);
            continue;
        }
        waiting_remove(collector, paths->pdata[i]);
        struct source *source = source_open(collector, paths->pdata[i],
                                            collector->refusal ? NULL : &collector->refusal);
        if (!source)
            continue;
        found = true;
        if (region_is_locked(source->file.fd)) {
            source->seen_alive_ns = source->flushed_ns;
            tracker_add(collector->tracker, source->file.header, false);
            supervisor_add(collector->supervisor, &source->file);
            g_hash_table_insert(collector->live, source->path, source);
        } else {
            source_retire(collector, source);
        }
    }
    return found;
}

void collector_set_supervisor(struct collector *collector, struct supervisor *supervisor)
{
    collector->supervisor = supervisor;
}

void collector_note_interrupt(struct collector *collector)
{
    collector->was_interrupted = true;
}

void collector_discover(struct collector *collector)
{
    collector->scanned_ns = clock_now_ns();
    /* Processes come in bursts, and the file of a short one may soon be deleted. */
    if (collector_scan(collector))
        collector->interval_ns = MIN(collector->interval_ns, SCAN_INTERVAL_NS / 2);
}

static void outside_take_chunk(void *state, struct buffer chunk)
{
    struct collector *collector = state;
    struct cursor body = cursor_make(chunk.data, chunk.size);
    cursor_take(&body, sizeof(struct chunk_header));
    struct sections sections = {0};
    sections_parse(&sections, body);
    struct cursor section = sections_get(&sections, SECTION_PROCESS);
    struct process_entry process;
    if (process_entry_get(&section, &process) && !process.joined_region_id)
        tracker_note_outside(collector->tracker, process.pid, process.seen_monotonic_ns);
    sections_free(&sections);
    collector->has_outside_chunks = true;
    collector->sink.chunk(collector->sink.state, chunk);
}

static void outside_take_module(void *state, const struct module_identity *module)
{
    const struct chunk_sink *sink = &((struct collector *)state)->sink;
    if (sink->module)
        sink->module(sink->state, module);
}

struct chunk_sink collector_outside_sink(struct collector *collector)
{
    return (struct chunk_sink){collector, outside_take_chunk, outside_take_module};
}

/* Each source holds a descriptor. Half of them are left for the modules that symbols come from. */
static size_t open_files_claim(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_max / 2;
}

struct collector *collector_start(const struct run_directory *directory, pid_t command_pid,
                                  struct chunk_sink sink, struct inside *inside)
{
    struct collector *collector = g_new(struct collector, 1);
    *collector = (struct collector){
        .directory = directory,
        .command_pid = command_pid,
        .sink = sink,
        .inside = inside,
        .waiting = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, waiting_free),
        .tracker = tracker_new(),
        .live = g_hash_table_new(g_str_hash, g_str_equal),
        .max_live = open_files_claim(),
        .polled_ns = clock_now_ns(),
        .interval_ns = MIN_INTERVAL_NS,
    };
    return collector;
}

int64_t collector_poll(struct collector *collector)
{
    int64_t now_ns = clock_now_ns();
    if (now_ns - collector->scanned_ns >= SCAN_INTERVAL_NS)
        collector_discover(collector);
    int64_t interval_ns = MIN(2 * collector->interval_ns, MAX_INTERVAL_NS);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, collector->live);
    for (void *source; g_hash_table_iter_next(&iterator, NULL, &source);) {
        if (source_has_died(source, now_ns)) {
            g_hash_table_iter_remove(&iterator);
            source_retire(collector, source);
            continue;
        }
        source_note_children(collector, source);
        int64_t slack_ns = source_drain(source, now_ns, now_ns - collector->polled_ns);
        interval_ns = MIN(interval_ns, slack_ns);
    }
    last_save(collector->last, now_ns);
    collector->polled_ns = now_ns;
    collector->interval_ns = MAX(interval_ns, MIN_INTERVAL_NS);
    return MAX(now_ns + collector->interval_ns - clock_now_ns(), 0);
}

/* Finishes the sources that are in `live`, dead or not. The regions of survivors are removed too,
 * so that no later scan finds them. */
static void collector_release_live(struct collector *collector)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, collector->live);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct source *source = value;
        g_hash_table_iter_remove(&iterator);
        if (source->is_command || !region_file_is_alive(&source->file)) {
            source_retire(collector, source);
        } else {
            source_note_children(collector, source);
            run_directory_release(collector->directory, source->path);
            source_finish(collector, source, false);
        }
    }
}

/* Goes round again for regions that had to wait their turn, and for a child that is between exec
 * and its new region, which would otherwise be reported as a program that cannot be recorded. */
static void collector_sweep(struct collector *collector)
{
    int64_t deadline_ns = clock_now_ns() + EXEC_GRACE_NS;
    for (bool is_done = false; !is_done;) {
        collector_release_live(collector);
        dead_regions_close(collector, INT64_MAX);
        bool is_awaiting = tracker_awaits_image(collector->tracker);
        bool found = collector_scan(collector);
        bool is_full = collector_is_full(collector);
        is_done = !is_full && (!(found || is_awaiting) || clock_now_ns() > deadline_ns);
        if (is_awaiting && !found)
            g_usleep(SCAN_INTERVAL_NS / 1000);
    }
    collector_release_live(collector);
}

static void last_finish(struct collector *collector, struct process_death command_death)
{
    struct source *last = collector->last;
    if (last->is_command && last->file.header->ending != ENDING_EXEC)
        last->death = command_death;
    tracker_add_notices(collector->tracker, collector->was_interrupted, last->consumer);
    if (collector->refusal) {
        g_prefix_error(&collector->refusal, "A process was not recorded: ");
        consumer_add_notice(last->consumer, collector->refusal->message);
    }
    source_finish(collector, last, true);
}

bool collector_finish(struct collector *collector, int wait_status, int64_t ended_ns,
                      bool expects_region, GError **error)
{
    struct process_death death = {
        .monotonic_ns = (uint64_t)ended_ns,
        .has_wait_status = true,
        .wait_status = wait_status,
    };
    collector_sweep(collector);
    bool has_recorded = collector->last || collector->has_outside_chunks;
    g_autofree char *folder = text_safe(collector->directory->path);
    if (collector->last)
        last_finish(collector, death);
    else if (!has_recorded && collector->refusal)
        fail(error, "nothing was recorded: %s", collector->refusal->message);
    else if (!has_recorded)
        fail(error,
             "nothing was recorded: the program ended before Tacho was loaded, or could make no "
             "region in %s; check its own messages, the free space there, and ulimit -f",
             collector->directory->path);
    else if (expects_region)
        fprintf(stderr,
                "tacho: recorded only from outside, without zones or markers: the program ended "
                "before Tacho was loaded, or could make no region in %s; check the free space "
                "there, and ulimit -f.\n",
                folder);
    g_clear_error(&collector->refusal);
    dead_regions_close(collector, INT64_MAX);
    g_hash_table_unref(collector->waiting);
    g_hash_table_unref(collector->live);
    tracker_free(collector->tracker);
    g_free(collector);
    return has_recorded;
}
