#include "store/roster.h"

#include <inttypes.h>
#include <signal.h>

enum {
    NAMED_IN_NOTICE = 3
};

enum image_state {
    IMAGE_RUNNING,
    IMAGE_REPLACED,
    IMAGE_ENDED
};

/* The newest image of one process. */
struct image {
    uint64_t pid_namespace;
    uint32_t pid;
    enum image_state state;
    uint64_t started_ns;
    char name[32];
};

struct roster {
    GHashTable *images; /* a set, by namespace and pid */
};

static guint image_hash(const void *image)
{
    return ((const struct image *)image)->pid;
}

static gboolean image_equal(const void *left, const void *right)
{
    const struct image *a = left;
    const struct image *b = right;
    return a->pid == b->pid && a->pid_namespace == b->pid_namespace;
}

struct roster *roster_new(void)
{
    struct roster *roster = g_new(struct roster, 1);
    roster->images = g_hash_table_new_full(image_hash, image_equal, g_free, NULL);
    return roster;
}

void roster_free(struct roster *roster)
{
    g_hash_table_unref(roster->images);
    g_free(roster);
}

void roster_add(struct roster *roster, const struct region_header *region, bool is_dead)
{
    const struct process_identity *identity = &region->identity;
    struct image image = {
        .pid_namespace = identity->pid_namespace,
        .pid = identity->pid,
        .started_ns = identity->started.monotonic_ns,
    };
    const struct image *known = g_hash_table_lookup(roster->images, &image);
    if (known && known->started_ns > image.started_ns)
        return;
    if (is_dead)
        image.state = region->ending == ENDING_EXEC ? IMAGE_REPLACED : IMAGE_ENDED;
    g_autofree char *executable = g_strndup(identity->executable, sizeof identity->executable);
    g_autofree char *name = g_path_get_basename(executable);
    g_strlcpy(image.name, name, sizeof image.name);
    g_hash_table_add(roster->images, g_memdup2(&image, sizeof image));
}

static gboolean image_is_awaited(void *key, G_GNUC_UNUSED void *value, G_GNUC_UNUSED void *unused)
{
    const struct image *image = key;
    return image->state == IMAGE_REPLACED && (pid_t)image->pid > 0 &&
           kill((pid_t)image->pid, 0) == 0;
}

bool roster_awaits_image(const struct roster *roster)
{
    return g_hash_table_find(roster->images, image_is_awaited, NULL) != NULL;
}

/* Adds "sh (pid 12), make (pid 13)" and then `predicate`, if any process is in that state. */
static void notice_add(const struct roster *roster, enum image_state state, const char *predicate,
                       struct follower *follower)
{
    g_autoptr(GString) sentence = g_string_new(NULL);
    size_t count = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, roster->images);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
        const struct image *image = key;
        if (image->state == state && count++ < NAMED_IN_NOTICE)
            g_string_append_printf(sentence, "%s%s (pid %" PRIu32 ")", count > 1 ? ", " : "",
                                   image->name, image->pid);
    }
    if (count == 0)
        return;
    if (count > NAMED_IN_NOTICE)
        g_string_append_printf(sentence, " and %zu more", count - NAMED_IN_NOTICE);
    follower_add_notice(follower, g_string_append(sentence, predicate)->str);
}

void roster_add_notices(const struct roster *roster, struct follower *follower)
{
    notice_add(roster, IMAGE_RUNNING,
               " outlived the command, and the rest was not recorded; have the command wait for "
               "its children, or keep a server in the foreground.",
               follower);
    notice_add(roster, IMAGE_REPLACED,
               " started a program that was not recorded: it is static or setuid, its environment "
               "was cleared, or it could not write a region (another user, a full disk, ulimit "
               "-f). Give that program to tacho run directly.",
               follower);
}
