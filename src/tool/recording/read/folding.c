#include "tool/recording/read/folding.h"

#include "tool/recording/ownership.h"
#include "tool/recording/python.h"

struct folding {
    frame_finder *find;
    void *state;
    GArray *parts; /* by function index: enum python_part plus 1 as a byte, once known */
    struct recorded_stack folded;
};

static bool is_off;

void folding_turn_off(void)
{
    is_off = true;
}

struct folding *folding_new(frame_finder *find, void *state)
{
    struct folding *folding = g_new0(struct folding, 1);
    folding->find = find;
    folding->state = state;
    folding->parts = g_array_new(false, true, sizeof(uint8_t));
    return folding;
}

void folding_free(struct folding *folding)
{
    g_array_unref(folding->parts);
    g_free(folding);
}

static enum python_part part_of(struct folding *folding, frame_t frame)
{
    const struct function *function = folding->find(folding->state, frame)->function;
    if (function->index >= folding->parts->len)
        g_array_set_size(folding->parts, function->index + 1);
    uint8_t *known = &g_array_index(folding->parts, uint8_t, function->index);
    if (*known == 0)
        *known = (uint8_t)(python_part_of(function) + 1);
    return *known - 1;
}

static bool is_native(frame_t frame)
{
    return frame_module(frame) != FRAME_MODULE_ZONE &&
           frame_module(frame) != FRAME_MODULE_INTERPRETED;
}

/* Drops the native frames so far if all are the C library's, and so only started the interpreter.
 */
static void drop_start_up(struct folding *folding)
{
    struct recorded_stack *stack = &folding->folded;
    for (uint32_t i = 0; i < stack->depth; i++)
        if (is_native(stack->frames[i]) &&
            !frame_is_in_system(folding->find(folding->state, stack->frames[i])))
            return;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < stack->depth; i++)
        if (!is_native(stack->frames[i]))
            stack->frames[kept++] = stack->frames[i];
    stack->depth = kept;
}

const struct recorded_stack *
folding_apply(struct folding *folding, const struct recorded_stack *recorded, enum fold_reach reach)
{
    uint32_t end = recorded->depth;
    while (end > 0 && frame_module(recorded->frames[end - 1]) != FRAME_MODULE_INTERPRETED)
        end--;
    if (end == 0 || is_off)
        return recorded;
    end = reach == FOLD_OUTER ? end : recorded->depth;

    struct recorded_stack *folded = &folding->folded;
    folded->end = recorded->end;
    folded->depth = 0;
    bool has_started = false;
    bool is_in_bundled = false;
    /* A gap that stands for all the frames has no known place, and lies above even the start-up. */
    bool is_all_gap = recorded->frames[0] == frame_interpreted(0, INTERPRETED_UNREADABLE);
    for (uint32_t i = 0; i < recorded->depth; i++) {
        frame_t frame = recorded->frames[i];
        if (frame_module(frame) == FRAME_MODULE_INTERPRETED) {
            if (!has_started)
                drop_start_up(folding);
            has_started = true;
            is_in_bundled = false;
        } else if (i < end && frame_module(frame) != FRAME_MODULE_ZONE) {
            enum python_part part = part_of(folding, frame);
            is_in_bundled = part == PYTHON_BUNDLED || (is_in_bundled && part == PYTHON_INTERNAL);
            if (part != PYTHON_NONE && !is_in_bundled) {
                if (is_all_gap)
                    drop_start_up(folding);
                continue;
            }
        }
        folded->frames[folded->depth++] = frame;
    }
    return folded;
}
