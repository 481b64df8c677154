/* Cuts a stack into places: one for each address, with the calls that were inlined there. */
#pragma once

#include "tool/recording/model.h"

#include <glib.h>

/* Fills `frames` with the stack's innermost place, from the innermost inlined function to the real
 * one, and moves *stack past it. The first frame identifies the place. Zones are passed over.
 * Returns false at the root. */
bool place_next(const struct stack **stack, GPtrArray *frames);
