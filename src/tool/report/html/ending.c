#include "tool/report/html/ending.h"

#include "tool/analysis/frames.h"
#include "tool/report/text/backtrace.h"
#include "tool/report/text/hangs.h"
#include "tool/report/text/last_moments.h"
#include "tool/util/short_names.h"

#include <signal.h>

enum {
    MAX_CARDS = 10,   /* of crashes, of deadlocks and of processes */
    MAX_THREADS = 20, /* that are named in one group or deadlock */
    MAX_GROUPS = 50,  /* of one process */
    MAX_LINES = 300,  /* of one stack */
    MIN_LINES = 4,    /* of one stack, once the room is used up */
    ROOM_BYTES = 300000,
    MAX_COLUMNS = 300,
    PASSING_WAIT_NS = 100000000,
    STUCK_FACTOR = 10, /* over the longest call that ended */
    STUCK_MIN_CALLS = 10,
    LONG_WAIT_NS = 1000000000,
    LEAD_IN_NS = 20000000, /* that a spotlight shows before the end */
    LEAD_IN_MAX_NS = 1000000000,
};

struct ending_writer {
    struct html_page *page;
    struct json *json;
    const struct summary *summary;
    GPtrArray *moments; /* those that the text report shows, a process's together */
    GHashTable *told;   /* the threads that a crash or a deadlock has shown */
    size_t used_bytes;
};

static const struct last_moment *moment_of(const struct ending_writer *writer,
                                           const struct thread *thread)
{
    for (guint i = 0; i < writer->moments->len; i++) {
        const struct last_moment *moment = writer->moments->pdata[i];
        if (moment->thread == thread)
            return moment;
    }
    return NULL;
}

static bool is_own_code(const struct frame *frame)
{
    return frame_source_ownership(frame) > OWNER_RUNTIME && !frame_is_plumbing(frame);
}

/* Takes the lines. Each is a pair: its text, and whether it is the program's own. */
static void put_stack(struct ending_writer *writer, GArray *lines)
{
    guint most = writer->used_bytes < ROOM_BYTES ? MAX_LINES : MIN_LINES;
    json_put_array(writer->json, "stack");
    for (guint i = 0; i < MIN(lines->len, most); i++) {
        const struct backtrace_line *line = &g_array_index(lines, struct backtrace_line, i);
        g_autofree char *whole = backtrace_line_text(line);
        g_autofree char *text = names_shorten(whole, MAX_COLUMNS);
        writer->used_bytes += strlen(text);
        json_begin_array(writer->json);
        json_string(writer->json, text);
        json_bool(writer->json, line->frame && is_own_code(line->frame));
        json_end_array(writer->json);
    }
    json_end_array(writer->json);
    json_put_uint(writer->json, "more_lines", lines->len - MIN(lines->len, most));
    g_array_unref(lines);
}

/* How long the thread had been in its outermost zone, or 0. */
static int64_t time_inside_ns(const struct last_moment *moment)
{
    return moment && moment->open_calls
               ? g_array_index(moment->open_calls, struct pending_call, 0).duration_ns
               : 0;
}

static struct spotlight *spotlight_end(struct ending_writer *writer, const char *title,
                                       const struct process *process, int64_t end_ns,
                                       int64_t inside_ns)
{
    int64_t from_ns = MAX(end_ns - CLAMP(inside_ns, LEAD_IN_NS, LEAD_IN_MAX_NS), process->start_ns);
    struct spotlight *spotlight =
        spotlights_add(writer->page->spotlights, title, MIN(from_ns, end_ns - 1), end_ns);
    json_put_uint(writer->json, "spot", spotlight->index);
    return spotlight;
}

static void put_registers(struct json *json, const struct crash *crash)
{
    json_put_object(json, "registers");
    for (uint32_t i = 0; i < crash->register_count; i++)
        json_put_taken(json, crash->registers[i].name,
                       g_strdup_printf("0x%016" G_GINT64_MODIFIER "x", crash->registers[i].value));
    json_end_object(json);
}

static void write_crash(struct ending_writer *writer, const void *item)
{
    const struct crash *crash = item;
    struct json *json = writer->json;
    const struct last_moment *own = moment_of(writer, crash->thread);
    json_put_taken(json, "title", crash_words_title(crash));
    json_put_taken(json, "thread", crash_words_thread(crash));
    json_put_taken(json, "handler", crash_words_handler(crash));
    json_put_array(json, "inside");
    for (guint i = 0; i < writer->moments->len; i++) {
        const struct last_moment *moment = writer->moments->pdata[i];
        if (last_moment_crash(moment) != crash)
            continue;
        g_autofree char *words = moment_words(moment, false);
        json_string(json, words);
        g_hash_table_add(writer->told, (void *)moment->thread);
    }
    json_end_array(json);
    put_stack(writer, backtrace_of_crash(crash));
    put_registers(json, crash);

    g_autofree char *title = g_strdup_printf("The crash of %s", crash->process->title);
    g_autofree char *fault = crash_summary(crash);
    struct spotlight *spotlight =
        spotlight_end(writer, title, crash->process, crash->time_ns, time_inside_ns(own));
    int64_t from_ns = MAX(crash->time_ns - MAX(time_inside_ns(own), 1), spotlight->from_ns);
    if (crash->thread)
        spotlight_add_step(spotlight, crash->thread, from_ns, crash->time_ns, fault);
}

static void write_member(struct ending_writer *writer, const struct hang *hang,
                         const struct process *home)
{
    const struct last_moment *moment = moment_of(writer, hang->wait.thread);
    json_begin_object(writer->json);
    json_put_taken(writer->json, "waits", hang_words(hang, home));
    json_put_taken(writer->json, "inside",
                   moment && moment->open_calls ? moment_words(moment, true) : NULL);
    put_stack(writer, backtrace_of_thread(hang->wait.stack));
    json_end_object(writer->json);
    g_hash_table_add(writer->told, (void *)hang->wait.thread);
}

/* It shows how the threads came to wait, and not all of their waiting. */
static void spotlight_deadlock(struct ending_writer *writer, const struct deadlock *deadlock,
                               const struct process *home)
{
    int64_t from_ns = deadlock->since_ns;
    int64_t seen_ns = INT64_MIN;
    for (guint i = 0; i < deadlock->members->len; i++) {
        const struct hang *hang = deadlock->members->pdata[i];
        from_ns = MIN(from_ns, hang->wait.start_ns);
        seen_ns = MAX(seen_ns, hang->wait.seen_ns);
    }
    int64_t to_ns = MIN(deadlock->since_ns + LEAD_IN_NS, seen_ns);
    struct spotlight *spotlight = spotlight_end(writer, "The start of the deadlock", home, to_ns,
                                                to_ns - from_ns + LEAD_IN_NS);
    for (guint i = 0; i < MIN(deadlock->members->len, MAX_THREADS); i++) {
        const struct hang *hang = deadlock->members->pdata[i];
        g_autofree char *words = hang_words_wait(hang);
        spotlight_add_step(spotlight, hang->wait.thread, hang->wait.start_ns, hang->wait.seen_ns,
                           words);
    }
}

static void write_deadlock(struct ending_writer *writer, const void *item)
{
    const struct deadlock *deadlock = item;
    const GPtrArray *members = deadlock->members;
    const struct process *home = deadlock_home(deadlock);
    json_put_taken(writer->json, "title", deadlock_words(deadlock));
    json_put_array(writer->json, "threads");
    for (guint i = 0; i < MIN(members->len, MAX_THREADS); i++)
        write_member(writer, members->pdata[i], home);
    json_end_array(writer->json);
    json_put_uint(writer->json, "more_threads", members->len - MIN(members->len, MAX_THREADS));
    spotlight_deadlock(writer, deadlock, home);
}

/* NULL for a passing wait, which is no news, and may have begun after the last sample. */
static const struct hang *hang_of(const struct ending_writer *writer,
                                  const struct last_moment *moment)
{
    const struct hang *hang = hangs_find(writer->summary->hangs, moment->thread);
    bool is_news = hang && (hang->wait.blocker.holder != 0 ||
                            (hang->wait.blocker.flags & BLOCKER_BEGAN_UNSEEN) ||
                            hang->wait.seen_ns - hang->wait.start_ns >= PASSING_WAIT_NS);
    return is_news ? hang : NULL;
}

static const struct stack *last_stack(const struct ending_writer *writer,
                                      const struct last_moment *moment)
{
    const struct hang *hang = hang_of(writer, moment);
    return moment->sample.stack ?: hang ? hang->wait.stack : NULL;
}

/* Equal for threads at one place, in the same zones. */
static char *likeness_of(const struct ending_writer *writer, const struct last_moment *moment)
{
    GString *key = g_string_new(NULL);
    for (guint i = 0; moment->open_calls && i < moment->open_calls->len; i++)
        g_string_append_printf(
            key, "%u>", g_array_index(moment->open_calls, struct pending_call, i).site->name_index);
    for (const struct stack *at = last_stack(writer, moment); at; at = at->caller) {
        if (at->frame->function->kind != FUNCTION_ZONE)
            g_string_append_printf(key, "%s:%u;", at->frame->function->name, at->frame->line);
    }
    return g_string_free(key, false);
}

/* Arrays of struct last_moment, in the order of their first. */
static GPtrArray *group_threads(const struct ending_writer *writer, const struct process *process)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < writer->moments->len; i++) {
        const struct last_moment *moment = writer->moments->pdata[i];
        if (moment->thread->process != process ||
            g_hash_table_contains(writer->told, moment->thread))
            continue;
        g_autofree char *key = likeness_of(writer, moment);
        GPtrArray *group = g_hash_table_lookup(by_key, key);
        if (!group) {
            g_ptr_array_add(groups, group = g_ptr_array_new());
            g_hash_table_insert(by_key, g_steal_pointer(&key), group);
        }
        g_ptr_array_add(group, (void *)moment);
    }
    return groups;
}

static void write_thread(struct ending_writer *writer, const struct last_moment *moment)
{
    const struct hang *hang = hang_of(writer, moment);
    g_autofree char *words = moment_words(moment, hang && hang->deadlock);
    g_autofree char *inside = text_cut(words, MAX_COLUMNS);
    g_autofree char *waits = hang ? hang_words_wait(hang) : NULL;
    writer->used_bytes += strlen(inside) + strlen(waits ?: "");
    json_begin_object(writer->json);
    json_put_string(writer->json, "inside", inside);
    json_put_string(writer->json, "waits", waits);
    json_put_bool(writer->json, "behind_deadlock", hang && hang->behind);
    json_put_taken(writer->json, "age", moment->sample.stack ? moment_words_age(moment) : NULL);
    json_end_object(writer->json);
}

static void write_group(struct ending_writer *writer, const GPtrArray *group)
{
    guint most = writer->used_bytes < ROOM_BYTES ? MAX_THREADS : 1;
    json_begin_object(writer->json);
    json_put_uint(writer->json, "count", group->len);
    json_put_array(writer->json, "threads");
    for (guint i = 0; i < MIN(group->len, most); i++)
        write_thread(writer, group->pdata[i]);
    json_end_array(writer->json);
    put_stack(writer, backtrace_of_thread(last_stack(writer, group->pdata[0])));
    json_end_object(writer->json);
}

static void write_process(struct ending_writer *writer, const void *item)
{
    const struct process *process = item;
    g_autoptr(GPtrArray) groups = group_threads(writer, process);
    json_put_taken(writer->json, "title", moments_words_title(process));
    json_put_taken(writer->json, "history", moments_words_history(process));
    json_put_array(writer->json, "groups");
    guint more = 0;
    for (guint i = 0; i < groups->len; i++) {
        if (i < MAX_GROUPS)
            write_group(writer, groups->pdata[i]);
        else
            more += ((const GPtrArray *)groups->pdata[i])->len;
    }
    json_end_array(writer->json);
    json_put_uint(writer->json, "more_threads", more);

    g_autofree char *title = g_strdup_printf("The last moments of %s", process->title);
    struct spotlight *spotlight = spotlight_end(writer, title, process, process->end_ns, 0);
    for (guint i = 0; i < MIN(groups->len, MAX_CARDS); i++) {
        const struct last_moment *moment = ((const GPtrArray *)groups->pdata[i])->pdata[0];
        const struct hang *hang = hang_of(writer, moment);
        g_autofree char *place = cell_user_place(last_stack(writer, moment), 0);
        g_autofree char *text = hang     ? hang_words_wait(hang)
                                : *place ? g_strconcat("last seen in ", place, NULL)
                                         : g_strdup("has no sample");
        spotlight_add_step(spotlight, moment->thread, spotlight->from_ns, spotlight->to_ns, text);
    }
}

static void put_cards(struct ending_writer *writer, const char *key, const GPtrArray *items,
                      void (*write)(struct ending_writer *writer, const void *item))
{
    json_put_object(writer->json, key);
    json_put_array(writer->json, "cards");
    for (guint i = 0; i < MIN(items->len, MAX_CARDS); i++) {
        json_begin_object(writer->json);
        write(writer, items->pdata[i]);
        json_end_object(writer->json);
    }
    json_end_array(writer->json);
    json_put_uint(writer->json, "more", items->len - MIN(items->len, MAX_CARDS));
    json_end_object(writer->json);
}

/* These signals are how programs are usually told to stop. */
static bool was_killed(const struct process *process)
{
    return process->fate == FATE_KILLED && process->signal != SIGINT &&
           process->signal != SIGTERM && process->signal != SIGHUP && process->signal != SIGPIPE;
}

/* What it has long waited for with no timeout, or BLOCKER_KIND_COUNT. */
static enum blocker_kind lasting_blocker(const struct hang *hang)
{
    bool is_lasting = hang && hang->wait.seen_ns - hang->wait.start_ns >= LONG_WAIT_NS &&
                      !(hang->wait.blocker.flags & BLOCKER_HAS_TIMEOUT);
    return is_lasting ? hang->wait.blocker.kind : BLOCKER_KIND_COUNT;
}

/* Only another thread can end such a wait. One for input is how an idle server spends its time. */
static bool needs_a_thread(enum blocker_kind kind)
{
    return kind == BLOCKER_CONDITION || kind == BLOCKER_SEMAPHORE || kind == BLOCKER_JOIN ||
           kind == BLOCKER_FUTEX;
}

/* A call is still open long after any other of its zone had ended. This finds endless loops too. */
static bool is_stuck_in_zone(const struct summary *summary, const struct last_moment *moment)
{
    if (!moment->open_calls || (moment->sample.stack && moment->sample.state == SAMPLE_WAIT &&
                                wait_kind_of(&moment->sample) == WAIT_EVENT))
        return false;
    for (guint depth = 0; depth < moment->open_calls->len; depth++) {
        struct pending_call call = g_array_index(moment->open_calls, struct pending_call, depth);
        for (guint i = 0; call.duration_ns >= LONG_WAIT_NS && i < summary->zones->len; i++) {
            const struct zone_stats *zone = &g_array_index(summary->zones, struct zone_stats, i);
            if (zone->calls >= STUCK_MIN_CALLS && g_str_equal(zone->name, call.site->name) &&
                (uint64_t)call.duration_ns / STUCK_FACTOR >= zone->max_ns)
                return true;
        }
    }
    return false;
}

/* A thread is stuck in a zone or has long wanted a lock, or all wait for one another. */
static bool seems_hung(const struct ending_writer *writer)
{
    bool do_all_wait = writer->moments->len > 0;
    for (guint i = 0; i < writer->moments->len; i++) {
        const struct last_moment *moment = writer->moments->pdata[i];
        if (moment->thread->is_fiber && moment->thread->fiber_status != FIBER_RUNNING)
            continue;
        enum blocker_kind kind = lasting_blocker(hang_of(writer, moment));
        if (kind == BLOCKER_MUTEX || kind == BLOCKER_RWLOCK || kind == BLOCKER_FILE_LOCK ||
            kind == BLOCKER_GIL || is_stuck_in_zone(writer->summary, moment))
            return true;
        do_all_wait &= needs_a_thread(kind);
    }
    return do_all_wait;
}

/* What the page should begin with, or NULL if the ending is no news. */
static const char *alarm_of(const struct ending_writer *writer, const GPtrArray *crashes,
                            const GPtrArray *deadlocks, const GPtrArray *processes)
{
    if (crashes->len > 0)
        return "Crash";
    if (deadlocks->len > 0)
        return "Deadlock";
    for (guint i = 0; i < processes->len; i++) {
        const struct process *process = processes->pdata[i];
        if (was_killed(process))
            return process->signal == SIGKILL ? "Killed" : "Sudden end";
    }
    return seems_hung(writer) ? "Possible hang" : NULL;
}

void html_put_ending(struct html_page *page, const struct summary *summary)
{
    g_autoptr(GPtrArray) moments = g_ptr_array_new();
    g_autoptr(GPtrArray) processes = g_ptr_array_new();
    g_autoptr(GHashTable) told = g_hash_table_new(NULL, NULL);
    struct report report = {.summary = summary, .detail = DETAIL_OVERVIEW};
    for (guint i = 0; i < summary->last_moments->len; i++) {
        struct last_moment *moment = &g_array_index(summary->last_moments, struct last_moment, i);
        const struct process *process = moment->thread->process;
        if (!is_moment_shown(&report, moment))
            continue;
        g_ptr_array_add(moments, moment);
        if (processes->len == 0 || processes->pdata[processes->len - 1] != process)
            g_ptr_array_add(processes, (void *)process);
    }
    g_autoptr(GPtrArray) crashes = crashes_in_scope(summary);
    g_autoptr(GPtrArray) deadlocks = deadlocks_in_scope(summary);
    struct ending_writer writer = {page, page->json, summary, moments, .told = told};
    json_put_object(page->json, "ending");
    json_put_string(page->json, "alarm", alarm_of(&writer, crashes, deadlocks, processes));
    put_cards(&writer, "crashes", crashes, write_crash);
    put_cards(&writer, "deadlocks", deadlocks, write_deadlock);
    put_cards(&writer, "processes", processes, write_process);
    json_end_object(page->json);
}
