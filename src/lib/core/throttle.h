/* A rate limiter: keeps at most N of a site's events a second, each with the same chance.
 *
 * The second before predicts this one. Events are taken in runs of a length that makes the
 * prediction fit the limit, and one is drawn at random from each run, so neither the start of a
 * second nor any phase of a repeating pattern is favoured. What was not predicted is thinned so
 * that the allowance lasts to the end of the second.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* 0 is no limit. */
void throttle_set(uint32_t site, uint32_t per_second);

bool throttle_keeps(uint32_t site, uint64_t now_ticks);
