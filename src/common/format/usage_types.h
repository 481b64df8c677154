/* The marker types of usage readings, for the two that write them: the process and the command. */
#pragma once

#include "common/format/usage.h"

#include <tacho/marker_types.h>

#define THREAD_FIELDS                                                                            \
    TACHO_DOUBLE("load", .label = "CPU", .format = TACHO_FORMAT_PERCENTAGE),                     \
        TACHO_DURATION("period", .label = "Over"), TACHO_DURATION("user", .label = "User time"), \
        TACHO_DURATION("system", .label = "System time"),                                        \
        TACHO_U64("minor_faults", .label = "Minor faults"),                                      \
        TACHO_U64("major_faults", .label = "Major faults"),                                      \
        TACHO_U64("voluntary_switches", .label = "Voluntary switches"),                          \
        TACHO_U64("forced_switches", .label = "Forced switches")

TACHO_MARKER_TYPE(thread_type,
                  ("Thread usage", .table_label = "{load} CPU", .locations = TACHO_LOCATION_TABLE),
                  THREAD_FIELDS);
TACHO_MARKER_TYPE(process_type,
                  ("Process usage", .table_label = "{load} CPU, {resident}",
                   .locations = TACHO_LOCATION_TABLE),
                  THREAD_FIELDS,
                  TACHO_U64("resident", .label = "Resident", .format = TACHO_FORMAT_BYTES),
                  TACHO_U64("anonymous", .label = "Anonymous", .format = TACHO_FORMAT_BYTES));
TACHO_MARKER_TYPE(load_type, ("Track"), TACHO_DOUBLE("value", .format = TACHO_FORMAT_PERCENTAGE));
TACHO_MARKER_TYPE(memory_type, ("Track"),
                  TACHO_DOUBLE("value", .format = TACHO_FORMAT_BYTES, .color = TACHO_COLOR_ORANGE));

_Static_assert((int)thread_type_values_ == USAGE_THREAD_FIELDS &&
                   (int)process_type_values_ == USAGE_PROCESS_FIELDS,
               "the types have the fields of common/format/usage.h");
