#include "lib/probes/streams/markers.h"

#include "common/format/requests.h"
#include "lib/api/markers.h"
#include "lib/core/own_stack.h"
#include "lib/core/sites.h"
#include "lib/probes/streams/identity.h"
#include "lib/probes/timed_calls.h"

#include <tacho/categories.h>

#include <sys/param.h>

enum {
    LONG_NS = 1000000
};

TACHO_CATEGORY(category_requests, "Requests", TACHO_COLOR_GREEN);

TACHO_MARKER_TYPE(request_type, (REQUEST_TYPE, .table_label = "{bytes_in} in, {bytes_out} out"),
                  TACHO_I32("fd", .label = "Descriptor"),
                  TACHO_U64("bytes_in", .label = "Read", .format = TACHO_FORMAT_BYTES),
                  TACHO_U64("bytes_out", .label = "Written", .format = TACHO_FORMAT_BYTES));
TACHO_MARKER_TYPE(handoff_type, (HANDOFF_TYPE, .table_label = "{object} {peer}"),
                  TACHO_TEXT("object", .label = "Object", .format = TACHO_FORMAT_UNIQUE_STRING),
                  TACHO_BOOL("is_write", .label = "Is a write"),
                  TACHO_POINTER("end", .label = "This end"),
                  TACHO_POINTER("other_end", .label = "Other end"),
                  TACHO_U32("offset", .label = "Offset"),
                  TACHO_TIME("request", .label = "For the request of"),
                  TACHO_TIME("since", .label = "Waited since"), TACHO_TEXT("peer", .label = "Peer"),
                  TACHO_U32("peer_pid", .label = "Peer's process"));

static tacho_marker request_site =
    TACHO_MARKER_INIT(REQUEST_NAME, &category_requests, &request_type);
static tacho_marker wake_site = EVIDENCE_INIT(HANDOFF_WAKE_NAME, &tacho_category_io, &handoff_type);
static tacho_marker woken_site =
    EVIDENCE_INIT(HANDOFF_WOKEN_NAME, &tacho_category_io, &handoff_type);

struct traffic_rules traffic_rules;

/* 0 if the marker is off. */
static uint64_t threshold_of(const struct settings *settings, const tacho_marker *site,
                             uint64_t default_ns)
{
    struct rule_values values =
        settings_for_site(settings, site->name, site->type->name, site->category->name);
    uint64_t ns = values.given & RULE_THRESHOLD ? values.threshold_ns : default_ns;
    return values.enabled ? MAX(recorder_ticks_in(ns), 1) : 0;
}

/* A request over its budget is recorded whatever its threshold. */
static void requests_configure(const struct settings *settings)
{
    uint64_t ns =
        settings_for_site(settings, REQUEST_NAME, REQUEST_TYPE, category_requests.name).budget_ns;
    uint64_t ticks = ns != 0 ? MAX(recorder_ticks_in(ns), 1) : UINT64_MAX;
    uint64_t threshold_ticks = threshold_of(settings, &request_site, 0);
    traffic_rules.budget_ticks = ticks;
    traffic_rules.request_ticks = MIN(threshold_ticks, ticks);
}

void traffic_configure(const struct settings *settings, bool is_recording)
{
    static uint32_t generation;
    requests_configure(settings);
    traffic_rules.woken_ticks = threshold_of(settings, &woken_site, LONG_NS);
    traffic_rules.has_wakes = threshold_of(settings, &wake_site, 0) != 0;
    traffic_rules.slow_ticks = recorder_ticks_in(LONG_NS);
    traffic_rules.long_ticks = traffic_rules.woken_ticks ?: traffic_rules.slow_ticks;
    bool is_on = is_recording && (traffic_rules.request_ticks != 0 ||
                                  traffic_rules.woken_ticks != 0 || traffic_rules.has_wakes);
    if (is_on && (!traffic_rules.is_on || generation != recorder_generation())) {
        traffic_rules.from_ticks = recorder_now();
        generation = recorder_generation();
    }
    recorder.region->requests_from_ticks =
        is_on && traffic_rules.request_ticks != 0 ? traffic_rules.from_ticks : 0;
    traffic_rules.is_on = is_on;
}

uint32_t request_site_admit(struct live_thread *thread)
{
    site_admit(&request_site, thread);
    return site_id(&request_site);
}

static tacho_time time_of(uint64_t ticks)
{
    return ticks != 0 ? call_time_of(ticks) : (tacho_time){0};
}

struct emission {
    tacho_marker *site;
    uint64_t start_ticks; /* 0 for an instant */
    uint64_t end_ticks;
    const tacho_value *values;
    size_t count;
};

static void emission_record(void *pointer)
{
    const struct emission *emission = pointer;
    tacho_marker_options options = {.size = sizeof options,
                                    .time = time_of(emission->end_ticks),
                                    .since = time_of(emission->start_ticks)};
    marker_emit(emission->site, &options, emission->values, emission->count, 0);
}

static void overrun_report(void *pointer)
{
    const struct emission *request = pointer;
    budget_check(thread_current(), site_id(request->site), request->end_ticks,
                 request->end_ticks - request->start_ticks);
}

void request_record(int descriptor, uint64_t start_ticks, uint64_t end_ticks, uint64_t bytes_in,
                    uint64_t bytes_out)
{
    tacho_value values[] = {
        [REQUEST_FIELD_FD] = tacho_int(descriptor),
        [REQUEST_FIELD_BYTES_IN] = tacho_uint(bytes_in),
        [REQUEST_FIELD_BYTES_OUT] = tacho_uint(bytes_out),
    };
    if (UNLIKELY(!marker_try_span_of_three(&request_site, start_ticks, end_ticks, values)) &&
        thread_may_record_calls())
        own_stack_call(emission_record, &(struct emission){&request_site, start_ticks, end_ticks,
                                                           values, REQUEST_FIELD_COUNT});
    if (UNLIKELY(end_ticks - start_ticks > LOAD(traffic_rules.budget_ticks)) &&
        end_ticks > start_ticks && thread_may_record_calls())
        own_stack_call(overrun_report,
                       &(struct emission){&request_site, start_ticks, end_ticks, NULL, 0});
}

static const char *object_of(const struct stream *stream)
{
    if (LOAD(stream->role) <= STREAM_EVENTFD)
        return LOAD(stream->role) == STREAM_EVENTFD ? HANDOFF_EVENTFD : HANDOFF_PIPE;
    return LOAD(stream->reach) == REACH_UNIX ? HANDOFF_UNIX : HANDOFF_SOCKET;
}

static inline void handoff_values(const struct handoff *handoff,
                                  tacho_value values[static HANDOFF_FIELD_SINCE])
{
    const struct stream *stream = handoff->stream;
    values[HANDOFF_FIELD_OBJECT] = tacho_text(object_of(stream));
    values[HANDOFF_FIELD_IS_WRITE] = tacho_bool(handoff->is_write);
    values[HANDOFF_FIELD_END] = tacho_value_(TACHO_VALUE_POINTER, LOAD(stream->end));
    values[HANDOFF_FIELD_OTHER_END] = tacho_value_(TACHO_VALUE_POINTER, LOAD(stream->other_end));
    values[HANDOFF_FIELD_OFFSET] = tacho_uint(handoff->offset);
    values[HANDOFF_FIELD_REQUEST] = tacho_moment(time_of(handoff->request_ticks));
}

static __attribute__((noinline)) bool wake_try(const struct handoff *handoff)
{
    tacho_value values[HANDOFF_FIELD_SINCE];
    handoff_values(handoff, values);
    return marker_try_past(&wake_site, handoff->ticks, values, HANDOFF_FIELD_SINCE);
}

/* On Tacho's own stack. */
static void handoff_emit(void *pointer)
{
    const struct handoff *handoff = pointer;
    tacho_value values[HANDOFF_FIELD_COUNT];
    handoff_values(handoff, values);
    if (handoff->since_ticks == 0) {
        emission_record(
            &(struct emission){&wake_site, 0, handoff->ticks, values, HANDOFF_FIELD_SINCE});
        return;
    }
    struct peer_name peer;
    stream_name_peer(handoff->descriptor, handoff->stream, &peer);
    uint32_t pid = LOAD(handoff->stream->peer_pid);
    values[HANDOFF_FIELD_SINCE] = tacho_moment(time_of(handoff->since_ticks));
    values[HANDOFF_FIELD_PEER] = tacho_text(peer.text[0] != '\0' ? peer.text : NULL);
    values[HANDOFF_FIELD_PEER_PID] = pid != 0 ? tacho_uint(pid) : tacho_null();
    emission_record(
        &(struct emission){&woken_site, 0, handoff->ticks, values, HANDOFF_FIELD_COUNT});
}

void handoff_record(struct handoff *handoff)
{
    if (!thread_may_record_calls())
        return;
    enum stream_reach reach = stream_identify(handoff->descriptor, handoff->stream);
    if (handoff->since_ticks != 0 ? reach != REACH_NONE
                                  : reach >= REACH_LOCAL && !wake_try(handoff))
        own_stack_call(handoff_emit, handoff);
}
