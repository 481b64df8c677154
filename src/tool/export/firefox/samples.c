/* Sorts each thread's samples by time and writes them as its table of samples. */
#include "tool/export/firefox/samples.h"

#include "tool/export/convert.h"

/* Puts each thread's samples in order of time. The reader gives those on and off the CPU apart. */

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

int sample_compare_times(const void *left, const void *right)
{
    int64_t a = ((const struct sample_event *)left)->time_ns;
    int64_t b = ((const struct sample_event *)right)->time_ns;
    return (a > b) - (a < b);
}

/* CPU samples too can be out of order, where a process was sampled both inside and from outside. */
static void replay_thread(struct sample_order *order, uint32_t thread,
                          const struct visitor *visitor)
{
    spool_sort(order->on_cpu, thread, sample_compare_times);
    spool_sort(order->off_cpu, thread, sample_compare_times);
    spool_rewind(order->on_cpu, thread);
    spool_rewind(order->off_cpu, thread);
    const struct sample_event *running = spool_next(order->on_cpu);
    for (const struct sample_event *wait; (wait = spool_next(order->off_cpu));) {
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

/* The table of samples.
 *
 * The viewer reads a table of samples in three ways, and each needs something of its own.
 *
 * - The call tree and flame graph add up `weight`, which is therefore the sample's time in ms.
 * - The stack chart draws a sample until the next one. So when a thread goes idle, a row with no
 *   stack and no weight ends the last sample.
 * - The CPU graph divides a row's `threadCPUDelta` by the time since the row before, and drops
 *   whatever exceeds 100%. So a sample's CPU time is paid out over the following rows, as fast as
 *   the clock allows: a 4 ms sample may be followed by another within 1 ms. */

struct sample_row {
    int64_t time_ns;
    int64_t weight_ns;
    int64_t cpu_ns;
    int32_t stack;
};

struct track {
    bool is_drawing; /* the last row has a stack */
    int64_t last_row_ns;
    int64_t last_weight_ns;
    int64_t unpaid_cpu_ns;
};

static const struct column sample_columns[] = {
    COLUMN("stack", CELL_NULLABLE, sample_row, stack),
    COLUMN("time", CELL_MS, sample_row, time_ns),
    COLUMN("weight", CELL_MS, sample_row, weight_ns),
    COLUMN("threadCPUDelta", CELL_LONG, sample_row, cpu_ns),
    {0},
};

struct samples samples_new(const struct recording *recording, size_t memory_bytes)
{
    uint32_t thread_count = recording->threads->len;
    return (struct samples){
        .rows = spool_new(thread_count, sizeof(struct sample_row), memory_bytes),
        .tracks = g_new0(struct track, thread_count),
        .thread_count = thread_count,
        .period_ns = sampling_period_ns(recording),
    };
}

void samples_clear(struct samples *samples)
{
    spool_free(samples->rows);
    g_free(samples->tracks);
}

static void add_row(struct samples *samples, uint32_t thread, struct sample_row row)
{
    struct track *track = &samples->tracks[thread];
    row.cpu_ns = CLAMP(row.time_ns - track->last_row_ns, 0, track->unpaid_cpu_ns);
    spool_append(samples->rows, thread, &row);

    track->is_drawing = row.stack != NO_INDEX;
    track->last_row_ns = row.time_ns;
    track->last_weight_ns = row.weight_ns;
    track->unpaid_cpu_ns -= row.cpu_ns;
}

/* Ends the thread's last sample, unless the next one follows closely enough to do so. */
static void end_activity_before(struct samples *samples, uint32_t thread, int64_t next_ns)
{
    const struct track *track = &samples->tracks[thread];
    int64_t end_ns = track->last_row_ns + MAX(track->last_weight_ns, track->unpaid_cpu_ns);
    if (track->is_drawing && end_ns + samples->period_ns < next_ns)
        add_row(samples, thread, (struct sample_row){.time_ns = end_ns, .stack = NO_INDEX});
}

void samples_add(struct samples *samples, const struct sample_event *sample)
{
    uint32_t thread = sample->thread->index;
    struct sample_row row = {
        .time_ns = sample->time_ns,
        .weight_ns = sample->weight_ns,
        .stack = sample->stack->index,
    };
    end_activity_before(samples, thread, row.time_ns);
    add_row(samples, thread, row);
    if (sample->state == SAMPLE_CPU)
        samples->tracks[thread].unpaid_cpu_ns += row.weight_ns;
}

void samples_finish(struct samples *samples)
{
    for (uint32_t thread = 0; thread < samples->thread_count; thread++)
        end_activity_before(samples, thread, INT64_MAX);
}

void samples_put(struct json *json, const struct samples *samples, const struct thread *thread)
{
    json_put_object(json, "samples");
    json_put_string(json, "weightType", "tracing-ms");
    table_put_spooled(json, sample_columns, samples->rows, thread->index);
    json_end_object(json);
}
