/* The data that the passes of `tacho why` share, and that reports read. An instance is one
 * execution of a zone or interval marker; a part is a sample or a wait within it. */
#pragma once

#include "tool/analysis/caveats.h"
#include "tool/analysis/scope.h"
#include "tool/analysis/withheld.h"

#include <math.h>

enum why_criterion {
    WHY_AUTOMATIC, /* only in a question: the budget if any passed it, or else WHY_TAIL */
    WHY_TAIL,      /* those apart from the rest, or else the slowest 1% */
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

/* What the instances of a name are. */
enum why_subject {
    SUBJECT_OWN,     /* a zone or marker of the program's */
    SUBJECT_REQUEST, /* socket.request */
    SUBJECT_LOOP,    /* loop.busy */
    SUBJECT_WAIT,    /* any other built-in marker */
};

enum why_kind {
    WHY_CPU,
    WHY_LOCK,
    WHY_IO,
    WHY_SLEEP,
    WHY_RUNNABLE,
    WHY_PARKED,
    WHY_FAULT,
    WHY_STOPPED,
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

/* Taking a sample lengthens its instance by up to this. How much depends on the code sampled. */
enum {
    WHY_SAMPLE_COST_NS = 100000
};

struct why_instance {
    const struct thread *thread;
    const struct site *site;
    int64_t start_ns;
    int64_t duration_ns;
    uint64_t context;
    double certain_share;  /* of its CPU time, which lies between one sample and another */
    double unbiased_share; /* of its CPU samples, after discounting sampling overhead */
    bool is_open;
    bool is_slow;
    bool is_warm_up; /* the first of all, and the slowest */
    uint32_t part_count;
    struct why_part *parts; /* in order of time */
};

/* One wait or sample within an instance. */
struct why_part {
    struct why_instance *instance;
    enum why_kind kind;
    enum why_source source;
    bool has_timed_out;       /* of a timed call */
    uint32_t other_instances; /* of its group, which overlap its own and have this sample too */
    int64_t start_ns;
    int64_t end_ns;
    int64_t time_ns;              /* its share of the instance, which may be 0 */
    int64_t proxy_ns;             /* what a CPU sample stands for in instances that have none */
    const struct stack *stack;    /* of a wait, up to the program's own call; may be NULL */
    const struct site *zone;      /* the innermost zone inside the instance; may be NULL */
    const char *call;             /* this and the rest are of waits, and may be NULL */
    const char *object;           /* a path, or a lock's address */
    const struct thread *carrier; /* of a wait in a fiber; else may be NULL */
    struct why_cause *cause;      /* that it counts for; may be NULL */
};

/* Where time was spent. Any pointer may be NULL. */
struct why_place {
    enum why_kind kind;
    const struct stack *stack;
    const char *call;
    const struct site *zone;
    const struct frame *source; /* the innermost in the program's own code that has a line */
    const struct stack *recorded_stack; /* if a lens has made `stack`, what it was made from */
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

/* One real case of a cause. */
struct why_example {
    const struct why_instance *instance; /* NULL if there is none */
    const struct thread *thread;         /* the instance's, or its carrier */
    int64_t from_ns;                     /* when it was at the cause's place */
    int64_t to_ns;
    int64_t root_from_ns; /* the part of that in which every hop of a chain held */
    int64_t root_to_ns;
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
    uint64_t affected;  /* the slow ones that it added much to */
    double each_ns;     /* what it added to each of those, on average */
    bool is_usual;      /* typical instances spend time here too */
    bool is_warm_up;    /* it affected only the first instance of all */
    bool is_in_focus;   /* a fair part of its time is */
    bool is_linked;     /* records would name whom it was spent behind */
    bool is_unseen;     /* no record shows the instances' own side of it */
    bool is_idle;       /* a runtime's thread was parked for lack of work */
    uint64_t samples;
    uint64_t timed;                       /* waits that were measured, and not sampled */
    const char *object;                   /* that most of the time was spent on; may be NULL */
    double withheld_ns[WITHHOLDER_COUNT]; /* of slow_ns, for WHY_RUNNABLE */
    struct why_holder holder;
    struct why_example example;
    GArray *chains; /* struct why_chain, the heaviest first; NULL if the cause is its own root */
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
    double chance; /* the p-value */
};

struct why_group {
    GArray *instances; /* struct why_instance; the slow ones slowest first */
    double mean_ns;
    double kind_ns[WHY_KIND_COUNT]; /* the rest of mean_ns was not observed */
    uint64_t cpu_samples;
};

struct why_finding {
    const char *name;
    const struct site *site;
    const struct process *process; /* one of the program that the instances are of */
    bool is_among_programs;        /* the recording has other executables too */
    enum why_subject subject;
    uint64_t count;    /* of the recorded instances */
    int64_t median_ns; /* of a random choice, if there are very many */
    int64_t max_ns;
    int64_t spread_ns; /* how much ordinary instances differ from each other */
    enum why_criterion criterion;
    int64_t threshold_ns; /* what was asked for or the budget; else the least slow duration */
    int64_t below_ns;     /* of a lower tier, the threshold of the finding above it; else 0 */
    uint64_t slow_count;  /* the group may have only the slowest of them */

    struct why_group slow;
    struct why_group typical;
    double extra_ns;
    double unexplained_ns;
    guint unfocused_causes;  /* that --focus took off the list */
    double unfocused_ns;     /* their part of extra_ns */
    int64_t spikes_over_ns;  /* if much is unexplained, what sets a far slower few apart; or 0 */
    struct why_cause unseen; /* until it joins the causes */
    bool has_partial_chains; /* there were too many waits to follow them all */
    GArray *causes;          /* struct why_cause, most extra time first; warm-up and idling last */
    GArray *children;        /* struct why_child, likewise; only those that differ */
    GArray *correlations;    /* struct why_correlation, strongest first */
    GArray *caveats;         /* struct caveat */
};

struct why {
    const struct recording *recording;
    struct scope scope;
    struct why_question question;
    GPtrArray *findings;         /* at least one, the worst tail first */
    struct why_finding *dropped; /* a lower tier that is not shown, but has parts; or NULL */
    GArray *parts;
    struct withheld *withheld;
    GPtrArray *arrays; /* that the causes borrow */
    GStringChunk *texts;
};

/* An array of struct why_share: the instance's time by kind and stack, most first. */
GArray *why_instance_stacks(const struct why_instance *instance);

/* "cpu", "lock", "io", "sleep", "runnable", "parked", "fault", "stopped" or "other" */
const char *why_kind_name(enum why_kind kind);

enum why_kind why_kind_of_call(enum call_kind kind, const struct stack *stack);

enum why_subject why_subject_of(const struct marker_event *marker);

static inline bool is_same_program(const struct process *a, const struct process *b)
{
    return a == b || g_strcmp0(a->executable, b->executable) == 0;
}

/* How far off the ends of a sampled wait can be. */
static inline int64_t wait_sample_error_ns(const struct process *process)
{
    return 1000000000 / MIN(process->rate_hz ?: 1000, 1000);
}

/* Folded text that ends with the call, or the zone's name if there is no stack. Free it. */
char *why_place_folded(const struct why_place *place);

/* Its kind, source, stack and call. The stack of a wait ends where the program called the C
 * library, as that of a timed call does, so that the two can be compared. */
struct why_part part_of_sample(const struct sample_event *sample);

/* A sampled wait's ends are known only to a sampling period, so a wait just outside an instance of
 * `site` can seem to overlap it. Returns true if its stack shows that it was outside. */
bool wait_is_stray(const struct stack *stack, bool is_for_events, const struct site *site);

/* The innermost zone that is open inside `outer`, or NULL. `outer` may be NULL. */
const struct site *stack_child_zone(const struct stack *stack, const struct site *outer);

/* `stack` may be a caller of the part's. */
struct why_place place_of(const struct why_part *part, const struct stack *stack);

/* The rest is for the passes alone: the working state of one finding. */

/* The figures behind a group's CPU time. All are totals. */
struct cpu_evidence {
    double sampled_ns; /* the samples' own weights */
    double room_ns;    /* the time that no wait claims */
    double certain_ns; /* between one sample and another of the same instance */
    double placed_ns;  /* given to the parts, which leaves out instances without a sample */
    double spare_ns;   /* the weight that their instances had no room for */
    uint64_t sampled_instances;
};

/* The analysis context: what the passes over the recording share about one finding. */
struct why_context {
    struct recording *recording;
    struct why_finding *finding;
    struct why_child *children; /* by name index; totals until they are ranked */
    struct correlation_set *correlations;
    double runnable_ns; /* of the threads that had slow instances, at any time */
    bool is_cut_short;  /* there was no room for some parts */
    struct cpu_evidence slow_cpu;
    struct cpu_evidence typical_cpu;
};

static inline struct why_instance *group_instance(const struct why_group *group, guint index)
{
    return &g_array_index(group->instances, struct why_instance, index);
}

static inline double typical_room_ns(const struct why_context *analysis)
{
    return analysis->typical_cpu.room_ns / MAX(analysis->finding->typical.instances->len, 1);
}

/* What a part adds to its group's time. */
static inline double part_weight_ns(const struct why_part *part)
{
    return (double)(part->time_ns + part->proxy_ns);
}

/* The significance level: a difference counts if its p-value is below this. */
static const double CHANCE_LIMIT = 0.001;

/* An upper bound (Chernoff's) on the chance of at least `hits` in `tries`, each with chance `p`. It
 * is exact when all are hits. */
static inline double chance_of_hits(double hits, double tries, double p)
{
    if (hits <= tries * p)
        return 1;
    double misses = tries - hits;
    double surprise = hits * log(hits / (tries * p));
    if (misses > 0)
        surprise += misses * log(misses / (tries * (1 - p)));
    return exp(-surprise);
}
