/* The sections on off-CPU time: sampled waits, and timed lock and I/O calls. */
#include "tool/analysis/frames.h"
#include "tool/report/text/section.h"

/* Wall-clock time: how each thread spent it, and where threads waited. */

enum {
    SHOWN_CALLERS = 2,
    /* Samples and markers each help to tell which of the others are idle. */
    WAIT_PARTS = SUMMARY_CPU | SUMMARY_WALL | SUMMARY_LOCKS_AND_IO
};

static const struct column THREAD_COLUMNS[] = {
    {"Time", COLUMN_NUMBER},
    {"Running", COLUMN_NUMBER},
    {"Runnable", COLUMN_NUMBER},
    {"Lock", COLUMN_NUMBER},
    {"I/O", COLUMN_NUMBER},
    {"Sleep", COLUMN_NUMBER},
    {"Event", COLUMN_NUMBER},
    {"Other", COLUMN_NUMBER},
    {"Idle", COLUMN_NUMBER},
    {"Thread", COLUMN_TEXT},
    {0},
};

static const struct column WAIT_COLUMNS[] = {
    {"Time", COLUMN_NUMBER},
    {"Longest", COLUMN_NUMBER},
    {"Kind", COLUMN_TEXT},
    {"Call", COLUMN_TEXT},
    {"Zone", COLUMN_TEXT},
    {"In", COLUMN_CODE},
    {0},
};

static struct number_text cell_share(uint64_t part_ns, const struct thread_wall *row)
{
    struct number_text share = {"-"};
    if (part_ns * 2000 > row->total_ns)
        snprintf(share.text, sizeof share.text, "%.1f%%", 100.0 * part_ns / row->total_ns);
    return share;
}

static uint64_t stopped_ns(const struct wall *wall)
{
    uint64_t total_ns = 0;
    for (guint i = 0; i < wall->waits->len; i++) {
        const struct wait_total *wait = wall->waits->pdata[i];
        if (g_strcmp0(wait->call, "stopped") == 0)
            total_ns += wait->total_ns;
    }
    return total_ns;
}

static void print_threads(const struct report *report, struct page *page)
{
    const GArray *threads = report->summary->wall->threads;
    size_t shown = section_begin(report, page, "Wall-clock time by thread", threads->len);
    struct table *table = table_new(THREAD_COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct thread_wall *row = &g_array_index(threads, struct thread_wall, i);
        const uint64_t *waiting_ns = row->waiting_ns;
        TABLE_ADD(
            table, text_duration(row->total_ns).text, cell_share(row->running_ns, row).text,
            cell_share(row->runnable_ns, row).text, cell_share(waiting_ns[WAIT_LOCK], row).text,
            cell_share(waiting_ns[WAIT_IO], row).text, cell_share(waiting_ns[WAIT_SLEEP], row).text,
            cell_share(waiting_ns[WAIT_EVENT], row).text,
            cell_share(waiting_ns[WAIT_OTHER], row).text, cell_share(row->idle_ns, row).text,
            row->thread->name);
    }
    section_end(report, page, table, threads->len);
    if (report->detail == DETAIL_FULL)
        page_print(
            page, "  ",
            "Idle is the part of the waiting in which a thread seemed to have nothing to do.");
    uint64_t total_ns = stopped_ns(report->summary->wall);
    if (total_ns > 0)
        page_print(page, "  ", "Other includes %s stopped by a signal or a debugger.",
                   text_duration((int64_t)total_ns).text);
}

static const char *cell_zone(const struct stack *stack)
{
    while (stack && stack->frame->function->kind != FUNCTION_ZONE)
        stack = stack->caller;
    return stack ? stack->frame->function->name : "";
}

static char *cell_kind(const char *name, bool is_idle)
{
    return g_strconcat(name, is_idle ? ", idle" : "", NULL);
}

static const char *kind_name(const struct wait_total *wait)
{
    return wait->state == SAMPLE_WAIT ? wait_kind_name(wait->kind) : "runnable";
}

static void print_waits(const struct report *report, struct page *page)
{
    const GPtrArray *waits = report->summary->wall->waits;
    size_t shown = section_begin(report, page, "Waits by total time, idle ones last", waits->len);
    struct table *table = table_new(WAIT_COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct wait_total *wait = waits->pdata[i];
        g_autofree char *place = cell_user_place(wait->stack, SHOWN_CALLERS);
        g_autofree char *kind = cell_kind(kind_name(wait), wait_total_is_idle(wait));
        TABLE_ADD(table, text_duration(wait->total_ns).text, text_duration(wait->max_ns).text, kind,
                  wait->call ?: "", cell_zone(wait->stack), place);
    }
    section_end(report, page, table, waits->len);
    if (waits->len == 0)
        page_print(page, "  ", "Waits are sampled unless wall=, rate= or service= is off.");
}

static void print_wall(const struct report *report, struct page *page)
{
    if (report->summary->wall->waits->len > 0)
        print_threads(report, page);
    if (report->detail == DETAIL_FULL)
        print_waits(report, page);
}

static void write_thread(struct json *json, const struct thread_wall *row)
{
    json_begin_object(json);
    keys_of_thread(json, row->thread->process, row->thread);
    json_put_uint(json, "total_ns", row->total_ns);
    json_put_uint(json, "running_ns", row->running_ns);
    json_put_uint(json, "runnable_ns", row->runnable_ns);
    json_put_uint(json, "idle_ns", row->idle_ns);
    for (enum wait_kind kind = 0; kind < WAIT_KIND_COUNT; kind++) {
        g_autofree char *key = g_strconcat(wait_kind_name(kind), "_ns", NULL);
        json_put_uint(json, key, row->waiting_ns[kind]);
    }
    json_end_object(json);
}

static void write_wait(struct json *json, const struct wait_total *wait)
{
    g_autoptr(GString) folded = g_string_new(NULL);
    folded_append(folded, wait->stack);
    json_begin_object(json);
    json_put_string(json, "kind", kind_name(wait));
    json_put_string(json, "call", wait->call);
    json_put_string(json, "zone", *cell_zone(wait->stack) ? cell_zone(wait->stack) : NULL);
    json_put_string(json, "stack", folded->str);
    json_put_uint(json, "samples", wait->samples);
    json_put_uint(json, "open_samples", wait->open_samples);
    json_put_uint(json, "total_ns", wait->total_ns);
    json_put_uint(json, "max_ns", wait->max_ns);
    json_put_uint(json, "idle_ns", wait->idle_ns);
    json_end_object(json);
}

static void write_wall(const struct report *report, struct json *json)
{
    const struct wall *wall = report->summary->wall;
    json_put_object(json, "wall");
    json_put_array(json, "threads");
    for (size_t i = 0; i < MIN(wall->threads->len, report->limit); i++)
        write_thread(json, &g_array_index(wall->threads, struct thread_wall, i));
    json_end_array(json);
    json_put_array(json, "waits");
    for (size_t i = 0; i < MIN(wall->waits->len, report->limit); i++)
        write_wait(json, wall->waits->pdata[i]);
    json_end_array(json);
    json_end_object(json);
}

const struct report_section REPORT_WALL = {WAIT_PARTS, print_wall, write_wall};

/* Waits for locks and for I/O, by what was waited for and by whom, longest total first. */

struct call_section {
    const char *title;
    const char *key;
    enum call_class class;
};

static const struct call_section LOCKS = {"Waits for locks, over the threshold", "locks",
                                          CALL_CLASS_LOCK};
static const struct call_section OTHERS = {"Conditions, semaphores and sleeps, over the threshold",
                                           "other_waits", CALL_CLASS_WAIT};
static const struct call_section IO = {"I/O calls, over the threshold", "io", CALL_CLASS_IO};

static const struct column CALL_COLUMNS[] = {
    {"Total", COLUMN_NUMBER},
    {"Calls", COLUMN_NUMBER},
    {"Open", COLUMN_NUMBER},
    {"Failed", COLUMN_NUMBER},
    {"Max", COLUMN_NUMBER},
    {"Bytes", COLUMN_NUMBER},
    {"PID", COLUMN_NUMBER},
    {"Kind", COLUMN_TEXT},
    {"Caller", COLUMN_CODE},
    {"Address", COLUMN_TEXT},
    {"Held longest by", COLUMN_CODE},
    {"Path", COLUMN_TEXT},
    {0},
};

static char *address_text(const struct call_group *group)
{
    if (group->is_folded && group->class != CALL_CLASS_IO)
        return g_strdup("(other)");
    return group->address ? g_strdup_printf("0x%" G_GINT64_MODIFIER "x", group->address) : NULL;
}

static const char *path_text(const struct call_group *group)
{
    return group->is_folded && group->class == CALL_CLASS_IO ? "(other)" : group->path;
}

static const char *group_kind_name(const struct call_group *group)
{
    return group->is_sampled ? "sampled" : call_kind_name(group->kind);
}

/* "writer (4711): 62%, of 3 holders" */
static char *holder_text(const struct call_group *group)
{
    if (!group->holder)
        return NULL;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s (%u): %.0f%%", group->holder->name, group->holder->tid,
                    100.0 * (double)group->holder_ns / (double)MAX(group->total_ns, 1));
    if (group->holder_count > 1)
        g_string_append_printf(text, ", of %u holders", group->holder_count);
    return g_string_free(text, false);
}

static void add_row(const struct report *report, struct table *table,
                    const struct call_group *group)
{
    g_autofree char *address = address_text(group);
    g_autofree char *pid = g_strdup_printf("%u", group->process->pid);
    g_autofree char *holder = holder_text(group);
    g_autofree char *kind = cell_kind(group_kind_name(group), group->is_idle);
    g_autofree char *caller = cell_user_place(group->stack, 0);
    TABLE_ADD(table, text_duration((int64_t)group->total_ns).text, group->is_sampled ? "" : text_count(group->count).text,
              group->open_count > 0 ? text_count(group->open_count).text : "",
              group->errors > 0 ? text_count(group->errors).text : "",
              text_duration((int64_t)group->max_ns).text,
              group->bytes > 0 ? text_bytes(group->bytes).text : "",
              report->summary->processes->len > 1 ? pid : "", kind, caller, group->symbol ?: address ?: "", holder ?: "",
              path_text(group) ?: "");
}

static void print_section(const struct report *report, struct page *page,
                          const struct call_section *section)
{
    g_autoptr(GPtrArray) groups = timed_calls_rank(report->summary->timed_calls, section->class);
    size_t shown = section_begin(report, page, section->title, groups->len);
    struct table *table = table_new(CALL_COLUMNS);
    bool has_sampled = false;
    bool has_folded = false;
    for (size_t i = 0; i < shown; i++) {
        add_row(report, table, groups->pdata[i]);
        has_sampled |= ((const struct call_group *)groups->pdata[i])->is_sampled;
        has_folded |= ((const struct call_group *)groups->pdata[i])->is_folded;
    }
    section_end(report, page, table, groups->len);
    if (has_folded)
        page_print(page, "  ",
                   "There were too many to list. (other) sums a caller's lighter ones.");
    if (has_sampled)
        page_print(page, "  ",
                   "Sampled rows are estimates, of waits of any length that no marker records.");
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
    json_put_uint(json, "holders", group->holder_count);
    json_end_object(json);
}

static void write_group(const struct call_group *group, struct json *json)
{
    g_autofree char *address = address_text(group);
    g_autoptr(GString) stack = g_string_new(NULL);
    if (group->stack)
        folded_append(stack, group->stack);
    json_begin_object(json);
    json_put_string(json, "kind", group_kind_name(group));
    json_put_uint(json, "pid", group->process->pid);
    json_put_string(json, "caller", group->caller ? group->caller->name : NULL);
    json_put_string(json, "stack", group->stack ? stack->str : NULL);
    json_put_uint_or_null(json, "calls", !group->is_sampled, group->count);
    json_put_uint(json, "open_calls", group->open_count);
    json_put_uint(json, "total_ns", group->total_ns);
    json_put_uint(json, "max_ns", group->max_ns);
    json_put_bool(json, "idle", group->is_idle);
    if (group->class == CALL_CLASS_IO) {
        json_put_string(json, "path", path_text(group));
        json_put_uint(json, "bytes", group->bytes);
        json_put_uint(json, "failed_calls", group->errors);
    } else {
        json_put_string(json, "address", address);
        json_put_string(json, "path", group->path);
    }
    if (group->class == CALL_CLASS_LOCK)
        write_holder(group, json);
    json_end_object(json);
}

static void write_section(const struct report *report, struct json *json,
                          const struct call_section *section)
{
    g_autoptr(GPtrArray) groups = timed_calls_rank(report->summary->timed_calls, section->class);
    json_put_array(json, section->key);
    for (size_t i = 0; i < MIN(groups->len, report->limit); i++)
        write_group(groups->pdata[i], json);
    json_end_array(json);
}

/* Most of the other waits are idle threads, which would crowd an overview. */
static void print_locks(const struct report *report, struct page *page)
{
    print_section(report, page, &LOCKS);
    if (report->summary->lacks_links)
        page_print(page, "  ",
                   "There was no room for all the holders, so their shares are too low.");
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

const struct report_section REPORT_LOCKS = {WAIT_PARTS | SUMMARY_HOLDERS, print_locks, write_locks};
const struct report_section REPORT_IO = {WAIT_PARTS, print_io, write_io};
