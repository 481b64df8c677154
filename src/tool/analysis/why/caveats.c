#include "tool/analysis/why/caveats.h"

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
    for (guint i = 0; i < finding->slow.instances->len; i++) {
        const struct why_instance *instance = group_instance(&finding->slow, i);
        const struct process *process = instance->thread->process;
        early += process->overwritten_events > 0 &&
                 instance->start_ns < MAX(process->samples_from_ns, process->events_from_ns);
    }
    if (early > 0)
        caveats_add(finding->caveats, "history_overwritten",
                    "%s of the slow ones began before the history that was kept. A larger size= "
                    "keeps more.",
                    text_count(early).text);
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
                    "more evidence record for longer, raise rate=, or add zones inside.",
                    process->rate_hz, text_duration(1000000000 / process->rate_hz).text,
                    text_count(finding->slow.cpu_samples).text);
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
    bool lacks_symbols = false;
    for (guint i = 0; i < finding->causes->len; i++) {
        const struct why_cause *cause = &g_array_index(finding->causes, struct why_cause, i);
        const struct stack *stack = cause->place.stack;
        lacks_holder |= cause->place.kind == WHY_LOCK && !cause->holder.thread;
        lacks_symbols |= stack && !stack->frame->function->is_named;
    }
    if (lacks_holder)
        caveats_add(finding->caveats, "no_holder",
                    "A lock's holder is known only under `tacho run` or `tacho exec`, for a wait "
                    "that has ended, behind a pthread mutex or a rwlock's writer.");
    if (lacks_symbols)
        caveats_add(finding->caveats, "missing_symbols",
                    "Some functions have no symbols. To name them, install the debug symbols, set "
                    "DEBUGINFOD_URLS or build without stripping, and record again.");
}

void doubts_find(const struct why *why, const struct why_context *inquiry)
{
    struct why_finding *finding = inquiry->finding;
    check_recorded(why, finding);
    if (finding->slow.instances->len == 0)
        return;
    check_groups(finding);
    check_history(finding);
    check_sampling(finding);
    check_causes(finding);
    if (inquiry->is_cut_short)
        caveats_add(finding->caveats, "too_many_parts",
                    "There were too many samples and waits to keep, so the figures are too low. "
                    "Ask about less, with --from and --to or --thread.");
}
