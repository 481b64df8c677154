/* Loss is worded as in reports. */
#include "export/warnings.h"

#include "analysis/loss_text.h"
#include "base/text.h"

#define LOSS_PREFIX "Lost "

char *warning_of_loss(enum loss_cause cause, uint64_t records)
{
    g_autofree char *loss = loss_describe(cause, records);
    return g_strconcat(LOSS_PREFIX, loss, NULL);
}

char *warning_of_loss_step(enum loss_cause cause, const struct loss_step *step)
{
    g_autofree char *text = warning_of_loss(cause, step->records);
    if (step->records == step->total)
        return g_steal_pointer(&text);
    return g_strdup_printf("%s; %s so far", text, text_count(step->total).text);
}

GPtrArray *warnings_new(const struct recording *recording, const struct scope *scope)
{
    g_autoptr(GPtrArray) losses = loss_describe_by_cause(recording, scope);
    GPtrArray *warnings = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < losses->len; i++)
        g_ptr_array_add(warnings, g_strconcat(LOSS_PREFIX, losses->pdata[i], NULL));
    for (guint i = 0; i < recording->notices->len; i++)
        g_ptr_array_add(warnings, g_strdup(recording->notices->pdata[i]));
    return warnings;
}
