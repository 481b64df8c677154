/* A recording as JFR events. */
#include "tool/analysis/loss_text.h"
#include "tool/analysis/wait_kind.h"
#include "tool/export/export.h"
#include "tool/export/jfr/events.h"
#include "tool/export/jfr/payloads.h"
#include "tool/export/period.h"

struct converter {
    struct jfr_writer *writer;
    struct period_counter periods;
    struct jfr_family zones;
    struct jfr_family markers;
    struct jfr_family tracks;
};

static union jfr_value id_value(uint64_t id)
{
    return (union jfr_value){.integer = (int64_t)id};
}

static void add_sample(void *state, const struct sample_event *sample)
{
    struct converter *converter = state;
    if (sample->state != SAMPLE_CPU) {
        const char *name =
            sample->state == SAMPLE_WAIT ? wait_kind_name(wait_kind_of(sample)) : "runnable";
        JFR_WRITE(converter->writer, JFR_EVENT_WAIT, {sample->time_ns}, id_value(sample->weight_ns),
                  {.thread = sample->thread}, {.stack = sample->stack}, {.text = name},
                  {.text = sample->call});
        return;
    }
    for (uint64_t left = period_counter_add(&converter->periods, sample); left > 0; left--)
        JFR_WRITE(converter->writer, JFR_EVENT_SAMPLE, {sample->time_ns},
                  {.thread = sample->thread}, {.stack = sample->stack}, {.text = "STATE_RUNNABLE"});
}

static void add_zone(void *state, const struct zone_event *zone)
{
    struct converter *converter = state;
    const union jfr_value values[] = {
        {zone->start_ns},
        {zone->duration_ns},
        {.thread = zone->thread},
        {.text = zone->site->name},
        {.text = zone->site->category->name},
        id_value(zone->context),
        {zone->is_open},
    };
    jfr_family_write(&converter->zones, converter->writer, values, &zone->payload, NULL);
}

static void add_marker(void *state, const struct marker_event *marker)
{
    static const char *const PHASES[] = {[MARKER_INSTANT] = "instant",
                                         [MARKER_INTERVAL] = "interval",
                                         [MARKER_UNENDED] = "not ended",
                                         [MARKER_UNSTARTED] = "start not seen"};
    struct converter *converter = state;
    const union jfr_value values[] = {
        {marker->start_ns},        {marker->duration_ns},  {.thread = marker->thread},
        {.stack = marker->stack},  {.text = marker->name}, {.text = marker->site->category->name},
        id_value(marker->context), id_value(marker->flow), {.text = PHASES[marker->phase]},
    };
    jfr_family_write(&converter->markers, converter->writer, values, &marker->payload, NULL);
}

static void add_counter(void *state, const struct counter_event *counter)
{
    struct converter *converter = state;
    const struct site *site = counter->site;
    const union jfr_value values[] = {
        {counter->time_ns}, {.thread = counter->thread}, {.text = site->name}};
    const struct value level = {TACHO_VALUE_DOUBLE, .real = counter->value};
    bool is_described = site->type && site->type->field_count == 1;
    jfr_family_write(&converter->tracks, converter->writer, values,
                     &(struct payload){is_described ? site->type : NULL, &level}, site);
}

static void add_usage(void *state, const struct usage_event *reading)
{
    struct jfr_writer *writer = ((struct converter *)state)->writer;
    const uint64_t *of = reading->of;
    int64_t period_ns = (int64_t)CLAMP(of[USAGE_PERIOD_NS], 1, INT64_MAX / 2);
    double user = (double)of[USAGE_USER_NS] / (double)period_ns;
    double system = (double)of[USAGE_SYSTEM_NS] / (double)period_ns;
    if (reading->thread)
        JFR_WRITE(writer, JFR_EVENT_THREAD_LOAD, {reading->time_ns}, {.thread = reading->thread},
                  {.real = user}, {.real = system});
    else
        JFR_WRITE(writer, JFR_EVENT_PROCESS_USAGE, {reading->time_ns - period_ns}, {period_ns},
                  {.process = reading->process}, {.real = user}, {.real = system},
                  {(int64_t)of[USAGE_RESIDENT_BYTES] ?: JFR_NO_INTEGER},
                  id_value(of[USAGE_MINOR_FAULTS]), id_value(of[USAGE_MAJOR_FAULTS]));
}

static void add_stretch(void *state, const struct fiber_event *stretch)
{
    JFR_WRITE(((struct converter *)state)->writer, JFR_EVENT_FIBER_STATE, {stretch->start_ns},
              {stretch->duration_ns}, {.thread = stretch->thread},
              {.text = stretch->is_parked ? "parked" : "running"}, {.thread = stretch->carrier});
}

static bool is_within(const struct scope *scope, int64_t time_ns)
{
    return time_ns >= scope->filter.from_ns && time_ns <= scope->filter.to_ns;
}

static void add_start(struct jfr_writer *writer, const struct thread *thread)
{
    if (thread->is_fiber)
        JFR_WRITE(writer, JFR_EVENT_FIBER_START, {thread->start_ns}, {.thread = thread},
                  {.stack = thread->creating_stack}, id_value(thread->id));
    else
        JFR_WRITE(writer, JFR_EVENT_THREAD_START, {thread->start_ns}, {.thread = thread},
                  {.stack = thread->creating_stack}, {.thread = thread},
                  {.thread = thread->parent});
}

static void add_end(struct jfr_writer *writer, const struct thread *thread)
{
    if (thread->is_fiber && thread->fiber_status == FIBER_ENDED)
        JFR_WRITE(writer, JFR_EVENT_FIBER_END, {thread->end_ns}, {.thread = thread},
                  id_value(thread->id));
    else if (!thread->is_fiber &&
             (thread->end_ns < thread->process->end_ns || thread->process->fate != FATE_RUNNING))
        JFR_WRITE(writer, JFR_EVENT_THREAD_END, {thread->end_ns}, {.thread = thread},
                  {.thread = thread});
}

static void add_lives(struct jfr_writer *writer, const struct recording *recording,
                      const struct scope *scope)
{
    for (guint i = 0; i < recording->threads->len; i++) {
        const struct thread *thread = recording->threads->pdata[i];
        if (scope_has_thread(scope, thread) && is_within(scope, thread->start_ns))
            add_start(writer, thread);
        if (scope_has_thread(scope, thread) && is_within(scope, thread->end_ns))
            add_end(writer, thread);
    }
}

static void add_totals(struct jfr_writer *writer, const struct recording *recording,
                       const struct scope *scope)
{
    for (guint i = 0; i < recording->totals->len && scope_is_whole_processes(scope); i++) {
        const struct site_total *total = recording->totals->pdata[i];
        if (total->site->kind != SITE_MARKER && scope_has_process(scope, total->process))
            JFR_WRITE(writer, JFR_EVENT_TOTAL, {total->process->end_ns},
                      {.process = total->process}, {.text = total->site->name},
                      id_value(total->calls), id_value(total->total_ns), id_value(total->max_ns));
    }
}

static void add_gaps(struct jfr_writer *writer, const struct recording *recording,
                     const struct scope *scope)
{
    for (guint i = 0; i < recording->losses->len; i++) {
        const struct loss *loss = recording->losses->pdata[i];
        for (uint32_t at = 0; at < loss->step_count && scope_has_loss(scope, loss); at++) {
            const struct loss_step *step = &loss->steps[at];
            JFR_WRITE(writer, JFR_EVENT_LOSS,
                      {CLAMP(step->time_ns, jfr_start_ns(writer), jfr_end_ns(writer))},
                      {.thread = loss->thread}, id_value(step->records), id_value(step->total),
                      {.text = loss_cause_name(loss->cause)});
        }
    }
    for (guint i = 0; i < recording->notices->len; i++)
        JFR_WRITE(writer, JFR_EVENT_NOTICE, {jfr_start_ns(writer)},
                  {.text = recording->notices->pdata[i]});
}

bool export_jfr(struct recording *recording, const struct scope *scope, FILE *stream,
                GError **error)
{
    struct converter converter = {
        .writer = jfr_writer_new(recording, &scope->filter, stream),
        .periods = period_counter_new(recording),
        .zones = jfr_family_new(&JFR_EVENT_ZONE, "tacho.zone."),
        .markers = jfr_family_new(&JFR_EVENT_MARKER, "tacho.marker."),
        .tracks = jfr_family_new(&JFR_EVENT_TRACK, "tacho.track."),
    };
    struct visitor visitor = {.state = &converter,
                              .zone = add_zone,
                              .marker = add_marker,
                              .sample = add_sample,
                              .counter = add_counter,
                              .usage = add_usage,
                              .fiber = add_stretch};
    bool is_read = recording_read(recording, &scope->filter, &visitor, error);
    add_lives(converter.writer, recording, scope);
    add_totals(converter.writer, recording, scope);
    add_gaps(converter.writer, recording, scope);
    jfr_writer_finish(converter.writer);

    period_counter_clear(&converter.periods);
    jfr_family_clear(&converter.zones);
    jfr_family_clear(&converter.markers);
    jfr_family_clear(&converter.tracks);
    return is_read;
}
