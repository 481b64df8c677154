/* Turns the records of markers, gauges and counters into events. */
#include "tool/recording/read/image.h"
#include "tool/recording/read/payload.h"
#include "tool/recording/read/reading.h"

enum {
    PAIRING_MEMORY_BYTES = 8 << 20
};

static void give_marker(void *state, const struct marker_event *marker)
{
    const struct reading *reading = state;
    if (marker->stack_thread && is_left_out(reading, &marker->shown))
        return;
    if (is_in_window(reading, marker->start_ns, marker->start_ns + marker->duration_ns))
        reading->visitor.marker(reading->visitor.state, marker);
}

void markers_begin(struct reading *reading)
{
    reading->pairing =
        pairing_new(&reading->reader->pool, PAIRING_MEMORY_BYTES, give_marker, reading);
}

static const struct thread *target_of(struct reading *reading, uint64_t id)
{
    if (id == 0)
        return reading->maker;
    const struct process_image *image = reading->image;
    const struct thread *target =
        id == TARGET_MAIN_THREAD ? image->main_thread : image_thread(image, id);
    if (target)
        return target;
    pool_notice(&reading->reader->pool,
                "Some markers were aimed at a thread that the recording does not have, and are "
                "shown on the thread that made them.");
    return reading->maker;
}

static void read_times(const struct reading *reading, const struct recorded_marker *recorded,
                       int64_t made_ns, struct marker_event *marker)
{
    const struct timeline *timeline = reading->image->timeline;
    int64_t time_ns = recorded->time ? timeline_moment_ns(timeline, recorded->time) : made_ns;
    int64_t since_ns = recorded->since ? timeline_moment_ns(timeline, recorded->since) : time_ns;
    marker->start_ns = MIN(since_ns, time_ns);
    if (recorded->parts & MARKER_IS_START) {
        marker->phase = MARKER_UNENDED;
    } else if (recorded->parts & MARKER_IS_END) {
        marker->phase = MARKER_UNSTARTED;
        marker->start_ns = time_ns;
    } else if (recorded->since) {
        marker->phase = MARKER_INTERVAL;
        marker->duration_ns = time_ns - marker->start_ns;
    }
}

static void read_stack(struct reading *reading, const struct recorded_marker *recorded,
                       int64_t made_ns, struct marker_event *marker)
{
    const struct process_image *image = reading->image;
    struct recorded_stack *stack = &reading->marker_stack;
    reading->met_damage |= !recorded_marker_stack(recorded, stack);
    marker->shown.is_out_of_focus = sees_focus(reading);
    if (stack->depth == 0)
        return;
    const struct thread *thread = image_thread(image, recorded->stack_thread_id);
    struct stack_weights weights = {
        {[MEASURE_MARKERS] = 1, [MEASURE_MARKER_NS] = (uint64_t)MAX(marker->duration_ns, 0)}};
    bool is_half = marker->phase == MARKER_UNENDED || marker->phase == MARKER_UNSTARTED;
    struct event_stack read =
        event_stack_read(reading, stack, &weights, is_half ? EVENT_IS_HELD : EVENT_IS_GIVEN);
    marker->stack = read.stack;
    marker->shown = (struct shown_stack){read.shown.is_out_of_focus, .stack = read.shown.stack};
    marker->stack_thread = thread ? thread : reading->maker;
    marker->stack_ns =
        recorded->stack_time ? timeline_moment_ns(image->timeline, recorded->stack_time) : made_ns;
}

static void add_half(struct reading *reading, const struct marker_event *marker, uint64_t target_id)
{
    uint64_t member = 0;
    if (marker->thread->folded_count)
        member = target_id ?: owner_id(reading->owner) ?: reading->carrier_id;
    bool is_own = member ? member == reading->carrier_id : marker->thread == reading->carrier;
    pairing_add(reading->pairing, marker, member, is_own);
}

static void read_marker(struct reading *reading, const struct record *record,
                        const struct site *site, const struct recorded_marker *recorded)
{
    struct marker_event marker = {
        .thread = target_of(reading, recorded->target),
        .carrier = reading->carrier,
        .site = site,
        .name = site->name,
        .context = record->context,
        .flow = recorded->flow,
        .ends_flow = recorded->flow != 0 && (recorded->parts & MARKER_ENDS_FLOW),
    };
    const struct timeline *timeline = reading->image->timeline;
    int64_t made_ns = timeline_ns(timeline, record->ticks);
    read_times(reading, recorded, made_ns, &marker);
    bool is_half = marker.phase == MARKER_UNENDED || marker.phase == MARKER_UNSTARTED;
    if (!is_chosen(reading, marker.thread) ||
        (!is_half && !is_in_window(reading, marker.start_ns, marker.start_ns + marker.duration_ns)))
        return;

    if (recorded->parts & MARKER_HAS_NAME)
        marker.name = payload_space_text(&reading->space, recorded->name);
    marker.payload = payload_read(&reading->space, timeline, site->type, recorded->values);
    read_stack(reading, recorded, made_ns, &marker);
    if (is_half)
        add_half(reading, &marker, recorded->target);
    else
        give_marker(reading, &marker);
    payload_space_clear(&reading->space);
}

/* Viewers hold a level from its time on, so a load goes where its period began. */
static void date_load(const struct reading *reading, struct counter_event *load)
{
    const struct usage_event *usage = &reading->last_usage;
    const struct process *process = load->thread->process;
    if (usage->process != process)
        return;
    uint64_t lived_ns = (uint64_t)MAX(usage->time_ns - process->start_ns, 0);
    int64_t start_ns = usage->time_ns - (int64_t)MIN(usage->of[USAGE_PERIOD_NS], lived_ns);
    load->time_ns = MAX(start_ns, MIN(reading->filter.from_ns, usage->time_ns));
    load->period_ns = MAX(MIN(usage->time_ns, reading->filter.to_ns) - load->time_ns, 0);
}

static void read_counter(struct reading *reading, const struct record *record,
                         const struct site *site, const struct recorded_marker *recorded)
{
    const struct timeline *timeline = reading->image->timeline;
    struct cursor values = recorded->values;
    struct counter_event counter = {
        .thread = reading->thread,
        .site = site,
        .time_ns = timeline_moment_ns(timeline, recorded->time ?: record->ticks),
    };
    cursor_uint(&values);
    struct recorded_value level = recorded_value_read(&values);
    if (site->kind == SITE_COUNTER) {
        counter.value = (double)(int64_t)level.bits;
        counter.change = (int64_t)recorded_value_read(&values).bits;
    } else {
        memcpy(&counter.value, &level.bits, sizeof counter.value);
    }
    if (values.failed || !site->type || site->type->field_count == 0) {
        reading->met_damage = true;
        return;
    }
    if (site->is_usage && site->type->fields->format == TACHO_FORMAT_PERCENTAGE)
        date_load(reading, &counter);
    if (level.kind != TACHO_VALUE_NULL && is_in_window(reading, counter.time_ns, counter.time_ns))
        reading->visitor.counter(reading->visitor.state, &counter);
}

static void read_usage(struct reading *reading, const struct record *record,
                       const struct site *site)
{
    struct recorded_marker recorded;
    const struct timeline *timeline = reading->image->timeline;
    struct usage_event usage = {.process = reading->thread->process,
                                .time_ns = timeline_ns(timeline, record->ticks)};
    if (!site->type || !recorded_marker_read(record, &recorded))
        return;
    struct payload payload = payload_read(&reading->space, timeline, site->type, recorded.values);
    size_t count = payload.type ? MIN(payload.type->field_count, USAGE_PROCESS_FIELDS) : 0;
    usage.thread = count < USAGE_PROCESS_FIELDS ? reading->thread : NULL;
    for (size_t i = 0; i < count; i++) {
        const struct value *value = &payload.values[i];
        if (value->kind == TACHO_VALUE_DOUBLE)
            usage.load = value->real;
        else if (value->kind == TACHO_VALUE_UINT || value->kind == TACHO_VALUE_DURATION)
            usage.of[i] = value->natural;
    }
    payload_space_clear(&reading->space);
    if (!usage.thread)
        reading->last_usage = usage;
    if (reading->visitor.usage && is_in_window(reading, usage.time_ns, usage.time_ns))
        reading->visitor.usage(reading->visitor.state, &usage);
}

void markers_read(struct reading *reading, const struct record *record)
{
    const struct site *site = site_of(reading, record->event.site);
    struct recorded_marker recorded;
    if (!site || !reading->maker)
        return;
    bool is_track = site->kind == SITE_GAUGE || site->kind == SITE_COUNTER;
    if (site->is_usage && !site->is_page_faults && !site->is_scheduling && !is_track &&
        (reading->visitor.usage || reading->visitor.counter) && reading->thread)
        read_usage(reading, record, site);
    if (site->is_evidence ? !reading->visitor.shows_evidence
                          : site->is_usage && !reading->visitor.shows_usage)
        return;
    if (is_track ? !reading->visitor.counter || !reading->thread : !reading->visitor.marker)
        return;
    if (!recorded_marker_read(record, &recorded))
        reading->met_damage = true;
    else if (is_track)
        read_counter(reading, record, site, &recorded);
    else
        read_marker(reading, record, site, &recorded);
}

void crash_markers_read(struct reading *reading, const struct process_image *image)
{
    for (const struct crash *crash = image->process->crash; crash; crash = crash->next) {
        const struct thread *thread = crash->thread ?: image->main_thread;
        if (!thread || !is_chosen(reading, thread) ||
            !is_in_window(reading, crash->time_ns, crash->time_ns))
            continue;
        struct value values[] = {{TACHO_VALUE_TEXT, .text = crash->signal_name},
                                 {TACHO_VALUE_TEXT, .text = crash->cause}};
        struct marker_event marker = {
            .thread = thread,
            .carrier = thread,
            .site = crash->site,
            .name = crash->site->name,
            .start_ns = crash->time_ns,
            .payload = {crash->site->type, values},
            .stack = crash->stack,
            .stack_thread = thread,
            .stack_ns = crash->time_ns,
        };
        reading->visitor.marker(reading->visitor.state, &marker);
    }
}
