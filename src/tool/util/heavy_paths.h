/* Finds the heaviest of any number of paths, in fixed memory and whatever their order.
 *
 * It is a count-min sketch with conservative update. It can take a light path for a heavy one, for
 * under 1% of them, but never the reverse. Use it to choose what to count, not as a count.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A path's key is the sum of this over its steps, so a walk in either direction can keep it. */
uint64_t path_step_key(uint32_t depth, uint32_t label);

enum path_class {
    PATH_LIGHT,
    PATH_HEAVY,
    PATH_TRUNK, /* the heaviest 32nd of those */
};

/* `most` is the highest count that it will be settled for. It takes up to 128 bytes for each. */
struct heavy_paths *heavy_paths_new(size_t most);
void heavy_paths_free(struct heavy_paths *paths);

void heavy_paths_add(struct heavy_paths *paths, uint64_t key, uint64_t weight);

/* Ends the adding, and takes about `count` paths for heavy. */
void heavy_paths_settle(struct heavy_paths *paths, size_t count);

enum path_class heavy_paths_class(const struct heavy_paths *paths, uint64_t key);
