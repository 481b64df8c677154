/* First the process tracker, which knows the processes that a run could not follow to their end and
 * writes the notices that say so; then the loop that finds and drains regions.
 */
#include "tool/capture/collector.h"

#include "common/format/entries.h"
#include "common/region/consumer.h"
#include "common/region/liveness.h"
#include "tool/capture/region_file.h"
#include "tool/recording/chunks/sections.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    NAMED_IN_NOTICE = 3
};

enum image_state {
    IMAGE_EXPECTED, /* it has its parent's name */
    IMAGE_RUNNING,
    IMAGE_REPLACED,
    IMAGE_ENDED
};

/* The newest image of one process. */
struct process_image {
    uint64_t pid_namespace;
    uint32_t pid;
    enum image_state state;
    uint64_t started_ns;
    char name[32];
};

struct process_tracker {
    GHashTable *images;     /* a set, by namespace and pid */
    GHashTable *outside_ns; /* by pid: when an image without a region was last seen from outside */
};

static guint image_hash(const void *image)
{
    return ((const struct process_image *)image)->pid;
}

/* A process without /proc does not know its namespace. */
static gboolean image_equal(const void *left, const void *right)
{
    const struct process_image *a = left;
    const struct process_image *b = right;
    return a->pid == b->pid &&
           (a->pid_namespace == b->pid_namespace || !a->pid_namespace || !b->pid_namespace);
}

static struct process_tracker *tracker_new(void)
{
    struct process_tracker *tracker = g_new(struct process_tracker, 1);
    tracker->images = g_hash_table_new_full(image_hash, image_equal, g_free, NULL);
    tracker->outside_ns = g_hash_table_new(NULL, NULL);
    return tracker;
}

static void tracker_free(struct process_tracker *tracker)
{
    g_hash_table_unref(tracker->images);
    g_hash_table_unref(tracker->outside_ns);
    g_free(tracker);
}

static void image_add(struct process_tracker *tracker, struct process_image image,
                      const struct process_identity *identity)
{
    g_autofree char *executable = g_strndup(identity->executable, sizeof identity->executable);
    g_autofree char *name = g_path_get_basename(executable);
    g_strlcpy(image.name, name, sizeof image.name);
    g_hash_table_add(tracker->images, g_memdup2(&image, sizeof image));
}

/* Takes note of a process image, when it is found and again when it is dead. Images may come in any
 * order. */
static void tracker_add(struct process_tracker *tracker, const struct region_header *region,
                        bool is_dead)
{
    const struct process_identity *identity = &region->identity;
    struct process_image image = {
        .pid_namespace = identity->pid_namespace,
        .pid = identity->pid,
        .state = IMAGE_RUNNING,
        .started_ns = identity->started.monotonic_ns,
    };
    const struct process_image *known = g_hash_table_lookup(tracker->images, &image);
    if (known && known->started_ns > image.started_ns)
        return;
    if (is_dead)
        image.state = region->ending == ENDING_EXEC ? IMAGE_REPLACED : IMAGE_ENDED;
    image_add(tracker, image, identity);
}

/* Takes note of the children that the region says should have regions of their own. */
static void tracker_expect_children(struct process_tracker *tracker,
                                    const struct region_header *region)
{
    for (int i = 0; i < EXPECTED_CHILD_COUNT; i++) {
        int64_t pid = atomic_load(&region->expected_children[i]);
        struct process_image image = {.pid_namespace = region->identity.pid_namespace,
                                      .pid = (uint32_t)labs(pid),
                                      .state = IMAGE_EXPECTED};
        const struct process_image *known =
            pid != 0 ? g_hash_table_lookup(tracker->images, &image) : NULL;
        if (pid > 0 && !known)
            image_add(tracker, image, &region->identity);
        else if (pid < 0 && known && known->state == IMAGE_EXPECTED)
            g_hash_table_remove(tracker->images, &image);
    }
}

/* Whether the program that an image lacks a region for was recorded from outside instead. */
static bool image_is_covered(const struct process_tracker *tracker,
                             const struct process_image *image)
{
    void *seen_ns = g_hash_table_lookup(tracker->outside_ns, GUINT_TO_POINTER(image->pid));
    return image->state != IMAGE_RUNNING && GPOINTER_TO_SIZE(seen_ns) > image->started_ns;
}

static gboolean image_is_awaited(void *key, G_GNUC_UNUSED void *value, void *tracker)
{
    const struct process_image *image = key;
    return (image->state == IMAGE_REPLACED || image->state == IMAGE_EXPECTED) &&
           !image_is_covered(tracker, image) && (pid_t)image->pid > 0 &&
           kill((pid_t)image->pid, 0) == 0;
}

/* Whether a live process is expected or has called exec, and has no region so far. */
static bool tracker_awaits_image(const struct process_tracker *tracker)
{
    return g_hash_table_find(tracker->images, image_is_awaited, (void *)tracker) != NULL;
}

/* Adds "sh (pid 12), make (pid 13)" and then `predicate`, if any process is in that state and
 * is, or is not, covered from outside. */
static void notice_add(const struct process_tracker *tracker, enum image_state state,
                       bool is_covered, const char *predicate, struct consumer *consumer)
{
    g_autoptr(GString) sentence = g_string_new(NULL);
    size_t count = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tracker->images);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
        const struct process_image *image = key;
        if (image->state == state && image_is_covered(tracker, image) == is_covered &&
            count++ < NAMED_IN_NOTICE)
            g_string_append_printf(sentence, "%s%s%s (pid %" PRIu32 ")", count > 1 ? ", " : "",
                                   state == IMAGE_EXPECTED ? "a child of " : "", image->name,
                                   image->pid);
    }
    if (count == 0)
        return;
    if (count > NAMED_IN_NOTICE)
        g_string_append_printf(sentence, " and %zu more", count - NAMED_IN_NOTICE);
    consumer_add_notice(consumer, g_string_append(sentence, predicate)->str);
}

#define ONLY_FROM_OUTSIDE                                                                         \
    "recorded only from outside, without zones or markers: it did not load Tacho (static, musl, " \
    "a cleared environment) or could make no region (a sandbox, ulimit -f)."

static void tracker_add_notices(const struct process_tracker *tracker, bool was_interrupted,
                                struct consumer *consumer)
{
    notice_add(
        tracker, IMAGE_RUNNING, false,
        was_interrupted
            ? " went on running after the recording was interrupted."
            : " outlived the command and its recording; --until=all waits for every process.",
        consumer);
    notice_add(tracker, IMAGE_EXPECTED, false,
               " ran but was not recorded: its program is static or setuid, its environment was "
               "cleared, or its region could not be made or was removed at once.",
               consumer);
    notice_add(tracker, IMAGE_REPLACED, false,
               " started a program that was not recorded: it is static or setuid, its environment "
               "was cleared, or it could not load Tacho or make a region (another user, a sandbox, "
               "ulimit -f). Give that program to tacho run directly.",
               consumer);
    notice_add(tracker, IMAGE_EXPECTED, true, " was " ONLY_FROM_OUTSIDE, consumer);
    notice_add(tracker, IMAGE_REPLACED, true, " started a program that was " ONLY_FROM_OUTSIDE,
               consumer);
}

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
        g_hash_table_insert(collector->tracker->outside_ns, GSIZE_TO_POINTER(process.pid),
                            GSIZE_TO_POINTER(process.seen_monotonic_ns));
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
                collector->directory->path);
    g_clear_error(&collector->refusal);
    dead_regions_close(collector, INT64_MAX);
    g_hash_table_unref(collector->waiting);
    g_hash_table_unref(collector->live);
    tracker_free(collector->tracker);
    g_free(collector);
    return has_recorded;
}
