/* Runs the passes in order, and adds the caveats that a reader needs to judge each finding. */
#include "tool/analysis/why/why.h"

#include "common/settings/settings.h"
#include "tool/analysis/why/accounting.h"
#include "tool/analysis/why/causes.h"
#include "tool/analysis/why/correlations.h"
#include "tool/analysis/why/finding.h"
#include "tool/analysis/why/gather.h"
#include "tool/analysis/why/machine.h"
#include "tool/analysis/why/ranking.h"
#include "tool/analysis/why/roots.h"
#include "tool/analysis/why/selection.h"
#include "tool/analysis/why/shown.h"
#include "tool/analysis/why/waits.h"
#include "tool/util/text.h"

#include <inttypes.h>

enum {
    FEW_INSTANCES = 3,
    FEW_SAMPLES = 10,
    SPIKE_RATIO = 10
};

static void check_groups(const struct why_finding *finding)
{
    guint examined = finding->slow.instances->len;
    if (examined < finding->slow_count)
        caveats_add(finding->caveats, "slowest_only",
                    "Only the slowest %s of the slow ones were examined.",
                    text_count(examined).text);
    if (finding->typical.instances->len == 0)
        caveats_add(finding->caveats, "no_typical",
                    "There is no typical instance to compare with, so all time counts as extra.");
    else if (finding->typical.instances->len < FEW_INSTANCES)
        caveats_add(finding->caveats, "few_typical",
                    "Hardly any instances are typical, so the comparison is rough.");
}

static void check_recorded(const struct why *why, const struct why_finding *finding)
{
    uint64_t calls = 0;
    for (guint i = 0; i < why->recording->totals->len; i++) {
        const struct site_total *total = why->recording->totals->pdata[i];
        if (total->site->kind != SITE_MARKER &&
            total->site->name_index == finding->site->name_index &&
            is_same_program(total->process, finding->process) &&
            scope_has_process(&why->scope, total->process))
            calls += total->calls;
    }
    if (calls > finding->count && scope_is_whole_processes(&why->scope))
        caveats_add(finding->caveats, "partial_instances",
                    "The recording has %s of %s calls. The rest were under a threshold, lost or "
                    "outside the history that was kept, and \"typical\" leaves them out.",
                    text_count(finding->count).text, text_count(calls).text);
}

static void check_history(const struct why_finding *finding)
{
    uint64_t early = 0;
    uint32_t obstacles = 0;
    for (guint i = 0; i < finding->slow.instances->len; i++) {
        const struct why_instance *instance = group_instance(&finding->slow, i);
        const struct process *process = instance->thread->process;
        if (process->overwritten_events > 0 &&
            instance->start_ns < MAX(process->samples_from_ns, process->events_from_ns)) {
            early++;
            obstacles |= process->obstacles;
        }
    }
    if (early > 0)
        caveats_add(finding->caveats, "history_overwritten",
                    "%s of the slow ones began before the history that was kept; %s.",
                    text_count(early).text, room_remedy(obstacles));
}

static void check_sampling(struct why_finding *finding)
{
    double unseen_ns = finding->slow.mean_ns;
    for (enum why_kind kind = 0; kind < WHY_KIND_COUNT; kind++)
        unseen_ns -= finding->slow.kind_ns[kind];
    if (finding->unexplained_ns <= finding->extra_ns / 2)
        return;
    const struct process *process = group_instance(&finding->slow, 0)->thread->process;
    if (process->rate_hz == 0)
        caveats_add(finding->caveats, "not_sampled",
                    "Sampling was off, so only timed calls and child zones can explain anything. "
                    "Record with rate=1000.");
    else if (finding->extra_ns < WHY_SAMPLE_COST_NS)
        caveats_add(finding->caveats, "small_difference",
                    "Taking a sample can cost as much as this difference, so samples are weak "
                    "evidence. Add zones inside, and record with rate=off.");
    else if (finding->extra_ns < 1e9 / process->rate_hz || finding->slow.cpu_samples < FEW_SAMPLES)
        caveats_add(finding->caveats, "few_samples",
                    "At rate=%u a sample stands for %s, and the slow ones have %s on the CPU. For "
                    "more evidence record for longer%s or add zones inside.",
                    process->rate_hz, text_duration(1000000000 / process->rate_hz).text,
                    text_count(finding->slow.cpu_samples).text,
                    process->rate_hz < SETTINGS_MAX_RATE_HZ ? ", raise rate=," : "");
    if (finding->criterion == WHY_TAIL &&
        finding->max_ns > MAX(SPIKE_RATIO * finding->slow.mean_ns, 2e6)) {
        int64_t over_ms = MAX(finding->max_ns / SPIKE_RATIO / 1000000, 1);
        finding->spikes_over_ns = over_ms * 1000000;
        caveats_add(finding->caveats, "longer_spikes",
                    "A few took far longer than the rest. `tacho why` with --over %" PRId64
                    "ms explains those alone.",
                    over_ms);
    }
    if (process->rate_hz > 0 && unseen_ns > finding->extra_ns / 2)
        caveats_add(finding->caveats, "unseen_time",
                    "Time that was not seen may have gone to interrupts, to a hypervisor, or to "
                    "waits that are shorter than the sampling period or were recorded with "
                    "wall=off.");
}

static void check_causes(const struct why_finding *finding)
{
    bool lacks_holder = false;
    g_autoptr(GPtrArray) unnamed = g_ptr_array_new();
    for (guint i = 0; i < finding->causes->len; i++) {
        const struct why_cause *cause = &g_array_index(finding->causes, struct why_cause, i);
        const struct stack *stack = cause->place.stack;
        lacks_holder |= cause->place.kind == WHY_LOCK && !cause->chains;
        const struct function *function = stack ? stack->frame->function : NULL;
        if (function && !function->is_named && function->module)
            g_ptr_array_add(unnamed, (void *)function->module);
    }
    if (lacks_holder)
        caveats_add(finding->caveats, "no_holder",
                    "No holder of the lock is known. That takes a holder that is in the recording, "
                    "and not by attaching (except for the GIL), and a lock that is not inside the "
                    "C library or Go's runtime.");
    if (finding->has_partial_chains)
        caveats_add(finding->caveats, "too_many_links",
                    "There were too many waits to follow them all, so a root may be missing. Ask "
                    "about less, with --from and --to or --thread.");
    caveats_add_unnamed(finding->caveats, unnamed);
}

/* Adds the finding's caveats, once it has its causes. */
static void add_caveats(const struct why *why, const struct why_context *analysis)
{
    struct why_finding *finding = analysis->finding;
    check_recorded(why, finding);
    if (finding->slow.instances->len == 0)
        return;
    check_groups(finding);
    check_history(finding);
    check_sampling(finding);
    check_causes(finding);
    caveats_add_unread(finding->caveats, why->recording);
    if (analysis->is_cut_short)
        caveats_add(finding->caveats, "too_many_parts",
                    "There were too many samples and waits to keep, so the figures are too low. "
                    "Ask about less, with --from and --to or --thread.");
}

static const double CHILD_MIN_SHARE = 0.1; /* of the extra time */

static int compare_children(const void *left, const void *right)
{
    const struct why_child *a = left;
    const struct why_child *b = right;
    double difference_ns = (b->slow_ns - b->typical_ns) - (a->slow_ns - a->typical_ns);
    return (difference_ns > 0) - (difference_ns < 0);
}

static void rank_children(const struct why_context *analysis, guint name_count)
{
    struct why_finding *finding = analysis->finding;
    double slow = MAX(finding->slow.instances->len, 1);
    double typical = MAX(finding->typical.instances->len, 1);
    for (guint i = 0; i < name_count; i++) {
        const struct why_child *total = &analysis->children[i];
        struct why_child mean = {total->site, total->slow_ns / slow, total->typical_ns / typical,
                                 total->slow_calls / slow, total->typical_calls / typical};
        if (mean.slow_ns - mean.typical_ns > CHILD_MIN_SHARE * finding->extra_ns)
            g_array_append_val(finding->children, mean);
    }
    g_array_sort(finding->children, compare_children);
}

static void conclude(struct why_context *analysis, guint name_count)
{
    account_for_time(analysis);
    causes_find(analysis);
    rank_children(analysis, name_count);
    if (!correlations_rank(analysis->correlations, analysis->finding))
        caveats_add(analysis->finding->caveats, "too_many_values",
                    "Marker values were not compared, because there are too many. Ask about less, "
                    "with --from and --to or --thread.");
}

static bool investigate(struct recording *recording, struct why *why, GError **error)
{
    guint count = why->findings->len;
    g_autofree struct why_context *analyses = g_new(struct why_context, count);
    for (guint i = 0; i < count; i++)
        analyses[i] =
            (struct why_context){.recording = recording,
                                 .finding = why->findings->pdata[i],
                                 .children = g_new0(struct why_child, recording->sites->len),
                                 .correlations = correlations_new(why->texts)};

    bool is_read = gather_parts(recording, why, analyses, error);
    for (guint i = 0; is_read && i < count; i++)
        conclude(&analyses[i], recording->sites->len);
    for (guint i = 0; is_read && i < count; i++)
        machine_explain(why->withheld, analyses[i].finding);
    is_read = is_read && roots_find(recording, why, error);
    for (guint i = 0; is_read && i < count; i++) {
        waits_dismiss_noise(analyses[i].finding);
        add_caveats(why, &analyses[i]);
        roots_list_unseen(analyses[i].finding);
    }

    for (guint i = 0; i < count; i++) {
        g_free(analyses[i].children);
        correlations_free(analyses[i].correlations);
    }
    return is_read;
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
                        .arrays = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
                        .withheld = withheld_new(recording, NULL),
                        .texts = g_string_chunk_new(4096)};
    if (!findings_select(recording, why, error) || !investigate(recording, why, error)) {
        why_free(why);
        return NULL;
    }
    findings_rank(why);
    for (guint i = 0; recording->lens && i < why->findings->len; i++)
        finding_show(recording, why->findings->pdata[i]);
    return why;
}

void why_free(struct why *why)
{
    g_ptr_array_unref(why->findings);
    g_clear_pointer(&why->dropped, finding_free);
    g_array_unref(why->parts);
    withheld_free(why->withheld);
    g_ptr_array_unref(why->arrays);
    g_string_chunk_free(why->texts);
    g_free(why);
}
