/* Turns recorded stacks into the recording's functions, frames and tree of stacks. */
#pragma once

#include "common/format/decode.h"
#include "tool/recording/read/image.h"
#include "tool/recording/read/stack_tree.h"
#include "tool/symbols/resolver.h"

struct stacks;

/* `resolver` may be NULL. */
struct stacks *stacks_new(struct pool *pool, const struct resolver *resolver);
void stacks_free(struct stacks *stacks);

struct stack_tree *stacks_tree(const struct stacks *stacks);

/* Learns the names in a chunk's SECTION_SYMBOLS. Returns false if it is bad. */
bool stacks_add_symbols(struct stacks *stacks, const struct process_image *image,
                        struct cursor section);

/* The innermost frame, as `push` makes it; never NULL. Quickest when the stack is like the one
 * before. */
const struct stack *stacks_walk(struct stacks *stacks, const struct process_image *image,
                                const struct recorded_stack *recorded, stack_pusher *push);

/* Makes the next walk start from the root. */
void stacks_forget_latest(struct stacks *stacks);

/* The kept stack that stands for a passing one. */
const struct stack *stacks_abridge(struct stacks *stacks, const struct stack *whole);

/* A walk that keeps all of the stack, for the few that are not an event's. */
const struct stack *stacks_intern(struct stacks *stacks, const struct process_image *image,
                                  const struct recorded_stack *recorded);

/* The same for a crash, which keeps the interpreter's frames below the last interpreted one. */
const struct stack *stacks_intern_fault(struct stacks *stacks, const struct process_image *image,
                                        const struct recorded_stack *recorded);

/* See recording_label_state(). */
const struct stack *stacks_label_state(struct stacks *stacks, const struct stack *stack,
                                       const char *name);

/* A frame that is known only by its function. */
const struct frame *stacks_frame_of_function(struct stacks *stacks, struct function like);

/* The frame of the same address that this one was inlined in, or NULL. The frames of an address lie
 * in one array. */
static inline const struct frame *frame_inlined_in(const struct frame *frame)
{
    return frame->inline_depth > 0 ? frame - 1 : NULL;
}

/* A new frame that differs only in its inline depth. It is not for frame_inlined_in(). */
const struct frame *stacks_frame_at_depth(struct stacks *stacks, const struct frame *frame,
                                          uint32_t inline_depth);

/* Adds the frames of the catalogue's stacks, those that created threads, to a set like that of
 * tool/recording/chunks/digest.h. */
void named_stacks_collect_frames(struct cursor catalogue, GHashTable *frames);

/* Gives the image the catalogue's stacks that are new in this chunk. Returns false if the chunk is
 * bad. */
bool named_stacks_add(struct stacks *stacks, struct process_image *image,
                      struct sections *sections);

/* Names the kernel's frames, also in a chunk that has no symbols. */
void stacks_add_kernel_symbols(struct stacks *stacks, const struct process_image *image,
                               struct cursor catalogue);
