/* The outside recorder's state, and what its files call in each other.
 *
 * A thread is *followed* if the source reports its forks, switches and exit. Any other is polled
 * for those. Events arrive late, so /proc is always ahead of the table.
 */
#pragma once

#include "common/format/clock.h"
#include "common/format/decode.h"
#include "common/interpreter/gil_wait.h"
#include "common/proc/task_block.h"
#include "tool/capture/outside/outside.h"
#include "tool/capture/outside/proc_files.h"
#include "tool/capture/outside/source.h"
#include "tool/recording/build/builder.h"

enum {
    MILLISECOND_NS = 1000000,
    SECOND_NS = 1000000000,
};

/* Where a thread was seen to wait. Counted by g_rc_box. */
struct place {
    uint64_t seen_ns;
    struct proc_schedule schedule; /* which stands still for as long as it waits there */
    struct task_block block;
    uint64_t fiber_id;
    uint64_t context;
    struct built_stack stack;
    struct built_blocker *blocker; /* once it has been open at a flush */
    bool has_searched;             /* the kernel's tables, for a name or a holder */
    bool awaits_mmap_lock;
    bool is_deadlocked; /* only a kill can end the wait */
    pid_t holder_tid;   /* 0 unless it is a known thread */
    frame_t frames[];
};

struct usage_counts {
    uint64_t of[USAGE_PROCESS_FIELDS];
};

/* Each nanosecond of `used_ns` is in an inside sample, or in `settled_ns`, or still owed. */
struct cpu_account {
    bool has_zones;     /* it has been seen in a zone or a fiber, or to have ended a zone */
    uint64_t used_ns;   /* the kernel's count */
    uint64_t inside_ns; /* the weights of its own sampler */
    int64_t settled_ns; /* sampled from outside, counted as lost, or not wanted */
    GQueue held;        /* outside samples that the inside has not matched so far, oldest first */
    int64_t debt_ns;    /* their weights */
    int64_t credit_ns;  /* inside weights that have matched none so far */
    int64_t call_ns;    /* of the debt, the newest samples that are all in the kernel */
    uint64_t user_ns;   /* the time of the last outside sample in user mode */
    uint64_t user_used_ns; /* `used_ns` as it was known then */
    bool is_missed;        /* the inside sampler has stopped */
    uint64_t sampled_ns;   /* the time of the last sample */
    bool has_lost;         /* records, so what is owed need not be the kernel's */
    uint64_t burst_ns;     /* sampled by stops since it last slept */
};

struct gil_account {
    struct gil_round round; /* the last look that found it waiting for the GIL */
    struct place *place;    /* of the stretch that has no marker yet; may be NULL */
    uint64_t start_ns;
    uint64_t end_ns;

    /* As a holder. A stop for a sample counts as a sleep in the kernel, but hands nothing over. */
    uint64_t kernel_sleeps; /* when they were last read */
    uint64_t stops;         /* asked for since then */
    uint64_t own_sleeps;
};

struct wait_account {
    uint64_t unwanted_ns; /* the last poll at which its waits were not to be recorded */
    bool is_off;
    bool is_dying; /* `place` is kept for the end of the thread to decide on */
    bool is_preempted;
    bool knows_cpu;
    int cpu;               /* of its last switch */
    bool is_doubtful;      /* a switch may have been lost since it was last looked at */
    uint64_t since_ns;     /* it has been on or off the CPU */
    uint64_t tail_ns;      /* on a CPU by the switches, since it was last looked at */
    struct place *place;   /* the latest; NULL once the thread is known to have left it */
    struct place *earlier; /* the one before, whose switch may be yet to come */
    struct place *brief;   /* of the last brief wait, which stands for those that no poll hits */
    struct place *merged;  /* likewise, of those that are too short for a record of their own */
    GArray *ended;         /* waits whose time in the run queue is not yet known */
    uint64_t short_ns;     /* waits that are merged */
    uint64_t short_count;
    uint64_t merged_wait_ns; /* not yet recorded */
    uint64_t merged_queued_ns;
    int64_t balance_ns; /* followed: queued time not yet placed; else waiting not yet placed */
    struct gil_account gil;
};

struct outside_thread {
    struct outside_process *process;
    struct built_thread *built;
    GList link;      /* in its process */
    GList turn_link; /* in `busy` or `idle` */
    pid_t tid;
    pid_t own_tid; /* in its PID namespace */
    char name[64];
    bool is_busy;
    bool is_asleep; /* at the last look */
    bool is_added;  /* to the source, itself or by inheritance */
    bool is_followed;
    bool is_filtered; /* by sample_threads= */
    bool is_excluded; /* by the program */
    bool lacked_slot; /* when it was last looked for in its sleep */
    bool has_slot;    /* now */
    bool had_slot;
    uint64_t sampled_from_ns; /* inside */
    uint64_t gone_ns;         /* when /proc first lacked it */
    uint32_t still_polls;

    uint64_t looked_ns;
    struct proc_schedule schedule; /* as of then */
    struct cpu_account cpu;
    struct wait_account waits;
    struct usage_counts usage;
    uint64_t usage_cpu_ns;
    uintptr_t interpreter_hint;
    uint64_t stopped_ns; /* followed: when it was last stopped for a sample */
};

/* The CPU time of an interpreter that stops were to sample. */
struct burst_account {
    uint64_t all_ns;
    uint64_t short_ns; /* in short bursts and short threads */
    bool has_notice;
};

struct outside_process {
    uint64_t held_ns; /* when a holder was last read, which was before any kill */
    uint64_t title_due_ns;
    uint64_t attached_ns; /* if it was running before the recording; else 0 */
    struct outside *outside;
    pid_t pid;
    pid_t parent_pid;
    uint32_t uid;
    uint64_t pid_namespace;
    uint64_t start_ticks; /* 0 if it was gone before it could be read */
    GQueue threads;
    bool is_followed;
    bool awaits_exec;
    uint64_t ended_ns;   /* when its last thread did */
    pid_t mmap_waiter;   /* the thread that was last seen to wait for the mmap lock */
    struct quota *quota; /* of its cgroup; may be NULL */
    uint64_t quota_due_ns;

    /* Of the current image. */
    struct built_process *built;
    struct process_space *space;
    GArray *module_ids; /* its own uint32_t, by the recording's */
    char *executable;   /* NULL between an exec and its first mapping */
    GBytes *command;
    char name[64];
    uint64_t parent_id;
    uint64_t layout;
    uint64_t layout_ns;   /* when it was last seen to have that */
    uint64_t found_ns;    /* when a poll or a search first saw it; 0 if the source reported it */
    uint64_t outlived_ns; /* when the image was first seen running after a region's exec, or 0 */
    bool is_forked;       /* while recording, and has not exec'd */
    uint64_t image_ns;
    bool is_blank;  /* no stack is recorded yet, and nothing flushed */
    bool is_hidden; /* its stacks cannot be read, and a notice says so */
    char *obstacle; /* why, until that notice is given */
    bool has_source_notice;
    bool has_interpreter_notice;
    bool has_tried_stops;
    bool allows_stops;
    struct burst_account bursts;
    bool has_preemption_notice;
    bool has_lost; /* records, which may have told of mappings */
    bool has_run;  /* since the last flush */
    bool has_region;
    struct inside_process region;
    uint64_t refresh_ns; /* when the mappings may next be read */
    uint64_t base_cpu_ns;
    uint64_t ended_cpu_ns; /* of its threads that have ended */
    uint64_t clock_cpu_ns; /* the process's clock, less the base */
    struct usage_counts usage;
};

/* Zeroed, it has read nothing. */
struct counters {
    GHashTable *quotas; /* by the text of /proc/PID/cgroup */
    GArray *steal_ticks;
    uint64_t steal_read_ns;
};

struct outside {
    struct outside_options options;
    struct settings settings;
    struct recording_builder *builder;
    struct source *source; /* NULL if there is none */
    struct source *stops;  /* see stops.c; NULL until it is needed */
    uint64_t stop_asked_ns;
    uint64_t period_ns; /* between CPU samples; 0 for none */
    uint64_t pid_namespace;
    char *refusal;
    GPtrArray *notices; /* for every process */

    GHashTable *processes; /* by pid */
    GHashTable *threads;   /* by tid */
    GHashTable *statuses;  /* from outside_note_end(), by pid */
    GQueue busy;           /* polled in every round */
    GQueue idle;           /* polled in turn, unless followed */

    bool is_starting;
    uint64_t launch_ticks;
    pid_t last_pid;   /* that the kernel had given out at the last look */
    bool has_new_ids; /* since the last scan */
    bool must_scan;
    uint64_t scan_due_ns;

    struct module_files *files;
    GArray *modules;
    struct unwind_frame walked[STACK_MAX_FRAMES];
    struct unwind_frame interpreted[STACK_MAX_FRAMES];
    struct interpreted_copy interpreted_copy;
    frame_t frames[RECORD_MAX_FRAMES];

    struct counters counters;
    GPtrArray *cpus; /* who ran on each lately; NULL until a switch is seen */
    uint64_t preemptions_paid_ns;

    size_t held_bytes; /* of all held samples */
    uint64_t drained_ns;
    uint64_t pause_ns; /* between rounds */
    uint64_t round_due_ns;
    uint64_t round_cost_ns; /* smoothed */
    uint64_t waited_ns;     /* when a thread last began or ended a wait */
    uint64_t flush_due_ns;
    uint64_t search_due_ns;
};

static inline uint64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static inline uint64_t excess(uint64_t value, uint64_t base)
{
    return value - MIN(value, base);
}

static inline struct outside_process *process_find(const struct outside *outside, pid_t pid)
{
    return g_hash_table_lookup(outside->processes, GINT_TO_POINTER(pid));
}

static inline struct outside_thread *thread_find(const struct outside *outside, pid_t tid)
{
    return g_hash_table_lookup(outside->threads, GINT_TO_POINTER(tid));
}

/* A region knows threads by the ids of their own namespace, and a user by those of the user's. */
static inline bool uses_own_ids(const struct outside_process *process)
{
    return process->outside->options.inside != NULL;
}

static inline bool is_nested(const struct outside_process *process)
{
    return process->pid_namespace != process->outside->pid_namespace;
}

/* Gives every process the notice, present and future. */
static inline void outside_notice_add(void *state, const char *sentence)
{
    struct outside *outside = state;
    g_ptr_array_add(outside->notices, g_strdup(sentence));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, outside->processes);
    for (void *process; g_hash_table_iter_next(&iterator, NULL, &process);)
        built_process_add_notice(((struct outside_process *)process)->built, sentence);
}

/* threads.c: the table of threads. */

struct outside_thread *thread_start(struct outside_process *process, pid_t tid,
                                    const struct outside_thread *parent, const char *name,
                                    uint64_t time_ns);
struct outside_thread *thread_adopt(struct outside_process *process, pid_t tid, bool is_new);
/* Has the source sample it, and tells the reader if that fails. */
void thread_add_to_source(struct outside_thread *thread);
void thread_set_name(struct outside_thread *thread, const char *name);
void thread_set_busy(struct outside_thread *thread, bool is_busy);
void thread_end(struct outside_thread *thread, uint64_t time_ns);
/* Reads its slot, if it has one. */
bool thread_read_inside(struct outside_thread *thread, struct inside_thread *inside);
bool thread_is_recorded(const struct outside_thread *thread);
/* The two halves of thread_end(), for a thread that stays in the source. */
void thread_close(struct outside_thread *thread, uint64_t time_ns);
void thread_free(struct outside_thread *thread);

/* tasks.c: the table of processes and images. */

/* `is_new` if all its counts arose while recording. NULL if it has ended. It has no threads yet. */
struct outside_process *process_adopt(struct outside *outside, pid_t pid, bool is_new);
/* For a process that is not followed. If it has exec'd, its threads are freed. */
bool process_check_exec(struct outside_process *process, const struct proc_stat *stat);
void process_check_access(struct outside_process *process);
void process_find_region(struct outside_process *process, uint64_t until_ns);
/* Frees it if it has ended. */
void process_check_end(struct outside_process *process);
void process_check_title(struct outside_process *process, uint64_t now_ns);
void process_prepare_flush(struct outside_process *process);
void process_free(struct outside_process *process);
void tasks_forked(void *state, pid_t pid, pid_t tid, pid_t parent_pid, pid_t parent_tid,
                  uint64_t time_ns);
void tasks_renamed(void *state, pid_t pid, pid_t tid, const char *name, bool is_exec,
                   uint64_t time_ns);
void tasks_mapped(void *state, pid_t pid, const struct mapping *mapping, uint64_t time_ns);
void tasks_exited(void *state, pid_t pid, pid_t tid, uint64_t time_ns);

/* discovery.c: finds threads and descendants in /proc. */

struct relative {
    pid_t pid;
    pid_t tid;
};

/* Those that are not in the table, parents first; NULL if it is not time to look. */
GArray *discovery_search(struct outside *outside);
/* Drain the source in between: it reports those that it follows by inheritance. Returns how many
 * were new. */
size_t discovery_adopt(struct outside *outside, const GArray *relatives);

/* stacks.c: modules and stacks. A stack lives until the next is made. */

void stacks_open(struct outside *outside);
void stacks_close(struct outside *outside);
struct built_stack stack_of_sample(struct outside_process *process,
                                   const struct source_sample *sample);
/* `inside` may be NULL. Also sets whether the call is raw. If the thread ran meanwhile, discard it.
 */
struct built_stack stack_of_block(struct outside_thread *thread, struct task_block *block,
                                  bool may_read, const struct inside_thread *inside);
/* The address as a frame, if it is in a module's data; else 0. */
frame_t global_frame(struct outside_process *process, uint64_t address);

/* samples.c: CPU time and page faults. */

void samples_take(void *state, const struct source_sample *sample);
/* After a look at the thread. */
void samples_settle(struct outside_thread *thread, bool is_running);
void samples_end(struct outside_thread *thread, uint64_t time_ns);
void samples_free(struct outside_thread *thread);

/* stops.c: samples for which a thread is stopped. */

/* Whether it is followed, and yet is to be stopped for its samples. May start the tracer. */
bool stops_serve(struct outside_thread *thread);
/* For such a thread, or one that is not followed. */
void stops_request(struct outside_thread *thread, uint64_t owed_ns);
/* Call it before an event that such samples must not be overtaken by. It frees no thread. */
void stops_drain(struct outside *outside, uint64_t until_ns);

/* bursts.c: the notice for work that stops sample unevenly. */

/* For a sample from a stop. `sleeps` are the thread's own, since the one before. */
void bursts_add(struct outside_thread *thread, uint64_t weight_ns, uint64_t sleeps);
/* For a thread that relied on stops, with the time that none of them has covered. */
void bursts_end(struct outside_thread *thread, uint64_t rest_ns);

/* waits.c: off-CPU time. */

void waits_switched(void *state, pid_t pid, pid_t tid, int cpu, bool is_out, bool is_preempted,
                    uint64_t time_ns);
/* Looks at the thread. It may end it, or after an exec all of its process's. */
void thread_poll(struct outside_thread *thread);
/* For when no record of its exit will come. Ends it if it is gone and has recorded its own end. */
bool thread_end_if_left(struct outside_thread *thread);

/* Whether another thread has excluded or included it during its wait, which no switch would show.
 */
bool sleeper_exclusion_changed(struct outside_thread *thread);
/* The place of the wait that it is in, or NULL. */
struct place *waits_open_place(const struct outside_thread *thread);
/* Places are counted references. Either may be NULL. */
void place_set(struct place **slot, struct place *place);
/* Whether reading its memory, command line or mappings would now hold the recorder up. */
bool mmap_lock_is_contended(const struct outside_process *process);
/* Gives the builder all that is known, with the open wait. */
void waits_publish(struct outside_thread *thread);
void waits_end(struct outside_thread *thread, uint64_t time_ns);

/* The same, unless the thread was killed in a wait: that is left open, and this returns false. */
bool waits_close(struct outside_thread *thread, uint64_t time_ns);
void waits_free(struct wait_account *waits);

/* preemptions.c: who had the CPU while a thread was runnable. */

void preemptions_switched(struct outside_thread *thread, int cpu, bool is_out, uint64_t time_ns);
/* A thread has no switch record for the end of its last turn. */
void preemptions_exited(struct outside_thread *thread, uint64_t time_ns);
void preemptions_record(struct outside_thread *thread, int cpu, uint64_t start_ns, uint64_t end_ns);
/* After a loss of records, and at the end. */
void preemptions_forget(struct outside *outside);

/* blockers.c: what open waits are for. */

/* Returns whether it read memory, which counts only if the thread is then seen not to have run. */
bool blocker_read(struct outside_thread *thread, struct place *place);
/* Marks its open wait if that is deadlocked. Call it after that second look. */
void blocker_check_deadlock(const struct outside_thread *thread);
/* Turns the holder's id as it was read into the recording's, or notes that it is gone. */
void blocker_resolve_holder(const struct outside_thread *thread, struct place *place);

/* gil.c */

/* If the place is a wait for the GIL, names it so and gives it its blocker. */
bool gil_read(struct outside_thread *thread, struct place *place);
/* Takes any wait that is over. */
void gil_stretch_add(struct outside_thread *thread, struct place *place, uint64_t start_ns,
                     uint64_t end_ns);
/* Writes the marker, unless the stretch goes on in `open`, which may be NULL. */
void gil_stretch_end(struct outside_thread *thread, const struct place *open);

static inline bool place_awaits_gil(const struct place *place)
{
    return place && place->blocker && place->blocker->blocker.kind == BLOCKER_GIL;
}

/* counters.c: throttling and steal. */

/* Call it in each round. It records a marker in every process for which a counter has risen. */
void counters_read(struct outside *outside, const GPtrArray *processes);
void counters_clear(struct counters *counters);

/* usage.c: usage readings. */

void usage_begin_thread(struct outside_thread *thread);
void usage_begin_process(struct outside_process *process);
void usage_read(struct outside_process *process, bool is_last);
void usage_read_peak(struct outside_process *process);
/* For a child of the caller's that has ended and is not yet reaped. */
void usage_read_last_peak(struct outside_process *process);
