#include "tool/report/html/timeline/items.h"

#include "common/format/scheduling.h"
#include "tool/analysis/loss_text.h"
#include "tool/analysis/timed_calls.h"
#include "tool/analysis/why/finding.h"
#include "tool/util/text.h"

struct reading {
    const struct item_source *source;
    const struct item_sink *sink;
    bool *has_gap; /* by thread */
};

static void give(const struct reading *reading, struct item *item)
{
    item->start_ns = CLAMP(item->start_ns, -TIME_LIMIT_NS, TIME_LIMIT_NS);
    item->end_ns = CLAMP(item->end_ns, item->start_ns, TIME_LIMIT_NS);
    item->weight_ns = MIN(item->weight_ns, (uint64_t)TIME_LIMIT_NS);
    if (scope_has_thread(reading->source->scope, item->thread))
        reading->sink->add(reading->sink->state, item);
}

static void add_zone(void *state, const struct zone_event *zone)
{
    give(state, &(struct item){ITEM_ZONE, zone->is_open, zone->thread, zone->start_ns,
                               zone->start_ns + zone->duration_ns, .site = zone->site,
                               .name = zone->site->name, .payload = zone->payload,
                               .context = zone->context});
}

/* A fiber that blocks takes its carrier with it. A thread that another impersonates goes on. */
static void give_wait(const struct reading *reading, struct item wait, const struct thread *carrier)
{
    if (wait.thread->is_fiber)
        give(reading, &wait);
    wait.thread = carrier ?: wait.thread;
    if (!wait.thread->is_fiber)
        give(reading, &wait);
}

static enum thread_state state_of_call(enum call_kind kind, const struct stack *stack)
{
    switch (why_kind_of_call(kind, stack)) {
    case WHY_LOCK:
        return STATE_LOCK;
    case WHY_SLEEP:
        return STATE_SLEEP;
    case WHY_IO:
        return kind == CALL_LOOP || kind == CALL_ACCEPT ? STATE_EVENT : STATE_IO;
    default:
        return STATE_OTHER;
    }
}

static void give_call(const struct reading *reading, const struct marker_event *marker,
                      enum call_kind kind, struct item item)
{
    const struct item_source *source = reading->source;
    const struct value *call = &marker->payload.values[CALL_FIELD_CALL];
    item.class = ITEM_STATE;
    item.name = call->kind == TACHO_VALUE_TEXT ? call->text : NULL;
    item.state = state_of_call(kind, marker->stack);
    item.rank = RANK_TIMED_CALL;
    give_wait(reading, item, marker->carrier);
    if (kind > CALL_RWLOCK || marker->shown.is_out_of_focus)
        return;

    const struct stack *stack = source->recording->lens ? marker->shown.stack : marker->stack;
    stack = stack ?: recording_label_state(source->recording, NULL, "[unknown]");
    struct item charge = {ITEM_CHARGE,
                          .thread = marker->thread,
                          .start_ns = MAX(item.start_ns, source->from_ns),
                          .end_ns = MIN(item.end_ns, source->to_ns),
                          .view = VIEW_LOCK,
                          .node = flames_of_stack(source->flames, stack, NULL)};
    charge.weight_ns = (uint64_t)MAX(charge.end_ns - charge.start_ns, 0);
    give(reading, &charge);
}

static void add_marker(void *state, const struct marker_event *marker)
{
    const struct reading *reading = state;
    if (reading->sink->links)
        links_add_marker(reading->sink->links, marker);
    if (marker->site->is_evidence || marker->site->is_usage)
        return;
    struct item item = {marker->duration_ns > 0 ? ITEM_INTERVAL : ITEM_INSTANT,
                        marker->phase == MARKER_UNENDED,
                        marker->thread,
                        marker->start_ns,
                        marker->start_ns + marker->duration_ns,
                        .site = marker->site,
                        .name = marker->name,
                        .payload = marker->payload,
                        .context = marker->context,
                        .stack = marker->stack};
    give(reading, &item);
    enum call_kind kind;
    if (marker->duration_ns > 0 && call_kind_of(marker, &kind) && kind != CALL_LOOP_BUSY)
        give_call(reading, marker, kind, item);
}

static void give_sampled_state(const struct reading *reading, const struct sample_event *sample,
                               struct item *item)
{
    item->class = ITEM_STATE;
    item->is_open = sample->is_open;
    item->context = sample->context;
    if (sample->state == SAMPLE_RUNNABLE) {
        item->state = STATE_RUNNABLE;
        item->rank = RANK_SCHEDULER;
    } else if (g_strcmp0(sample->call, WAIT_CALL_STOPPED) == 0) {
        item->state = STATE_STOPPED;
        item->rank = RANK_STOPPED;
    } else {
        item->state = (enum thread_state)wait_kind_of(sample);
        item->rank = RANK_WAIT_SAMPLE;
        item->stack = sample->stack;
        item->name = sample->call;
    }
    give_wait(reading, *item, sample->carrier);
}

static void add_sample(void *state, const struct sample_event *sample)
{
    const struct reading *reading = state;
    const struct item_source *source = reading->source;
    if (reading->sink->links)
        links_add_sample(reading->sink->links, sample);
    bool is_on_cpu = sample->state == SAMPLE_CPU;
    struct item item = {ITEM_CHARGE,
                        .thread = sample->thread,
                        .start_ns = sample->time_ns,
                        .end_ns = sample->time_ns + (is_on_cpu ? 0 : (int64_t)sample->weight_ns),
                        .weight_ns = sample->weight_ns,
                        .view = is_on_cpu ? VIEW_CPU : VIEW_OFF_CPU};
    if (!sample->shown.is_out_of_focus) {
        const struct stack *stack = source->recording->lens
                                        ? sample->shown.whole_stack ?: sample->shown.stack
                                        : sample->whole_stack ?: sample->stack;
        item.node = flames_of_stack(source->flames, stack, sample_state_label(sample));
        give(reading, &item);
    }
    if (!is_on_cpu) {
        give_sampled_state(reading, sample, &item);
        return;
    }
    item.class = ITEM_CPU;
    item.state = STATE_CPU;
    item.rank = RANK_CPU;
    item.thread = sample->carrier ?: sample->thread;
    give(reading, &item);
}

static void add_stretch(void *state, const struct fiber_event *stretch)
{
    give(state,
         &(struct item){ITEM_STATE, stretch->is_open, stretch->thread, stretch->start_ns,
                        stretch->start_ns + stretch->duration_ns, .carrier = stretch->carrier,
                        .state = stretch->is_parked ? STATE_PARKED : STATE_MOUNTED,
                        .rank = stretch->is_parked ? RANK_SCHEDULER : RANK_MOUNTED});
}

static void add_level(void *state, const struct counter_event *counter)
{
    give(state, &(struct item){ITEM_LEVEL, .thread = counter->thread, .start_ns = counter->time_ns,
                               .end_ns = counter->time_ns + counter->period_ns,
                               .site = counter->site, .level = counter->value});
}

/* Loss. */

static void give_loss(const struct reading *reading, const struct thread *thread, int64_t start_ns,
                      int64_t end_ns, const char *text)
{
    if (thread && start_ns <= reading->source->to_ns && end_ns >= reading->source->from_ns)
        give(reading, &(struct item){ITEM_LOSS, false, thread, start_ns, end_ns, .name = text});
}

static char *lost_text_new(uint64_t records, enum loss_cause cause, const char *when)
{
    return g_strdup_printf("Lost %s record%s%s (%s)", text_count(records).text,
                           records == 1 ? "" : "s", when, loss_cause_name(cause));
}

static void add_gap(void *state, const struct gap_event *gap)
{
    ((struct reading *)state)->has_gap[gap->thread->index] = true;
    g_autofree char *text = lost_text_new(gap->records, LOSS_READER_BEHIND, "");
    give_loss(state, gap->thread, gap->start_ns, gap->end_ns, text);
}

static void give_overwritten(const struct reading *reading, const struct thread *thread)
{
    const struct process *process = thread->process;
    if (process->events_from_ns > MAX(thread->start_ns, process->start_ns))
        give_loss(reading, thread, thread->start_ns, MIN(process->events_from_ns, thread->end_ns),
                  "Zones and markers this old were not all kept");
    if (process->samples_from_ns > MAX(thread->start_ns, process->start_ns) && !thread->is_fiber)
        give_loss(reading, thread, thread->start_ns, MIN(process->samples_from_ns, thread->end_ns),
                  "Samples this old were not all kept");
}

/* Other loss than gaps is only known by when it was counted. */
static void give_counted_losses(const struct reading *reading)
{
    const struct recording *recording = reading->source->recording;
    g_autofree const struct thread **firsts =
        g_new0(const struct thread *, recording->processes->len + 1);
    for (guint i = recording->threads->len; i-- > 0;) {
        const struct thread *thread = recording->threads->pdata[i];
        give_overwritten(reading, thread);
        if (scope_has_thread(reading->source->scope, thread))
            firsts[thread->process->index] = thread;
    }
    for (guint i = 0; i < recording->losses->len; i++) {
        const struct loss *loss = recording->losses->pdata[i];
        const struct thread *thread = loss->thread ?: firsts[loss->process->index];
        if (!thread || (loss->cause == LOSS_READER_BEHIND && reading->has_gap[thread->index]))
            continue;
        for (uint32_t at = 0; at < loss->step_count; at++) {
            const struct loss_step *step = &loss->steps[at];
            int64_t time_ns = MIN(step->time_ns, thread->end_ns);
            g_autofree char *text = lost_text_new(step->records, loss->cause, " before this");
            give_loss(reading, thread, time_ns, time_ns, text);
        }
    }
}

bool items_read(const struct item_source *source, const struct item_sink *sink, GError **error)
{
    g_autofree bool *has_gap = g_new0(bool, source->recording->threads->len);
    struct reading reading = {source, sink, has_gap};
    struct filter filter = {source->scope->filter.threads, source->from_ns, source->to_ns};
    struct visitor visitor = {.state = &reading,
                              .stops = sink->stops,
                              .zone = add_zone,
                              .marker = add_marker,
                              .sample = add_sample,
                              .counter = add_level,
                              .fiber = add_stretch,
                              .gap = add_gap,
                              .shows_usage = true,
                              .shows_evidence = sink->links != NULL,
                              .sight = SIGHT_BOTH};
    if (!recording_read(source->recording, &filter, &visitor, error))
        return false;
    give_counted_losses(&reading);
    return true;
}
