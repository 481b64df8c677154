/* The profile's list of libraries, which is the recording's modules under the same indexes. */
#pragma once

#include "base/json.h"
#include "store/recording.h"

/* Puts `libs` in the profile. */
void libraries_put(struct json *json, const struct recording *recording);
