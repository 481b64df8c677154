/* Puts the triggers of an image's snapshots into the model. */
#pragma once

#include "tool/recording/read/image.h"

/* Takes in a chunk's SECTION_TRIGGER. */
void triggers_add(struct process_image *image, struct pool *pool, struct cursor section);

/* For after the image's threads are published. */
void triggers_publish(struct process_image *image, struct pool *pool);
