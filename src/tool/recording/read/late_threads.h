/* Bounds the threads and fibers of a recording, of which a program can make any number.
 *
 * The first THREADS_FIRST_MAX are taken as they come. What the chunks say of later ones is sorted
 * by id, so that each is known whole. Of those, main threads and the longest-lived are taken too.
 * The rest are folded into one thread and one fiber in each image. Images that were recorded from
 * outside count apart, since they mostly see the same threads again.
 */
#pragma once

#include "tool/recording/read/pool.h"
#include "tool/util/error.h"

enum {
    THREADS_FIRST_MAX = 101000,
    THREADS_LATE_MAX = 9000,
};

struct process_image;

struct late_threads *late_threads_new(void);
void late_threads_free(struct late_threads *late);

/* Adds a run of thread entries to the image, or keeps them for later. */
void late_threads_add(struct late_threads *late, struct process_image *image, struct pool *pool,
                      struct cursor entries);

/* Call it once, after the last chunk. */
bool late_threads_settle(struct late_threads *late, struct pool *pool, GError **error);
