/* Puts together each thread of an image from what its chunks say, in whatever order. */
#pragma once

#include "tool/recording/read/image.h"

/* Takes in a run of thread entries. */
void image_threads_add(struct process_image *image, struct pool *pool, struct cursor entries);

/* Call once a chunk's threads are all in. */
void image_threads_note_unowned_loss(struct process_image *image);

/* Sets each thread's LOSS_READER_BEHIND back to 0, and adds to one's. */
void image_threads_forget_missed(struct process_image *image);
void image_thread_add_missed(struct process_image *image, uint64_t id, uint64_t events);

/* Adds the threads, and the loss of the whole image, to the recording. */
void image_threads_publish(struct process_image *image, struct pool *pool);

/* By the id that the program saw. NULL if there is none. */
static inline const struct thread *image_thread(const struct process_image *image, uint64_t id)
{
    return g_hash_table_lookup(image->threads, GSIZE_TO_POINTER(id));
}
