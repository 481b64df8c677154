#include "tool/capture/process_tracker.h"

#include <glib.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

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

struct process_tracker *tracker_new(void)
{
    struct process_tracker *tracker = g_new(struct process_tracker, 1);
    tracker->images = g_hash_table_new_full(image_hash, image_equal, g_free, NULL);
    tracker->outside_ns = g_hash_table_new(NULL, NULL);
    return tracker;
}

void tracker_free(struct process_tracker *tracker)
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

void tracker_add(struct process_tracker *tracker, const struct region_header *region, bool is_dead)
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

void tracker_expect_children(struct process_tracker *tracker, const struct region_header *region)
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

void tracker_note_outside(struct process_tracker *tracker, uint64_t pid, uint64_t seen_ns)
{
    void *key = GSIZE_TO_POINTER(pid);
    if (seen_ns > GPOINTER_TO_SIZE(g_hash_table_lookup(tracker->outside_ns, key)))
        g_hash_table_insert(tracker->outside_ns, key, GSIZE_TO_POINTER(seen_ns));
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

bool tracker_awaits_image(const struct process_tracker *tracker)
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

void tracker_add_notices(const struct process_tracker *tracker, bool was_interrupted,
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
