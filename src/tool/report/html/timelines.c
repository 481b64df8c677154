#include "tool/report/html/timelines.h"

#include "tool/analysis/order.h"
#include "tool/analysis/plumbing.h"
#include "tool/analysis/spans.h"
#include "tool/analysis/wait_kind.h"
#include "tool/analysis/why/places.h"
#include "tool/export/convert.h"
#include "tool/util/text.h"

#include <inttypes.h>

enum {
    MAX_EVENTS = 60, /* of one row; the longest stay */
    MAX_TEXT_COLUMNS = 160
};

enum row {
    ROW_ZONES,
    ROW_STATES,
    ROW_MARKERS,
    ROW_COUNT
};

struct event {
    int64_t start_ns;
    int64_t duration_ns;
    char *text;
    const char *kind;
    const struct sample_event *wait; /* while it is being added; may be NULL */
};

struct line {
    const struct why_instance *instance;
    GArray *rows[ROW_COUNT];
    int64_t floor_ns[ROW_COUNT]; /* what an event must exceed to be kept */
    uint64_t count;
};

struct timelines {
    GHashTable *lines; /* by instance */
    struct spans *by_thread;
    guint thread_count;
};

static void event_clear(void *event)
{
    g_free(((struct event *)event)->text);
}

static void line_free(void *pointer)
{
    struct line *line = pointer;
    for (enum row row = 0; row < ROW_COUNT; row++)
        g_array_unref(line->rows[row]);
    g_free(line);
}

struct timelines *timelines_new(const struct recording *recording)
{
    struct timelines timelines = {g_hash_table_new_full(NULL, NULL, NULL, line_free),
                                  g_new0(struct spans, recording->threads->len),
                                  recording->threads->len};
    return g_memdup2(&timelines, sizeof timelines);
}

void timelines_free(struct timelines *timelines)
{
    for (guint i = 0; i < timelines->thread_count; i++)
        spans_clear(&timelines->by_thread[i]);
    g_free(timelines->by_thread);
    g_hash_table_destroy(timelines->lines);
    g_free(timelines);
}

void timelines_add_instance(struct timelines *timelines, const struct why_instance *instance)
{
    struct line *line = g_new0(struct line, 1);
    line->instance = instance;
    for (enum row row = 0; row < ROW_COUNT; row++) {
        line->rows[row] = g_array_new(false, false, sizeof(struct event));
        g_array_set_clear_func(line->rows[row], event_clear);
        line->floor_ns[row] = -1;
    }
    g_hash_table_insert(timelines->lines, (void *)instance, line);
    spans_add(&timelines->by_thread[instance->thread->index],
              (struct span){instance->start_ns, instance->start_ns + instance->duration_ns, line,
                            NULL, 0});
}

static int compare_longest_first(const void *left, const void *right)
{
    return order_descending(((const struct event *)left)->duration_ns,
                            ((const struct event *)right)->duration_ns);
}

static void row_trim(struct line *line, enum row row)
{
    GArray *events = line->rows[row];
    g_array_sort(events, compare_longest_first);
    if (events->len > MAX_EVENTS) {
        g_array_set_size(events, MAX_EVENTS);
        line->floor_ns[row] = g_array_index(events, struct event, MAX_EVENTS - 1).duration_ns;
    }
}

static char *text_new(const char *name, const struct payload *payload)
{
    g_autoptr(GString) text = g_string_new(name);
    for (uint32_t i = 0; payload && payload->type && i < payload->type->field_count; i++) {
        if (payload->values[i].kind == TACHO_VALUE_NULL)
            continue;
        g_autofree char *value = value_text_new(&payload->values[i]);
        g_string_append_printf(text, " %s=%s", payload->type->fields[i].key, value);
    }
    return text_cut(text->str, MAX_TEXT_COLUMNS);
}

static void add(struct timelines *timelines, const struct thread *thread, enum row row,
                struct event event, const char *name, const struct payload *payload)
{
    int64_t end_ns = event.start_ns + event.duration_ns;
    SPANS_EACH(span, &timelines->by_thread[thread->index], event.start_ns, end_ns) {
        struct line *line = span->item;
        bool is_inside = event.start_ns >= span->start_ns && end_ns <= span->end_ns;
        if ((row == ROW_ZONES && !is_inside) ||
            (event.wait && wait_is_stray(event.wait->stack, wait_kind_of(event.wait) == WAIT_EVENT,
                                         line->instance->site)))
            continue;
        struct event part = {MAX(event.start_ns, span->start_ns) - span->start_ns,
                             MIN(end_ns, span->end_ns) - MAX(event.start_ns, span->start_ns), NULL,
                             event.kind, NULL};
        line->count++;
        if (part.duration_ns <= line->floor_ns[row])
            continue;
        part.text = text_new(name, payload);
        if (g_array_append_val(line->rows[row], part)->len == 2 * MAX_EVENTS)
            row_trim(line, row);
    }
}

void timelines_add_zone(struct timelines *timelines, const struct zone_event *zone)
{
    add(timelines, zone->thread, ROW_ZONES,
        (struct event){zone->start_ns, zone->duration_ns, .kind = "zone"}, zone->site->name,
        &zone->payload);
}

void timelines_add_marker(struct timelines *timelines, const struct marker_event *marker)
{
    add(timelines, marker->thread, ROW_MARKERS,
        (struct event){marker->start_ns, marker->duration_ns, .kind = "marker"}, marker->name,
        &marker->payload);
}

void timelines_add_sample(struct timelines *timelines, const struct sample_event *sample)
{
    struct event event = {sample->time_ns, 0, .kind = "cpu"};
    const char *name = stack_skip_plumbing(sample->stack)->frame->function->name;
    if (sample->state != SAMPLE_CPU) {
        event.duration_ns = (int64_t)sample->weight_ns;
        event.kind =
            sample->state == SAMPLE_WAIT ? wait_kind_name(wait_kind_of(sample)) : "runnable";
        event.wait = sample->state == SAMPLE_WAIT ? sample : NULL;
        name = sample_state_label(sample);
    }
    add(timelines, sample->thread, ROW_STATES, event, name, NULL);
}

void timelines_add_stretch(struct timelines *timelines, const struct fiber_event *stretch)
{
    if (stretch->is_parked)
        add(timelines, stretch->thread, ROW_STATES,
            (struct event){stretch->start_ns, stretch->duration_ns, .kind = "parked"}, "[parked]",
            NULL);
}

void timeline_write(const struct timelines *timelines, const struct why_instance *instance,
                    struct json *json)
{
    struct line *line = g_hash_table_lookup(timelines->lines, instance);
    g_autofree char *context = g_strdup_printf("%" PRIu64, instance->context);
    uint64_t shown = 0;
    json_begin_object(json);
    json_put_string(json, "thread", instance->thread->name);
    json_put_int(json, "start_ns", instance->start_ns);
    json_put_int(json, "duration_ns", instance->duration_ns);
    json_put_string(json, "context", instance->context ? context : NULL);
    json_put_array(json, "events");
    for (enum row row = 0; row < ROW_COUNT; row++) {
        row_trim(line, row);
        for (guint i = 0; i < line->rows[row]->len; i++, shown++) {
            const struct event *event = &g_array_index(line->rows[row], struct event, i);
            json_begin_array(json);
            json_string(json, event->kind);
            json_int(json, event->start_ns);
            json_int(json, event->duration_ns);
            json_string(json, event->text);
            json_end_array(json);
        }
    }
    json_end_array(json);
    json_put_uint(json, "left_out", line->count - shown);
    json_end_object(json);
}
