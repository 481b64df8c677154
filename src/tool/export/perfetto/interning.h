/* Writes what packets refer to by number, the first time that it is needed. */
#pragma once

#include "tool/export/messages.h"
#include "tool/recording/model.h"

#include <perfetto.pb-c.h>

enum {
    SEQUENCE_BEGINS = 1,
    SEQUENCE_USES_INTERNING = 2,
};

/* All packets are of one sequence. */
Perfetto__Packet packet_make(uint32_t sequence_flags);
void packet_write(struct message_stream *messages, Perfetto__Packet *packet);

struct interning *interning_new(struct message_stream *messages);

/* Writes the files, lines and inlined calls of all frames, and frees the rest. */
void interning_finish(struct interning *interning);

/* Each returns an iid. A site's serves for its name and for its place in the source. */
uint64_t intern_category(struct interning *interning, const struct category *category);
uint64_t intern_site(struct interning *interning, const struct site *site);
uint64_t intern_stack(struct interning *interning, const struct stack *stack);
