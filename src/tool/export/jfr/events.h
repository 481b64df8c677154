/* The event types of the export. Those named jdk.* have the fields that JFR's tools look for. */
#pragma once

#include "tool/export/jfr/types.h"

extern const struct jfr_type JFR_EVENT_SAMPLE;
extern const struct jfr_type JFR_EVENT_WAIT;
extern const struct jfr_type JFR_EVENT_ZONE;
extern const struct jfr_type JFR_EVENT_TOTAL;
extern const struct jfr_type JFR_EVENT_MARKER;
extern const struct jfr_type JFR_EVENT_TRACK;
extern const struct jfr_type JFR_EVENT_THREAD_START;
extern const struct jfr_type JFR_EVENT_THREAD_END;
extern const struct jfr_type JFR_EVENT_FIBER_START;
extern const struct jfr_type JFR_EVENT_FIBER_END;
extern const struct jfr_type JFR_EVENT_FIBER_STATE;
extern const struct jfr_type JFR_EVENT_THREAD_LOAD;
extern const struct jfr_type JFR_EVENT_PROCESS_USAGE;
extern const struct jfr_type JFR_EVENT_LOSS;
extern const struct jfr_type JFR_EVENT_NOTICE;
