/* Shows findings through the recording's lens, once they have been reached without it. */
#pragma once

#include "tool/analysis/why/chain.h"

/* An abridged stack may have had the frame, so it counts. */
bool stack_may_be_in_focus(struct recording *recording, const struct stack *stack);

/* Each gives places their shown stacks, and returns whether one is in focus. */
bool place_show(struct recording *recording, struct why_place *place);
bool chain_show(struct recording *recording, const struct why_chain *chain);

/* Takes the causes that are out of focus off the list, and gives the rest their shown stacks. */
void finding_show(struct recording *recording, struct why_finding *finding);
