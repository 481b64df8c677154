/* Turns the records of markers, gauges and counters into events.
 *
 * A marker's end pairs with the latest start of the same name and target. One thread's records
 * arrive in the order it made them, so its own halves pair at once and only open starts take
 * memory. Different threads' records arrive in no order, so halves that cross threads wait for the
 * end of the recording and pair by time.
 */
#include "tool/recording/read/image.h"
#include "tool/recording/read/payload.h"
#include "tool/recording/read/reading.h"

/* It owns its name and payload. */
struct half {
    struct marker_event marker;
    struct half *outer; /* the open start before it with the same name and target */
};

struct pairing {
    struct pool *pool;
    void (*give)(void *state, const struct marker_event *marker);
    void *state;
    GHashTable *open;   /* a set of the latest start of each name and target */
    GPtrArray *waiting; /* halves to pair by time */
};

static guint half_hash(const void *key)
{
    const struct marker_event *marker = key;
    return g_str_hash(marker->name) + marker->thread->index;
}

static gboolean half_equal(const void *a, const void *b)
{
    const struct marker_event *left = a;
    const struct marker_event *right = b;
    return left->thread == right->thread && strcmp(left->name, right->name) == 0;
}

static struct half *half_new(const struct marker_event *marker)
{
    struct half *half = g_new0(struct half, 1);
    half->marker = *marker;
    half->marker.name = g_strdup(marker->name);
    half->marker.payload = payload_copy(marker->payload);
    return half;
}

static void half_free(struct half *half)
{
    g_free((char *)half->marker.name);
    payload_free(half->marker.payload);
    g_free(half);
}

static struct pairing *pairing_new(struct pool *pool,
                                   void (*give)(void *state, const struct marker_event *marker),
                                   void *state)
{
    struct pairing *pairing = g_new(struct pairing, 1);
    *pairing = (struct pairing){pool, give, state, g_hash_table_new(half_hash, half_equal),
                                g_ptr_array_new()};
    return pairing;
}

static struct payload payloads_merge(struct pool *pool, struct payload start, struct payload end,
                                     struct value values[PAYLOAD_MAX_VALUES])
{
    if (!start.type || !end.type)
        return start.type ? start : end;
    const struct marker_type *type = marker_types_merge(pool, start.type, end.type);
    for (uint32_t i = 0; i < type->field_count; i++)
        values[i] = i < start.type->field_count ? start.values[i] : (struct value){0};
    for (uint32_t i = 0; i < end.type->field_count; i++)
        if (end.values[i].kind != TACHO_VALUE_NULL)
            values[marker_type_find(type, end.type->fields[i].key)] = end.values[i];
    return (struct payload){type, values};
}

static void give_pair(struct pairing *pairing, struct marker_event whole,
                      const struct marker_event *end)
{
    struct value values[PAYLOAD_MAX_VALUES];
    whole.phase = MARKER_INTERVAL;
    whole.duration_ns = MAX(end->start_ns - whole.start_ns, 0);
    whole.payload = payloads_merge(pairing->pool, whole.payload, end->payload, values);
    whole.context = whole.context ? whole.context : end->context;
    whole.flow = whole.flow ? whole.flow : end->flow;
    whole.ends_flow |= end->ends_flow && end->flow == whole.flow;
    if (!whole.stack) {
        whole.stack = end->stack;
        whole.stack_thread = end->stack_thread;
        whole.stack_ns = end->stack_ns;
    }
    pairing->give(pairing->state, &whole);
}

static void open_start(struct pairing *pairing, struct half *start)
{
    start->outer = g_hash_table_lookup(pairing->open, start);
    g_hash_table_add(pairing->open, start);
}

static bool close_start(struct pairing *pairing, const struct marker_event *end)
{
    struct half *start = g_hash_table_lookup(pairing->open, end);
    if (!start)
        return false;
    if (start->outer)
        g_hash_table_add(pairing->open, start->outer);
    else
        g_hash_table_remove(pairing->open, start);
    give_pair(pairing, start->marker, end);
    half_free(start);
    return true;
}

/* Takes a marker that is MARKER_UNENDED or MARKER_UNSTARTED. `is_own`: its target made it. */
static void pairing_add(struct pairing *pairing, const struct marker_event *half, bool is_own)
{
    if (is_own && half->phase == MARKER_UNENDED)
        open_start(pairing, half_new(half));
    else if (!is_own || !close_start(pairing, half))
        g_ptr_array_add(pairing->waiting, half_new(half));
}

static void give_alone(struct pairing *pairing, struct half *half)
{
    struct marker_event *marker = &half->marker;
    if (marker->phase == MARKER_UNENDED)
        marker->duration_ns = MAX(marker->thread->end_ns - marker->start_ns, 0);
    pairing->give(pairing->state, marker);
    half_free(half);
}

static void put_off(struct pairing *pairing, struct half *half)
{
    g_ptr_array_add(pairing->waiting, half);
}

/* Hands over the open starts of a thread, or of all for NULL. */
static void take_open(struct pairing *pairing, const struct thread *thread,
                      void (*take)(struct pairing *pairing, struct half *half))
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, pairing->open);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
        struct half *half = key;
        if (thread && half->marker.thread != thread)
            continue;
        g_hash_table_iter_remove(&iterator);
        for (struct half *outer; half; half = outer) {
            outer = half->outer;
            take(pairing, half);
        }
    }
}

void pairing_break(struct pairing *pairing, const struct thread *thread)
{
    take_open(pairing, thread, give_alone);
}

static int compare_times(const void *a, const void *b)
{
    int64_t left = (*(struct half *const *)a)->marker.start_ns;
    int64_t right = (*(struct half *const *)b)->marker.start_ns;
    return (left > right) - (left < right);
}

void pairing_finish(struct pairing *pairing)
{
    take_open(pairing, NULL, put_off);
    g_ptr_array_sort(pairing->waiting, compare_times);
    for (guint i = 0; i < pairing->waiting->len; i++) {
        struct half *half = pairing->waiting->pdata[i];
        if (half->marker.phase == MARKER_UNENDED)
            open_start(pairing, half);
        else if (close_start(pairing, &half->marker))
            half_free(half);
        else
            give_alone(pairing, half);
    }
    take_open(pairing, NULL, give_alone);
    g_hash_table_destroy(pairing->open);
    g_ptr_array_unref(pairing->waiting);
    g_free(pairing);
}

static void give_marker(void *state, const struct marker_event *marker)
{
    const struct reading *reading = state;
    if (is_in_window(reading, marker->start_ns, marker->start_ns + marker->duration_ns))
        reading->visitor.marker(reading->visitor.state, marker);
}

void markers_begin(struct reading *reading)
{
    reading->pairing = pairing_new(&reading->reader->pool, give_marker, reading);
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
    if (stack->depth == 0)
        return;
    const struct thread *thread = image_thread(image, recorded->stack_thread_id);
    marker->stack = stacks_intern(reading->reader->stacks, image, stack);
    marker->stack_thread = thread ? thread : reading->maker;
    marker->stack_ns =
        recorded->stack_time ? timeline_moment_ns(image->timeline, recorded->stack_time) : made_ns;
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
        pairing_add(reading->pairing, &marker, marker.thread == reading->carrier);
    else
        give_marker(reading, &marker);
    payload_space_clear(&reading->space);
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
    if (values.failed || !site->type || site->type->field_count == 0)
        reading->met_damage = true;
    else if (level.kind != TACHO_VALUE_NULL &&
             is_in_window(reading, counter.time_ns, counter.time_ns))
        reading->visitor.counter(reading->visitor.state, &counter);
}

static void read_usage(struct reading *reading, const struct record *record,
                       const struct site *site)
{
    struct recorded_marker recorded;
    const struct timeline *timeline = reading->image->timeline;
    struct usage_event usage = {.process = reading->thread->process,
                                .time_ns = timeline_ns(timeline, record->ticks)};
    if (!site->type || !is_in_window(reading, usage.time_ns, usage.time_ns) ||
        !recorded_marker_read(record, &recorded))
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
        reading->visitor.usage && reading->thread)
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
    for (const struct crash *crash = image->process.crash; crash; crash = crash->next) {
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
