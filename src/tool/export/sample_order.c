#include "tool/export/sample_order.h"

struct sample_order sample_order_new(const struct recording *recording, size_t memory_bytes)
{
    uint32_t count = recording->threads->len;
    return (struct sample_order){
        .on_cpu = spool_new(count, sizeof(struct sample_event), memory_bytes / 2),
        .off_cpu = spool_new(count, sizeof(struct sample_event), memory_bytes / 2),
        .thread_count = count,
    };
}

void sample_order_clear(struct sample_order *order)
{
    spool_free(order->on_cpu);
    spool_free(order->off_cpu);
}

void sample_order_add(struct sample_order *order, const struct sample_event *sample)
{
    spool_append(sample->state == SAMPLE_CPU ? order->on_cpu : order->off_cpu,
                 sample->thread->index, sample);
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = ((const struct sample_event *)left)->time_ns;
    int64_t b = ((const struct sample_event *)right)->time_ns;
    return (a > b) - (a < b);
}

static void replay_thread(struct sample_order *order, uint32_t thread,
                          const struct visitor *visitor)
{
    g_autoptr(GArray) waits = g_array_new(false, false, sizeof(struct sample_event));
    spool_rewind(order->off_cpu, thread);
    for (const void *row; (row = spool_next(order->off_cpu));)
        g_array_append_vals(waits, row, 1);
    g_array_sort(waits, compare_times);

    spool_rewind(order->on_cpu, thread);
    const struct sample_event *running = spool_next(order->on_cpu);
    for (guint i = 0; i < waits->len; i++) {
        const struct sample_event *wait = &g_array_index(waits, struct sample_event, i);
        for (; running && running->time_ns <= wait->time_ns; running = spool_next(order->on_cpu))
            visitor->sample(visitor->state, running);
        visitor->sample(visitor->state, wait);
    }
    for (; running; running = spool_next(order->on_cpu))
        visitor->sample(visitor->state, running);
}

bool sample_order_replay(struct sample_order *order, const struct visitor *visitor, GError **error)
{
    for (uint32_t thread = 0; thread < order->thread_count; thread++)
        replay_thread(order, thread, visitor);
    return spool_check(order->on_cpu, error) && spool_check(order->off_cpu, error);
}
