/* Loss is summed by cause, so that thousands of threads still give a few sentences. */
#include "tool/analysis/loss_text.h"

#include "tool/analysis/order.h"
#include "tool/util/text.h"

static const struct {
    const char *name;
    const char *meaning;
} CAUSES[] = {
#define X(enumerator, name, meaning) [enumerator] = {name, meaning},
    LOSS_CAUSES(X)
#undef X
};

const char *loss_cause_name(enum loss_cause cause)
{
    return CAUSES[cause].name;
}

static const char *site_remedy(uint32_t obstacles)
{
    _Static_assert(SITE_ID_NONE - 1 == 16382 && FRAME_MODULE_ZONE - 1 == 65534,
                   "the advice states the limits");
    if (obstacles & OBSTACLE_SITE_COUNT)
        return "a process can have 16,382 places that record, at any size; use fewer, and put "
               "what varies in a field";
    if (obstacles & OBSTACLE_FIELD_COUNT)
        return "a process can have 65,534 different marker types and as many fields, at any "
               "size; use fewer";
    return room_remedy(obstacles);
}

static const char *thread_remedy(uint32_t obstacles)
{
    if (obstacles & OBSTACLE_THREAD_COUNT)
        return "a process can record 32,768 threads at a time, at any size";
    if (obstacles & OBSTACLE_THREAD_MEMORY)
        return "mmap failed, so raise ulimit -v and ulimit -d, or allow it in the seccomp filter";
    return room_remedy(obstacles);
}

/* NULL for a cause that is no lack of room. */
static const char *remedy_of(enum loss_cause cause, uint32_t obstacles)
{
    switch (cause) {
    case LOSS_NO_SITE:
        return site_remedy(obstacles);
    case LOSS_NO_SLOT:
        return thread_remedy(obstacles);
    case LOSS_READER_BEHIND:
    case LOSS_NO_TOTAL:
    case LOSS_NO_FIBER:
        return room_remedy(obstacles);
    default:
        return NULL;
    }
}

const char *loss_advice(enum loss_cause cause, const struct process *process)
{
    const char *remedy = remedy_of(cause, process->obstacles);
    /* No ring is large enough for a writer that stays faster than its reader. */
    const char *further = cause == LOSS_READER_BEHIND
                              ? ". Against a steady flood, set NAME.threshold= or NAME.throttle="
                              : "";
    g_autofree char *advice =
        g_strconcat(CAUSES[cause].meaning, remedy ? "; " : NULL, remedy, further, NULL);
    return g_intern_string(advice);
}

char *loss_describe(enum loss_cause cause, const struct process *process, uint64_t records)
{
    return g_strdup_printf("%s record%s (%s): %s", text_count(records).text,
                           records == 1 ? "" : "s", CAUSES[cause].name,
                           loss_advice(cause, process));
}

/* Adds to the sum that has the same advice. */
static void sums_add(GArray *sums, const struct loss *loss)
{
    const char *remedy = remedy_of(loss->cause, loss->process->obstacles);
    for (guint i = 0; i < sums->len; i++) {
        struct loss *sum = &g_array_index(sums, struct loss, i);
        if (sum->cause == loss->cause &&
            g_strcmp0(remedy_of(sum->cause, sum->process->obstacles), remedy) == 0) {
            sum->records += loss->records;
            return;
        }
    }
    g_array_append_val(sums, *loss);
}

static int compare_causes(const void *left, const void *right)
{
    return order_ascending(((const struct loss *)left)->cause, ((const struct loss *)right)->cause);
}

GPtrArray *loss_describe_by_cause(const struct recording *recording, const struct scope *scope)
{
    g_autoptr(GArray) sums = g_array_new(false, false, sizeof(struct loss));
    for (guint i = 0; i < recording->losses->len; i++) {
        if (scope_has_loss(scope, recording->losses->pdata[i]))
            sums_add(sums, recording->losses->pdata[i]);
    }
    g_array_sort(sums, compare_causes);

    GPtrArray *texts = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < sums->len; i++) {
        const struct loss *sum = &g_array_index(sums, struct loss, i);
        g_ptr_array_add(texts, loss_describe(sum->cause, sum->process, sum->records));
    }
    return texts;
}
