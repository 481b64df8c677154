/* The tables that all threads share: stacks, frames, functions and where their code came from. */
#pragma once

#include "tool/export/firefox/categories.h"
#include "tool/recording/read/recording.h"
#include "tool/util/json.h"

/* Puts `shared` in the profile. It holds the strings, so none may be added afterwards. */
void stacks_put(struct json *json, const struct recording *recording, struct strings *strings,
                const struct categories *categories);

/* The profile's list of libraries, which is the recording's modules under the same indexes. */

/* Puts `libs` in the profile. */
void libraries_put(struct json *json, const struct recording *recording);
