/* Finds the markers, and the values of markers and zones, that go with being slow. */
#pragma once

#include "analysis/why/why.h"

struct clue_book;

/* The clues' texts go into `texts`. */
struct clue_book *clues_new(GStringChunk *texts);
void clues_free(struct clue_book *book);

void clues_add_marker(struct clue_book *book, const struct why_instance *instance,
                      const char *name);
void clues_add_values(struct clue_book *book, const struct why_instance *instance, const char *name,
                      const struct payload *payload);

/* Adds the finding's clues. Returns false, and adds none, if there were too many values to keep. */
bool clues_rank(struct clue_book *book, struct why_finding *finding);
