#include "tool/analysis/stack_views.h"

#include "tool/analysis/heap_caveats.h"
#include "tool/analysis/timed_calls.h"
#include "tool/analysis/wall.h"

struct source {
    struct recording *recording;
    const struct filter *filter;
    const struct charge_sink *sink;
    enum charge_unit unit;
};

static void give(const struct source *source, const struct charge *charge)
{
    source->sink->add(source->sink->state, charge);
}

static void charge_sample(void *state, const struct sample_event *sample)
{
    struct charge charge = {
        .process = sample->thread->process,
        .thread = sample->thread,
        .stack = sample->stack,
        .whole_stack = sample->whole_stack,
        .context = sample->context,
        .state = sample_state_label(sample),
        .count = 1 + sample->others,
        .amount = sample->weight_ns,
    };
    give(state, &charge);
}

static void charge_cpu_sample(void *state, const struct sample_event *sample)
{
    if (sample->state == SAMPLE_CPU)
        charge_sample(state, sample);
}

static void charge_lock_wait(void *state, const struct marker_event *marker)
{
    const struct source *source = state;
    enum call_kind kind;
    if (!call_kind_of(marker, &kind) || kind > CALL_RWLOCK || marker->shown.is_out_of_focus)
        return;
    struct charge charge = {
        .process = marker->thread->process,
        .thread = marker->thread,
        .stack = marker->stack ?: recording_label_state(source->recording, NULL, "[unknown]"),
        .context = marker->context,
        .count = 1,
        .amount = MIN(marker->start_ns + marker->duration_ns, source->filter->to_ns) -
                  MAX(marker->start_ns, source->filter->from_ns),
    };
    give(state, &charge);
}

static void charge_heap_use(void *state, const struct heap_use *use)
{
    const struct source *source = state;
    enum heap_order order = source->unit == CHARGE_LIVE_BYTES   ? HEAP_BY_LIVE
                            : source->unit == CHARGE_PEAK_BYTES ? HEAP_BY_PEAK
                                                                : HEAP_BY_ALLOCATED;
    const struct heap_amount *amount = heap_use_amount(use, order);
    if (amount->bytes == 0 || (order == HEAP_BY_PEAK && !use->group->is_main))
        return;
    struct charge charge = {
        .process = use->process,
        .stack = use->stack ?: recording_label_state(source->recording, NULL, "[unknown]"),
        .allocator = g_intern_string(use->allocator),
        .count = heap_amount_blocks(amount),
        .amount = amount->bytes,
    };
    give(source, &charge);
}

static void add_notice(void *recording, const char *kind, const char *text)
{
    (void)kind;
    recording_add_notice(recording, text);
}

static bool charge_heap(struct source *source, const struct scope *scope, GError **error)
{
    struct heap_spill spill = {source, charge_heap_use};
    enum heap_depth depth = source->unit == CHARGE_PEAK_BYTES ? HEAP_WITH_PEAKS : HEAP_SUMS;
    struct heap *heap = heap_gather(source->recording, scope, depth,
                                    source->sink->takes_passing_stacks ? &spill : NULL, error);
    if (!heap)
        return false;
    for (guint i = 0; i < heap->uses->len; i++)
        charge_heap_use(source, &g_array_index(heap->uses, struct heap_use, i));
    if (heap->uses_markers && depth == HEAP_WITH_PEAKS)
        recording_add_notice(source->recording,
                             "The peak is counted from the heap's markers, so it leaves out blocks "
                             "from before the window or the history that was kept.");
    heap_caveats_find(heap, add_notice, source->recording);
    heap_free(heap);
    return true;
}

const struct stack_view stack_views[] = {
    {"cpu",
     "time on the CPU",
     "samples",
     "cpu",
     CHARGE_SAMPLED_NS,
     "the threads hardly ran, or rate= was 0",
     {.sample = charge_cpu_sample}},
    {"wall",
     "time on and off the CPU",
     "samples",
     "wall",
     CHARGE_SAMPLED_NS,
     "nothing was sampled; see rate= and wall=",
     {.sample = charge_sample}},
    {"lock",
     "time spent waiting for mutexes and read-write locks",
     "contentions",
     "delay",
     CHARGE_MEASURED_NS,
     "no wait for a lock reached its threshold, or locks were not recorded",
     {.marker = charge_lock_wait}},
    {"heap",
     "bytes that were still live at the end",
     "inuse_objects",
     "inuse_space",
     CHARGE_LIVE_BYTES,
     "allocations are sampled under the setting heap=on",
     {0}},
    {"alloc",
     "bytes that were allocated, freed or not",
     "alloc_objects",
     "alloc_space",
     CHARGE_ALLOCATED_BYTES,
     "allocations are sampled under the setting heap=on",
     {0}},
    {"peak",
     "bytes that were live at each process's peak",
     "peak_objects",
     "peak_space",
     CHARGE_PEAK_BYTES,
     "allocations are sampled under the setting heap=on",
     {0}},
    {0},
};

bool stack_view_read(const struct stack_view *view, struct recording *recording,
                     const struct scope *scope, const struct charge_sink *sink, GError **error)
{
    struct source source = {recording, &scope->filter, sink, view->unit};
    struct visitor visitor = view->visitor;
    visitor.state = &source;
    visitor.takes_passing_stacks = sink->takes_passing_stacks;
    if (stack_view_is_of_heap(view))
        return charge_heap(&source, scope, error);
    return recording_read(recording, &scope->filter, &visitor, error);
}

void stack_view_note_empty(const struct stack_view *view, struct recording *recording)
{
    g_autofree char *notice =
        g_strdup_printf("The %s view is empty: %s.", view->name, view->advice);
    recording_add_notice(recording, notice);
}

const struct stack_view *stack_view_named(const char *name)
{
    g_autofree char *word = g_strstrip(g_strdup(name));
    for (const struct stack_view *view = stack_views; view->name; view++) {
        if (g_ascii_strcasecmp(word, view->name) == 0)
            return view;
    }
    return NULL;
}
