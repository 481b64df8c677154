#include "tool/analysis/links/file_locks.h"

#include "tool/analysis/links/records.h"

#include <string.h>

enum {
    HOLDS_MAX = 256, /* that one wait looks at */
    PATH_BYTES_MAX = 8 << 20,
};

/* A wait for a lock, or a hold of one. */
struct use {
    const char *path; /* equal ones are the same pointer */
    int64_t start_ns;
    int64_t end_ns;
    int64_t offset; /* negative for flock, whose locks are apart from the others */
    int64_t length; /* 0 reaches to the end */
    const struct thread *thread;
    const struct stack *stack;
};

struct file_locks {
    struct link_search *search;
    GArray *holds;
    GArray *waits;
    GHashTable *paths; /* a set, of the search's texts */
    size_t path_bytes;
};

static void *begin(struct link_search *search)
{
    struct file_locks locks = {.search = search,
                               .holds = g_array_new(false, false, sizeof(struct use)),
                               .waits = g_array_new(false, false, sizeof(struct use)),
                               .paths = g_hash_table_new(g_str_hash, g_str_equal)};
    return g_memdup2(&locks, sizeof locks);
}

static void add_use(struct file_locks *locks, GArray *uses, struct use use)
{
    if (!use.path || use.offset == INT64_MIN || use.length < 0 || use.start_ns >= use.end_ns ||
        !link_search_wants(locks->search, use.start_ns, use.end_ns))
        return;
    char *path = g_hash_table_lookup(locks->paths, use.path);
    if (!path && locks->path_bytes < PATH_BYTES_MAX) {
        path = g_string_chunk_insert(locks->search->texts, use.path);
        g_hash_table_add(locks->paths, path);
        locks->path_bytes += strlen(path) + 1;
    }
    use.path = path;
    if (path)
        record_keep(locks->search, uses, &use);
    else
        locks->search->is_cut_short = true;
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct file_locks *locks = state;
    enum wake_kind kind;
    enum call_kind call;
    if (wake_kind_of(marker, &kind) && kind == WAKE_FILE_LOCK) {
        add_use(locks, locks->holds,
                (struct use){field_text(marker, WAKE_FIELD_PATH),
                             field_number(marker, WAKE_FIELD_HELD_SINCE, INT64_MAX),
                             marker->start_ns, field_number(marker, WAKE_FIELD_OFFSET, INT64_MIN),
                             field_number(marker, WAKE_FIELD_LENGTH, 0), marker->carrier,
                             marker->stack});
    } else if (wanted_call_of(locks->search, marker, &call) && call == CALL_FILE_LOCK) {
        add_use(locks, locks->waits,
                (struct use){field_text(marker, CALL_FIELD_PATH), marker->start_ns,
                             marker_end_ns(marker),
                             field_number(marker, CALL_FIELD_OFFSET, INT64_MIN),
                             field_number(marker, CALL_FIELD_LENGTH, 0), marker->carrier, NULL});
    }
}

static int compare_uses(const void *left, const void *right)
{
    const struct use *a = left;
    const struct use *b = right;
    return ORDER((uintptr_t)a->path, (uintptr_t)b->path) ?: ORDER(a->end_ns, b->end_ns);
}

static bool ranges_conflict(const struct use *a, const struct use *b)
{
    if (a->offset < 0 || b->offset < 0)
        return a->offset < 0 && b->offset < 0;
    const struct use *low = a->offset < b->offset ? a : b;
    const struct use *high = low == a ? b : a;
    return low->length == 0 || high->offset - low->offset < low->length;
}

/* From the last release back, since shared holds overlap. */
static void link_wait(struct file_locks *locks, const struct use *wait, guint *count)
{
    guint after = records_until(locks->holds, wait, compare_uses);
    int64_t until_ns = wait->end_ns;
    for (guint i = after; i-- > 0 && after - i <= HOLDS_MAX && until_ns > wait->start_ns;) {
        const struct use *hold = &g_array_index(locks->holds, struct use, i);
        if (hold->path != wait->path || hold->end_ns <= wait->start_ns)
            break;
        if (!ranges_conflict(hold, wait) || hold->thread == wait->thread)
            continue;
        link_keep(locks->search, count,
                  (struct link){.kind = LINK_FILE_LOCK,
                                .waiter = wait->thread,
                                .waker = hold->thread,
                                .start_ns = MAX(wait->start_ns, hold->start_ns),
                                .end_ns = MIN(until_ns, hold->end_ns),
                                .object = wait->path,
                                .waker_stack = hold->stack});
        until_ns = MIN(until_ns, hold->start_ns);
    }
}

static void finish(void *state)
{
    struct file_locks *locks = state;
    g_array_sort(locks->holds, compare_uses);
    guint count = 0;
    for (guint i = 0; i < locks->waits->len; i++)
        link_wait(locks, &g_array_index(locks->waits, struct use, i), &count);
    g_array_unref(locks->holds);
    g_array_unref(locks->waits);
    g_hash_table_unref(locks->paths);
    g_free(locks);
}

const struct link_source LINKS_OF_FILE_LOCKS = {begin, add_marker, NULL, finish};
