#include "tool/export/places.h"

bool place_next(const struct stack **stack, GPtrArray *frames)
{
    g_ptr_array_set_size(frames, 0);
    while (*stack) {
        const struct frame *frame = (*stack)->frame;
        *stack = (*stack)->caller;
        if (frame->function->kind == FUNCTION_ZONE)
            continue;
        g_ptr_array_add(frames, (void *)frame);
        if (frame->inline_depth == 0)
            break;
    }
    return frames->len > 0;
}
