#include "tool/analysis/plumbing.h"

#include <glib.h>
#include <string.h>

bool frame_is_plumbing(const struct frame *frame)
{
    const struct function *function = frame->function;
    return function->kind != FUNCTION_NATIVE ||
           (frame->file && strstr(frame->file, "/usr/include/")) ||
           g_str_has_prefix(function->name, "std::") ||
           g_str_has_prefix(function->name, "__gthread_") ||
           (function->module && (g_str_has_prefix(function->module->name, "libstdc++.") ||
                                 g_str_has_prefix(function->module->name, "libtacho")));
}

const struct stack *stack_skip_plumbing(const struct stack *stack)
{
    while (stack && stack->caller && frame_is_plumbing(stack->frame))
        stack = stack->caller;
    return stack;
}
