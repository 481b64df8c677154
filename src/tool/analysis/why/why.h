/* Compares the slow instances of a zone or interval marker with typical ones, and finds where their
 * extra time went. Nothing here prints: tool/report/text/why.h does.
 *
 * It reads the recording twice, and once more if a cause has a lock holder to look up. Memory is
 * bounded, because only so many instances are examined. Times are means over the instances of a
 * group, slow or typical, unless they are called totals. Results borrow from the recording.
 */
#pragma once

#include "tool/analysis/caveats.h"
#include "tool/analysis/scope.h"

enum why_criterion {
    WHY_AUTOMATIC, /* only in a question: the budget if any passed it, or else WHY_TAIL */
    WHY_TAIL,      /* the slowest 1%, adjusted to a gap in the durations */
    WHY_PERCENTILE,
    WHY_DURATION,
    WHY_BUDGET,
    WHY_CONTEXT,
};

/* Zeroed, it asks about the zones with the worst tails. */
struct why_question {
    const char *name; /* as typed; may be NULL */
    enum why_criterion criterion;
    double percentile;
    int64_t over_ns;
    uint64_t context;
};

enum why_kind {
    WHY_CPU,
    WHY_LOCK,
    WHY_IO,
    WHY_SLEEP,
    WHY_RUNNABLE,
    WHY_PARKED,
    WHY_OTHER,
    WHY_KIND_COUNT
};

/* Where two parts claim the same moment, the one whose source comes first has it. */
enum why_source {
    SOURCE_SWITCH,
    SOURCE_SCHEDULER,
    SOURCE_TIMED_CALL,
    SOURCE_WAIT_SAMPLE,
    SOURCE_CPU_SAMPLE,
    SOURCE_CHILD_ZONE, /* claims no time, but says where other parts were */
};

/* A sample lengthens its instance by up to this, and by more in some code than in other. */
enum {
    WHY_SAMPLE_COST_NS = 100000
};

struct why_instance {
    const struct thread *thread;
    const struct site *site;
    int64_t start_ns;
    int64_t duration_ns;
    uint64_t context;
    double certain_share; /* of its CPU time, which lies between one sample and another */
    double telling_share; /* of a slow one's CPU samples, whose cost cannot be why it is slow */
    bool is_open;
    bool is_slow;
    uint32_t part_count;
    struct why_part *parts; /* in order of time */
};

/* One wait or sample within an instance. */
struct why_part {
    struct why_instance *instance;
    enum why_kind kind;
    enum why_source source;
    int64_t start_ns;
    int64_t end_ns;
    int64_t time_ns;             /* its share of the instance, which may be 0 */
    int64_t proxy_ns;            /* what a CPU sample stands for in instances that have none */
    const struct stack *stack;   /* of a wait, up to the program's own call; may be NULL */
    const struct site *zone;     /* the innermost zone inside the instance; may be NULL */
    const char *call;            /* this and the rest are of waits, and may be NULL */
    const char *object;          /* a path, or a lock's address */
    const struct thread *holder; /* of a lock */
};

/* Where time was spent. Any pointer may be NULL. */
struct why_place {
    enum why_kind kind;
    const struct stack *stack;
    const char *call;
    const struct site *zone;
    const struct frame *source; /* the innermost in the program's own code that has a line */
};

struct why_share {
    struct why_place place;
    double time_ns;
};

/* What another thread did during the waits of a cause: the lock's holder, or else one that worked
 * in the same context. */
struct why_holder {
    const struct thread *thread; /* NULL if there is none */
    double share;                /* of the waits, which were behind this thread */
    struct why_place place;
    double place_share; /* of the samples of all holders; 0 if there are none */
};

enum {
    WHY_HOTTEST = 3
};

struct why_cause {
    struct why_place place;
    const struct function *entry; /* of WHY_CPU, the outermost that sets slow ones apart; or NULL */
    double extra_ns;              /* slow_ns - typical_ns */
    double slow_ns;
    double typical_ns;
    uint64_t instances; /* the slow ones that it was seen in */
    uint64_t samples;
    uint64_t timed;     /* waits that were measured, and not sampled */
    const char *object; /* that most of the time was spent on; may be NULL */
    struct why_holder holder;
    struct why_share hottest[WHY_HOTTEST]; /* the innermost functions of WHY_CPU; the rest are 0 */
};

/* A zone inside the instances. Its time includes that of the zones inside it. */
struct why_child {
    const struct site *site;
    double slow_ns;
    double typical_ns;
    double slow_calls;
    double typical_calls;
};

/* A marker, or a value of one, that goes with being slow. */
struct why_correlation {
    const char *marker;
    const char *field; /* NULL: the marker itself */
    const char *value; /* NULL for a number that is larger or smaller */
    double slow;       /* the share of the instances that have it, or that number's median */
    double typical;
    bool is_numeric;
    double chance; /* of so strong a link among unrelated values */
};

struct why_group {
    GArray *instances; /* struct why_instance; the slow ones slowest first */
    double mean_ns;
    double kind_ns[WHY_KIND_COUNT]; /* what they leave of mean_ns was not seen */
    uint64_t cpu_samples;
};

struct why_finding {
    const char *name;
    const struct site *site;
    bool is_event_loop;
    uint64_t count;    /* of the recorded instances */
    int64_t median_ns; /* of a random choice, if there are very many */
    int64_t max_ns;
    enum why_criterion criterion;
    int64_t threshold_ns; /* what was asked for or the budget; else the least slow duration */
    uint64_t slow_count;  /* the group may have only the slowest of them */

    struct why_group slow;
    struct why_group typical;
    double extra_ns;
    double unexplained_ns;
    int64_t spikes_over_ns; /* if much is unexplained, what sets a far slower few apart; or 0 */
    GArray *causes;         /* struct why_cause, most extra time first */
    GArray *children;       /* struct why_child, likewise; only those that differ */
    GArray *correlations;   /* struct why_correlation, strongest first */
    GArray *caveats;        /* struct caveat */
};

struct why {
    const struct recording *recording;
    struct scope scope;
    struct why_question question;
    GPtrArray *findings; /* at least one, the worst tail first */
    GArray *parts;
    GStringChunk *texts;
};

/* Fails if the recording has no instance that fits the question. */
struct why *why_new(struct recording *recording, const struct scope *scope,
                    const struct why_question *question, GError **error);
void why_free(struct why *why);

/* An array of struct why_share: the instance's time by kind and stack, most first. */
GArray *why_instance_stacks(const struct why_instance *instance);

/* "cpu", "lock", "io", "sleep", "runnable", "parked" or "other" */
const char *why_kind_name(enum why_kind kind);

/* Folded text that ends with the call, or the zone's name if there is no stack. Free it. */
char *why_place_folded(const struct why_place *place);
