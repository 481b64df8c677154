/* Builds a recording from any source that is not a region, such as perf events or ptrace.
 *
 *     builder = recording_builder_new(writer_sink(writer));
 *     process = built_process_start(builder, &facts);
 *     thread = built_thread_start(process, NULL, tid, "main", now_ns);
 *     built_thread_add_sample(thread, now_ns, period_ns, stack);
 *     recording_builder_flush(builder, now_ns);      about once a second, and last
 *     recording_builder_free(builder);
 *
 * The sink gets raw chunks as from a region's consumer, so both can feed one writer. It gets them
 * on a flush, when a process ends, and from any call that brings the waiting records to
 * BUILDER_PENDING_BYTES. Beyond that, memory grows only with live threads and with names.
 *
 * Times are nanoseconds of this host's CLOCK_MONOTONIC. A thread's samples must come in order of
 * time; nothing else need. Arguments are copied, and a NULL text is an empty one. One thread at a
 * time uses a builder.
 */
#pragma once

#include "common/format/blocker.h"
#include "common/format/catalogue.h"
#include "common/format/record.h"
#include "common/format/usage.h"
#include "common/interpreter/interpreter.h"
#include "common/region/consumer.h"

#include <tacho/marker_types.h>
#include <tacho/values.h>

enum {
    BUILDER_PENDING_BYTES = 4 << 20,
    BUILDER_INTERPRETED_BYTES = 2 << 20, /* of names, in each process */
};

struct recording_builder;
struct built_process; /* one process image: an exec ends it and starts another */
struct built_thread;

struct recording_builder *recording_builder_new(struct chunk_sink sink);

/* Frees its processes too, and drops whatever was not flushed. */
void recording_builder_free(struct recording_builder *builder);

/* Gives the sink a chunk of each process, which says that it was alive at `now_ns`. */
void recording_builder_flush(struct recording_builder *builder, uint64_t now_ns);

/* A frame in the module "[kernel]", for the stacks of any process. With NULL it is the function
 * "[kernel]", for time there that cannot be told apart. No kernel address is stored. */
frame_t recording_builder_kernel_frame(struct recording_builder *builder, const char *function);

/* Processes. */

struct process_facts {
    uint32_t pid;
    uint32_t parent_pid;
    uint32_t uid;
    uint64_t pid_namespace; /* the inode of the one that `pid`, tids and holders are in; or 0 */
    uint64_t parent_id;     /* built_process_id() or region id of the image that forked it; or 0 */
    uint64_t start_ns;      /* of its recording, if it was running before */
    uint32_t cpu_count;     /* that it inherited; or 0 */
    const char *executable;
    const char *command; /* as in /proc/PID/cmdline; cut to REGION_COMMAND_BYTES */
    size_t command_bytes;
};

struct process_end {
    uint64_t time_ns;
    enum ending ending; /* ENDING_NONE for a signal, or if unknown */
    int exit_status;    /* for ENDING_EXIT; -1 if unknown */
    int signal;         /* for ENDING_NONE; 0 if unknown */
};

struct built_process *built_process_start(struct recording_builder *builder,
                                          const struct process_facts *facts);

/* Flushes and frees it and its threads, which end with it and keep their open waits. */
void built_process_end(struct built_process *process, struct process_end end);

uint64_t built_process_id(const struct built_process *process);

/* The image also records itself, in that region. A reader makes one process of both, and one thread
 * of those with equal tids. Fiber ids and FRAME_MODULE_ZONE frames are then the region's. It may be
 * called at any time, and holds for earlier chunks too. */
void built_process_join(struct built_process *process, uint64_t region_id);

/* While it is held, recording_builder_flush() passes it over. */
void built_process_hold(struct built_process *process, bool is_held);

void built_process_set_executable(struct built_process *process, const char *executable);

/* For a process that has rewritten its arguments to give itself a title. */
void built_process_set_command(struct built_process *process, const char *command, size_t bytes);

/* `settings` are in the settings grammar. The lowest and highest rate are kept. */
void built_process_set_settings(struct built_process *process, const char *settings,
                                uint32_t rate_hz);

/* The kernel's count since start_ns. Reports tell from it how much the samples cover. */
void built_process_set_cpu(struct built_process *process, uint64_t cpu_ns);
void built_process_raise_peak(struct built_process *process, uint64_t resident_bytes);
void built_process_set_limits(struct built_process *process, const struct resource_limits *limits);

/* The id for frame_make() in this process; the same for an equal module. After 65,532 modules it is
 * FRAME_MODULE_NONE, with a notice. */
uint32_t built_process_add_module(struct built_process *process,
                                  const struct module_identity *module);

/* The id of the interpreter whose code is in that module; the same for an equal one. */
uint32_t built_process_add_interpreter(struct built_process *process, uint32_t module,
                                       const char *language);

/* After BUILDER_INTERPRETED_BYTES a new function is INTERPRETED_UNNAMED, with a notice. */
frame_t built_process_interpreted_frame(struct built_process *process, uint32_t interpreter,
                                        const struct interpreted_frame *frame);

/* `thread` is NULL if it is not known whose records they were. Those that a perf buffer dropped
 * are LOSS_PERF_BUFFER. */
void built_process_add_loss(struct built_process *process, struct built_thread *thread,
                            enum loss_cause cause, uint64_t records);

/* A pattern of sample_threads that has matched a thread, which may not keep that name. */
void built_process_add_thread_pattern(struct built_process *process, const char *text,
                                      size_t length);

/* A sentence for the reader of a report: what is missing, and the fix. */
void built_process_add_notice(struct built_process *process, const char *sentence);

/* Threads. */

/* `parent` is in the same process, or NULL. */
struct built_thread *built_thread_start(struct built_process *process,
                                        const struct built_thread *parent, uint32_t tid,
                                        const char *name, uint64_t start_ns);

/* Frees it. A wait that was open is recorded as far as it was seen. */
void built_thread_end(struct built_thread *thread, uint64_t end_ns);
void built_thread_rename(struct built_thread *thread, const char *name);

/* Leaves the thread out of the recording, unless some of it is there already. */
void built_thread_hide(struct built_thread *thread);

/* The kernel's count since start_ns. */
void built_thread_set_cpu(struct built_thread *thread, uint64_t cpu_ns);

/* Outermost first, and may be empty. Only the innermost RECORD_MAX_FRAMES are kept. */
struct built_stack {
    const frame_t *frames;
    size_t depth;
    enum stack_end end;
};

/* CPU time. The stored time is up to 1 << SAMPLE_TIME_SHIFT nanoseconds early. */
void built_thread_add_sample(struct built_thread *thread, uint64_t time_ns, uint64_t weight_ns,
                             struct built_stack stack);

struct built_wait {
    uint64_t start_ns;
    uint64_t end_ns;         /* of an open wait, when it was last known to go on */
    enum sample_state state; /* SAMPLE_WAIT or SAMPLE_RUNNABLE */
    const char *call;        /* the system call's name */
    struct built_stack stack;
    uint64_t fiber_id; /* of a joined process; or 0 */
    uint64_t context;
};

/* Off-CPU time that is over. It replaces an open wait that it overlaps. */
void built_thread_add_wait(struct built_thread *thread, const struct built_wait *wait);

/* What an open wait is for. A lock counts towards a deadlock only if it was read, with this holder,
 * during a call of the holder's that has not returned: the holder's blocked_ns <= held_from_ns, and
 * held_to_ns <= the holder's end_ns. So look at every thread, read the locks, and look again. */
struct built_blocker {
    struct blocker blocker;
    uint64_t blocked_ns;   /* the call did not return from then until the wait's end_ns */
    uint64_t held_from_ns; /* the holder had the lock at a moment between these two; else 0 */
    uint64_t held_to_ns;
    frame_t global;   /* the blocker's address, if that is in a module; else 0 */
    const char *name; /* a path or a peer */
};

/* The wait that the thread is still in, or NULL to forget it. `blocker` may be NULL. */
void built_thread_set_open_wait(struct built_thread *thread, const struct built_wait *wait,
                                const struct built_blocker *blocker);

/* Markers. A site is known by its address, so it and what it points to outlive the builder. */

struct built_site {
    enum site_kind kind; /* SITE_MARKER, or SITE_GAUGE with a type of one double */
    const char *name;
    const char *category;
    tacho_color color;
    uint16_t flags;
    const tacho_marker_type *type; /* may be NULL */
};

struct built_marker {
    const struct built_site *site;
    uint64_t time_ns;
    uint64_t since_ns;         /* where an interval starts; 0 for an instant */
    const tacho_value *values; /* in the order of the type's fields */
    size_t value_count;
    struct built_stack stack;
};

/* One with more than TACHO_MAX_FIELDS values or 1 MiB of text is counted as lost. */
void built_thread_add_marker(struct built_thread *thread, const struct built_marker *marker);

/* What was used in the period that ended at `time_ns`, by enum usage_field. The load is worked out
 * here, and a reading without a period is left out. A process's may be put on any of its threads.
 */
void built_thread_add_usage(struct built_thread *thread, uint64_t time_ns,
                            const uint64_t used[USAGE_THREAD_FIELDS]);
void built_thread_add_process_usage(struct built_thread *thread, uint64_t time_ns,
                                    const uint64_t used[USAGE_PROCESS_FIELDS]);
