#include "tool/analysis/why/why.h"

#include "tool/analysis/why/account.h"
#include "tool/analysis/why/causes.h"
#include "tool/analysis/why/caveats.h"
#include "tool/analysis/why/choice.h"
#include "tool/analysis/why/correlations.h"
#include "tool/analysis/why/gather.h"

static const double CHILD_MIN_SHARE = 0.1; /* of the extra time */

static int compare_children(const void *left, const void *right)
{
    const struct why_child *a = left;
    const struct why_child *b = right;
    double difference_ns = (b->slow_ns - b->typical_ns) - (a->slow_ns - a->typical_ns);
    return (difference_ns > 0) - (difference_ns < 0);
}

static void rank_children(const struct why_context *inquiry, guint name_count)
{
    struct why_finding *finding = inquiry->finding;
    double slow = MAX(finding->slow.instances->len, 1);
    double typical = MAX(finding->typical.instances->len, 1);
    for (guint i = 0; i < name_count; i++) {
        const struct why_child *total = &inquiry->children[i];
        struct why_child mean = {total->site, total->slow_ns / slow, total->typical_ns / typical,
                                 total->slow_calls / slow, total->typical_calls / typical};
        if (mean.slow_ns - mean.typical_ns > CHILD_MIN_SHARE * finding->extra_ns)
            g_array_append_val(finding->children, mean);
    }
    g_array_sort(finding->children, compare_children);
}

static void conclude(struct why_context *inquiry, guint name_count, struct holders *holders)
{
    account_for_time(inquiry);
    causes_find(inquiry, holders);
    rank_children(inquiry, name_count);
    if (!correlations_rank(inquiry->correlations, inquiry->finding))
        caveats_add(inquiry->finding->caveats, "too_many_values",
                    "Marker values were not compared, because there are too many. Ask about less, "
                    "with --from and --to or --thread.");
}

static bool investigate(struct recording *recording, struct why *why, GError **error)
{
    guint count = why->findings->len;
    g_autofree struct why_context *inquiries = g_new(struct why_context, count);
    for (guint i = 0; i < count; i++)
        inquiries[i] =
            (struct why_context){.finding = why->findings->pdata[i],
                                 .children = g_new0(struct why_child, recording->sites->len),
                                 .correlations = correlations_new(why->texts)};
    struct holders *holders = holders_new(recording);

    bool is_read = gather_parts(recording, why, inquiries, error);
    for (guint i = 0; is_read && i < count; i++)
        conclude(&inquiries[i], recording->sites->len, holders);
    is_read = is_read && holders_find(holders, error);
    for (guint i = 0; is_read && i < count; i++)
        doubts_find(why, &inquiries[i]);

    holders_free(holders);
    for (guint i = 0; i < count; i++) {
        g_free(inquiries[i].children);
        correlations_free(inquiries[i].correlations);
    }
    return is_read;
}

static bool choose(struct recording *recording, struct why *why, GError **error)
{
    g_autoptr(GPtrArray) populations =
        census_take(recording, &why->scope, &why->question, why->texts, error);
    return populations && choice_make(why, populations, error);
}

struct why *why_new(struct recording *recording, const struct scope *scope,
                    const struct why_question *question, GError **error)
{
    struct why *why = g_new(struct why, 1);
    *why = (struct why){.recording = recording,
                        .scope = *scope,
                        .question = *question,
                        .findings = g_ptr_array_new_with_free_func(finding_free),
                        .parts = g_array_new(false, false, sizeof(struct why_part)),
                        .texts = g_string_chunk_new(4096)};
    if (!choose(recording, why, error) || !investigate(recording, why, error))
        g_clear_pointer(&why, why_free);
    return why;
}

void why_free(struct why *why)
{
    g_ptr_array_unref(why->findings);
    g_array_unref(why->parts);
    g_string_chunk_free(why->texts);
    g_free(why);
}
