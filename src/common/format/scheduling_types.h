/* The marker type of a counter's rise, for the two that write it: the process and the command. */
#pragma once

#include "common/format/scheduling.h"

#include <tacho/marker_types.h>

TACHO_MARKER_TYPE(rise_type, ("Time without a CPU", .locations = TACHO_LOCATION_TABLE),
                  TACHO_DURATION("rise", .label = "Rose by"),
                  TACHO_DURATION("period", .label = "Over"));
