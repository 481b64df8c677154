/* Durations, sizes, rates and depths as people write them, for settings and for the command's
 * options.
 *
 * Units may be in any case, with or without a space before them. Each parser returns NULL on
 * success, and otherwise a clause that says what is wrong and what to write instead. Nothing here
 * allocates or depends on the locale.
 */
#pragma once

#include <stdint.h>

enum {
    QUANTITY_TEXT_BYTES = 32
};

/* "5ms", "1.5 s", "5µs", "2min". Only 0 may go without a unit. At most INT64_MAX. */
const char *quantity_parse_duration(const char *text, uint64_t *duration_ns);

/* "4096", "32M", "32MB", "32 MiB". Every unit is a power of 1024. */
const char *quantity_parse_size(const char *text, uint64_t *size_bytes);

/* "1000", "1 kHz", "100/s", or "off" for 0. */
const char *quantity_parse_rate(const char *text, uint64_t *rate_hz);

/* "64", "64 frames". */
const char *quantity_parse_frames(const char *text, uint64_t *frames);

/* These write exact text, which parses back to the same number. */
void quantity_format_duration(uint64_t duration_ns, char text[QUANTITY_TEXT_BYTES]);
void quantity_format_size(uint64_t size_bytes, char text[QUANTITY_TEXT_BYTES]);
