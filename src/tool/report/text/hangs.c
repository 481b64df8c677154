/* Deadlocks, and what each thread still waited for at the end. */
#include "tool/report/text/hangs.h"

#include "tool/analysis/frames.h"
#include "tool/report/text/backtrace.h"

enum {
    OVERVIEW_FRAMES = 12
};

static bool has_process_holder(const struct blocked_thread *wait)
{
    return wait->blocker.kind == BLOCKER_CHILD || wait->blocker.kind == BLOCKER_FILE_LOCK;
}

static char *thread_text(const struct thread *thread, const struct process *home)
{
    if (thread->process == home)
        return g_strdup_printf("%s (tid %u)", thread->name, thread->tid);
    return g_strdup_printf("%s (tid %u in pid %u)", thread->name, thread->tid,
                           thread->process->pid);
}

static char *holder_text(const struct hang *hang)
{
    const struct blocked_thread *wait = &hang->wait;
    uint32_t id = wait->blocker.holder;
    if (id == 0)
        return g_strdup(wait->blocker.flags & BLOCKER_HAS_READERS ? "readers" : "");
    if (has_process_holder(wait))
        return wait->holder ? g_strdup_printf("%s (pid %u)", wait->holder->process->title, id)
                            : g_strdup_printf("pid %u", id);
    if (wait->holder == wait->thread)
        return g_strdup("itself");
    g_autofree char *who = wait->holder ? thread_text(wait->holder, wait->thread->process)
                                        : g_strdup_printf("tid %u", id);
    const char *fate = wait->blocker.flags & BLOCKER_HOLDER_IS_UNSEEN ? ", not found" : "";
    if (hang->has_lost_holder)
        fate = wait->holder ? ", which has exited" : ", which has exited or was lost in a fork";
    return g_strconcat(who, fate, NULL);
}

static char *object_text(const struct blocked_thread *wait)
{
    const char *kind = wait->blocker.kind != BLOCKER_UNKNOWN ? blocker_kind_name(wait->blocker.kind)
                                                             : wait->call ?: "unknown";
    if (wait->blocker.kind == BLOCKER_GIL)
        return g_strconcat("the ", kind, NULL);
    return g_strconcat(kind, wait->object ? " " : "", wait->object ?: "",
                       wait->blocker.flags & BLOCKER_HAS_TIMEOUT ? ", with a timeout" : "", NULL);
}

GArray *backtrace_of_thread(const struct stack *stack)
{
    GArray *lines = backtrace_new(stack);
    for (guint i = lines->len; i-- > 0;) {
        const struct frame *frame = g_array_index(lines, struct backtrace_line, i).frame;
        if (frame && g_str_has_prefix(cell_module(frame->function), "libtacho-preload"))
            g_array_remove_index(lines, i);
    }
    return lines;
}

void print_thread_stack(const struct report *report, const struct stack *stack, struct page *page)
{
    g_autoptr(GArray) lines = backtrace_of_thread(stack);
    print_backtrace(lines, report->detail == DETAIL_FULL ? SIZE_MAX : OVERVIEW_FRAMES, "      ",
                    page);
}

static bool began_unseen(const struct blocked_thread *wait)
{
    return wait->blocker.flags & BLOCKER_BEGAN_UNSEEN;
}

static bool is_lower_bound(const struct blocked_thread *wait)
{
    return wait->blocker.flags & (BLOCKER_BEGAN_UNSEEN | BLOCKER_ENDED_UNSEEN);
}

static char *length_text(const struct blocked_thread *wait)
{
    return g_strconcat(is_lower_bound(wait) ? "at least " : "",
                       text_duration(wait->seen_ns - wait->start_ns).text, NULL);
}

static bool deadlock_began_unseen(const struct deadlock *deadlock)
{
    bool is_unseen = true;
    for (guint i = 0; i < deadlock->members->len; i++)
        is_unseen &= began_unseen(&((const struct hang *)deadlock->members->pdata[i])->wait);
    return is_unseen;
}

char *hang_words_wait(const struct hang *hang)
{
    const struct blocked_thread *wait = &hang->wait;
    g_autofree char *object = object_text(wait);
    g_autofree char *holder = holder_text(hang);
    g_autofree char *length = length_text(wait);
    if (*holder && wait->blocker.kind == BLOCKER_JOIN)
        return g_strdup_printf("has waited %s to join %s", length, holder);
    const char *link = wait->blocker.kind == BLOCKER_CHILD ? " " : ", held by ";
    return g_strdup_printf("has waited %s for %s%s%s", length, object, *holder ? link : "", holder);
}

char *hang_words(const struct hang *hang, const struct process *home)
{
    g_autofree char *who = thread_text(hang->wait.thread, home);
    g_autofree char *wait = hang_words_wait(hang);
    return g_strconcat(who, " ", wait, NULL);
}

static void print_member(const struct report *report, const struct hang *hang,
                         const struct process *home, struct page *page)
{
    page_print_taken(page, "  ", hang_words(hang, home));
    const struct stack *stack = hang->wait.stack;
    print_thread_stack(report, report->detail == DETAIL_FULL ? stack : stack_user_frame(stack),
                       page);
}

const struct process *deadlock_home(const struct deadlock *deadlock)
{
    return ((const struct hang *)deadlock->members->pdata[0])->wait.thread->process;
}

char *deadlock_words(const struct deadlock *deadlock)
{
    guint count = deadlock->members->len;
    const struct process *home = deadlock_home(deadlock);
    g_autofree char *cause = !deadlock->is_cycle ? g_strdup("the holder of a lock is gone")
                             : count == 1
                                 ? g_strdup("a thread waits for itself")
                                 : g_strdup_printf("%u threads wait for each other", count);
    return g_strdup_printf("A deadlock in %s (pid %u), from %s into the recording%s: %s",
                           home->name, home->pid, text_duration(deadlock->since_ns).text,
                           deadlock_began_unseen(deadlock) ? " or before" : "", cause);
}

static void print_deadlock(const struct report *report, const struct deadlock *deadlock,
                           GHashTable *shown, struct page *page)
{
    const GPtrArray *members = deadlock->members;
    const struct process *home = deadlock_home(deadlock);
    page_gap(page);
    page_print_taken(page, "", deadlock_words(deadlock));
    for (size_t i = 0; i < MIN(members->len, report->limit); i++) {
        const struct hang *hang = members->pdata[i];
        print_member(report, hang, home, page);
        g_hash_table_add(shown, (void *)hang->wait.thread);
    }
    if (members->len > report->limit)
        page_print(page, "  ", "… and %s more (--limit)",
                   text_count(members->len - report->limit).text);
}

GPtrArray *deadlocks_in_scope(const struct summary *summary)
{
    GPtrArray *list = g_ptr_array_new();
    for (guint i = 0; i < summary->hangs->deadlocks->len; i++) {
        struct deadlock *deadlock = &g_array_index(summary->hangs->deadlocks, struct deadlock, i);
        bool is_in_scope = false;
        for (guint j = 0; j < deadlock->members->len; j++)
            is_in_scope |= hang_is_in_scope(deadlock->members->pdata[j], &summary->scope);
        if (is_in_scope)
            g_ptr_array_add(list, deadlock);
    }
    return list;
}

GHashTable *print_deadlocks(const struct report *report, struct page *page)
{
    GHashTable *shown = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) deadlocks = deadlocks_in_scope(report->summary);
    for (size_t i = 0; i < MIN(deadlocks->len, report->limit); i++)
        print_deadlock(report, deadlocks->pdata[i], shown, page);
    if (deadlocks->len > report->limit)
        page_print(page, "", "… and %s more deadlocks (--limit)",
                   text_count(deadlocks->len - report->limit).text);
    return shown;
}

/* Most programs leave idle threads behind when they exit, and children that outlive a command. */
static bool is_news(const struct summary *summary, const struct hang *hang)
{
    const struct process *process = hang->wait.thread->process;
    return hang->behind || process->fate == FATE_KILLED || is_running_of_note(summary, process);
}

static void add_row(const struct report *report, struct table *table, const struct hang *hang)
{
    const struct blocked_thread *wait = &hang->wait;
    g_autofree char *pid = g_strdup_printf("%u", wait->thread->process->pid);
    g_autofree char *who = thread_text(wait->thread, wait->thread->process);
    g_autofree char *object = object_text(wait);
    g_autofree char *holder = holder_text(hang);
    g_autofree char *length = length_text(wait);
    TABLE_ADD(table, length, report->summary->processes->len > 1 ? pid : "", who, object, holder,
              stack_user_frame(wait->stack)->frame->function->name, hang->behind ? "deadlock" : "");
}

static void print_hangs(const struct report *report, struct page *page)
{
    static const struct column COLUMNS[] = {
        {"For", COLUMN_NUMBER},   {"PID", COLUMN_NUMBER},
        {"Thread", COLUMN_TEXT},  {"Waits for", COLUMN_TEXT},
        {"Held by", COLUMN_TEXT}, {"Caller", COLUMN_CODE},
        {"Behind", COLUMN_TEXT},  {0},
    };
    const struct summary *summary = report->summary;
    g_autoptr(GPtrArray) deadlocks = deadlocks_in_scope(summary);
    /* Fuller reports have the deadlocks already, ahead of the last moments. */
    if (report->detail == DETAIL_SUMMARY) {
        g_hash_table_unref(print_deadlocks(report, page));
        return;
    }

    struct table *table = table_new(COLUMNS);
    size_t count = 0;
    for (guint i = 0; i < summary->hangs->all->len; i++) {
        const struct hang *hang = &g_array_index(summary->hangs->all, struct hang, i);
        if (!hang->deadlock && hang_is_in_scope(hang, &summary->scope) &&
            (report->detail == DETAIL_FULL || is_news(summary, hang)) && count++ < report->limit)
            add_row(report, table, hang);
    }
    if (count > 0)
        section_begin(report, page,
                      deadlocks->len > 0 ? "Other blocked threads" : "Blocked threads", count);
    section_end(report, page, table, count);
}

static void write_holder(const struct hang *hang, struct json *json)
{
    const struct blocked_thread *wait = &hang->wait;
    uint32_t id = wait->blocker.holder;
    json_put_uint_or_null(json, "holder_tid", id != 0 && !has_process_holder(wait), id);
    json_put_uint_or_null(json, "holder_pid", wait->holder || (id != 0 && has_process_holder(wait)),
                          wait->holder ? wait->holder->process->pid : id);
    json_put_string(json, "holder", wait->holder ? wait->holder->name : NULL);
    json_put_bool(json, "holder_exited", hang->has_lost_holder);
}

static void write_hang(const struct hang *hang, struct json *json)
{
    const struct blocked_thread *wait = &hang->wait;
    g_autoptr(GString) stack = g_string_new(NULL);
    folded_append(stack, wait->stack);
    json_begin_object(json);
    keys_of_thread(json, wait->thread->process, wait->thread);
    json_put_string(json, "waits_for", blocker_kind_name(wait->blocker.kind));
    json_put_string(json, "object", wait->object);
    json_put_string(json, "call", wait->call);
    json_put_bool(json, "has_timeout", wait->blocker.flags & BLOCKER_HAS_TIMEOUT);
    json_put_int(json, "start_ns", wait->start_ns);
    json_put_int(json, "duration_ns", wait->seen_ns - wait->start_ns);
    json_put_bool(json, "at_least", is_lower_bound(wait));
    write_holder(hang, json);
    json_put_uint_or_null(json, "deadlock", hang->deadlock != 0, hang->deadlock);
    json_put_uint_or_null(json, "behind_deadlock", hang->behind != 0, hang->behind);
    json_put_string(json, "stack", stack->str);
    json_end_object(json);
}

static void write_deadlock(const struct deadlock *deadlock, struct json *json)
{
    json_begin_object(json);
    json_put_uint(json, "id", deadlock->number);
    json_put_string(json, "kind", deadlock->is_cycle ? "cycle" : "holder exited");
    json_put_int(json, "start_ns", deadlock->since_ns);
    json_put_array(json, "threads");
    for (guint i = 0; i < deadlock->members->len; i++)
        write_hang(deadlock->members->pdata[i], json);
    json_end_array(json);
    json_end_object(json);
}

static void write_deadlocks(const struct report *report, struct json *json)
{
    g_autoptr(GPtrArray) deadlocks = deadlocks_in_scope(report->summary);
    json_put_array(json, "deadlocks");
    for (size_t i = 0; i < MIN(deadlocks->len, report->limit); i++)
        write_deadlock(deadlocks->pdata[i], json);
    json_end_array(json);
}

static void write_hangs(const struct report *report, struct json *json)
{
    const struct summary *summary = report->summary;
    write_deadlocks(report, json);
    json_put_array(json, "blocked");
    for (size_t i = 0, count = 0; i < summary->hangs->all->len; i++) {
        const struct hang *hang = &g_array_index(summary->hangs->all, struct hang, i);
        if (hang_is_in_scope(hang, &summary->scope) && count++ < report->limit)
            write_hang(hang, json);
    }
    json_end_array(json);
}

const struct report_section REPORT_HANGS = {SUMMARY_HANGS, print_hangs, write_hangs};
