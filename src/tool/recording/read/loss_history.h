/* How each count of loss grew from chunk to chunk. A count is named by a cause and by the id that
 * the program saw of a thread, or 0 for loss that is no thread's. */
#pragma once

#include "tool/recording/read/image.h"

GHashTable *loss_histories_new(void);

/* Notes the count as of the image's newest chunk. A lower one corrects what was noted before. */
void loss_history_note(struct process_image *image, uint64_t thread_id, enum loss_cause cause,
                       uint64_t total);

/* Gives `loss`, which has its final count, its steps. The timeline must be settled. */
void loss_history_publish(struct process_image *image, struct pool *pool, uint64_t thread_id,
                          struct loss *loss);
