/* Who ended each long wait. The caller reads the recording once, and passes on what it sees. */
#pragma once

#include "tool/analysis/links/link.h"
#include "tool/analysis/spans.h"

struct links;

/* Keeps the links that touch `windows`, which it borrows, or all for NULL. Memory is bounded. */
struct links *links_new(const struct recording *recording, struct spans *windows);
void links_free(struct links *links);

/* These take any event. */
void links_add_marker(struct links *links, const struct marker_event *marker);
void links_add_sample(struct links *links, const struct sample_event *sample);

/* Call once, after the last event. Returns false if there was no room for all. */
bool links_finish(struct links *links);

/* Each span's item is a struct link. They can overlap, if several records tell of one wait. */
struct spans *links_of_waiter(struct links *links, const struct thread *waiter);

/* "lock", "pipe", and so on: a constant for JSON. */
const char *link_kind_name(enum link_kind kind);
