/* Times are microseconds, which readers hold as doubles, so rounding decides the order of two that
 * should be equal. If speedscope then meets a slice's end before that of the one within it, or
 * after the next one's start, it leaves the slice open for good.
 *
 * So no end is equal to any other time: a start is written 0.2 ns late, and a duration between 0.45
 * and 0.05 ns short. Rounded to nanoseconds, both are exact. */
#include "tool/export/chrome/events.h"

enum {
    US_DIGITS = 5,
    STEPS_PER_NS = 100,
    START_STEPS = 20,
    DURATION_STEPS = -45,
};

static void put_us(struct json *json, const char *key, int64_t ns, int steps)
{
    json_key(json, key);
    json_decimal(json, CLAMP(ns, 0, INT64_MAX / STEPS_PER_NS - 1) * STEPS_PER_NS + steps,
                 US_DIGITS);
}

void event_put_time(struct json *json, int64_t time_ns)
{
    put_us(json, "ts", time_ns, START_STEPS);
}

void event_put_duration(struct json *json, int64_t duration_ns, int rank)
{
    put_us(json, "dur", duration_ns, DURATION_STEPS + rank);
}

void event_begin(struct json *json, const char *phase, const char *name, const struct track *track)
{
    json_begin_object(json);
    json_put_string(json, "ph", phase);
    json_put_string(json, "name", name);
    json_put_uint(json, "pid", track->pid);
    json_put_uint(json, "tid", track->kind == TRACK_COUNTER ? track->pid : track->tid);
}

void event_end_arguments(struct json *json)
{
    json_end_object(json);
    json_end_object(json);
}

/* These come first and have no `cat`. If the first event had one, speedscope would take the file
 * for one of Chrome's DevTools, and show no slices. */
void track_name_write(struct json *json, const struct track *track)
{
    event_begin(json, "M", track->kind == TRACK_PROCESS ? "process_name" : "thread_name", track);
    json_put_object(json, "args");
    json_put_string(json, "name", track->name);
    event_end_arguments(json);
}
