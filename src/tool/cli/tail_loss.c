/* The process's counts only grow, and the amounts that are told add up to them. A thread's leave
 * the recordings when it ends. */
#include "tool/cli/tail_loss.h"

#include "tool/analysis/loss_text.h"
#include "tool/util/json.h"
#include "tool/util/text.h"

struct tail_loss {
    bool is_json;
    uint64_t of_process[LOSS_CAUSE_COUNT];
    uint64_t of_others[LOSS_CAUSE_COUNT];
    GHashTable *of_threads; /* id to such an array */
};

static GHashTable *counts_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

struct tail_loss *tail_loss_new(bool is_json)
{
    struct tail_loss *told = g_new(struct tail_loss, 1);
    *told = (struct tail_loss){.is_json = is_json, .of_threads = counts_new()};
    return told;
}

void tail_loss_free(struct tail_loss *told)
{
    g_hash_table_unref(told->of_threads);
    g_free(told);
}

static void forget_ended_threads(struct tail_loss *told, const GPtrArray *threads)
{
    g_autoptr(GHashTable) before = told->of_threads;
    told->of_threads = counts_new();
    for (guint i = 0; i < threads->len; i++) {
        void *id = GSIZE_TO_POINTER(((const struct thread *)threads->pdata[i])->id);
        void *counts;
        if (g_hash_table_steal_extended(before, id, NULL, &counts))
            g_hash_table_insert(told->of_threads, id, counts);
    }
}

static uint64_t *counts_of(struct tail_loss *told, const struct thread *thread)
{
    void *id = GSIZE_TO_POINTER(thread->id);
    if (!g_hash_table_contains(told->of_threads, id))
        g_hash_table_insert(told->of_threads, id, g_new0(uint64_t, LOSS_CAUSE_COUNT));
    return g_hash_table_lookup(told->of_threads, id);
}

static void step_print(const struct thread *thread, enum loss_cause cause, uint64_t records,
                       uint64_t total)
{
    g_autofree char *text = loss_describe(cause, records);
    g_autofree char *name = text_safe(thread ? thread->name : "other threads");
    fprintf(stderr, "tacho: %s lost %s; %s so far\n", name, text, text_count(total).text);
}

static void step_tell(struct tail_loss *told, const struct thread *thread, enum loss_cause cause,
                      uint64_t records, uint64_t total)
{
    if (records == 0)
        return;
    told->of_process[cause] += records;
    if (!told->is_json) {
        step_print(thread, cause, records, total);
        return;
    }
    struct json *json = json_new(stdout, JSON_COMPACT);
    json_begin_object(json);
    json_put_string(json, "kind", "loss");
    json_put_string(json, "cause", loss_cause_name(cause));
    json_put_string(json, "thread", thread ? thread->name : NULL);
    json_put_uint_or_null(json, "thread_id", thread != NULL, thread ? thread->id : 0);
    json_put_uint(json, "records", records);
    json_put_uint(json, "total", total);
    json_put_uint(json, "process_total", told->of_process[cause]);
    json_end_object(json);
    json_finish(json);
    putchar('\n');
}

static uint64_t excess(uint64_t value, uint64_t base)
{
    return value - MIN(value, base);
}

void tail_loss_tell(struct tail_loss *told, const struct recording *recording)
{
    const struct loss *const *losses = (const struct loss *const *)recording->losses->pdata;
    uint64_t totals[LOSS_CAUSE_COUNT] = {0};
    for (guint i = 0; i < recording->losses->len; i++)
        totals[losses[i]->cause] += losses[i]->records;

    forget_ended_threads(told, recording->threads);
    for (guint i = 0; i < recording->losses->len; i++) {
        enum loss_cause cause = losses[i]->cause;
        if (!losses[i]->thread)
            continue;
        uint64_t *total = &counts_of(told, losses[i]->thread)[cause];
        /* A recording knows only of the gaps in its own chunks. */
        uint64_t records = excess(losses[i]->records, cause == LOSS_READER_BEHIND ? 0 : *total);
        *total += records;
        step_tell(told, losses[i]->thread, cause,
                  MIN(records, excess(totals[cause], told->of_process[cause])), *total);
    }
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        uint64_t records = excess(totals[cause], told->of_process[cause]);
        step_tell(told, NULL, cause, records, told->of_others[cause] += records);
    }
}
