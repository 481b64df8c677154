/* Waits for locks and for I/O, by what was waited for and by whom, longest total first. */
#include "tool/analysis/folded.h"
#include "tool/report/text/section.h"

struct call_section {
    const char *title;
    const char *key;
    enum call_kind first;
    enum call_kind last;
};

static const struct call_section LOCKS = {"Waits for locks, over the threshold", "locks",
                                          CALL_MUTEX, CALL_RWLOCK};
static const struct call_section OTHERS = {"Conditions, semaphores and sleeps, over the threshold",
                                           "other_waits", CALL_CONDITION, CALL_SLEEP};
static const struct call_section IO = {"I/O calls, over the threshold", "io", CALL_READ,
                                       CALL_CONNECT};

static const struct column COLUMNS[] = {
    {"Total", COLUMN_NUMBER},
    {"Calls", COLUMN_NUMBER},
    {"Open", COLUMN_NUMBER},
    {"Failed", COLUMN_NUMBER},
    {"Max", COLUMN_NUMBER},
    {"Bytes", COLUMN_NUMBER},
    {"PID", COLUMN_NUMBER},
    {"Kind", COLUMN_TEXT},
    {"Caller", COLUMN_TEXT},
    {"Address", COLUMN_TEXT},
    {"Mostly held by", COLUMN_TEXT},
    {"Path", COLUMN_TEXT},
    {0},
};

static char *address_text(const struct call_group *group)
{
    return group->address ? g_strdup_printf("0x%" G_GINT64_MODIFIER "x", group->address) : NULL;
}

static void add_row(const struct report *report, struct table *table,
                    const struct call_group *group)
{
    g_autofree char *address = address_text(group);
    g_autofree char *pid = g_strdup_printf("%u", group->process->pid);
    g_autofree char *holder =
        group->holder ? g_strdup_printf("%s (%u)", group->holder->name, group->holder->tid) : NULL;
    TABLE_ADD(table, text_duration((int64_t)group->total_ns).text, text_count(group->count).text,
              group->open_count > 0 ? text_count(group->open_count).text : "",
              group->errors > 0 ? text_count(group->errors).text : "",
              text_duration((int64_t)group->max_ns).text,
              group->bytes > 0 ? text_bytes(group->bytes).text : "",
              report->summary->processes->len > 1 ? pid : "", call_kind_name(group->kind),
              group->caller ? group->caller->name : "", group->symbol ?: address ?: "", holder ?: "",
              group->path ?: "");
}

static void print_section(const struct report *report, struct page *page,
                          const struct call_section *section)
{
    g_autoptr(GPtrArray) groups =
        timed_calls_rank(report->summary->timed_calls, section->first, section->last);
    size_t shown = section_begin(report, page, section->title, groups->len);
    struct table *table = table_new(COLUMNS);
    for (size_t i = 0; i < shown; i++)
        add_row(report, table, groups->pdata[i]);
    section_end(report, page, table, groups->len);
}

static void write_holder(const struct call_group *group, struct json *json)
{
    if (!group->holder) {
        json_put_null(json, "holder");
        return;
    }
    json_put_object(json, "holder");
    keys_of_thread(json, group->holder->process, group->holder);
    json_put_uint(json, "total_ns", group->holder_ns);
    json_end_object(json);
}

static void write_group(const struct call_group *group, struct json *json)
{
    g_autofree char *address = address_text(group);
    g_autoptr(GString) stack = g_string_new(NULL);
    if (group->stack)
        folded_append(stack, group->stack);
    json_begin_object(json);
    json_put_string(json, "kind", call_kind_name(group->kind));
    json_put_uint(json, "pid", group->process->pid);
    json_put_string(json, "caller", group->caller ? group->caller->name : NULL);
    json_put_string(json, "stack", group->stack ? stack->str : NULL);
    json_put_uint(json, "calls", group->count);
    json_put_uint(json, "open_calls", group->open_count);
    json_put_uint(json, "total_ns", group->total_ns);
    json_put_uint(json, "max_ns", group->max_ns);
    if (group->kind >= IO.first) {
        json_put_string(json, "path", group->path);
        json_put_uint(json, "bytes", group->bytes);
        json_put_uint(json, "failed_calls", group->errors);
    } else {
        json_put_string(json, "address", address);
    }
    if (group->kind <= LOCKS.last)
        write_holder(group, json);
    json_end_object(json);
}

static void write_section(const struct report *report, struct json *json,
                          const struct call_section *section)
{
    g_autoptr(GPtrArray) groups =
        timed_calls_rank(report->summary->timed_calls, section->first, section->last);
    json_put_array(json, section->key);
    for (size_t i = 0; i < MIN(groups->len, report->limit); i++)
        write_group(groups->pdata[i], json);
    json_end_array(json);
}

/* Most of the other waits are idle threads, which would crowd an overview. */
static void print_locks(const struct report *report, struct page *page)
{
    print_section(report, page, &LOCKS);
    if (report->detail == DETAIL_FULL)
        print_section(report, page, &OTHERS);
}

static void write_locks(const struct report *report, struct json *json)
{
    write_section(report, json, &LOCKS);
    write_section(report, json, &OTHERS);
}

static void print_io(const struct report *report, struct page *page)
{
    print_section(report, page, &IO);
}

static void write_io(const struct report *report, struct json *json)
{
    write_section(report, json, &IO);
}

const struct report_section REPORT_LOCKS = {SUMMARY_LOCKS_AND_IO, print_locks, write_locks};
const struct report_section REPORT_IO = {SUMMARY_LOCKS_AND_IO, print_io, write_io};
