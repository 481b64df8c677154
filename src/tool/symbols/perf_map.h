/* The names that a JIT compiler gives its code: lines of "START SIZE name", in hexadecimal.
 *
 * The lines have no times, so code that shares an address with code of another name has no name.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "common/format/entries.h"

struct generated_code {
    uint64_t start;
    uint64_t end;
    const char *name;
};

/* Returns an array of struct generated_code, whose names are in `strings`. Lines that are not
 * understood, and a last one that is unfinished, are passed over. */
GArray *perf_map_parse(const char *text, size_t size_bytes, GStringChunk *strings);

/* NULL if nothing there has a name. */
const struct generated_code *perf_map_find(const GArray *map, uint64_t address);

/* Names generated code from /tmp/perf-PID.map, where JIT compilers leave its names. */

/* The map of the chunk that was last asked about. Start it zeroed. */
struct generated_names {
    uint64_t region_id;
    uint64_t chunk_number;
    uint64_t file_bytes;
    GArray *map;
};

/* NULL if the code has no name. Names are kept in `strings`. */
const struct generated_code *generated_names_find(struct generated_names *names,
                                                  const struct process_entry *process,
                                                  uint64_t address, GStringChunk *strings);

void generated_names_clear(struct generated_names *names);
