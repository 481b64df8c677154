#include "tool/report/text/heap_cells.h"

#include "tool/analysis/frames.h"

enum {
    SHOWN_CALLERS = 4
};

void heap_callers_append(GString *label, const struct stack *stack)
{
    if (!stack) {
        g_string_append(label, "[unknown]");
        return;
    }
    stack = stack_skip_plumbing(stack);
    g_string_append(label, stack->frame->function->name);
    if (stack->frame->file && stack->frame->line != 0) {
        g_autofree char *file = g_path_get_basename(stack->frame->file);
        g_string_append_printf(label, " (%s:%u)", file, stack->frame->line);
    }
    for (int i = 1; i < SHOWN_CALLERS && stack->caller; i++) {
        if (g_str_equal(stack->frame->function->name, "main"))
            break;
        stack = stack_skip_plumbing(stack->caller);
        g_string_append_printf(label, " ← %s", stack->frame->function->name);
    }
}

struct number_text cell_heap_pid(const struct report *report, const struct process *process)
{
    struct number_text cell = {""};
    if (report->summary->processes->len > 1)
        g_snprintf(cell.text, sizeof cell.text, "%u", process->pid);
    return cell;
}

void key_of_heap_stack(struct json *json, const struct stack *stack)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (stack)
        folded_append(text, stack);
    json_put_string(json, "stack", stack ? text->str : NULL);
}

void keys_of_heap_group(struct json *json, const struct heap_group *group)
{
    json_put_uint(json, "pid", group->process->pid);
    json_put_string(json, "pool", group->pool);
}
