#include "tool/report/html/tracks.h"

#include <math.h>

enum {
    MAX_TRACKS = 24,
    COLUMNS = 400
};

struct chart_column {
    bool is_used;
    double low;
    double high;
    double last;
    int64_t last_ns;
};

struct track {
    const struct process *process;
    const struct site *site;
    struct chart_column columns[COLUMNS];
};

struct tracks {
    int64_t from_ns;
    double column_ns;
    struct track all[MAX_TRACKS];
    size_t count;
    bool has_more;
};

static struct track *track_of(struct tracks *tracks, const struct process *process,
                              const struct site *site)
{
    for (struct track *track = tracks->all; track < tracks->all + MAX_TRACKS; track++) {
        if (!track->site) {
            tracks->count++;
            track->process = process;
            track->site = site;
        }
        if (track->site == site && track->process == process)
            return track;
    }
    tracks->has_more = true;
    return NULL;
}

static void add_level(void *state, const struct counter_event *counter)
{
    struct tracks *tracks = state;
    double level = counter->value;
    struct track *track =
        isfinite(level) ? track_of(tracks, counter->thread->process, counter->site) : NULL;
    if (!track)
        return;
    double position = (double)(counter->time_ns - tracks->from_ns) / tracks->column_ns;
    struct chart_column *column = &track->columns[(size_t)CLAMP(position, 0, COLUMNS - 1)];
    if (!column->is_used)
        *column = (struct chart_column){true, level, level, level, counter->time_ns};
    column->low = MIN(column->low, level);
    column->high = MAX(column->high, level);
    if (counter->time_ns >= column->last_ns) {
        column->last = level;
        column->last_ns = counter->time_ns;
    }
}

static void write_track(struct json *json, const struct track *track)
{
    const struct marker_type *type = track->site->type;
    json_begin_object(json);
    json_put_string(json, "name", track->site->name);
    json_put_uint(json, "pid", track->process->pid);
    json_put_bool(json, "bytes",
                  type && type->field_count > 0 && type->fields->format == TACHO_FORMAT_BYTES);
    json_put_array(json, "points");
    for (const struct chart_column *column = track->columns; column < track->columns + COLUMNS;
         column++) {
        if (!column->is_used)
            continue;
        json_begin_array(json);
        json_int(json, column->last_ns);
        json_double(json, column->last);
        json_double(json, column->low);
        json_double(json, column->high);
        json_end_array(json);
    }
    json_end_array(json);
    json_end_object(json);
}

bool html_put_tracks(struct json *json, struct recording *recording, const struct scope *scope,
                     GError **error)
{
    g_autofree struct tracks *tracks = g_new0(struct tracks, 1);
    tracks->from_ns = MAX(scope->filter.from_ns, 0);
    tracks->column_ns =
        (double)MAX(MIN(scope->filter.to_ns, recording->duration_ns) - tracks->from_ns, 1) /
        COLUMNS;
    struct visitor visitor = {.state = tracks, .counter = add_level, .shows_usage = true};
    bool is_read = recording_read(recording, &scope->filter, &visitor, error);
    json_put_array(json, "tracks");
    for (size_t i = 0; i < tracks->count; i++)
        write_track(json, &tracks->all[i]);
    json_end_array(json);
    json_put_bool(json, "more_tracks", tracks->has_more);
    return is_read;
}
