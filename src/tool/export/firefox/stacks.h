/* The tables that all threads share: stacks, frames, functions and where their code came from. */
#pragma once

#include "tool/export/firefox/categories.h"

/* Puts `shared` in the profile. It holds the strings, so none may be added afterwards. */
void stacks_put(struct json *json, const struct recording *recording, struct strings *strings,
                const struct categories *categories);
