/* What --focus, --hide and --group-by ask for. A recording that has a lens shows its stacks through
 * it: tool/recording/read/recording.h says to whom. Focus goes by the stack as it was recorded, and
 * grouping takes the frames that hiding leaves. */
#pragma once

#include "tool/recording/pattern.h"

#define FRAMES_HIDDEN "[hidden]" /* stands for a stack of which no function is left */

/* Samples of one kind, in focus or not. */
struct lens_share {
    uint64_t whole_ns;
    uint64_t focused_ns;
};

struct lens {
    const GPtrArray *focus; /* struct pattern; NULL if there are none, like the next */
    const GPtrArray *hide;
    bool groups_by_module;

    /* Of the threads and the time that the filters chose. */
    struct lens_share cpu;
    struct lens_share off_cpu;
    uint64_t cpu_samples;
    uint64_t unwound_samples; /* of those, the ones whose stack reaches its root */
};

static inline bool recording_has_focus(const struct recording *recording)
{
    return recording->lens && recording->lens->focus;
}

/* "Focused on 'parse', which has 35.0% of the sampled CPU time (1.20 s of 3.43 s); 'libc' hidden".
 * Free it with g_free(). */
char *lens_describe(const struct lens *lens);

/* Learns which patterns match nothing in any of some recordings, and what may have been meant. */
struct pattern_check;

/* Borrows the lens's patterns. */
struct pattern_check *pattern_check_new(const struct lens *lens);
void pattern_check_free(struct pattern_check *check);

/* Takes a recording whose stacks have been read. */
void pattern_check_add(struct pattern_check *check, const struct recording *recording);

/* Fails for the first pattern that has matched nothing. */
bool pattern_check_finish(const struct pattern_check *check, GError **error);
