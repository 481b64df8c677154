/* A run's marker covers its samples and no others. */
#include "tool/export/firefox/contexts.h"

/* The viewer leaves out a sample that is at a marker's very end. */
enum {
    MARGIN_NS = 1000
};

struct context_run {
    const struct thread *thread;
    uint64_t context;
    int64_t first_ns;
    int64_t last_ns;
};

struct contexts contexts_new(const struct recording *recording)
{
    guint count = recording->threads->len;
    return (struct contexts){g_new0(struct context_run, count), count};
}

void contexts_clear(struct contexts *contexts)
{
    g_free(contexts->runs);
}

static void run_end(const struct context_run *run, struct markers *markers, int64_t next_ns)
{
    if (run->context)
        markers_add_context(markers, run->thread, run->first_ns,
                            MIN(run->last_ns + MARGIN_NS, next_ns), run->context);
}

void contexts_add(struct contexts *contexts, struct markers *markers,
                  const struct sample_event *sample)
{
    struct context_run *run = &contexts->runs[sample->thread->index];
    if (sample->context != run->context) {
        run_end(run, markers, sample->time_ns);
        *run = (struct context_run){sample->thread, sample->context, .first_ns = sample->time_ns};
    }
    run->last_ns = sample->time_ns;
}

void contexts_finish(struct contexts *contexts, struct markers *markers)
{
    for (uint32_t i = 0; i < contexts->thread_count; i++)
        run_end(&contexts->runs[i], markers, INT64_MAX);
}
