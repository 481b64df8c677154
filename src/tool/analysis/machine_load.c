#include "tool/analysis/machine_load.h"

#include "common/format/scheduling.h"

enum {
    SLICES = 1024
};

static const double MIN_SLICE_NS = 100e6; /* long beside a sample of runnable time */

/* A part of the span, with the time of all threads in it. */
struct load_slice {
    double running_ns;
    double runnable_ns;
};

struct machine_load *machine_load_new(const struct recording *recording, int64_t from_ns,
                                      int64_t to_ns)
{
    double span_ns = (double)(to_ns - from_ns);
    struct machine_load load = {
        .thread_runnable_ns = g_new0(double, recording->threads->len),
        .process_stolen_ns = g_new0(double, recording->processes->len),
        .slices = g_new0(struct load_slice, SLICES),
        .from_ns = from_ns,
        .span_ns = span_ns,
        .slice_ns = MAX(span_ns / SLICES, MIN_SLICE_NS),
    };
    return g_memdup2(&load, sizeof load);
}

void machine_load_free(struct machine_load *load)
{
    g_free(load->thread_runnable_ns);
    g_free(load->process_stolen_ns);
    g_free(load->slices);
    g_free(load);
}

static struct load_slice *slice_at(const struct machine_load *load, int64_t time_ns)
{
    double index = ((double)time_ns - (double)load->from_ns) / load->slice_ns;
    return &load->slices[(size_t)CLAMP(index, 0, SLICES - 1)];
}

void machine_load_add_sample(struct machine_load *load, const struct sample_event *sample)
{
    double weight_ns = (double)sample->weight_ns;
    if (sample->state == SAMPLE_CPU) {
        slice_at(load, sample->time_ns)->running_ns += weight_ns;
    } else if (sample->state != SAMPLE_WAIT) {
        load->thread_runnable_ns[sample->thread->index] += weight_ns;
        load->runnable_ns += weight_ns;
        slice_at(load, sample->time_ns)->runnable_ns += weight_ns;
    }
}

void machine_load_add_marker(struct machine_load *load, const struct marker_event *marker)
{
    const struct payload *payload = &marker->payload;
    if (!marker->site->is_scheduling || !g_str_equal(marker->name, STEAL_NAME) || !payload->type ||
        payload->type->field_count < RISE_FIELDS ||
        payload->values[RISE_NS].kind != TACHO_VALUE_DURATION)
        return;
    double *stolen_ns = &load->process_stolen_ns[marker->thread->process->index];
    *stolen_ns += (double)payload->values[RISE_NS].integer;
    load->stolen_ns = MAX(load->stolen_ns, *stolen_ns);
}

/* Threads that outnumber the CPUs wait for each other, also on an idle machine. Other programs can
 * have taken only the CPU time that this one left. */
static double denied_time(const struct machine_load *load, uint32_t cpu_count)
{
    double denied_ns = 0;
    for (int i = 0; i < SLICES; i++) {
        /* A sample can stand for time on both sides of a slice's edge. */
        double runnable_ns = 0;
        for (int near = MAX(i - 1, 0); near <= MIN(i + 1, SLICES - 1); near++)
            runnable_ns += load->slices[near].runnable_ns;
        double length_ns = CLAMP(load->span_ns - i * load->slice_ns, 0, load->slice_ns);
        denied_ns += CLAMP(cpu_count * length_ns - load->slices[i].running_ns, 0, runnable_ns);
    }
    return MIN(denied_ns, load->runnable_ns);
}

void machine_load_finish(struct machine_load *load, const GPtrArray *processes)
{
    uint32_t cpu_count = 0;
    for (guint i = 0; i < processes->len; i++)
        cpu_count = MAX(cpu_count, ((const struct process *)processes->pdata[i])->cpu_count);
    load->denied_ns = cpu_count > 0 ? denied_time(load, cpu_count) : load->runnable_ns;
}
