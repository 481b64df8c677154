/* An event of the uprofiler interface is a marker whose type has this name, and a field of type
 * TACHO_FIELD_ANY for each argument, with the argument's name for its key and its label. */
#pragma once

#define TRACE_EVENT_TYPE_NAME "TraceEvent"
