#include "fuzz.h"
#include "tool/export/export.h"
#include "tool/recording/edit/edit.h"
#include "tool/report/html/html.h"
#include "tool/report/text/why.h"

#include <sys/mman.h>
#include <unistd.h>

static void report(struct recording *recording, FILE *sink)
{
    static const struct report_section *const VIEWS[] = {
        &REPORT_HEADER,    &REPORT_TRIGGERS, &REPORT_LAST_MOMENTS, &REPORT_PROCESSES,
        &REPORT_FUNCTIONS, &REPORT_TREE,     &REPORT_LINES,        &REPORT_THREADS,
        &REPORT_WALL,      &REPORT_ZONES,    &REPORT_LOCKS,        &REPORT_IO,
        &REPORT_HEAP,      &REPORT_MARKERS,  &REPORT_COUNTERS,     &REPORT_USAGE,
        &REPORT_LOSS,      &REPORT_HANGS,    &REPORT_NOTES,        &REPORT_BOTTLENECK,
    };
    struct summary *summary = summary_new(recording, &SCOPE_ALL, ~0U, NULL);
    if (!summary)
        return;
    struct report options = {
        .summary = summary, .detail = DETAIL_FULL, .limit = 5, .min_percent = 5};
    struct page page = page_open(sink);
    struct json *json = json_new(sink, JSON_COMPACT);
    json_begin_object(json);
    for (size_t i = 0; i < G_N_ELEMENTS(VIEWS); i++) {
        VIEWS[i]->print(&options, &page);
        if (VIEWS[i]->write)
            VIEWS[i]->write(&options, json);
    }
    json_end_object(json);
    json_finish(json);
    summary_free(summary);
}

static void draw(struct recording *recording, G_GNUC_UNUSED FILE *sink)
{
    html_save_report(recording, &SCOPE_ALL, "fuzz", NULL, "/dev/null", NULL);
}

static void edit(struct recording *recording, FILE *sink)
{
    struct edit part = {.filter = {NULL, 0, recording->duration_ns / 2}, .removals = ~0U};
    edit_write(recording, &part, NULL, sink, NULL);
}

static bool is_chosen(size_t size, size_t *turn)
{
    enum {
        CONSUMERS = 10
    };
    return size % CONSUMERS == (*turn)++ % CONSUMERS || &fuzz_is_replay;
}

static void give_to_consumers(struct recording *recording, size_t size)
{
    static void (*const OWN[])(struct recording *, FILE *) = {report, draw, edit};
    FILE *sink = fopen("/dev/null", "w");
    size_t turn = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(OWN); i++) {
        if (is_chosen(size, &turn))
            OWN[i](recording, sink);
    }
    for (const struct export_format *format = export_formats; format->name; format++) {
        if (!is_chosen(size, &turn))
            continue;
        if (format->write)
            format->write(recording, &SCOPE_ALL, sink, NULL);
        for (const struct stack_view *view = stack_views; format->write_view && view->name; view++)
            format->write_view(recording, &SCOPE_ALL, view, sink, NULL);
    }
    fclose(sink);
}

void consume(const void *data, size_t size)
{
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    int fd = memfd_create("fuzz", 0);
    g_assert_true(write(fd, data, size) == (ssize_t)size);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autoptr(GError) error = NULL;
    struct recording *recording = recording_open(path, NULL, &error);
    g_assert_true(!recording == (error != NULL));
    if (recording)
        give_to_consumers(recording, size);
    recording_close(recording);
    close(fd);
}
