/* Bounds the threads and fibers of a recording, of which a program can make any number.
 *
 * The first THREADS_FIRST_MAX are taken as they come. What the chunks say of later ones is sorted
 * by id, so that each is known whole. Of those, main threads and the longest-lived are taken too.
 * The rest are folded into one thread and one fiber in each image. The outside half of a process
 * sees the same threads again: they are counted, and compete, apart.
 */
#include "tool/recording/read/image.h"
#include "tool/util/sorter.h"
#include "tool/util/text.h"

enum {
    THREADS_FIRST_MAX = 101000,
    THREADS_LATE_MAX = 9000,
    SORTER_BYTES = 4 << 20,
    SIDES = 2, /* inside and outside */
};

struct late_entry {
    struct process_image *image;
    uint64_t id;
    uint32_t size_bytes;
    uint8_t encoded[];
};

struct candidate {
    struct process_image *image;
    struct thread_entry facts; /* it owns the name */
};

struct late_threads {
    uint32_t taken[SIDES];
    struct sorter *entries; /* NULL while there are none */
    bool has_folded;
};

struct late_threads *late_threads_new(void)
{
    return g_new0(struct late_threads, 1);
}

void late_threads_free(struct late_threads *late)
{
    if (late->entries)
        sorter_finish(late->entries, NULL);
    g_free(late);
}

static int side_of(const struct process_image *image)
{
    return image->is_outside;
}

static int compare_entries(const void *left, const void *right)
{
    const struct late_entry *a = left;
    const struct late_entry *b = right;
    return (a->image->index > b->image->index) - (a->image->index < b->image->index)
               ?: (a->id > b->id) - (a->id < b->id);
}

static void put_off(struct late_threads *late, struct process_image *image, uint64_t id,
                    const uint8_t *encoded, size_t bytes)
{
    late->entries = late->entries ?: sorter_new(compare_entries, SORTER_BYTES);
    struct late_entry *entry = sorter_add(late->entries, sizeof *entry + bytes);
    entry->image = image;
    entry->id = id;
    entry->size_bytes = bytes;
    memcpy(entry->encoded, encoded, bytes);
}

void late_threads_add(struct late_threads *late, struct process_image *image, struct pool *pool,
                      struct cursor entries)
{
    uint32_t *taken = &late->taken[side_of(image)];
    struct thread_entry entry;
    for (const uint8_t *at = entries.at; thread_entry_get(&entries, &entry); at = entries.at) {
        if (entry.id == 0)
            continue;
        bool is_new = !image_thread(image, entry.id);
        if (is_new && *taken == THREADS_FIRST_MAX) {
            put_off(late, image, entry.id, at, entries.at - at);
        } else {
            *taken += is_new;
            image_thread_add(image, pool, &entry);
        }
    }
}

static void candidate_clear(void *candidate)
{
    g_free((void *)((struct candidate *)candidate)->facts.name.at);
}

static void candidate_learn(struct candidate *candidate, const struct late_entry *late)
{
    struct cursor encoded = cursor_make(late->encoded, late->size_bytes);
    struct thread_entry entry;
    thread_entry_get(&encoded, &entry);
    struct thread_entry *facts = &candidate->facts;
    thread_facts_merge(facts, &entry);
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        facts->loss[cause] = thread_loss_merge(cause, facts->loss[cause], entry.loss[cause]);
    if (cursor_has_more(&entry.name) && entry.name_version >= facts->name_version) {
        candidate_clear(candidate);
        facts->name_version = entry.name_version;
        facts->name = cursor_make(g_memdup2(entry.name.at, entry.name.left), entry.name.left);
    }
}

/* One that has not ended outlives all that have. */
static uint64_t life_ticks(const struct candidate *candidate)
{
    const struct thread_entry *facts = &candidate->facts;
    uint64_t start_ticks = facts->start_ticks ?: facts->end_ticks;
    return (facts->end_ticks ?: UINT64_MAX) - start_ticks;
}

static int compare_longest_first(const void *left, const void *right)
{
    return (life_ticks(left) < life_ticks(right)) - (life_ticks(left) > life_ticks(right));
}

static void fold(struct late_threads *late, const struct candidate *candidate)
{
    late->has_folded = true;
    image_thread_fold(candidate->image, &candidate->facts);
}

static void trim(struct late_threads *late, GArray *candidates)
{
    if (candidates->len <= THREADS_LATE_MAX)
        return;
    g_array_sort(candidates, compare_longest_first);
    for (guint i = THREADS_LATE_MAX; i < candidates->len; i++)
        fold(late, &g_array_index(candidates, struct candidate, i));
    g_array_set_size(candidates, THREADS_LATE_MAX);
}

static void compete(struct late_threads *late, struct pool *pool, GArray *candidates,
                    struct candidate *candidate)
{
    if (candidate->facts.tid == image_draft_copy(candidate->image).entry.pid) {
        image_thread_add(candidate->image, pool, &candidate->facts);
        candidate_clear(candidate);
    } else if (g_array_append_vals(candidates, candidate, 1)->len == 3 * THREADS_LATE_MAX / 2) {
        trim(late, candidates);
    }
}

static void note_folded(const struct late_threads *late, struct pool *pool)
{
    if (late->has_folded)
        pool_notice(pool,
                    "There are too many threads and fibers to tell all apart. Past the first %s, "
                    "all but the %s longest-lived are shown together as \"(other threads)\" and "
                    "\"(other fibers)\". `tacho cut` makes a shorter recording with fewer.",
                    text_count(THREADS_FIRST_MAX).text, text_count(THREADS_LATE_MAX).text);
}

bool late_threads_settle(struct late_threads *late, struct pool *pool, GError **error)
{
    if (!late->entries)
        return true;
    GArray *candidates[SIDES];
    for (int side = 0; side < SIDES; side++) {
        candidates[side] = g_array_new(false, false, sizeof(struct candidate));
        g_array_set_clear_func(candidates[side], candidate_clear);
    }
    for (const struct late_entry *entry = sorter_next(late->entries); entry;) {
        struct candidate candidate = {.image = entry->image, .facts.id = entry->id};
        for (; entry && entry->image == candidate.image && entry->id == candidate.facts.id;
             entry = sorter_next(late->entries))
            candidate_learn(&candidate, entry);
        compete(late, pool, candidates[side_of(candidate.image)], &candidate);
    }
    for (int side = 0; side < SIDES; side++) {
        trim(late, candidates[side]);
        for (guint i = 0; i < candidates[side]->len; i++) {
            const struct candidate *kept = &g_array_index(candidates[side], struct candidate, i);
            image_thread_add(kept->image, pool, &kept->facts);
        }
        g_array_unref(candidates[side]);
    }
    note_folded(late, pool);
    return sorter_finish(g_steal_pointer(&late->entries), error);
}
