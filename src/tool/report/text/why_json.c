/* The keys are a promise to users' scripts: add to them, and never change one. */
#include "tool/report/text/why.h"

#include <math.h>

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

static void keys_of_place(struct json *json, const struct why_place *place)
{
    g_autofree char *folded = why_place_folded(place);
    json_put_string(json, "kind", why_kind_name(place->kind));
    json_put_string(json, "stack", folded);
    json_put_string(json, "zone", place->zone ? place->zone->name : NULL);
    json_put_string(json, "file", place->source ? place->source->file : NULL);
    json_put_uint_or_null(json, "line", place->source, place->source ? place->source->line : 0);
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
    json_put_uint(json, "samples", cause->samples);
    json_put_uint(json, "timed_waits", cause->timed);
    write_holder(json, &cause->holder);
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
    json_put_uint(json, "count", finding->count);
    json_put_int(json, "median_ns", finding->median_ns);
    json_put_int(json, "max_ns", finding->max_ns);
    json_put_string(json, "criterion", CRITERIA[finding->criterion]);
    json_put_int(json, "threshold_ns", finding->threshold_ns);
    json_put_uint(json, "slow_count", finding->slow_count);
    put_group(json, "slow", &finding->slow);
    put_group(json, "typical", &finding->typical);
    put_ns(json, "extra_ns", finding->extra_ns);
    put_ns(json, "unexplained_ns", finding->unexplained_ns);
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
