/* The data of the HTML pages: that of one recording, and that of a comparison. */
#include "tool/report/html/html.h"

#include "tool/analysis/scope.h"
#include "tool/report/html/latency.h"
#include "tool/report/html/page.h"
#include "tool/report/text/diff.h"
#include "tool/report/text/hangs.h"
#include "tool/report/text/why.h"
#include "tool/util/json.h"

#include <math.h>

/* Gauges and counters, reduced to the lowest and highest level in each column of a chart. */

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

static bool html_put_tracks(struct json *json, struct recording *recording,
                            const struct scope *scope, GError **error)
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

/* The page of one recording. Its size is bounded, whatever the recording's. */

enum {
    MAX_ROWS = 100,
    MAX_NODES = 40000 /* of each view */
};

static void put_and_free(struct json *json, const char *key, char *text)
{
    json_put_string(json, key, text);
    g_free(text);
}

static void write_cause(struct json *json, const struct why_finding *finding,
                        const struct why_cause *cause)
{
    json_begin_object(json);
    json_put_string(json, "kind", why_kind_name(cause->place.kind));
    json_put_double(json, "share", cause->extra_ns / finding->extra_ns);
    put_and_free(json, "text", why_words_cause(finding, cause));
    g_autoptr(GArray) details = why_words_details(finding, cause);
    json_put_object(json, "details");
    for (guint i = 0; i < details->len; i++) {
        const struct why_detail *detail = &g_array_index(details, struct why_detail, i);
        json_put_string(json, detail->label, detail->text);
    }
    json_end_object(json);
    json_end_object(json);
}

static void write_finding(struct json *json, const struct why_finding *finding)
{
    json_begin_object(json);
    put_and_free(json, "population", why_words_population(finding));
    put_and_free(json, "comparison", why_words_comparison(finding));
    put_and_free(json, "rest", why_words_rest(finding));
    json_put_array(json, "causes");
    for (guint i = 0; i < finding->causes->len; i++)
        write_cause(json, finding, &g_array_index(finding->causes, struct why_cause, i));
    json_end_array(json);
    json_put_array(json, "clues");
    for (guint i = 0; i < finding->correlations->len; i++) {
        g_autofree char *correlation =
            why_words_correlation(&g_array_index(finding->correlations, struct why_correlation, i));
        json_string(json, correlation);
    }
    json_end_array(json);
    put_caveats(json, "caveats", finding->caveats);
    json_end_object(json);
}

/* A recording with nothing to compare has no findings. Other failures recur in the next pass. */
static void put_findings(struct json *json, struct recording *recording, const struct scope *scope)
{
    struct why *why = why_new(recording, scope, &(struct why_question){0}, NULL);
    json_put_array(json, "findings");
    const struct why_finding *worst = why ? why->findings->pdata[0] : NULL;
    if (why && worst->spikes_over_ns > 0) {
        struct why_question question = {worst->name, WHY_DURATION,
                                        .over_ns = worst->spikes_over_ns};
        struct why *spikes = why_new(recording, scope, &question, NULL);
        if (spikes)
            write_finding(json, spikes->findings->pdata[0]);
        g_clear_pointer(&spikes, why_free);
    }
    for (guint i = 0; why && i < why->findings->len; i++)
        write_finding(json, why->findings->pdata[i]);
    json_end_array(json);
    g_clear_pointer(&why, why_free);
}

/* The part of the wall view in which threads had nothing to do. */
static GHashTable *layer_of_idle(struct flames *flames, const struct wall *wall)
{
    GHashTable *layer = layer_new();
    for (guint i = 0; i < wall->waits->len; i++) {
        const struct wait_total *wait = wall->waits->pdata[i];
        if (wait->idle_ns > 0)
            layer_add(layer,
                      flames_of_stack(flames, wait->stack, state_label(wait->state, wait->kind)),
                      wait->idle_ns);
    }
    return layer;
}

static bool put_views(struct html_page *page, struct recording *recording,
                      const struct summary *summary, GError **error)
{
    const struct scope *scope = &summary->scope;
    const struct stack_view *view = stack_views;
    json_put_array(page->json, "views");
    for (; view->name; view++) {
        g_autoptr(GHashTable) layer = layer_of_view(page->flames, view, recording, scope, error);
        if (!layer)
            break;
        json_begin_object(page->json);
        json_put_string(page->json, "name", view->name);
        json_put_string(page->json, "summary", view->summary);
        json_put_bool(page->json, "bytes", stack_view_is_of_heap(view));
        json_put_bool(page->json, "thinned", layers_thin(page->flames, &layer, 1, MAX_NODES));
        html_put_layer(page, "layer", layer);
        if (g_str_equal(view->name, "wall")) {
            g_autoptr(GHashTable) idle = layer_of_idle(page->flames, summary->wall);
            layers_thin(page->flames, &idle, 1, MAX_NODES / 10);
            html_put_layer(page, "idle", idle);
        }
        json_end_object(page->json);
    }
    json_end_array(page->json);
    return !view->name;
}

static void put_summary(struct json *json, const struct summary *summary)
{
    static const struct report_section *const VIEWS[] = {&REPORT_HEADER,    &REPORT_CRASHES,
                                                         &REPORT_PROCESSES, &REPORT_FUNCTIONS,
                                                         &REPORT_ZONES,     &REPORT_NOTES};
    struct report report = {.summary = summary, .detail = DETAIL_FULL, .limit = MAX_ROWS};
    json_put_object(json, "report");
    for (size_t i = 0; i < G_N_ELEMENTS(VIEWS); i++)
        VIEWS[i]->write(&report, json);
    write_deadlocks(&report, json);
    json_put_uint(json, "process_count",
                  summary->recording->summed_processes ?: summary->processes->len);
    json_put_uint_or_null(json, "thread_count", summary->recording->summed_processes == 0,
                          summary->threads->len);
    json_put_bool(json, "filtered",
                  summary->scope.processes || !scope_is_whole_processes(&summary->scope));
    json_end_object(json);
}

bool html_save_report(struct recording *recording, const struct scope *scope, const char *name,
                      const char *path, GError **error)
{
    struct html_page *page = html_page_open(path, error);
    if (!page)
        return false;
    recording_set_stack_room(recording, STACK_ROOM_SMALL);
    json_put_string(page->json, "name", name);
    put_findings(page->json, recording, scope);
    struct summary *summary = summary_new(recording, scope,
                                          SUMMARY_CPU | SUMMARY_WALL | SUMMARY_LOCKS_AND_IO |
                                              SUMMARY_ZONES | SUMMARY_HEAP | SUMMARY_HANGS,
                                          error);
    bool is_whole = summary && put_views(page, recording, summary, error) &&
                    html_put_latencies(page, recording, summary, error) &&
                    html_put_tracks(page->json, recording, scope, error);
    if (is_whole)
        put_summary(page->json, summary);
    g_clear_pointer(&summary, summary_free);
    return html_page_close(page, is_whole, error);
}

/* The page of a comparison. */

enum {
    DIFF_MAX_ROWS = 100,
    DIFF_MAX_NODES = 60000
};

static GHashTable *layer_of_profile(struct flames *flames, const struct profile *profile,
                                    double scale)
{
    GHashTable *layer = layer_new();
    layer_add_profile(layer, flames, profile, scale);
    return layer;
}

bool html_save_diff(const struct diff *diff, const char *const names[2], const char *path,
                    GError **error)
{
    struct html_page *page = html_page_open(path, error);
    if (!page)
        return false;
    json_put_object(page->json, "diff");
    diff_write(diff, names, DIFF_MAX_ROWS, page->json);

    /* Weights are whole numbers, so the larger side keeps its own and the page divides both. */
    double unit = MIN(diff->scales[0], diff->scales[1]);
    GHashTable *layers[2];
    for (int side = 0; side < 2; side++)
        layers[side] =
            layer_of_profile(page->flames, diff->sides[side]->cpu, diff->scales[side] / unit);
    json_put_bool(page->json, "thinned", layers_thin(page->flames, layers, 2, DIFF_MAX_NODES));
    json_put_double(page->json, "unit_ns", unit);
    json_put_array(page->json, "sample_ns");
    for (int side = 0; side < 2; side++) {
        const struct summary *summary = diff->sides[side];
        json_double(page->json, diff->scales[side] * summary->squared_weights /
                                    (double)MAX(summary->cpu->total, 1));
    }
    json_end_array(page->json);
    for (int side = 0; side < 2; side++) {
        html_put_layer(page, side == 0 ? "before_layer" : "after_layer", layers[side]);
        g_hash_table_destroy(layers[side]);
    }
    json_end_object(page->json);
    return html_page_close(page, true, error);
}
