#include "tool/cli/tail_stream.h"

#include "common/settings/name_filter.h"
#include "tool/cli/tail_loss.h"
#include "tool/report/text/event_lines.h"
#include "tool/util/text.h"

enum {
    SORTED_LINES = 100000 /* more than this at once are put in order a batch at a time */
};

struct pending_line {
    int64_t end_ns;
    size_t offset;
    size_t size_bytes;
};

struct tail_stream {
    const struct tail_filter *filter;
    bool is_json;
    uint64_t printed;
    struct tail_loss *loss;
    GHashTable *notices; /* those that were shown */

    uint64_t start_unix_ns;
    GArray *pending;
    FILE *lines;
    char *text;
    size_t text_bytes;
};

struct tail_stream *tail_stream_new(const struct tail_filter *filter, bool is_json)
{
    struct tail_stream *stream = g_new0(struct tail_stream, 1);
    stream->filter = filter;
    stream->is_json = is_json;
    stream->loss = tail_loss_new(is_json);
    stream->notices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    stream->pending = g_array_new(false, false, sizeof(struct pending_line));
    stream->lines = open_memstream(&stream->text, &stream->text_bytes);
    return stream;
}

void tail_stream_free(struct tail_stream *stream)
{
    fclose(stream->lines);
    free(stream->text);
    g_array_unref(stream->pending);
    g_hash_table_unref(stream->notices);
    tail_loss_free(stream->loss);
    g_free(stream);
}

bool tail_stream_is_done(const struct tail_stream *stream)
{
    return stream->printed >= stream->filter->count || ferror(stdout);
}

static int compare_ends(const void *a, const void *b)
{
    int64_t left = ((const struct pending_line *)a)->end_ns;
    int64_t right = ((const struct pending_line *)b)->end_ns;
    return (left > right) - (left < right);
}

static void pending_print(struct tail_stream *stream)
{
    fflush(stream->lines);
    g_array_sort(stream->pending, compare_ends);
    for (guint i = 0; i < stream->pending->len && !tail_stream_is_done(stream); i++) {
        const struct pending_line *line = &g_array_index(stream->pending, struct pending_line, i);
        fwrite(stream->text + line->offset, 1, line->size_bytes, stdout);
        stream->printed++;
    }
    g_array_set_size(stream->pending, 0);
    rewind(stream->lines);
    fflush(stdout);
}

static bool any_matches(const GPtrArray *patterns, const char *name)
{
    for (guint i = 0; name && i < patterns->len; i++) {
        const char *pattern = patterns->pdata[i];
        if (g_str_equal(pattern, name) || name_filter_passes(pattern, name, false))
            return true;
    }
    return patterns->len == 0;
}

static void line_add(struct tail_stream *stream, struct event_line line)
{
    const struct tail_filter *filter = stream->filter;
    if ((uint64_t)MAX(line.duration_ns, 0) < filter->min_ns || tail_stream_is_done(stream) ||
        !any_matches(filter->names, line.name) || !any_matches(filter->categories, line.category))
        return;
    struct pending_line pending = {event_line_end_ns(&line), (size_t)ftell(stream->lines), 0};
    (stream->is_json ? event_line_write : event_line_print)(&line, stream->start_unix_ns,
                                                            stream->lines);
    pending.size_bytes = (size_t)ftell(stream->lines) - pending.offset;
    g_array_append_val(stream->pending, pending);
    if (stream->pending->len == SORTED_LINES)
        pending_print(stream);
}

static void add_zone(void *stream, const struct zone_event *zone)
{
    if (!zone->is_open)
        line_add(stream, event_line_of_zone(zone));
}

static void add_marker(void *stream, const struct marker_event *marker)
{
    line_add(stream, event_line_of_marker(marker));
}

static void add_counter(void *stream, const struct counter_event *counter)
{
    line_add(stream, event_line_of_counter(counter));
}

static void add_sample(void *stream, const struct sample_event *sample)
{
    line_add(stream, event_line_of_sample(sample));
}

static void gaps_tell(struct tail_stream *stream, const struct recording *recording)
{
    tail_loss_tell(stream->loss, recording);
    for (guint i = 0; i < recording->notices->len; i++) {
        g_autofree char *safe = text_safe(recording->notices->pdata[i]);
        if (g_hash_table_add(stream->notices, g_strdup(safe)))
            fprintf(stderr, "tacho: %s\n", safe);
    }
}

static bool *threads_choose(const GPtrArray *patterns, const struct recording *recording)
{
    bool *chosen = g_new(bool, recording->threads->len + 1);
    for (guint i = 0; i < recording->threads->len; i++) {
        const struct thread *thread = recording->threads->pdata[i];
        g_autofree char *tid = g_strdup_printf("%u", thread->tid);
        chosen[i] = any_matches(patterns, thread->name) ||
                    g_ptr_array_find_with_equal_func((GPtrArray *)patterns, tid, g_str_equal, NULL);
    }
    return chosen;
}

bool tail_stream_add(struct tail_stream *stream, struct recording *recording, GError **error)
{
    unsigned kinds = stream->filter->kinds;
    struct visitor visitor = {
        .state = stream,
        .zone = kinds & TAIL_ZONES ? add_zone : NULL,
        .marker = kinds & TAIL_MARKERS ? add_marker : NULL,
        .counter = kinds & TAIL_COUNTERS ? add_counter : NULL,
        .sample = kinds & TAIL_SAMPLES ? add_sample : NULL,
    };
    g_autofree bool *threads = threads_choose(stream->filter->threads, recording);
    struct filter filter = FILTER_ALL;
    filter.threads = threads;
    stream->start_unix_ns = recording->start_unix_ns;
    gaps_tell(stream, recording);
    bool is_read = recording_read(recording, &filter, &visitor, error);
    pending_print(stream);
    return is_read;
}
