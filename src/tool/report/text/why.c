/* Renders findings: the sentences first, then the terminal's layout, then the JSON. */
#include "tool/report/text/why.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/why/machine.h"
#include "tool/report/text/chain.h"
#include "tool/report/text/place.h"
#include "tool/util/text.h"

#include <inttypes.h>
#include <math.h>

static const double HOT_SHARE = 0.1; /* of a cause's time, for a function to be listed */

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
    GString *text = g_string_new(finding->name);
    if (finding->is_among_programs)
        g_string_append_printf(text, " in %s", finding->process->name);
    if (finding->subject == SUBJECT_LOOP)
        g_string_append(text, " (the event loop between two waits)");
    else if (finding->subject == SUBJECT_REQUEST)
        g_string_append(text, " (from a request's arrival to the reply)");
    g_string_append_printf(text, ": %s recorded", text_count(finding->count).text);
    if (finding->median_ns > 0) /* there is none until one has ended */
        g_string_append_printf(text, ", median %s", text_duration(finding->median_ns).text);
    g_string_append_printf(text, ", max %s", text_duration(finding->max_ns).text);
    return g_string_free(text, false);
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
        if (finding->below_ns > 0)
            return g_strdup_printf("The %s between %s and %s", count.text, threshold.text,
                                   text_duration(finding->below_ns).text);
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

char *why_words_cause(const struct why_finding *finding, const struct why_cause *cause)
{
    GString *text = g_string_new(NULL);
    g_string_append(text, duration(cause->each_ns).text);
    if (cause->is_warm_up)
        g_string_append(text, " in the very first");
    else if (cause->affected < finding->slow.instances->len)
        g_string_append_printf(
            text, " in %s%s of the %s", cause->affected > cause->instances ? "about " : "",
            text_count(cause->affected).text, text_count(finding->slow.instances->len).text);
    g_string_append_printf(text, " (%.0f%%) ", percent_of_extra(finding, cause->extra_ns));
    if (cause->is_idle) {
        g_string_append(text, "idle: the thread was parked for lack of work, which is no stall");
        return g_string_free(text, false);
    }
    if (cause->is_unseen)
        return g_string_free(g_string_append(text, "held up where no sample saw it"), false);
    place_append(text, &cause->place);
    if (machine_culprit(cause))
        g_string_append_printf(text, ", which %s withheld", machine_culprit(cause));
    if (cause->entry && cause->entry != stack_user_frame(cause->place.stack)->frame->function)
        g_string_append_printf(text, ", by way of %s", cause->entry->name);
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

static char *describe_holder(const struct why_holder *holder, bool has_other_processes)
{
    const struct thread *thread = holder->thread;
    g_autofree char *tid = g_strdup_printf("%u", thread->tid);
    if (thread->is_main && has_other_processes)
        return g_strdup_printf("process %u, %s, during %.0f%% of the wait", thread->process->pid,
                               thread->name, 100 * holder->share);
    return g_strdup_printf("%s %s, during %.0f%% of the wait",
                           thread->is_fiber ? "fiber" : "thread",
                           thread_is_unnamed(thread) ? tid : thread->name, 100 * holder->share);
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

static void add_chain(GArray *details, const struct why_chain *chain, bool is_first)
{
    add_detail(details, is_first ? "Chain" : "Also", chain_words_traced(chain));
    add_detail(details, "Meanwhile", chain_words_meanwhile(chain));
    if (chain_root(chain)->place.stack)
        add_detail(details, "Its stack", place_words_stack(chain_root(chain)->place.stack));
}

GArray *why_words_details(const struct why_finding *finding, const struct why_cause *cause)
{
    GArray *details = g_array_new(false, false, sizeof(struct why_detail));
    g_array_set_clear_func(details, clear_detail);
    if (cause->is_idle)
        return details;
    const struct why_place *place = &cause->place;
    add_detail(details, "Call", place_words_call(place, cause->object));
    if (place->stack)
        add_detail(details, "Stack", place_words_stack(place->stack));
    if (place->zone && place->stack)
        add_detail(details, "Zone", g_strdup(place->zone->name));
    add_detail(details, "Hottest", describe_hottest(cause));
    if (cause->holder.thread)
        add_detail(
            details, place->kind == WHY_LOCK ? "Holder" : "Helper",
            describe_holder(&cause->holder,
                            cause->chains && cause_heaviest_chain(cause)->has_other_processes));
    for (guint i = 0; cause->chains && i < cause->chains->len; i++)
        add_chain(details, &g_array_index(cause->chains, struct why_chain, i), i == 0);
    if (!cause->is_unseen)
        add_detail(details, "Evidence", describe_evidence(finding, cause));
    return details;
}

static char *describe_unexplained(const struct why_finding *finding)
{
    if (finding->causes->len + finding->unfocused_causes == 0)
        return g_strdup("Nothing stands out: no code or wait sets them apart from typical ones.");
    if (percent_of_extra(finding, finding->unexplained_ns) < 0.5)
        return g_strdup("Next to none of the extra time is unexplained.");
    return g_strdup_printf("%s (%.0f%%) of the extra time is unexplained.",
                           duration(finding->unexplained_ns).text,
                           percent_of_extra(finding, finding->unexplained_ns));
}

char *why_words_rest(const struct why_finding *finding)
{
    if (finding->slow.instances->len == 0)
        return NULL;
    g_autofree char *unexplained = describe_unexplained(finding);
    guint count = finding->unfocused_causes;
    if (count == 0)
        return g_steal_pointer(&unexplained);
    return g_strdup_printf("%u cause%s with %s (%.0f%%) %s out of focus. %s", count,
                           count == 1 ? "" : "s", duration(finding->unfocused_ns).text,
                           percent_of_extra(finding, finding->unfocused_ns),
                           count == 1 ? "is" : "are", unexplained);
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

/* Text. */

enum {
    SHOWN_CHILDREN = 5,
    SHOWN_INSTANCES = 3
};

static const struct column CHILD_COLUMNS[] = {
    {"In slow", COLUMN_NUMBER}, {"Calls", COLUMN_NUMBER}, {"In typical", COLUMN_NUMBER},
    {"Calls", COLUMN_NUMBER},   {"Zone", COLUMN_TEXT},    {0},
};

static const struct column INSTANCE_COLUMNS[] = {
    {"Took", COLUMN_NUMBER}, {"Began at", COLUMN_NUMBER}, {"Context", COLUMN_NUMBER},
    {"Thread", COLUMN_TEXT}, {"", COLUMN_TEXT},           {0},
};

static void print_and_free(struct page *page, const char *lead, char *text)
{
    if (text)
        page_print_code(page, lead, text);
    g_free(text);
}

static void print_cause(const struct why_finding *finding, guint index, struct page *page)
{
    const struct why_cause *cause = &g_array_index(finding->causes, struct why_cause, index);
    g_autofree char *number = g_strdup_printf("%u. ", index + 1);
    page_gap(page);
    print_and_free(page, number, why_words_cause(finding, cause));
    g_autoptr(GArray) details = why_words_details(finding, cause);
    for (guint i = 0; i < details->len; i++) {
        const struct why_detail *detail = &g_array_index(details, struct why_detail, i);
        g_autofree char *lead = g_strdup_printf("   %-10s", detail->label);
        page_print_code(page, lead, detail->text);
    }
}

static void print_children(const GArray *children, struct page *page)
{
    page_gap(page);
    page_print(page, "", "Zones inside that took longer");
    struct table *table = table_new(CHILD_COLUMNS);
    for (guint i = 0; i < MIN(children->len, SHOWN_CHILDREN); i++) {
        const struct why_child *child = &g_array_index(children, struct why_child, i);
        g_autofree char *slow_calls = g_strdup_printf("%.1f", child->slow_calls);
        g_autofree char *typical_calls = g_strdup_printf("%.1f", child->typical_calls);
        TABLE_ADD(table, text_duration((int64_t)child->slow_ns).text, slow_calls,
                  text_duration((int64_t)child->typical_ns).text, typical_calls, child->site->name);
    }
    table_finish(table, page);
}

static void print_correlations(const GArray *correlations, struct page *page)
{
    page_gap(page);
    page_print(page, "", "What goes with being slow");
    for (guint i = 0; i < correlations->len; i++)
        print_and_free(
            page, "  ",
            why_words_correlation(&g_array_index(correlations, struct why_correlation, i)));
}

static void print_slowest(const GArray *instances, struct page *page)
{
    page_gap(page);
    page_print(page, "", "The slowest");
    struct table *table = table_new(INSTANCE_COLUMNS);
    for (guint i = 0; i < MIN(instances->len, SHOWN_INSTANCES); i++) {
        const struct why_instance *instance = &g_array_index(instances, struct why_instance, i);
        g_autofree char *start = g_strdup_printf("%.6f s", (double)instance->start_ns / 1e9);
        g_autofree char *context = g_strdup_printf("%" PRIu64, instance->context);
        TABLE_ADD(table, text_duration(instance->duration_ns).text, start,
                  instance->context ? context : "", instance->thread->name,
                  instance->is_open ? "had not ended" : "");
    }
    table_finish(table, page);
}

static void print_finding(const struct why_finding *finding, struct page *page)
{
    page_gap(page);
    print_and_free(page, "", why_words_population(finding));
    print_and_free(page, "", why_words_comparison(finding));
    for (guint i = 0; i < finding->causes->len; i++)
        print_cause(finding, i, page);
    if (finding->causes->len > 0)
        page_gap(page);
    print_and_free(page, "", why_words_rest(finding));
    if (finding->children->len > 0)
        print_children(finding->children, page);
    if (finding->correlations->len > 0)
        print_correlations(finding->correlations, page);
    if (finding->slow.instances->len > 0)
        print_slowest(finding->slow.instances, page);
    if (finding->caveats->len > 0)
        page_gap(page);
    for (guint i = 0; i < finding->caveats->len; i++)
        page_print(page, "Note: ", "%s", g_array_index(finding->caveats, struct caveat, i).text);
}

void why_print(const struct why *why, struct page *page)
{
    for (guint i = 0; i < why->findings->len; i++)
        print_finding(why->findings->pdata[i], page);
}

/* JSON. The keys are a promise to users' scripts: add to them, and never change one. */

enum {
    LISTED_INSTANCES = 20
};

static const char *const CRITERIA[] = {
    [WHY_TAIL] = "tail",     [WHY_PERCENTILE] = "percentile", [WHY_DURATION] = "duration",
    [WHY_BUDGET] = "budget", [WHY_CONTEXT] = "context",
};

static void put_ns(struct json *json, const char *key, double time_ns)
{
    json_put_int(json, key, llround(time_ns));
}

static void write_holder(struct json *json, const struct why_holder *holder)
{
    if (!holder->thread) {
        json_put_null(json, "holder");
        return;
    }
    json_put_object(json, "holder");
    keys_of_thread(json, holder->thread->process, holder->thread);
    json_put_double(json, "share", holder->share);
    if (holder->place_share > 0) {
        keys_of_place(json, &holder->place);
        json_put_double(json, "stack_share", holder->place_share);
    }
    json_end_object(json);
}

static void write_cause(struct json *json, const void *element)
{
    const struct why_cause *cause = element;
    keys_of_place(json, &cause->place);
    put_ns(json, "extra_ns", cause->extra_ns);
    put_ns(json, "slow_ns", cause->slow_ns);
    put_ns(json, "typical_ns", cause->typical_ns);
    json_put_string(json, "object", cause->object);
    json_put_uint(json, "instances", cause->instances);
    json_put_uint(json, "affected", cause->affected);
    put_ns(json, "each_ns", cause->each_ns);
    json_put_bool(json, "warm_up", cause->is_warm_up);
    json_put_bool(json, "idle", cause->is_idle);
    json_put_uint(json, "samples", cause->samples);
    json_put_uint(json, "timed_waits", cause->timed);
    put_ns(json, "throttled_ns", cause->withheld_ns[WITHHELD_BY_QUOTA]);
    put_ns(json, "steal_ns", cause->withheld_ns[WITHHELD_BY_HYPERVISOR]);
    write_holder(json, &cause->holder);
    keys_of_chains(json, cause);
    json_put_array(json, "hottest");
    for (int i = 0; i < WHY_HOTTEST && cause->hottest[i].time_ns > 0; i++) {
        json_begin_object(json);
        keys_of_function(json, cause->hottest[i].place.stack->frame->function);
        put_ns(json, "slow_ns", cause->hottest[i].time_ns);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_child(struct json *json, const void *element)
{
    const struct why_child *child = element;
    json_put_string(json, "name", child->site->name);
    put_ns(json, "slow_ns", child->slow_ns);
    put_ns(json, "typical_ns", child->typical_ns);
    json_put_double(json, "slow_calls", child->slow_calls);
    json_put_double(json, "typical_calls", child->typical_calls);
}

static void write_correlation(struct json *json, const void *element)
{
    const struct why_correlation *correlation = element;
    json_put_string(json, "marker", correlation->marker);
    json_put_string(json, "field", correlation->field);
    json_put_string(json, "value", correlation->value);
    json_put_double(json, correlation->is_numeric ? "slow_median" : "slow_share",
                    correlation->slow);
    json_put_double(json, correlation->is_numeric ? "typical_median" : "typical_share",
                    correlation->typical);
}

static void write_instance(struct json *json, const void *element)
{
    const struct why_instance *instance = element;
    keys_of_thread(json, instance->thread->process, instance->thread);
    json_put_int(json, "start_ns", instance->start_ns);
    json_put_int(json, "duration_ns", instance->duration_ns);
    json_put_uint_or_null(json, "context", instance->context != 0, instance->context);
    json_put_bool(json, "open", instance->is_open);
}

static void put_list(struct json *json, const char *key, GArray *array, guint limit,
                     void (*write_keys)(struct json *json, const void *element))
{
    json_put_array(json, key);
    for (size_t i = 0; i < MIN(array->len, limit); i++) {
        json_begin_object(json);
        write_keys(json, array->data + i * g_array_get_element_size(array));
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_group(struct json *json, const char *key, const struct why_group *group)
{
    json_put_object(json, key);
    json_put_uint(json, "examined", group->instances->len);
    put_ns(json, "mean_ns", group->mean_ns);
    for (enum why_kind kind = 0; kind < WHY_KIND_COUNT; kind++) {
        g_autofree char *name = g_strconcat(why_kind_name(kind), "_ns", NULL);
        put_ns(json, name, group->kind_ns[kind]);
    }
    json_end_object(json);
}

static void keys_of_finding(struct json *json, const struct why_finding *finding)
{
    json_put_string(json, "name", finding->name);
    json_put_string(json, "program", finding->process->name);
    json_put_uint(json, "count", finding->count);
    json_put_int(json, "median_ns", finding->median_ns);
    json_put_int(json, "max_ns", finding->max_ns);
    json_put_string(json, "criterion", CRITERIA[finding->criterion]);
    json_put_int(json, "threshold_ns", finding->threshold_ns);
    json_put_uint_or_null(json, "below_ns", finding->below_ns > 0, (uint64_t)finding->below_ns);
    json_put_uint(json, "slow_count", finding->slow_count);
    put_group(json, "slow", &finding->slow);
    put_group(json, "typical", &finding->typical);
    put_ns(json, "extra_ns", finding->extra_ns);
    put_ns(json, "unexplained_ns", finding->unexplained_ns);
    put_ns(json, "out_of_focus_ns", finding->unfocused_ns);
    put_list(json, "causes", finding->causes, G_MAXUINT, write_cause);
    put_list(json, "child_zones", finding->children, G_MAXUINT, write_child);
    put_list(json, "clues", finding->correlations, G_MAXUINT, write_correlation);
    put_list(json, "slowest", finding->slow.instances, LISTED_INSTANCES, write_instance);
    put_caveats(json, "doubts", finding->caveats);
}

void why_write(const struct why *why, struct json *json)
{
    keys_of_finding(json, why->findings->pdata[0]);
    json_put_array(json, "other_findings");
    for (guint i = 1; i < why->findings->len; i++) {
        json_begin_object(json);
        keys_of_finding(json, why->findings->pdata[i]);
        json_end_object(json);
    }
    json_end_array(json);
}
