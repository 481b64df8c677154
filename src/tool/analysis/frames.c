/* Classifies frames, and writes stacks as folded text. */
#include "tool/analysis/frames.h"

#include "tool/util/text.h"

#include <glib.h>
#include <string.h>

bool frame_is_plumbing(const struct frame *frame)
{
    const struct function *function = frame->function;
    if (function_is_interpreted(function))
        return false;
    return function->kind != FUNCTION_NATIVE ||
           (frame->file && strstr(frame->file, "/usr/include/")) ||
           (frame_source_ownership(frame) == OWNER_RUNTIME && !frame_is_in_system(frame)) ||
           (function->module && g_str_has_prefix(function->module->name, "libtacho"));
}

const struct stack *stack_skip_plumbing(const struct stack *stack)
{
    while (stack && stack->caller && frame_is_plumbing(stack->frame))
        stack = stack->caller;
    return stack;
}

/* The user's nearest frame. */

const struct stack *stack_user_frame(const struct stack *stack)
{
    const struct stack *nearest = stack;
    for (enum ownership best = OWNER_NONE; stack && best < OWNER_USER; stack = stack->caller) {
        enum ownership ownership = frame_ownership(stack->frame);
        if (ownership > best) {
            best = ownership;
            nearest = stack;
        }
    }
    return stack_prefer_interpreted(nearest);
}

const struct function *stack_library_call(const struct stack *stack, const struct stack *user)
{
    const struct function *called = NULL;
    for (; stack && stack != user; stack = stack->caller) {
        if (function_is_interpreted(stack->frame->function))
            called = stack->frame->function;
    }
    return called;
}

/* Under --group-by module. */
static bool stands_for_module(const struct frame *frame)
{
    const struct function *function = frame->function;
    return frame->address == 0 && function->module &&
           g_str_equal(function->name, function->module->name);
}

const struct stack *stack_user_caller(const struct stack *stack)
{
    const struct frame *start = stack->frame;
    do
        stack = stack->caller;
    while (stack && stack->frame->function->kind != FUNCTION_CUT &&
           (frame_ownership(stack->frame) <= OWNER_RUNTIME ||
            (stack->frame == start && stands_for_module(start))));
    return stack;
}

const struct frame *stack_user_source(const struct stack *stack)
{
    stack = stack_user_frame(stack);
    enum ownership least =
        stack ? MAX(frame_ownership(stack->frame), OWNER_DEPENDENCY) : OWNER_USER;
    for (; stack; stack = stack->caller) {
        const struct frame *frame = stack->frame;
        if (frame->file && frame->line > 0 && frame_ownership(frame) >= least)
            return frame;
    }
    return NULL;
}

/* Folded text. Stacks link from the innermost frame outwards, so they are gathered first. */

void folded_append_name(GString *text, const char *name)
{
    size_t start = text->len;
    text_append_safe(text, name, TEXT_ONE_LINE);
    for (char *at = text->str + start; (at = strchr(at, ';'));)
        *at = ':';
}

static void append_frames(GString *text, const struct stack *stack, bool wants_zones)
{
    g_autofree const char **names = g_new(const char *, stack->depth);
    size_t count = 0;
    for (; stack; stack = stack->caller) {
        if ((stack->frame->function->kind == FUNCTION_ZONE) == wants_zones)
            names[count++] = stack->frame->function->name;
    }
    if (count == 0 && !wants_zones)
        names[count++] = "[unknown]";

    while (count-- > 0) {
        folded_append_name(text, names[count]);
        if (count > 0)
            g_string_append_c(text, ';');
    }
}

void folded_append(GString *text, const struct stack *stack)
{
    append_frames(text, stack, false);
}

void folded_append_zones(GString *text, const struct stack *stack)
{
    append_frames(text, stack, true);
}
