/* Loss is summed by cause, so that thousands of threads still give a few sentences. */
#include "tool/analysis/loss_text.h"

#include "tool/util/text.h"

static const struct {
    const char *name;
    const char *advice;
} CAUSES[] = {
#define X(enumerator, name, advice) [enumerator] = {name, advice},
    LOSS_CAUSES(X)
#undef X
};

const char *loss_cause_name(enum loss_cause cause)
{
    return CAUSES[cause].name;
}

const char *loss_cause_advice(enum loss_cause cause)
{
    return CAUSES[cause].advice;
}

char *loss_describe(enum loss_cause cause, uint64_t records)
{
    return g_strdup_printf("%s record%s (%s): %s", text_count(records).text,
                           records == 1 ? "" : "s", CAUSES[cause].name, CAUSES[cause].advice);
}

GPtrArray *loss_describe_by_cause(const struct recording *recording, const struct scope *scope)
{
    uint64_t records[LOSS_CAUSE_COUNT] = {0};
    for (guint i = 0; i < recording->losses->len; i++) {
        const struct loss *loss = recording->losses->pdata[i];
        if (scope_has_loss(scope, loss))
            records[loss->cause] += loss->records;
    }

    GPtrArray *texts = g_ptr_array_new_with_free_func(g_free);
    for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        if (records[cause] > 0)
            g_ptr_array_add(texts, loss_describe(cause, records[cause]));
    }
    return texts;
}
