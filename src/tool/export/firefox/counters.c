/* Gauges and counters, as tracks that show a level.
 *
 * The format holds changes, which the viewer adds up after dropping the first. It then shows each
 * sum less the lowest. So a track starts with a row at 0, and one that goes below 0 says so.
 */
#include "tool/export/firefox/profile.h"
#include "tool/export/firefox/values.h"

#include <math.h>

enum {
    SORT_WEIGHT = 50 /* what the viewer gives to counters that it does not know */
};

struct point {
    int64_t time_ns;
    double value;
    uint32_t process;
};

struct track {
    const struct site *site;
    struct field field;
    uint32_t process;
    GArray *changes; /* struct point */
    double lowest;
};

struct spool *counters_new(const struct recording *recording, size_t memory_bytes)
{
    return spool_new(recording->sites->len, sizeof(struct point), memory_bytes);
}

void counters_add(struct spool *counters, const struct counter_event *counter)
{
    struct point point = {counter->time_ns, counter->value, counter->thread->process->index};
    if (isfinite(point.value))
        spool_append(counters, counter->site->index, &point);
}

static int point_compare(const void *a, const void *b)
{
    const struct point *first = a;
    const struct point *second = b;
    if (first->process != second->process)
        return first->process < second->process ? -1 : 1;
    return (first->time_ns > second->time_ns) - (first->time_ns < second->time_ns);
}

static GArray *points_load(struct spool *counters, const struct site *site)
{
    GArray *points = g_array_new(FALSE, FALSE, sizeof(struct point));
    spool_rewind(counters, site->index);
    for (const struct point *point; (point = spool_next(counters));)
        g_array_append_vals(points, point, 1);
    g_array_sort(points, point_compare);
    return points;
}

/* Takes one process's points from `*next` on. The sum is kept as the viewer will keep it, so that
 * rounding errors do not add up. */
static struct track track_take(const struct site *site, const GArray *points, guint *next)
{
    const struct point *all = (const struct point *)(void *)points->data;
    struct track track = {
        .site = site,
        .field = site->type && site->type->field_count ? site->type->fields[0] : (struct field){0},
        .process = all[*next].process,
        .changes = g_array_new(FALSE, FALSE, sizeof(struct point)),
    };
    g_array_append_vals(track.changes, &(struct point){.time_ns = all[*next].time_ns}, 1);
    for (double sum = 0; *next < points->len && all[*next].process == track.process; ++*next) {
        struct point change = {.time_ns = all[*next].time_ns, .value = all[*next].value - sum};
        if (!isfinite(change.value))
            continue;
        g_array_append_val(track.changes, change);
        sum += change.value;
        track.lowest = MIN(track.lowest, sum);
    }
    return track;
}

static const char *unit_name(tacho_format format)
{
    if (format == TACHO_FORMAT_BYTES)
        return "bytes";
    return format == TACHO_FORMAT_PERCENTAGE ? "percent" : "number";
}

/* The viewer's tracks have no units of time. */
static const char *time_unit_suffix(tacho_format format)
{
    switch (format) {
    case TACHO_FORMAT_SECONDS:
        return " (s)";
    case TACHO_FORMAT_DURATION:
    case TACHO_FORMAT_TIME:
    case TACHO_FORMAT_MILLISECONDS:
        return " (ms)";
    case TACHO_FORMAT_MICROSECONDS:
        return " (μs)";
    case TACHO_FORMAT_NANOSECONDS:
        return " (ns)";
    default:
        return "";
    }
}

static char *track_label_new(const struct track *track)
{
    const struct field *field = &track->field;
    bool has_label = g_strcmp0(field->label, field->key) != 0;
    GString *label = g_string_new(has_label ? field->label : track->site->name);
    g_string_append(label, time_unit_suffix(field->format));
    if (track->lowest < 0)
        g_string_append_printf(label, " above %.15g", track->lowest);
    return g_string_free(label, FALSE);
}

static void put_display(struct json *json, const struct track *track)
{
    g_autofree char *label = track_label_new(track);
    json_put_object(json, "display");
    json_put_string(json, "graphType", "line-accumulated");
    json_put_string(json, "unit", track->field.format == TACHO_FORMAT_BYTES ? "bytes" : "");
    json_put_string(json, "color", graph_color_name(track->field.color));
    json_put_null(json, "markerSchemaLocation");
    json_put_int(json, "sortWeight", SORT_WEIGHT);
    json_put_string(json, "label", label);

    json_put_array(json, "tooltipRows");
    json_begin_object(json);
    json_put_string(json, "type", "value");
    json_put_string(json, "source", "accumulated");
    json_put_string(json, "label", label);
    json_put_object(json, "format");
    json_put_string(json, "unit", unit_name(track->field.format));
    json_end_object(json);
    json_end_object(json);
    json_end_array(json);
    json_end_object(json);
}

static void write_change(struct json *json, const void *row)
{
    json_double(json, ((const struct point *)row)->value);
}

static const struct column change_columns[] = {
    COLUMN("time", CELL_MS, point, time_ns),
    COLUMN_CUSTOM("count", write_change),
    {0},
};

static void write_track(struct json *json, const struct track *track, const char *pid,
                        uint32_t thread_position)
{
    bool is_gauge = track->site->kind == SITE_GAUGE;
    json_begin_object(json);
    json_put_string(json, "name", track->site->name);
    json_put_string(json, "category", track->site->category->name);
    json_put_string(json, "description", is_gauge ? "A level" : "A sum since recording began");
    json_put_string(json, "pid", pid);
    json_put_uint(json, "mainThreadIndex", thread_position);
    put_display(json, track);
    json_put_object(json, "samples");
    table_put_array(json, change_columns, track->changes);
    json_end_object(json);
    json_end_object(json);
}

/* For each process, where its main thread is among the profile's, or else its first. */
static uint32_t *thread_positions_new(const struct firefox_profile *profile)
{
    const struct recording *recording = profile->recording;
    uint32_t *positions = g_new0(uint32_t, recording->processes->len);
    g_autofree bool *is_placed = g_new0(bool, recording->processes->len);
    for (guint i = 0, position = 0; i < recording->threads->len; i++) {
        const struct thread *thread = recording->threads->pdata[i];
        if (!scope_has_thread(profile->scope, thread))
            continue;
        if (thread->is_main || !is_placed[thread->process->index])
            positions[thread->process->index] = position;
        is_placed[thread->process->index] = true;
        position++;
    }
    return positions;
}

void counters_put(struct json *json, const struct firefox_profile *profile)
{
    const GPtrArray *sites = profile->recording->sites;
    g_autofree uint32_t *positions = thread_positions_new(profile);
    json_put_array(json, "counters");
    for (guint i = 0; i < sites->len; i++) {
        g_autoptr(GArray) points = points_load(profile->counters, sites->pdata[i]);
        for (guint next = 0; next < points->len;) {
            struct track track = track_take(sites->pdata[i], points, &next);
            write_track(json, &track, profile->ids.pids->pdata[track.process],
                        positions[track.process]);
            g_array_unref(track.changes);
        }
    }
    json_end_array(json);
}
