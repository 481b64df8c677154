/* The values of a marker or zone as one JSON object, keyed by field. */
#pragma once

#include "tool/recording/model.h"
#include "tool/util/json.h"

/* Times and durations are nanoseconds, a pointer is "0x…", and NaN and infinities are null. Free
 * the result with g_free(). */
char *payload_to_json(const struct payload *payload);

/* The same object as a value of `json`. The payload must have a type. */
void payload_write(const struct payload *payload, struct json *json);
