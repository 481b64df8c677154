/* The profile's list of libraries, which is the recording's modules under the same indexes. */
#pragma once

#include "tool/recording/read/recording.h"
#include "tool/util/json.h"

/* Puts `libs` in the profile. */
void libraries_put(struct json *json, const struct recording *recording);
