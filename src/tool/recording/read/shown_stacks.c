#include "tool/recording/read/shown_stacks.h"

enum match {
    MATCH_IS_KNOWN = 1 << 0,
    MATCH_FOCUS = 1 << 1,
    MATCH_HIDE = 1 << 2,
};

struct shown_stacks {
    struct stacks *stacks;
    const struct lens *lens;
    GHashTable *matches[NAME_OWNER_COUNT]; /* enum match, by the pool's pointer to the name */
    GByteArray *frame_matches;             /* the same by frame index */
    GPtrArray *stand_ins;                  /* by frame index; NULL until it is needed */
    GPtrArray *path;                       /* the frames being pushed, innermost first */
};

struct shown_stacks *shown_stacks_new(struct stacks *stacks, const struct lens *lens)
{
    struct shown_stacks shown = {
        .stacks = stacks,
        .lens = lens,
        .frame_matches = g_byte_array_new(),
        .stand_ins = g_ptr_array_new(),
        .path = g_ptr_array_new(),
    };
    for (enum name_owner owner = 0; owner < NAME_OWNER_COUNT; owner++)
        shown.matches[owner] = g_hash_table_new(NULL, NULL);
    return g_memdup2(&shown, sizeof shown);
}

void shown_stacks_free(struct shown_stacks *shown)
{
    for (enum name_owner owner = 0; owner < NAME_OWNER_COUNT; owner++)
        g_hash_table_destroy(shown->matches[owner]);
    g_byte_array_unref(shown->frame_matches);
    g_ptr_array_unref(shown->stand_ins);
    g_ptr_array_unref(shown->path);
    g_free(shown);
}

static bool any_matches(const GPtrArray *patterns, enum name_owner owner,
                        const GPtrArray *spellings)
{
    for (guint i = 0; patterns && i < patterns->len; i++) {
        if (pattern_matches(patterns->pdata[i], owner, spellings))
            return true;
    }
    return false;
}

static unsigned match_name(struct shown_stacks *shown, enum name_owner owner, const char *name)
{
    unsigned match = GPOINTER_TO_UINT(g_hash_table_lookup(shown->matches[owner], name));
    if (match || !name)
        return match;
    g_autoptr(GPtrArray) spellings = spellings_new(owner, name);
    match = MATCH_IS_KNOWN | (any_matches(shown->lens->focus, owner, spellings) ? MATCH_FOCUS : 0) |
            (any_matches(shown->lens->hide, owner, spellings) ? MATCH_HIDE : 0);
    g_hash_table_insert(shown->matches[owner], (void *)name, GUINT_TO_POINTER(match));
    return match;
}

static unsigned match_frame(struct shown_stacks *shown, const struct frame *frame)
{
    const struct function *function = frame->function;
    if (function->kind != FUNCTION_NATIVE)
        return 0;
    while (shown->frame_matches->len <= frame->index)
        g_byte_array_append(shown->frame_matches, &(guint8){0}, 1);
    guint8 *match = &shown->frame_matches->data[frame->index];
    if (!*match)
        *match =
            match_name(shown, NAME_OF_FUNCTION, function->name) |
            match_name(shown, NAME_OF_FUNCTION, function_unqualified(function)) |
            match_name(shown, NAME_OF_MODULE, function->module ? function->module->path : NULL) |
            match_name(shown, NAME_OF_FILE, frame->file);
    return *match;
}

bool shown_stacks_has_in_focus(struct shown_stacks *shown, const struct stack *stack)
{
    if (!shown->lens->focus)
        return true;
    while (stack && !(match_frame(shown, stack->frame) & MATCH_FOCUS))
        stack = stack->caller;
    return stack;
}

static const struct frame *module_frame(struct shown_stacks *shown, const struct module *module)
{
    return stacks_frame_of_function(shown->stacks,
                                    (struct function){.kind = FUNCTION_NATIVE,
                                                      .name = module ? module->name : "[no module]",
                                                      .is_named = true,
                                                      .module = module});
}

/* Exports find the frames of one address by their depths, so those must count from 0 without gaps.
 */
static const struct frame *renumbered_frame(struct shown_stacks *shown, const struct frame *frame)
{
    uint32_t depth = 0;
    for (const struct frame *outer = frame_inlined_in(frame); outer;
         outer = frame_inlined_in(outer))
        depth += !(match_frame(shown, outer) & MATCH_HIDE);
    return depth == frame->inline_depth ? frame
                                        : stacks_frame_at_depth(shown->stacks, frame, depth);
}

const struct frame *shown_stacks_frame(struct shown_stacks *shown, const struct frame *frame)
{
    if (frame->function->kind != FUNCTION_NATIVE)
        return frame;
    if (match_frame(shown, frame) & MATCH_HIDE)
        return NULL;
    const struct frame *stand_in = by_id(shown->stand_ins, frame->index);
    if (!stand_in) {
        stand_in = shown->lens->groups_by_module ? module_frame(shown, frame->function->module)
                                                 : renumbered_frame(shown, frame);
        set_by_id(shown->stand_ins, frame->index, stand_in);
    }
    return stand_in;
}

static const struct frame *hidden_frame(struct shown_stacks *shown)
{
    static const struct function HIDDEN = {
        .kind = FUNCTION_CUT, .name = FRAMES_HIDDEN, .is_named = true};
    return stacks_frame_of_function(shown->stacks, HIDDEN);
}

const struct stack *shown_stacks_push(struct shown_stacks *shown, const struct stack *stack,
                                      stack_pusher *push)
{
    g_ptr_array_set_size(shown->path, 0);
    for (; stack; stack = stack->caller)
        g_ptr_array_add(shown->path, (void *)stack->frame);

    struct stack_tree *tree = stacks_tree(shown->stacks);
    const struct function *innermost = NULL; /* so far, zones aside */
    bool has_hidden = false;
    for (guint i = shown->path->len; i-- > 0;) {
        const struct frame *frame = shown_stacks_frame(shown, shown->path->pdata[i]);
        has_hidden |= !frame;
        if (!frame || (shown->lens->groups_by_module && frame->function == innermost))
            continue;
        innermost = frame->site ? innermost : frame->function;
        stack = push(tree, stack, frame);
    }
    return has_hidden && !innermost ? push(tree, stack, hidden_frame(shown)) : stack;
}
