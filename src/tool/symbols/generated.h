/* Names generated code from /tmp/perf-PID.map, where JIT compilers leave its names. */
#pragma once

#include "common/format/entries.h"
#include "tool/symbols/perf_map.h"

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
