/* Finds what another thread did during much of some slow time, and seldom otherwise. That needs no
 * link, and shows a coincidence and not a cause. */
#pragma once

#include "tool/analysis/why/chain.h"
#include "tool/analysis/why/intervals.h"

/* The time at each stack between two moments. The caller passes on the events of one pass. */
struct baseline;

struct baseline *baseline_new(int64_t from_ns, int64_t to_ns, GStringChunk *texts);
void baseline_free(struct baseline *baseline);
void baseline_add_marker(struct baseline *baseline, const struct marker_event *marker);
void baseline_add_sample(struct baseline *baseline, const struct sample_event *sample);

struct window {
    int64_t start_ns;
    int64_t end_ns;
    const struct thread *thread; /* whose time it is */
};

struct contrast {
    const struct intervals *intervals;
    const struct baseline *baseline;
    GArray *slow; /* struct window; both are merged where they overlap */
    GArray *typical;
    const struct why_place *place; /* the wait to be explained */
    const struct thread *thread;   /* who waited there, if not the windows' own threads */
    bool is_repeated;              /* it waited there again and again, as one does who polls */
    bool is_tight;                 /* it computed at one or two instructions */
};

/* Whether the names of its innermost functions suggest a busy wait. */
bool stack_may_spin(const struct stack *stack);

/* Whether a thread at that place can have been held up by another in a way that leaves no link. */
bool contrast_applies(const struct contrast *contrast);

/* Sets `hop`, and the chain's shares and wait. Returns false if nothing stands out. */
bool contrast_find(const struct contrast *contrast, struct why_hop *hop, struct why_chain *chain);
