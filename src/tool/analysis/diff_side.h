/* One side of a comparison: the figures of its recordings, summed by name as each is read. Its
 * memory grows with the names, and not with the recordings. */
#pragma once

#include "tool/analysis/caveats.h"
#include "tool/analysis/diff_noise.h"

enum diff_basis {
    DIFF_PER_RUN,
    DIFF_PER_SECOND,
    DIFF_PER_CPU_SECOND,
    DIFF_PER_CALL, /* of a zone, or per socket.request */
};

struct diff_question {
    enum diff_basis basis;
    bool is_basis_chosen; /* by the user */
    const char *zone;
    double limit_percent; /* negative for none */
};

/* "run", "second", "second of CPU time" or "call of NAME". Free it. */
char *diff_basis_name(const struct diff_question *question);

/* A recording adds to those that it knows. Amounts are divided by the basis, and levels are not. */
enum side_figure {
    SIDE_CPU_NS,     /* in focus or not */
    SIDE_SAMPLED_NS, /* in focus */
    SIDE_SAMPLE_WEIGHT_NS,
    SIDE_ELAPSED_NS,
    SIDE_RUNNABLE_NS, /* with stolen time */
    SIDE_DENIED_NS,   /* the part of that for which its own threads do not account */
    SIDE_UNPLACED_NS, /* waiting that has no stack */
    SIDE_ALLOCATED_BYTES,
    SIDE_LIVE_BYTES,      /* a level, like the next four */
    SIDE_HEAP_PEAK_BYTES, /* of the process with the highest */
    SIDE_PEAK_BYTES,      /* of the largest process, by the kernel's high-water mark */
    SIDE_READ_BYTES,      /* the same by periodic readings */
    SIDE_REGION_BYTES,    /* the largest */
    SIDE_DIVISOR,
    SIDE_SECONDS, /* that the samples cover */
    SIDE_FIGURE_COUNT
};

/* The tables, and what the two figures of a row are. */
enum side_table {
    SIDE_FUNCTIONS, /* self and total time; the detail is the module */
    SIDE_ZONES,     /* calls and mean */
    SIDE_WAITS,     /* time and its idle part; the detail is the kind */
    SIDE_HEAP,      /* live and allocated bytes; the detail is the allocator */
    SIDE_PROGRAMS,  /* the peak of the largest process */
    SIDE_TABLE_COUNT
};

struct side_row {
    const char *name;
    const char *detail; /* may be NULL */
    struct series of[2];
    struct measure pending[2]; /* of the recording that is being read */
    bool is_unnamed;           /* a function with no symbol */
    bool is_placeholder;       /* for time whose place was not seen */
    bool does_work;            /* a function that is more than a step on the way to another */
    /* Of a library's function: by the name of the user's function that led to it, a double with its
     * self time there, summed over the recordings. May be NULL. */
    GHashTable *users;
    struct series p99_ns; /* of a zone */
};

struct diff_side {
    const struct diff_question *question;
    GPtrArray *names; /* of the recordings */
    struct series figures[SIDE_FIGURE_COUNT];
    GHashTable *tables[SIDE_TABLE_COUNT]; /* of struct side_row, by a key that both sides share */
    struct endings *endings;
    GArray *obstacles; /* struct caveat, for recordings that are unfit for any comparison */

    /* The first recording that lacks each; NULL if none does. */
    const char *without_samples; /* although it ran long enough, or because sampling was off */
    const char *without_waits;   /* by its settings */
    const char *without_heap;

    bool has_samples;
    bool has_focus;
    bool was_cut;        /* a recording ends before its program's work did */
    bool serves;         /* a command takes connections, so its clients decide how long it runs */
    bool is_cpu_sampled; /* a recording has no count by the kernel that applies */
    bool has_few_readings;
    double least_coverage; /* the share of the kernel's count that samples cover */

    /* The latest recording stands for the side in notes and flame graphs. */
    struct recording *recording; /* borrowed */
    struct summary *summary;
    double sample_scale;
    GStringChunk *texts;
};

struct diff_side *diff_side_new(const struct diff_question *question);
void diff_side_free(struct diff_side *side);

/* The recording must stay open until the side is freed, or until diff_side_release(). Fails if it
 * cannot be read, or has nothing to divide by. */
bool diff_side_add(struct diff_side *side, const char *name, struct recording *recording,
                   const struct scope *scope, GError **error);
void diff_side_release(struct diff_side *side);

static inline double diff_side_mean(const struct diff_side *side, enum side_figure figure)
{
    return series_mean(&side->figures[figure]).value;
}

/* Whether every recording has the figure. */
static inline bool diff_side_knows(const struct diff_side *side, enum side_figure figure)
{
    return side->figures[figure].count == side->names->len;
}

static inline bool sides_know(const struct diff_side *const sides[2], enum side_figure figure)
{
    return diff_side_knows(sides[0], figure) && diff_side_knows(sides[1], figure);
}

/* Or else are too short for any. */
static inline bool sides_have_samples(const struct diff_side *const sides[2])
{
    return !sides[0]->without_samples && !sides[1]->without_samples;
}

/* Whether somebody else than the program chose how long it was recorded. */
static inline bool sides_are_open_ended(const struct diff_side *const sides[2])
{
    return sides[0]->was_cut || sides[1]->was_cut || sides[0]->serves || sides[1]->serves;
}
