#include "tool/analysis/why/shown.h"

#include "tool/analysis/frames.h"

bool stack_may_be_in_focus(struct recording *recording, const struct stack *stack)
{
    if (recording_has_in_focus(recording, stack))
        return true;
    while (stack && !g_str_equal(stack->frame->function->name, FRAMES_LEFT_OUT))
        stack = stack->caller;
    return stack;
}

bool place_show(struct recording *recording, struct why_place *place)
{
    place->recorded_stack = place->stack;
    place->stack = recording_show_stack(recording, place->stack);
    place->source = place->source ? stack_user_source(place->stack) : NULL;
    return stack_may_be_in_focus(recording, place->recorded_stack);
}

bool chain_show(struct recording *recording, const struct why_chain *chain)
{
    bool is_in_focus = false;
    for (guint i = 0; i < chain->hops->len; i++)
        is_in_focus |= place_show(recording, &chain_hop(chain, i)->place);
    return is_in_focus;
}

static bool has_function(const struct stack *stack, const struct function *function)
{
    while (stack && stack->frame->function != function)
        stack = stack->caller;
    return stack;
}

static void cause_show(struct recording *recording, struct why_cause *cause)
{
    cause->is_in_focus |= place_show(recording, &cause->place);
    cause->is_in_focus |= place_show(recording, &cause->holder.place);
    for (guint i = 0; cause->chains && i < cause->chains->len; i++)
        cause->is_in_focus |=
            chain_show(recording, &g_array_index(cause->chains, struct why_chain, i));
    if (!has_function(cause->place.stack, cause->entry))
        cause->entry = NULL;
    for (int i = 0; i < WHY_HOTTEST; i++) {
        struct why_place *place = &cause->hottest[i].place;
        place_show(recording, place);
        while (place->stack && place->stack->caller && place->stack->frame->site)
            place->stack = place->stack->caller;
    }
}

void finding_show(struct recording *recording, struct why_finding *finding)
{
    for (guint i = finding->causes->len; i-- > 0;) {
        struct why_cause *cause = &g_array_index(finding->causes, struct why_cause, i);
        cause_show(recording, cause);
        if (cause->is_in_focus)
            continue;
        finding->unfocused_causes++;
        finding->unfocused_ns += cause->extra_ns;
        g_array_remove_index(finding->causes, i);
    }
    if (recording_has_focus(recording))
        caveats_add(finding->caveats, "focus",
                    "The focus only chooses which causes are listed. Their times are whole, and "
                    "percentages are of all the extra time.");
}
