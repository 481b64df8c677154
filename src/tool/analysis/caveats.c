/* The checks behind caveats. Each has a threshold, below which it would only be noise. */
#include "tool/analysis/caveats.h"

#include "common/settings/settings.h"
#include "tool/analysis/heap_caveats.h"
#include "tool/analysis/heap_gaps.h"
#include "tool/analysis/loss_text.h"
#include "tool/analysis/rankings.h"
#include "tool/analysis/unmatched.h"
#include "tool/util/text.h"

#include <math.h>
#include <signal.h>

static const double ROUGH_MARGIN_POINTS = 5;
static const double UNSAMPLED_SHARE = 0.10;
static const uint64_t UNSAMPLED_MIN_NS = 20000000; /* two ticks of the slowest kernel clock */
static const double CUT_SHARE = 0.01;
static const double UNNAMED_SHARE = 0.05;

void caveats_add(GArray *caveats, const char *kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct caveat caveat = {kind, g_strdup_vprintf(format, arguments)};
    va_end(arguments);
    g_array_append_val(caveats, caveat);
}

static uint32_t highest_rate_hz(const struct summary *summary)
{
    uint32_t rate_hz = 0;
    for (guint i = 0; i < summary->processes->len; i++)
        rate_hz = MAX(rate_hz, ((const struct process *)summary->processes->pdata[i])->rate_hz);
    return rate_hz;
}

static void check_sample_count(GArray *caveats, const struct summary *summary)
{
    if (summary->cpu->total == 0)
        return;
    /* The 95% margin of a share of one half. Unequal weights count as fewer samples (Kish). */
    double margin_points = 1.96 * 50 * sqrt(summary->squared_weights) / summary->cpu->total;
    if (margin_points > ROUGH_MARGIN_POINTS)
        caveats_add(caveats, "few_samples",
                    "With %s sample%s, percentages are rough (up to %.0f points off); %s%s.",
                    text_count(summary->samples).text, summary->samples == 1 ? "" : "s",
                    margin_points,
                    scope_has_window(&summary->scope) ? "widen the window" : "record for longer",
                    highest_rate_hz(summary) < SETTINGS_MAX_RATE_HZ ? " or raise rate=" : "");
}

static void check_history(GArray *caveats, const struct summary *summary)
{
    uint64_t events = 0;
    uint32_t obstacles = 0;
    for (guint i = 0; i < summary->processes->len; i++) {
        const struct process *process = summary->processes->pdata[i];
        events += process->overwritten_events;
        obstacles |= process->overwritten_events > 0 ? process->obstacles : 0;
    }
    if (events > 0)
        caveats_add(caveats, "history_overwritten",
                    "This is recent history only: %s older events were overwritten; %s.",
                    text_count(events).text, room_remedy(obstacles));
}

static void check_loss_in_window(GArray *caveats, const struct summary *summary)
{
    for (guint i = 0; i < summary->losses->len; i++) {
        const struct loss *loss = summary->losses->pdata[i];
        if (scope_has_window_on(&summary->scope, loss->process)) {
            caveats_add(caveats, "loss_of_whole_run", LOSS_IN_WINDOW_NOTE);
            return;
        }
    }
}

static void check_settings(GArray *caveats, const struct summary *summary)
{
    if (!scope_is_whole_processes(&summary->scope))
        return;
    g_autoptr(GPtrArray) sentences = unmatched_find(summary->recording);
    for (guint i = 0; i < sentences->len; i++)
        caveats_add(caveats, "unmatched_setting", "%s", (const char *)sentences->pdata[i]);
}

static void check_unsampled_time(GArray *caveats, const struct summary *summary)
{
    uint64_t sampled_ns = summary_sampled_cpu(summary);
    uint64_t kernel_ns;
    if (!summary_kernel_cpu(summary, &kernel_ns) || kernel_ns <= sampled_ns)
        return;
    uint64_t missing_ns = kernel_ns - sampled_ns;
    if (missing_ns < UNSAMPLED_MIN_NS || missing_ns <= UNSAMPLED_SHARE * kernel_ns)
        return;
    if (sampled_ns == 0 && highest_rate_hz(summary) == 0)
        caveats_add(caveats, "unsampled_time",
                    "Sampling was off, so the %s of CPU time that the kernel counted has no "
                    "functions. It needs rate= above 0, and neither totals=only nor paused.",
                    text_duration(kernel_ns).text);
    else if (sampled_ns == 0)
        caveats_add(caveats, "unsampled_time",
                    "No sample covers the %s of CPU time that the kernel counted. It ran in very "
                    "short threads or processes, with sampling off or blocked, or outside the "
                    "history that was kept.",
                    text_duration(kernel_ns).text);
    else
        caveats_add(
            caveats, "unsampled_time",
            "Samples cover only %s of the %s of CPU time that the kernel counted, and percentages "
            "are of that part. The rest ran in very short or excluded threads or processes, with "
            "sampling off or blocked, or outside the history that was kept.",
            text_duration(sampled_ns).text, text_duration(kernel_ns).text);
}

static void check_cut_stacks(GArray *caveats, const struct summary *summary)
{
    /* A stack that is cut can lack the very frame that would have put it in focus. */
    const struct lens *lens = summary->recording->lens;
    uint64_t samples = lens ? lens->cpu_samples : summary->samples;
    uint64_t cut = samples - (lens ? lens->unwound_samples : summary->unwound_samples);
    if (cut > CUT_SHARE * samples)
        caveats_add(
            caveats, "cut_stacks",
            "%s of %s stacks stop short of their root, so the total times of outer functions are "
            "too low. `tacho report --tree` shows why each was cut. Compiled code with no unwind "
            "data needs -fasynchronous-unwind-tables, or its .debug_frame in place while it runs.",
            text_count(cut).text, text_count(samples).text);
}

/* By module index: the CPU time in functions of it that have no name. A module that was not found
 * hides callers too, so time anywhere under its frames counts. */
static uint64_t *weigh_unnamed_code(const struct summary *summary)
{
    uint64_t *weights = g_new0(uint64_t, summary->recording->modules->len);
    g_autoptr(GArray) functions = functions_rank(summary->cpu_tree, FUNCTIONS_BY_SELF);
    for (guint i = 0; i < functions->len; i++) {
        const struct function_weight *row = &g_array_index(functions, struct function_weight, i);
        const struct module *module = row->function->module;
        if (module && !row->function->is_named)
            weights[module->index] += module->was_found ? row->self : row->total;
    }
    return weights;
}

#define HOW_TO_ADD_SYMBOLS                                                                      \
    "To add names to this recording, run `tacho symbolize FILE --symbols DIR`, with the debug " \
    "files or unstripped binaries of that build in DIR, or with DEBUGINFOD_URLS set."

void caveats_add_unnamed(GArray *caveats, const GPtrArray *modules)
{
    g_autoptr(GPtrArray) with_id = g_ptr_array_new();
    g_autoptr(GPtrArray) without_id = g_ptr_array_new();
    for (guint i = 0; i < modules->len; i++) {
        const struct module *module = modules->pdata[i];
        g_ptr_array_add(*module->build_id ? with_id : without_id, (char *)module->name);
    }
    g_autofree char *with_list = names_list(with_id);
    g_autofree char *without_list = names_list(without_id);
    if (with_id->len > 0)
        caveats_add(caveats, "missing_symbols",
                    "Some functions in %s have no symbols. " HOW_TO_ADD_SYMBOLS, with_list);
    if (without_id->len > 0)
        caveats_add(caveats, "missing_symbols",
                    "Some functions in %s have no symbols, and there is no build id by which "
                    "`tacho symbolize` could find them. Link with -Wl,--build-id, or do not strip.",
                    without_list);
}

static void check_symbols(GArray *caveats, const struct summary *summary)
{
    g_autofree uint64_t *weights = weigh_unnamed_code(summary);
    g_autoptr(GPtrArray) absent = g_ptr_array_new();
    g_autoptr(GPtrArray) stripped = g_ptr_array_new();
    for (guint i = 0; i < summary->recording->modules->len; i++) {
        const struct module *module = summary->recording->modules->pdata[i];
        if (!module->was_found && weights[i] > 0)
            g_ptr_array_add(absent, (char *)module->path);
        else if (weights[i] > UNNAMED_SHARE * summary->cpu->total)
            g_ptr_array_add(stripped, (void *)module);
    }

    g_autofree char *absent_list = names_list(absent);
    if (absent->len > 0)
        caveats_add(
            caveats, "missing_modules",
            "Code in %s is shown as addresses: the file was gone or had been replaced when names "
            "were looked up. " HOW_TO_ADD_SYMBOLS,
            absent_list);
    caveats_add_unnamed(caveats, stripped);
}

/* A process and the recorder outside it may know one file by two paths; it gets one note. */
void caveats_add_unread(GArray *caveats, const struct recording *recording)
{
    g_autoptr(GHashTable) given = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < recording->modules->len; i++) {
        const struct module *module = recording->modules->pdata[i];
        if (module->unread &&
            g_hash_table_add(given, g_strconcat(module->name, "/", module->build_id, NULL)))
            caveats_add(caveats, "unread_debug_info",
                        "Debug information of %s could not be read: %s. Names, lines or inlined "
                        "calls may be missing there.",
                        module->name, module->unread);
    }
}

static void check_percentiles(GArray *caveats, const struct summary *summary)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < summary->zones->len; i++) {
        const struct zone_stats *zone = &g_array_index(summary->zones, struct zone_stats, i);
        if (zone_stats_is_subset(zone))
            g_ptr_array_add(names, (char *)zone->name);
    }
    g_autofree char *list = names_list(names);
    if (names->len > 0)
        caveats_add(
            caveats, "partial_percentiles",
            "The p50 and p99 of %s cover only the recorded calls, and not those that were under "
            "a threshold, lost or overwritten. The setting NAME.histogram=on covers every call.",
            list);
}

static void check_totals_apply(GArray *caveats, const struct summary *summary)
{
    if (!scope_is_whole_processes(&summary->scope) &&
        (summary->recording->totals->len > 0 || summary->scope.is_cut))
        caveats_add(
            caveats, "zones_from_records",
            "Exact totals are per process and for the whole run, so with a thread or time filter "
            "zones are counted from their records. That leaves out TACHO_TOTAL sites and calls "
            "that were under a threshold, lost or overwritten.");
}

static void add_heap_caveat(void *caveats, const char *kind, const char *text)
{
    caveats_add(caveats, kind, "%s", text);
}

static void check_heap_source(GArray *caveats, const struct summary *summary)
{
    heap_caveats_find(summary->heap, add_heap_caveat, caveats);
    if (summary->heap->uses_markers)
        caveats_add(
            caveats, "heap_from_records",
            "With a thread or time filter, or after a cut, the heap is counted from its markers. "
            "That leaves out blocks from before the window or the history that was kept, and a "
            "block seems live if the marker of its free was lost or left out.");
}

static void add_naming(GArray *caveats, const char *kind, const char *before,
                       const GPtrArray *names, const char *after)
{
    g_autofree char *list = names_list(names);
    if (names->len > 0)
        caveats_add(caveats, kind, "%s %s%s", before, list, after);
}

static void check_heap_gaps(GArray *caveats, const struct summary *summary)
{
    g_autoptr(GPtrArray) outside = g_ptr_array_new();
    g_autoptr(GPtrArray) own = g_ptr_array_new();
    g_autoptr(GPtrArray) mapping = g_ptr_array_new();
    g_autoptr(GPtrArray) quiet = g_ptr_array_new();
    heap_gaps_find(summary, &(struct heap_gaps){outside, own, mapping, quiet});
    add_naming(caveats, "heap_from_outside", "The heap figures leave out", outside,
               ", which Tacho's library was not loaded into. It cannot be for a static program, as "
               "most in Go are, for one that uses musl, or after attaching.");
    add_naming(caveats, "heap_own_allocator", "The heap figures leave out the blocks of", own,
               " that come from an allocator of its own, such as Go's or a global one in Rust. "
               "They have only what that maps, under mmap, whether or not it is in use.");
    add_naming(caveats, "heap_mostly_mapped", "Code without names maps most of the memory of",
               mapping,
               ". If that is an allocator of its own, the heap figures leave out its blocks, and "
               "have only what it maps, whether or not that is in use.");
    add_naming(caveats, "heap_unseen", "heap=on saw few or no allocations in", quiet,
               ". Either there were few since it was set, which a lower heap_interval= would "
               "show, or they come from an allocator that is linked into the program; that can "
               "call tacho_heap_alloc().");
}

static void check_faults(GArray *caveats, const struct summary *summary)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < summary->processes->len; i++) {
        const struct process *process = summary->processes->pdata[i];
        /* A cut to some threads drops the faults of the others. */
        bool is_killed = scope_clip(&summary->scope, process).process.fate == FATE_KILLED;
        int signal =
            is_killed && !process->crash && !process->cut.picks_threads ? process->signal : 0;
        if (signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
            signal == SIGTRAP || signal == SIGSYS || signal == SIGABRT)
            g_ptr_array_add(names, (char *)process->name);
    }
    g_autofree char *list = names_list(names);
    if (names->len > 0)
        caveats_add(
            caveats, "fault_not_recorded",
            "The fault of %s was not recorded, so no stack here is that of the crash. The kernel "
            "calls no handler for a fault that is blocked or ignored, or for a seccomp filter that "
            "kills.",
            list);
}

static void check_focus(GArray *caveats, const struct summary *summary)
{
    if (recording_has_focus(summary->recording) && summary->parts != 0)
        caveats_add(caveats, "focus",
                    "Samples, waits, calls and the heap are those in focus, and percentages are of "
                    "that part. Time without a stack, as most waiting for a CPU is, is never in "
                    "focus. Zones, counters, usage, markers without a stack, last moments and "
                    "the bottleneck are of the whole.");
}

static void clear_caveat(void *caveat)
{
    g_free(((struct caveat *)caveat)->text);
}

GArray *caveats_new(void)
{
    GArray *caveats = g_array_new(false, false, sizeof(struct caveat));
    g_array_set_clear_func(caveats, clear_caveat);
    return caveats;
}

GArray *caveats_find(const struct summary *summary)
{
    GArray *caveats = caveats_new();
    check_focus(caveats, summary);
    check_settings(caveats, summary);
    check_loss_in_window(caveats, summary);
    check_faults(caveats, summary);
    check_history(caveats, summary);
    if (summary->parts & SUMMARY_CPU) {
        check_sample_count(caveats, summary);
        check_unsampled_time(caveats, summary);
        check_cut_stacks(caveats, summary);
        check_symbols(caveats, summary);
    }
    caveats_add_unread(caveats, summary->recording);
    if (summary->parts & SUMMARY_ZONES) {
        check_percentiles(caveats, summary);
        check_totals_apply(caveats, summary);
    }
    if (summary->parts & SUMMARY_HEAP) {
        check_heap_source(caveats, summary);
        check_heap_gaps(caveats, summary);
    }
    return caveats;
}
