#include "tool/analysis/why/words.h"

#include "tool/analysis/plumbing.h"
#include "tool/util/text.h"

enum {
    SHOWN_CALLERS = 6
};

static const double HOT_SHARE = 0.1; /* of a cause's time, for a function to be listed */

static const char *const ACTIVITIES[WHY_KIND_COUNT] = {
    [WHY_CPU] = "computing",
    [WHY_LOCK] = "waiting for a lock",
    [WHY_IO] = "waiting for I/O",
    [WHY_SLEEP] = "sleeping",
    [WHY_RUNNABLE] = "ready to run, but waiting for a CPU",
    [WHY_PARKED] = "parked",
    [WHY_OTHER] = "waiting",
};

static struct number_text duration(double time_ns)
{
    return text_duration((int64_t)time_ns);
}

static double percent_of_extra(const struct why_finding *finding, double time_ns)
{
    return finding->extra_ns > 0 ? 100 * time_ns / finding->extra_ns : 0;
}

char *why_words_population(const struct why_finding *finding)
{
    return g_strdup_printf("%s%s: %s recorded, median %s, max %s", finding->name,
                           finding->is_event_loop ? " (the event loop between two waits)" : "",
                           text_count(finding->count).text, text_duration(finding->median_ns).text,
                           text_duration(finding->max_ns).text);
}

static char *name_slow_ones(const struct why_finding *finding)
{
    struct number_text count = text_count(finding->slow_count);
    struct number_text threshold = text_duration(finding->threshold_ns);
    switch (finding->criterion) {
    case WHY_BUDGET:
        return g_strdup_printf("The %s past the budget of %s", count.text, threshold.text);
    case WHY_DURATION:
        return g_strdup_printf("The %s over %s", count.text, threshold.text);
    case WHY_CONTEXT:
        return g_strdup_printf("The %s in that context", count.text);
    default:
        if (finding->slow_count == 1)
            return g_strdup("The slowest");
        return g_strdup_printf("The slowest %s (%s or more)", count.text, threshold.text);
    }
}

char *why_words_comparison(const struct why_finding *finding)
{
    if (finding->slow.instances->len == 0)
        return g_strdup_printf("None took longer than %s.",
                               text_duration(finding->threshold_ns).text);
    g_autofree char *slow = name_slow_ones(finding);
    return g_strdup_printf("%s took %s%s, which is %s more than typical ones.", slow,
                           duration(finding->slow.mean_ns).text,
                           finding->slow.instances->len > 1 ? " on average" : "",
                           duration(finding->extra_ns).text);
}

static void append_source(GString *text, const struct frame *frame)
{
    g_autofree char *file = g_path_get_basename(frame->file);
    g_string_append_printf(text, " (%s:%u)", file, frame->line);
}

/* " in cache_get (cache.c:88)" */
static void append_place(GString *text, const struct why_place *place)
{
    const struct stack *stack = stack_skip_plumbing(place->stack);
    if (!stack) {
        if (place->zone)
            g_string_append_printf(text, " in the zone %s", place->zone->name);
        return;
    }
    const struct function *function = stack->frame->function;
    g_string_append_printf(text, " in %s", function->name);
    if (place->source && place->source->function != function)
        g_string_append_printf(text, ", under %s", place->source->function->name);
    if (place->source)
        append_source(text, place->source);
}

char *why_words_cause(const struct why_finding *finding, const struct why_cause *cause)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s (%.0f%%) %s", duration(cause->extra_ns).text,
                    percent_of_extra(finding, cause->extra_ns), ACTIVITIES[cause->place.kind]);
    append_place(text, &cause->place);
    if (cause->entry && cause->entry != stack_skip_plumbing(cause->place.stack)->frame->function)
        g_string_append_printf(text, ", by way of %s", cause->entry->name);
    return g_string_free(text, false);
}

static char *describe_stack(const struct stack *stack)
{
    GString *text = g_string_new(NULL);
    for (int shown = 0; stack; stack = stack->caller) {
        const struct function *function = stack->frame->function;
        if (function->kind == FUNCTION_ZONE)
            continue;
        g_string_append(text, shown > 0 ? " ← " : "");
        g_string_append(text, ++shown > SHOWN_CALLERS ? "…" : function->name);
        if (shown > SHOWN_CALLERS || g_str_equal(function->name, "main") ||
            (stack->caller && g_str_equal(stack->caller->frame->function->name, "start_thread")))
            break;
    }
    return g_string_free(text, false);
}

static char *describe_hottest(const struct why_cause *cause)
{
    GString *text = g_string_new(NULL);
    for (const struct why_share *hot = cause->hottest;
         hot < cause->hottest + WHY_HOTTEST && hot->time_ns >= HOT_SHARE * cause->slow_ns; hot++) {
        const struct frame *frame = hot->place.stack->frame;
        g_string_append_printf(text, "%s%.0f%% %s", text->len > 0 ? ", " : "",
                               100 * hot->time_ns / cause->slow_ns, frame->function->name);
    }
    const struct stack *own = cause->place.stack;
    bool is_news = text->len > 0 && own &&
                   (cause->hottest->place.stack->frame->function != own->frame->function ||
                    cause->hottest[1].time_ns >= HOT_SHARE * cause->slow_ns);
    return g_string_free(text, !is_news);
}

static char *describe_holder(const struct why_holder *holder)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s %s, during %.0f%% of the wait",
                    holder->thread->is_fiber ? "fiber" : "thread", holder->thread->name,
                    100 * holder->share);
    if (holder->place_share > 0) {
        g_string_append_printf(text, ". It spent %.0f%% of that %s", 100 * holder->place_share,
                               ACTIVITIES[holder->place.kind]);
        append_place(text, &holder->place);
    }
    return g_string_free(text, false);
}

static void append_count(GString *text, uint64_t count, const char *noun)
{
    if (count > 0)
        g_string_append_printf(text, ", %s %s%s", text_count(count).text, noun,
                               count == 1 ? "" : "s");
}

static char *describe_evidence(const struct why_finding *finding, const struct why_cause *cause)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "seen in %s of %s slow", text_count(cause->instances).text,
                    text_count(finding->slow.instances->len).text);
    append_count(text, cause->timed, "timed wait");
    append_count(text, cause->samples, "sample");
    g_string_append_printf(text, "; %s typical ones spent %s there",
                           text_count(finding->typical.instances->len).text,
                           duration(cause->typical_ns).text);
    return g_string_free(text, false);
}

static void clear_detail(void *detail)
{
    g_free(((struct why_detail *)detail)->text);
}

static void add_detail(GArray *details, const char *label, char *text)
{
    if (text)
        g_array_append_vals(details, &(struct why_detail){label, text}, 1);
}

GArray *why_words_details(const struct why_finding *finding, const struct why_cause *cause)
{
    GArray *details = g_array_new(false, false, sizeof(struct why_detail));
    g_array_set_clear_func(details, clear_detail);
    const struct why_place *place = &cause->place;
    if (place->call)
        add_detail(details, "Call",
                   g_strconcat(place->call, cause->object ? " on " : NULL, cause->object, NULL));
    if (place->stack)
        add_detail(details, "Stack", describe_stack(place->stack));
    if (place->zone && place->stack)
        add_detail(details, "Zone", g_strdup(place->zone->name));
    add_detail(details, "Hottest", describe_hottest(cause));
    if (cause->holder.thread)
        add_detail(details, place->kind == WHY_LOCK ? "Holder" : "Helper",
                   describe_holder(&cause->holder));
    if (cause->holder.place.stack)
        add_detail(details, "Its stack", describe_stack(cause->holder.place.stack));
    add_detail(details, "Evidence", describe_evidence(finding, cause));
    return details;
}

char *why_words_rest(const struct why_finding *finding)
{
    if (finding->slow.instances->len == 0)
        return NULL;
    if (finding->causes->len == 0)
        return g_strdup("Nothing stands out: no code or wait sets them apart from typical ones.");
    return g_strdup_printf("%s (%.0f%%) of the extra time is unexplained.",
                           duration(finding->unexplained_ns).text,
                           percent_of_extra(finding, finding->unexplained_ns));
}

char *why_words_correlation(const struct why_correlation *correlation)
{
    if (correlation->is_numeric)
        return g_strdup_printf("%s of %s has a median of %.10g in slow ones, and %.10g in typical",
                               correlation->field, correlation->marker, correlation->slow,
                               correlation->typical);
    g_autofree char *what = correlation->field
                                ? g_strdup_printf("%s of %s is \"%s\"", correlation->field,
                                                  correlation->marker, correlation->value)
                                : g_strdup_printf("The marker %s is", correlation->marker);
    return g_strdup_printf("%s in %.0f%% of slow ones, and %.0f%% of typical", what,
                           100 * correlation->slow, 100 * correlation->typical);
}
