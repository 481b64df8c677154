#include "tool/recording/read/named_stacks.h"

static bool stack_read(const struct name_entry *name, struct recorded_stack *stack)
{
    struct stack_entry entry = {0};
    struct cursor content = name->content;
    if (name->kind != CATALOGUE_STACK || name->id == 0 || name->id > UINT16_MAX ||
        content.left > sizeof entry || content.left < sizeof entry.end)
        return false;
    stack->depth = (uint32_t)((content.left - sizeof entry.end) / sizeof(frame_t));
    cursor_copy(&content, &entry, content.left);
    stack->end = entry.end % (1 << STACK_END_BITS);
    memcpy(stack->frames, entry.frames, sizeof entry.frames);
    return true;
}

void named_stacks_collect_frames(struct cursor catalogue, GHashTable *frames)
{
    struct recorded_stack stack;
    for (struct name_entry name; name_entry_get(&catalogue, &name);) {
        if (!stack_read(&name, &stack))
            continue;
        for (uint32_t i = 0; i < stack.depth; i++)
            g_hash_table_add(frames, GSIZE_TO_POINTER(stack.frames[i]));
    }
}

bool named_stacks_add(struct stacks *stacks, struct process_image *image, struct sections *sections)
{
    bool has_symbols = false;
    struct recorded_stack stack;
    struct cursor catalogue = sections_get(sections, SECTION_CATALOGUE);
    for (struct name_entry name; name_entry_get(&catalogue, &name);) {
        if (!stack_read(&name, &stack) || by_id(image->stacks, name.id))
            continue;
        if (!has_symbols &&
            !stacks_add_symbols(stacks, image, sections_get(sections, SECTION_SYMBOLS)))
            return false;
        has_symbols = true;
        if (name.id >= image->stacks->len)
            g_ptr_array_set_size(image->stacks, (int)name.id + 1);
        image->stacks->pdata[name.id] = (void *)stacks_intern(stacks, image, &stack);
    }
    return true;
}
