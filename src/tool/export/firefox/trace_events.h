/* Events of the uprofiler interface, in the one type that Firefox has for them all. */
#pragma once

#include "tool/export/firefox/schemas.h"

enum {
    TRACE_EVENT_MAX_ARGUMENTS = 12 /* six at the start of an interval, and six at its end */
};

bool type_is_trace_event(const struct marker_type *type);

/* Turns each of the payload's values into two, its name and itself, and returns their schema. */
struct schema *trace_event_convert(struct schemas *schemas, const struct payload *payload,
                                   struct value values[2 * TRACE_EVENT_MAX_ARGUMENTS]);
