/* The line of a header that says what --focus, --hide and --group-by have made of the stacks. */
#include "tool/report/text/section.h"

static void print_lens(const struct report *report, struct page *page)
{
    const struct lens *lens = report->summary->recording->lens;
    if (!lens)
        return;
    g_autofree char *text = lens_describe(lens);
    page_print(page, "", "%s", text);
}

static void put_patterns(struct json *json, const char *key, const GPtrArray *patterns)
{
    json_put_array(json, key);
    for (guint i = 0; patterns && i < patterns->len; i++)
        json_string(json, pattern_text(patterns->pdata[i]));
    json_end_array(json);
}

static void write_lens(const struct report *report, struct json *json)
{
    const struct lens *lens = report->summary->recording->lens;
    if (!lens)
        return;
    g_autofree char *text = lens_describe(lens);
    json_put_object(json, "stack_filters");
    json_put_string(json, "text", text);
    put_patterns(json, "focus", lens->focus);
    put_patterns(json, "hide", lens->hide);
    json_put_string(json, "group_by", lens->groups_by_module ? "module" : "function");
    json_put_uint(json, "whole_cpu_ns", lens->cpu.whole_ns);
    json_put_uint(json, "focused_cpu_ns", lens->cpu.focused_ns);
    json_put_uint(json, "whole_off_cpu_ns", lens->off_cpu.whole_ns);
    json_put_uint(json, "focused_off_cpu_ns", lens->off_cpu.focused_ns);
    json_end_object(json);
}

const struct report_section REPORT_LENS = {0, print_lens, write_lens};
