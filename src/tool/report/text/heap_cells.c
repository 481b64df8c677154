#include "tool/report/text/heap_cells.h"

#include "tool/analysis/frames.h"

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
