/* What the outside recorder must know of processes that also record themselves, so that the two
 * halves make one process in the recording, and no time is counted twice.
 */
#pragma once

#include "common/format/region.h"
#include "common/format/slot.h"

#include <stdbool.h>
#include <sys/types.h>

/* The regions of a set of processes. */
struct inside;

struct inside *inside_new(void);
void inside_free(struct inside *inside);

/* The region stays mapped until it is removed again. Remove a dead one only after the outside
 * recorder has polled once more. */
void inside_add(struct inside *inside, const struct region_header *region, size_t size_bytes);
void inside_remove(struct inside *inside, const struct region_header *region);

struct inside_process {
    uint64_t region_id;
    bool has_service; /* its own thread records waits and usage, so the outside must not */
    bool is_paused;   /* nothing is to be recorded */
    bool wants_waits;
    bool has_whole_ticks; /* which stand for the short threads that no tick hit */
    uint64_t usage_ns;    /* between readings; 0 for none */
    uint32_t rate_hz;
    uint32_t stack_depth;
    const char *replaced_program; /* NULL unless it has called exec; in the region, and unchecked */
};

/* The region that this process, by the caller's PID for it, made between these two times of
 * CLOCK_MONOTONIC, which are those of one image. False if there is none. */
bool inside_find_process(struct inside *inside, pid_t pid, uint64_t from_ns, uint64_t to_ns,
                         struct inside_process *process);

struct inside_zone {
    uint32_t site;
    uintptr_t sp; /* it goes after the frames whose CFA is above this */
};

struct inside_thread {
    uint64_t id;
    bool has_totals;          /* a zone has ended in its slot */
    bool is_excluded;         /* by the program or by sample_threads=: record nothing of it */
    bool is_leaving;          /* of its own accord, and not killed with its process */
    uint64_t sampled_from_ns; /* when its own sampler started; UINT64_MAX if that does not run */
    uint64_t sampled_ns;      /* the weights of its own samples so far */
    uint64_t fiber_id;        /* the rest is as it is now, so it holds for a thread that waits */
    uint64_t context;
    uint32_t zone_count;
    struct inside_zone zones[THREAD_ZONE_DEPTH]; /* outermost first */
};

/* `tid` is as the process itself knows it. False if the thread has no slot. */
bool inside_find_thread(struct inside *inside, uint64_t region_id, pid_t tid,
                        struct inside_thread *thread);
