/* Tells `tacho tail`'s reader of new loss: for each thread, the amount and the running total. */
#pragma once

#include "tool/recording/read/recording.h"

struct tail_loss;

struct tail_loss *tail_loss_new(bool is_json);
void tail_loss_free(struct tail_loss *told);

/* Takes each recording of a watch in turn. JSON goes to standard output, text to standard error. */
void tail_loss_tell(struct tail_loss *told, const struct recording *recording);
