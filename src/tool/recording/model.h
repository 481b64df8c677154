/* What a recording holds, as reports and exporters see it. Nothing here knows the byte layout.
 *
 * Times are nanoseconds since the recording's start. Text is valid UTF-8, never NULL unless that is
 * stated, and otherwise whatever the recorded program chose: escape it on the way out. Objects live
 * as long as their recording, and `index` counts each kind from 0 without gaps. Events live only
 * during the call that delivers them.
 */
#pragma once

#include "common/format/blocker.h"
#include "common/format/catalogue.h"
#include "common/format/frame.h"
#include "common/format/heap_peak.h"
#include "common/format/loss.h"
#include "common/format/record.h"
#include "common/format/region.h"
#include "common/format/trigger.h"
#include "common/format/usage.h"
#include "tool/symbols/source_stamp.h"

#include <glib.h>
#include <stdbool.h>
#include <tacho/marker_types.h>
#include <tacho/values.h>

enum process_fate {
    FATE_RUNNING, /* it outlived the recording */
    FATE_EXITED,
    FATE_EXECED,
    FATE_KILLED, /* crashed or killed */
};

/* What `tacho cut` has left of a process. Such a process has no totals. */
struct cut {
    bool has_from;
    bool has_to;
    bool picks_threads;
    int64_t from_ns;
    int64_t to_ns;
};

static inline bool cut_has_window(const struct cut *cut)
{
    return cut->has_from || cut->has_to;
}

static inline bool cut_is_made(const struct cut *cut)
{
    return cut_has_window(cut) || cut->picks_threads;
}

/* One process image: a program that execs appears again under the same pid. */
struct process {
    uint32_t index;
    uint32_t pid;
    uint32_t parent_pid;
    uint64_t id;       /* its region's, which is random */
    const char *name;  /* the executable's base name */
    const char *title; /* what it has written over its arguments; else the same pointer as name */
    const char *executable;
    const char *command; /* the arguments, quoted for a shell where they need it */
    const char *host;
    const char *settings; /* its last; notices tell of changes */
    int64_t start_ns;
    int64_t end_ns; /* its end, or the last moment the recording saw it */
    enum process_fate fate;
    int exit_status;  /* FATE_EXITED; -1 if unknown */
    int signal;       /* FATE_KILLED; 0 if unknown */
    uint64_t cpu_ns;  /* by the kernel's count, while it was recorded; 0 if a cut split it */
    uint32_t rate_hz; /* the highest, if it changed */
    uint32_t lowest_rate_hz;
    uint64_t peak_resident_bytes; /* the kernel's high-water mark over its life; 0 if unknown */
    uint64_t region_bytes;        /* the most of that which can be Tacho's region */
    uint32_t cpu_count;           /* the CPUs that its launcher could run on; 0 if unknown */
    bool has_heap_totals;
    bool has_heap_peaks;         /* beside those; an older Tacho kept none */
    uint64_t overwritten_events; /* older than the history that the rings held; not loss */
    /* The recording has its records from these times on, loss aside. They are start_ns unless a
     * ring had wrapped or a window was asked for. A quiet thread may have older records too. */
    int64_t events_from_ns;
    int64_t samples_from_ns;
    double tick_ns;                       /* the step of its clock, as this recording measured it */
    const struct resource_limits *limits; /* its last; NULL if unknown */
    const struct crash *crash;            /* its first, if it crashed */
    uint32_t obstacles;                   /* enum obstacle */
    bool lists_names; /* the recording has every name that its settings can have matched */
    struct cut cut;
};

/* What a fiber was doing at its end_ns. */
enum fiber_status {
    FIBER_UNKNOWN, /* a thread; or the region had no room for it, or its end was lost */
    FIBER_RUNNING,
    FIBER_PARKED,
    FIBER_ENDED,
};

/* A thread, or a fiber. An event's `thread` is whom it belongs to, and its `carrier` is the real
 * thread that made it. They differ in a fiber and during impersonation. */
struct thread {
    uint32_t index;
    uint32_t tid; /* 0 for a fiber */
    uint64_t id;  /* unique in the recording; in the first process, the id that the program saw */
    const struct process *process;
    const struct thread *parent;        /* NULL if unknown */
    const struct stack *creating_stack; /* the parent's, as it created this thread; likewise */
    const char *name;                   /* its last */
    bool is_main;
    bool is_cut_away; /* a cut left it out, but kept a record that it made for another */
    bool missed_end;  /* it did not record its own end, and only the recorder outside saw that */
    int64_t start_ns;
    int64_t end_ns;  /* its end, or its process's end_ns */
    uint64_t cpu_ns; /* a thread's includes that of the fibers it ran, and a fiber's is 0 */
    /* If not 0, it stands for so many, has no tid, and its events need not nest or be in order:
     * tool/recording/read/late_threads.c. */
    uint64_t folded_count;

    bool is_fiber;
    enum fiber_status fiber_status; /* the rest is set if this is known */
    int64_t since_ns;               /* when it was last mounted or parked */
    uint64_t running_ns;            /* over its whole life; for the rest it was parked */
    const struct thread *carrier;   /* the last; NULL if it never ran */
};

struct category {
    uint32_t index; /* 0 is "Other", grey, which always exists */
    const char *name;
    tacho_color color;
};

struct field {
    const char *key;       /* unique in its type */
    const char *label;     /* the key, if the program gave none */
    tacho_field_type type; /* never TACHO_FIELD_ROW */
    tacho_format format;   /* TACHO_FORMAT_DEFAULT only for TACHO_FIELD_ANY */
    tacho_graph graph;
    tacho_color color; /* of the graph */
    bool is_searchable;
};

struct static_row {
    const char *label;
    const char *text;
};

/* Equal types of different processes are one object. Different types can have the same name. */
struct marker_type {
    uint32_t index;
    const char *name;
    const char *description; /* this and the labels may be "" */
    const char *chart_label; /* {KEY} stands for a field, and {marker.name} for the name */
    const char *tooltip_label;
    const char *table_label;
    uint32_t locations; /* TACHO_LOCATION_* bits, with the default filled in; 0 for none */
    uint32_t groups;
    uint32_t field_count;
    uint32_t row_count;
    const struct field *fields;
    const struct static_row *rows;
};

/* Go by `kind`, not by the field's type: any field can be null, and tacho_mark() checks nothing. */
struct value {
    tacho_value_kind kind; /* never TACHO_VALUE_TEXT16, which arrives as UTF-8 */
    union {
        int64_t integer;  /* INT; DURATION in nanoseconds; TIME since the recording's start */
        uint64_t natural; /* UINT, POINTER; BOOL as 0 or 1 */
        double real;      /* may be NaN or infinite */
        const char *text; /* a NUL within it has become U+FFFD */
    };
};

/* What a marker or zone carries. */
struct payload {
    const struct marker_type *type; /* NULL for nothing */
    const struct value *values;     /* one for each field */
};

/* A place in the source that records. Equal sites of different processes are one object. */
struct site {
    uint32_t index;
    uint32_t name_index; /* equal for sites of equal name, and below the number of sites */
    enum site_kind kind;
    bool is_usage;       /* Tacho's own, for its periodic readings or sampled page faults */
    bool is_page_faults; /* the latter */
    bool is_evidence;    /* it serves to follow waits, and is not shown as a marker */
    bool is_scheduling;  /* Tacho's own too, with is_usage: common/format/scheduling.h */
    const char *name;
    const struct category *category;
    const char *subcategory; /* or "" */
    const char *file;
    uint32_t line;
    const struct marker_type *type; /* may be NULL; of a gauge or counter, one field describes it */
};

enum file_origin {
    FILE_OF_USER,
    FILE_OF_PACKAGE,
    FILE_OF_STANDARD_LIBRARY,
};

/* An executable or library, or a source file that an interpreter ran. */
struct module {
    uint32_t index;
    const char *path;
    const char *name;     /* the base name; of a source file, as much of its path as tells it */
    const char *build_id; /* hexadecimal, or "" */
    bool was_found;       /* false: no matching file could be read, so its frames are addresses */
    const char *unread;   /* why some of its debug information could not be read, or NULL */
    bool has_interpreter;
    const char *language;    /* "Python" for a source file; else NULL */
    enum file_origin origin; /* by where it lies among an interpreter's files */
};

/* A source file that a module's frames name. */
struct recorded_source {
    const struct module *module;
    const char *path;
    struct source_stamp stamp;
};

enum function_kind {
    FUNCTION_NATIVE, /* or interpreted: see function_is_interpreted() */
    FUNCTION_ZONE,   /* the label of an open zone */
    FUNCTION_CUT,    /* stands for frames that a stack lacks, and its name says why */
    FUNCTION_STATE,  /* added by recording_label_state(); never in an event */
};

/* One per kind, module, name and first line. */
struct function {
    uint32_t index;
    enum function_kind kind;
    const char *name;
    bool is_named;               /* false for "module+0x..." and bare addresses */
    const struct module *module; /* may be NULL */
    const char *file;            /* may be NULL */
    uint32_t first_line;         /* of an interpreted one; else 0 */
};

/* The addresses of its frames are made up, and only tell them apart within the module. */
static inline bool function_is_interpreted(const struct function *function)
{
    return function->module && function->module->language;
}

/* The executable or library that has its machine code; NULL if there is none. */
static inline const struct module *function_binary(const struct function *function)
{
    return function_is_interpreted(function) ? NULL : function->module;
}

/* One level at one address: an address in inlined code gives several frames. */
struct frame {
    uint32_t index;
    uint32_t inline_depth; /* 0 for the real function */
    const struct function *function;
    uint64_t address;        /* in the module */
    uint64_t function_start; /* of the real function */
    uint64_t function_bytes;
    const char *file; /* may be NULL */
    uint32_t line;
    const struct site *site; /* for FUNCTION_ZONE */
};

/* Stacks form a tree: equal stacks are the same object, and a caller has a lower index.
 *
 * The tree is bounded: tool/recording/read/stack_tree.h. An event's stack that it has no room for
 * is abridged. Whole, such a stack ends in passing nodes, which last only as long as the event. */
struct stack {
    uint32_t index;
    uint32_t depth; /* frames in it, this one included */
    const struct stack *caller;
    const struct frame *frame;
};

#define STACK_PASSING UINT32_MAX /* as an index */
#define STACK_ROOM_DEFAULT 400000
#define FRAMES_LEFT_OUT "[frames left out]"

static inline bool stack_is_passing(const struct stack *stack)
{
    return stack && stack->index == STACK_PASSING;
}

/* Its outer frames that are in the tree; may be NULL. */
static inline const struct stack *stack_kept_part(const struct stack *stack)
{
    while (stack_is_passing(stack))
        stack = stack->caller;
    return stack;
}

/* What a lens makes of an event's stack, for a visitor that asks: see enum sight. */
struct shown_stack {
    bool is_out_of_focus; /* as is an event with no stack, if there is a focus */
    const struct stack *stack;
    const struct stack *whole_stack; /* as in a sample */
};

/* Calls that took this long, within 0.8%. */
struct total_bucket {
    uint64_t duration_ns;
    uint64_t calls;
    uint64_t number; /* the same in every recording of one process, as the duration is not quite */
};

/* The exact count for one site in one process, over the whole time it was recorded. */
struct site_total {
    const struct process *process;
    const struct site *site;
    uint64_t calls;
    uint64_t total_ns;
    uint64_t max_ns;
    uint32_t bucket_count; /* 0 without a histogram, which may also cover only some of the calls */
    const struct total_bucket *buckets;
};

/* Loss is counted as each chunk is written, so these records went since the chunk before. */
struct loss_step {
    int64_t time_ns;
    uint64_t records;
    uint64_t total; /* so far */
};

/* What one stack allocated over the whole time that its process's heap was sampled, and how much of
 * that was freed. Several can have the same stack. */
struct heap_total {
    const struct process *process;
    const char *allocator;
    const struct stack *stack; /* may be NULL */
    struct heap_amount allocated;
    struct heap_amount freed;
    struct heap_amount peak; /* live at the peak of its pool, or of malloc and mmap */
};

/* A process's resident memory at one moment, and its live heap then. */
struct resident_reading {
    int64_t time_ns;
    uint64_t heap_bytes;
    uint64_t resident_bytes; /* 0 if there is no reading */
    uint64_t anonymous_bytes;
    uint64_t file_bytes; /* what is neither is shared memory */
    bool knows_files;    /* if not, file_bytes is 0 */
};

/* The most that was live at once. A process's peaks come before its totals. */
struct heap_peak {
    const struct process *process;
    const char *pool; /* NULL for malloc and mmap together */
    uint64_t bytes;
    int64_t time_ns;
    struct resident_reading resident[HEAP_MOMENT_COUNT];
};

struct loss {
    const struct process *process;
    const struct thread *thread; /* NULL for threads that ended or never had a slot */
    enum loss_cause cause;
    uint64_t records;
    uint32_t step_count; /* in order of time; the last one's total is `records` */
    const struct loss_step *steps;
};

/* Why a process wrote a snapshot. tool/recording/read/recording.h has the budget of any site. */
struct trigger {
    const struct process *process;
    enum trigger_kind kind;
    int64_t time_ns;
    int64_t from_ns; /* events that ended earlier were left out */
    int64_t to_ns;
    uint64_t skipped;            /* other triggers that got no snapshot of their own */
    const struct thread *thread; /* may be NULL */
    const char *reason;          /* TRIGGER_CALL */
    int signal;                  /* TRIGGER_SIGNAL */
    const struct site *site;     /* this and the rest: TRIGGER_BUDGET */
    int64_t zone_start_ns;
    uint64_t budget_ns;
    bool was_running;
};

/* A stretch for which a fiber ran, or was parked. It is parked from its creation to its first run.
 */
struct fiber_event {
    const struct thread *thread;
    const struct thread *carrier; /* NULL if it is parked */
    int64_t start_ns;
    int64_t duration_ns;
    bool is_parked;
    bool is_open; /* it lasted to the end of the recording */
};

struct zone_event {
    const struct thread *thread;
    const struct site *site;
    int64_t start_ns;
    int64_t duration_ns;
    bool is_open;                 /* it had not ended, and lasts to its thread's end_ns */
    uint64_t context;             /* 0 for none */
    struct payload payload;       /* an open zone has none */
    const struct thread *carrier; /* where it ended; NULL if it is open in a parked fiber */
};

enum marker_phase {
    MARKER_INSTANT,
    MARKER_INTERVAL,  /* also a start together with its end */
    MARKER_UNENDED,   /* a start without an end; it lasts to its thread's end_ns */
    MARKER_UNSTARTED, /* an end without a start; start_ns is when it ended, and it lasts 0 */
};

/* Where a start and its end both have something, the start's counts, but the end's values. If their
 * types differ, the payload has a type with the fields of both. */
struct marker_event {
    const struct thread *thread; /* its target */
    const struct site *site;
    const char *name; /* the site's, or one made at run time */
    int64_t start_ns;
    int64_t duration_ns;
    enum marker_phase phase;
    struct payload payload;
    uint64_t context; /* 0 for none */
    uint64_t flow;    /* 0 for none; it links markers of one process */
    bool ends_flow;
    const struct stack *stack;         /* may be NULL */
    const struct thread *stack_thread; /* where and when `stack` was captured */
    int64_t stack_ns;
    const struct thread *carrier;
    struct shown_stack shown;
};

/* A track is one site, of kind SITE_GAUGE or SITE_COUNTER, in one process. */
struct counter_event {
    const struct thread *thread;
    const struct site *site;
    int64_t time_ns;
    double value;   /* a gauge's level, or a counter's sum since recording began */
    int64_t change; /* what this event added to a counter */
    /* Of a load, which is read at the end of the period that it describes: time_ns is the start of
     * that period, and this its length, both cut to the filter's window. Otherwise 0. */
    int64_t period_ns;
};

/* A stretch in which a thread's records of one ring were overwritten before they were saved. */
struct gap_event {
    const struct thread *thread;
    int64_t start_ns;
    int64_t end_ns;
    uint64_t records;
};

/* What was used in the period that ended at time_ns. */
struct usage_event {
    const struct process *process;
    const struct thread *thread; /* NULL for the whole process */
    int64_t time_ns;
    double load;                       /* 1 is one whole CPU */
    uint64_t of[USAGE_PROCESS_FIELDS]; /* a level that is not known is 0 */
};

/* An on-CPU sample is an instant. An off-CPU sample lasts from time_ns for weight_ns, cut to the
 * filter's window; tool/analysis/wall.h says what it waited for. */
struct sample_event {
    const struct thread *thread;
    const struct stack *stack; /* the innermost frame; never NULL */
    int64_t time_ns;
    uint64_t weight_ns; /* the time that it stands for */
    enum sample_state state;
    enum stack_end end;
    uint64_t context; /* 0 for none */
    const char *call; /* the system call of a SAMPLE_WAIT; may be NULL */
    bool is_open;     /* a wait that had not ended */
    bool is_in_fault; /* CPU time that the kernel spent on a page fault */
    uint64_t others;  /* samples that were added into this one, as a fleet's are */
    const struct thread *carrier;
    const struct stack *whole_stack; /* a passing one; NULL unless `stack` is abridged */
    struct shown_stack shown;
    /* If a lens has made `stack`, the one that tells what kind of wait it is. It may be passing. */
    const struct stack *recorded_stack;
};

struct crash_register {
    const char *name;
    uint64_t value;
};

/* A signal that ended a process, or whose handler never returned. */
struct crash {
    const struct crash *next; /* of another thread that faulted meanwhile, or of a handler */
    const struct process *process;
    const struct thread *thread; /* NULL if it had no slot */
    uint32_t tid;
    int64_t time_ns;
    int signal;
    const char *signal_name; /* "SIGSEGV" */
    const char *code;        /* "SEGV_MAPERR" */
    const char *cause;       /* "a write to 0x0, where nothing is mapped" */
    const char *message;     /* of a failed assertion or an exception; may be NULL, like the next */
    const char *exception;   /* the type of the C++ exception that was not caught */
    bool has_address;
    uint64_t address;
    bool has_sender;
    uint32_t sender_pid; /* 0 for one outside the process's namespace */
    uint32_t sender_uid;
    bool is_stack_overflow;
    bool was_handled; /* the program's own handler ran, and did not recover */

    const struct stack *stack; /* at the fault; never NULL */
    /* Of a very deep stack, `gap_frames` calls are left out below `gap_caller`. */
    uint64_t gap_frames;
    const struct stack *gap_caller; /* may be NULL */
    bool gap_is_recursion;          /* they repeat the calls just inside the gap */

    uint32_t register_count; /* 0 in a scrubbed recording */
    const struct crash_register *registers;
    const struct site *site; /* of the marker that stands for it among the events */
};

/* The thread did not return from its call from blocked_ns to seen_ns. */
struct blocked_thread {
    const struct thread *thread; /* never a fiber */
    const struct thread *fiber;  /* that it had mounted; may be NULL */
    const struct stack *stack;
    const char *call;   /* the system call; may be NULL */
    int64_t start_ns;   /* as nearly as polls can tell */
    int64_t blocked_ns; /* when it was first seen in the call */
    int64_t seen_ns;

    struct blocker blocker;
    const char *object;          /* a path, a peer, a global's name or an address; may be NULL */
    const char *symbol;          /* the same if it is a global's name, else NULL */
    bool is_over_threshold;      /* had it returned, the preload library would have recorded it */
    const struct thread *holder; /* a process's main thread stands for it; NULL if not recorded */
    bool is_holder_confirmed;    /* it held the lock at some moment between the next two */
    int64_t held_from_ns;
    int64_t held_to_ns;
};

/* Arrays are of pointers to the objects above, by index. Consumers only read
 * them. */
struct recording {
    uint64_t start_unix_ns;
    int64_t duration_ns;
    uint64_t
        summed_processes; /* 0 unless it was assembled from sums: tool/recording/build/assembly.h */
    bool is_damaged; /* records are left out, and a notice says why; reading can find that too */
    const struct lens *lens; /* may be NULL */
    GPtrArray *processes;
    GPtrArray *threads;
    GPtrArray *categories;
    GPtrArray *sites;
    GPtrArray *modules;
    GPtrArray *sources;  /* struct recorded_source; only those of which something is known */
    GPtrArray *totals;   /* struct site_total; none with 0 calls */
    GPtrArray *losses;   /* struct loss; none with 0 records */
    GPtrArray *triggers; /* one for each snapshot in the file */
    GPtrArray *notices;  /* distinct sentences: what could not be recorded, damage to the file */

    /* Distinct texts that tell what the names in settings matched, where sites do not. */
    GPtrArray *callback_names;  /* periodic ones, of processes with a setting for any name */
    GPtrArray *thread_patterns; /* of filters, that matched a thread at some time */

    /* These grow as events are read. */
    GPtrArray *marker_types;
    GPtrArray *functions;
    GPtrArray *frames;
    GPtrArray *stacks;
};
