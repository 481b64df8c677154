/* Takes the interpreter's own native frames out of stacks that have interpreted ones. */
#pragma once

#include "common/format/decode.h"
#include "tool/recording/model.h"

/* The real function's frame at a native address. */
typedef const struct frame *frame_finder(void *state, frame_t frame);

/* For every recording that is opened from now on. */
void folding_turn_off(void);

struct folding;

struct folding *folding_new(frame_finder *find, void *state);
void folding_free(struct folding *folding);

enum fold_reach {
    FOLD_ALL,
    FOLD_OUTER, /* not below the innermost interpreted frame */
};

/* The result lasts until the next call. It is `recorded` if that has no interpreted frame. */
const struct recorded_stack *folding_apply(struct folding *folding,
                                           const struct recorded_stack *recorded,
                                           enum fold_reach reach);
