#include "tool/analysis/wall.h"

#include "tool/analysis/order.h"

static guint wait_hash(const void *key)
{
    return ((const struct wait_total *)key)->stack->index;
}

static gboolean wait_equal(const void *left, const void *right)
{
    const struct wait_total *a = left;
    const struct wait_total *b = right;
    return a->stack == b->stack && a->state == b->state && g_strcmp0(a->call, b->call) == 0;
}

struct wall *wall_new(const struct recording *recording)
{
    struct wall *wall = g_new(struct wall, 1);
    wall->threads = g_array_new(false, true, sizeof(struct thread_wall));
    g_array_set_size(wall->threads, recording->threads->len);
    wall->waits = g_ptr_array_new_with_free_func(g_free);
    wall->index = g_hash_table_new(wait_hash, wait_equal);
    return wall;
}

void wall_free(struct wall *wall)
{
    g_array_unref(wall->threads);
    g_ptr_array_unref(wall->waits);
    g_hash_table_unref(wall->index);
    g_free(wall);
}

static enum wait_kind add_wait(struct wall *wall, const struct sample_event *sample)
{
    struct wait_total key = {.stack = sample->stack, .call = sample->call, .state = sample->state};
    struct wait_total *wait = g_hash_table_lookup(wall->index, &key);
    if (!wait) {
        key.kind = wait_kind_of(sample);
        wait = g_memdup2(&key, sizeof key);
        g_hash_table_add(wall->index, wait);
        g_ptr_array_add(wall->waits, wait);
    }
    wait->samples++;
    wait->open_samples += sample->is_open;
    wait->total_ns += sample->weight_ns;
    wait->max_ns = MAX(wait->max_ns, sample->weight_ns);
    return wait->kind;
}

void wall_add(struct wall *wall, const struct sample_event *sample)
{
    struct thread_wall *row =
        &g_array_index(wall->threads, struct thread_wall, sample->thread->index);
    row->thread = sample->thread;
    row->total_ns += sample->weight_ns;
    if (sample->state == SAMPLE_CPU) {
        row->running_ns += sample->weight_ns;
        return;
    }
    enum wait_kind kind = add_wait(wall, sample);
    *(sample->state == SAMPLE_WAIT ? &row->waiting_ns[kind] : &row->runnable_ns) +=
        sample->weight_ns;
}

/* Threads with nothing to do wait for events, or on a condition. */
static uint64_t occupied_ns(const struct thread_wall *row)
{
    return row->total_ns - row->waiting_ns[WAIT_EVENT] - row->waiting_ns[WAIT_OTHER];
}

static int compare_threads(const void *left, const void *right)
{
    const struct thread_wall *a = left;
    const struct thread_wall *b = right;
    return order_descending(occupied_ns(a), occupied_ns(b))
               ?: order_ascending(a->thread->index, b->thread->index);
}

static int compare_waits(const void *left, const void *right)
{
    const struct wait_total *a = *(struct wait_total *const *)left;
    const struct wait_total *b = *(struct wait_total *const *)right;
    return order_descending(a->total_ns, b->total_ns);
}

void wall_rank(struct wall *wall)
{
    struct thread_wall *rows = (struct thread_wall *)wall->threads->data;
    guint kept = 0;
    for (guint i = 0; i < wall->threads->len; i++) {
        if (rows[i].thread)
            rows[kept++] = rows[i];
    }
    g_array_set_size(wall->threads, kept);
    g_array_sort(wall->threads, compare_threads);
    g_ptr_array_sort(wall->waits, compare_waits);
}
