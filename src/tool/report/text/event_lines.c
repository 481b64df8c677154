#include "tool/report/text/event_lines.h"

#include "tool/analysis/frames.h"
#include "tool/query/payload.h"
#include "tool/util/json.h"
#include "tool/util/text.h"

#include <time.h>

enum {
    THREAD_COLUMNS = 15
};

struct event_line event_line_of_zone(const struct zone_event *zone)
{
    return (struct event_line){.kind = "zone",
                               .thread = zone->thread,
                               .name = zone->site->name,
                               .category = zone->site->category->name,
                               .start_ns = zone->start_ns,
                               .duration_ns = zone->duration_ns,
                               .context = zone->context,
                               .payload = &zone->payload};
}

struct event_line event_line_of_marker(const struct marker_event *marker)
{
    static const char *const PHASES[] = {[MARKER_UNENDED] = "start", [MARKER_UNSTARTED] = "end"};
    return (struct event_line){.kind = "marker",
                               .thread = marker->thread,
                               .name = marker->name,
                               .category = marker->site->category->name,
                               .phase = PHASES[marker->phase],
                               .start_ns = marker->start_ns,
                               .duration_ns =
                                   marker->phase == MARKER_INTERVAL ? marker->duration_ns : -1,
                               .context = marker->context,
                               .payload = &marker->payload,
                               .stack = marker->stack};
}

struct event_line event_line_of_counter(const struct counter_event *counter)
{
    return (struct event_line){.kind = "counter",
                               .thread = counter->thread,
                               .name = counter->site->name,
                               .category = counter->site->category->name,
                               .start_ns = counter->time_ns,
                               .duration_ns = -1,
                               .value = &counter->value};
}

struct event_line event_line_of_sample(const struct sample_event *sample)
{
    static const char *const STATES[] = {
        [SAMPLE_CPU] = "cpu", [SAMPLE_WAIT] = "wait", [SAMPLE_RUNNABLE] = "runnable"};
    return (struct event_line){.kind = "sample",
                               .thread = sample->thread,
                               .name = sample->stack->frame->function->name,
                               .phase = STATES[sample->state],
                               .start_ns = sample->time_ns,
                               .duration_ns = -1,
                               .context = sample->context,
                               .stack = sample->stack};
}

static void print_time_of_day(uint64_t unix_ns, FILE *stream)
{
    time_t seconds = (time_t)(unix_ns / 1000000000);
    struct tm local = {0};
    localtime_r(&seconds, &local);
    fprintf(stream, "%02d:%02d:%02d.%06u", local.tm_hour, local.tm_min, local.tm_sec,
            (unsigned)(unix_ns / 1000 % 1000000));
}

void event_line_print(const struct event_line *line, uint64_t start_unix_ns, FILE *stream)
{
    g_autoptr(GString) rest = g_string_new(line->name);
    if (line->phase)
        g_string_append_printf(rest, " (%s)", line->phase);
    if (line->value)
        g_string_append_printf(rest, " = %.15g", *line->value);
    if (line->payload && line->payload->type) {
        g_autofree char *data = payload_to_json(line->payload);
        g_string_append_printf(rest, "  %s", data);
    }
    if (line->stack)
        folded_append(g_string_append(rest, "  "), line->stack);

    g_autofree char *thread = text_pad(line->thread->name, THREAD_COLUMNS);
    g_autofree char *safe = text_safe(rest->str);
    print_time_of_day(start_unix_ns + (uint64_t)event_line_end_ns(line), stream);
    fprintf(stream, "  %s  %-7s %8s  %s\n", thread, line->kind,
            line->duration_ns < 0 ? "" : text_duration(line->duration_ns).text, safe);
}

void event_line_write(const struct event_line *line, uint64_t start_unix_ns, FILE *stream)
{
    struct json *json = json_new(stream, JSON_COMPACT);
    json_begin_object(json);
    json_put_string(json, "kind", line->kind);
    json_put_string(json, "name", line->name);
    json_put_string(json, "category", line->category);
    json_put_string(json, "thread", line->thread->name);
    json_put_uint(json, "thread_id", line->thread->id);
    json_put_uint(json, "tid", line->thread->tid);
    json_put_int(json, "start_ns", line->start_ns);
    json_put_uint(json, "start_unix_ns", start_unix_ns + (uint64_t)line->start_ns);
    json_put_uint_or_null(json, "duration_ns", line->duration_ns >= 0, line->duration_ns);
    if (line->phase)
        json_put_string(json, "phase", line->phase);
    if (line->context)
        json_put_uint(json, "context", line->context);
    if (line->value)
        json_put_double(json, "value", *line->value);
    if (line->payload && line->payload->type) {
        json_key(json, "data");
        payload_write(line->payload, json);
    }
    if (line->stack) {
        g_autoptr(GString) folded = g_string_new(NULL);
        folded_append(folded, line->stack);
        json_put_string(json, "stack", folded->str);
    }
    json_end_object(json);
    json_finish(json);
    fputc('\n', stream);
}
