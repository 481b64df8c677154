/* The region: one shared mapping per process image that holds everything a reader needs.
 *
 *     header | catalogue | pool (slots, fibers, pages of totals) | event ring | sample ring
 *
 * Its mailbox and supervision aside, only the recorded process writes it, and it does no work for a
 * reader, so the same code reads a live process and a dead one. Offsets count from the start of the
 * region; 0 means none. Pages past an area's high-water mark may not exist: on a full tmpfs,
 * touching one raises SIGBUS.
 *
 * The file is REGION_ID.region. Its process takes an exclusive flock before it sets the magic, and
 * holds it through the mapping: a region with magic and no lock is dead. common/region/liveness.c
 * has the rest.
 */
#pragma once

#include "common/format/block.h"
#include "common/format/loss.h"
#include "common/format/totals.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The mailbox holds another process's request to change settings.
 *
 * Clients take turns by an open file description lock on the region's file, and only the file's
 * owner can open it. A client can die or give up at any step without holding up the process:
 *
 *     client   fills `request`, then EMPTY or ANSWERED -> ASKED; to give up, ASKED -> EMPTY
 *     process  ASKED -> TAKEN, copies and applies `request`, fills `answer`, then -> ANSWERED
 *
 * A process with no service thread looks only when it runs. A client that cannot wait for that
 * makes ASKED -> LEFT, which the process takes like ASKED, and which the next client adds to.
 */

enum {
    MAILBOX_REQUEST_BYTES = 4096,
    MAILBOX_ANSWER_BYTES = 768
};

enum mailbox_state {
    MAILBOX_EMPTY = 0,
    MAILBOX_ASKED = 1,
    MAILBOX_TAKEN = 2,
    MAILBOX_ANSWERED = 3,
    MAILBOX_LEFT = 4
};

static inline bool mailbox_has_request(uint32_t state)
{
    return state == MAILBOX_ASKED || state == MAILBOX_LEFT;
}

struct mailbox {
    _Atomic uint32_t state;
    _Atomic uint32_t wakes; /* the service thread sleeps on it */

    /* Written by the process. */
    _Atomic uint32_t is_served; /* by a service thread */
    uint32_t was_applied;
    char answer[MAILBOX_ANSWER_BYTES]; /* why not, or what had no effect; else empty */

    char request[MAILBOX_REQUEST_BYTES]; /* in the settings grammar, without file= */
};

/* Sleeps while *word is `expected`, and may return early. Works between processes. */
static inline void mailbox_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns)
{
    struct timespec timeout = {(time_t)(timeout_ns / 1000000000), (long)(timeout_ns % 1000000000)};
    syscall(SYS_futex, word, FUTEX_WAIT, expected, &timeout);
}

static inline void mailbox_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

/* Wakes the service thread. Safe in a signal handler. */
static inline void mailbox_ring(struct mailbox *mailbox)
{
    atomic_fetch_add(&mailbox->wakes, 1);
    mailbox_wake(&mailbox->wakes);
}

#define REGION_MAGIC UINT64_C(0x4e47524f48434154) /* "TACHORGN" */
#define REGION_SUFFIX ".region"
#define REGION_MIN_BYTES (UINT64_C(1) << 20)
#define REGION_MAX_BYTES (UINT64_C(2) << 30)

enum {
    FORMAT_VERSION = 1,
    REGION_HEADER_BYTES = 20480,
    REGION_PATH_BYTES = 512,
    REGION_COMMAND_BYTES = 4096,
    REGION_SETTINGS_BYTES = 4096,
    RESOURCE_COUNT = 16,
    EXPECTED_CHILD_COUNT = 128,
};

enum clock_kind {
    CLOCK_KIND_MONOTONIC = 0, /* a tick is a nanosecond of CLOCK_MONOTONIC */
    CLOCK_KIND_COUNTER = 1,   /* the processor's counter, which all processes of one boot share */
};

/* Three clocks read at one moment. Two of these give the length of a tick. */
struct clock_reading {
    uint64_t ticks;
    uint64_t monotonic_ns;
    uint64_t unix_ns;
};

/* What the process last said about its end. Dead and ENDING_NONE means a crash or a kill. */
enum ending {
    ENDING_NONE = 0,
    ENDING_EXIT = 1, /* exit(), _exit() or a return from main */
    ENDING_EXEC = 2, /* set before exec and taken back if that fails */
};

/* Flags that say which readers cannot reach some forked child's region. */
enum lost_child {
    LOST_TO_RUN = 1, /* `tacho run`, which may just be over */
    LOST_TO_ALL = 2,
};

/* As ELF numbers them. */
#ifdef __x86_64__
#define OWN_MACHINE 62
#else
#define OWN_MACHINE 183
#endif

/* Constant once the magic is set. */
struct process_identity {
    uint64_t region_id;        /* random; in a file name, 16 hexadecimal digits */
    uint64_t parent_region_id; /* of the image that forked this one, else 0 */
    uint64_t pid_namespace;    /* its inode; 0 if unknown */
    uint32_t pid;
    uint32_t parent_pid;
    uint32_t uid;
    uint32_t clock_kind;
    struct clock_reading started;
    char boot_id[40];
    char host[72];
    char executable[REGION_PATH_BYTES];
    uint32_t command_bytes; /* arguments, each ended by a NUL; the last may be cut short */
    uint32_t machine;       /* an emulated one has a counter of its own */
    char command[REGION_COMMAND_BYTES];
};

/* What getrlimit() gives, by its numbers. Each is stored plus 1, which makes "unlimited" 0. */
struct resource_limits {
    uint64_t known; /* a bit for each resource */
    uint64_t soft[RESOURCE_COUNT];
    uint64_t hard[RESOURCE_COUNT];
};

/* What the process knew at its last check, which is at most a second old while it has a service
 * thread. It is a seqcount latch: updates alternate between two copies, so a kill in mid-update
 * leaves the other whole. */
struct process_status {
    struct clock_reading now;
    uint64_t cpu_ns; /* used by the program's own threads while this image was recorded */
    struct resource_limits limits;
};

struct supervised_status {
    struct clock_reading now;
    uint64_t cpu_ns;
};

enum {
    SUPERVISION_ENDED_COUNT = 96,
    SUPERVISION_ENDED_UNIT_NS = 16000
};

/* It fits 16 bits, since a tid has at most 22. */
static inline uint32_t supervision_ended_tag(uint32_t tid)
{
    return tid / SUPERVISION_ENDED_COUNT + 1;
}

/* `tacho run` can do the service thread's work from outside, as the supervisor.
 *
 * It offers that by a lock on its run directory. A process that finds the lock takes a lease, which
 * the supervisor renews for as long as it can see into the process, and ends when it leaves.
 */
struct supervision {
    /* Written by the process. */
    uint32_t is_expected;               /* constant once the magic is set */
    _Atomic uint32_t clock_changes;     /* raised after a slot's clock_request has changed */
    _Atomic uint64_t clock_period_ns;   /* 0 while it wants no task clocks */
    _Atomic uint64_t discounted_cpu_ns; /* of its CPU clock, what process_status leaves out */

    _Atomic uint64_t lease_ns; /* its end, by CLOCK_MONOTONIC; 0 for none */

    /* Written by the supervisor. */
    _Atomic uint32_t open_clocks;
    _Atomic uint32_t clock_error; /* the errno of the last clock that it could not open */
    _Atomic uint32_t checks;      /* raised to have the process make those that only it can */
    _Atomic uint32_t was_hidden;  /* it became unreadable while it had no service thread */
    _Atomic uint64_t status_count;
    struct supervised_status status[2]; /* as the header's own; the newer of both holds */

    /* Written by the process. */
    uint16_t
        is_followed; /* the supervisor sees each thread's whole life; as constant as is_expected */
    _Atomic uint16_t has_whole_ticks; /* even so, its own ticks make up for short threads */
    /* What threads that have ended had sampled, since a slot can be reused before it is read. By
     * tid modulo the count: supervision_ended_tag() in the high half, and units in the low. */
    _Atomic uint32_t ended[SUPERVISION_ENDED_COUNT];
    _Atomic uint32_t lacks_waits;       /* it left them to the supervisor for a time */
    _Atomic uint32_t clocks_send_spare; /* task clocks are to send SIGSTKFLT, and not SIGURG */
};

#define SUPERVISION_LEASE_NS UINT64_C(3000000000)

/* A supervisor that follows threads by perf events also locks the byte this much further on. */
#define SUPERVISION_FOLLOWS_OFFSET (UINT64_C(1) << 40)

/* The locked byte is the inode of the supervisor's PID namespace, whose processes alone it serves.
 */
static inline struct flock supervision_lock(short type, uint64_t pid_namespace)
{
    return (struct flock){.l_type = type, .l_start = (off_t)pid_namespace, .l_len = 1};
}

/* The notice for a task clock that could not be opened, by the process or its supervisor. */
static inline const char *fast_clock_refusal(uint32_t error)
{
    if (error == EMFILE)
        return "Some threads were sampled at the kernel's tick rate: a higher one takes a "
               "descriptor per busy thread, up to 1,024 or ulimit -n.";
    return "Sampled at the kernel's tick rate, because perf_event_open is denied; "
           "a higher rate needs it allowed, and kernel.perf_event_paranoid at 2 or less.";
}

/* Memory that is handed out from its start and never given back. */
struct region_area {
    uint32_t offset;
    uint32_t size_bytes;
    _Atomic uint32_t used_bytes;     /* high-water mark; the pages below it exist */
    _Atomic uint32_t reserved_bytes; /* the writer's own business */
};

struct region_header {
    _Atomic uint64_t magic;
    uint32_t format_version;
    uint32_t size_bytes;
    struct process_identity identity;

    _Atomic uint64_t
        status_count; /* status[status_count % 2] is the newest; recheck after a copy */
    struct process_status status[2];
    _Atomic uint32_t ending;
    _Atomic int32_t exit_status; /* for ENDING_EXIT; -1 if unknown */

    _Atomic uint64_t settings_count;         /* as status_count */
    char settings[2][REGION_SETTINGS_BYTES]; /* those in force, in the settings grammar */
    _Atomic uint32_t lowest_rate_hz;         /* of all settings that it has recorded with */
    _Atomic uint32_t highest_rate_hz;
    struct mailbox mailbox;

    struct region_area catalogue;
    struct region_area pool;
    _Atomic uint32_t newest_slot; /* heads the list of all slots, which only grows */
    _Atomic uint32_t slot_count;  /* raised before a slot joins the list */

    _Atomic uint32_t newest_fiber_page; /* heads a list that only grows */

    /* For threads that have no slot or no page. Any thread adds to these atomically. */
    _Atomic uint64_t loss[LOSS_CAUSE_CAPACITY];
    struct totals_directory totals;

    struct ring rings[CHANNEL_COUNT];

    _Atomic uint32_t newest_heap_stack; /* heads a list that only grows: common/format/heap.h */

    _Atomic uint32_t newest_fault; /* heads a list that only grows: common/format/fault.h */
    _Atomic uint32_t
        crash_signal;             /* if not 0, the process's end is a crash, whatever `ending` is */
    _Atomic uint64_t alive_ticks; /* the service thread's last round, or a safe point */

    /* A robust futex: the service thread's id while it runs, else 0. If the thread dies, as with
     * its process, the kernel makes it FUTEX_OWNER_DIED. */
    _Atomic uint32_t service_futex;
    uint64_t started_boot_ns; /* CLOCK_BOOTTIME, to tell a later process with the same PID */

    /* Written by the process's children too. A child that should have a region has its PID at
     * PID % EXPECTED_CHILD_COUNT, negated if its exec failed. The count is raised afterwards. */
    _Atomic int32_t expected_children[EXPECTED_CHILD_COUNT];
    _Atomic uint32_t expected_changes;
    _Atomic uint32_t lost_children; /* enum lost_child */

    uint64_t address;                /* where the process has the region; 0 in older regions */
    _Atomic uint32_t takes_requests; /* on its own threads, while the mailbox is not served */
    struct supervision supervision;

    /* Set for the next thread that records, which clears it and passes a safe point: by a client
     * whose request no service thread will take, and by a service thread that parks. */
    _Atomic uint32_t is_summoned;
    _Atomic uint32_t is_parked; /* no thread has run since the service thread's last round */

    _Atomic uint32_t swept_count; /* its forked children's: common/region/retention.h */

    /* Since when slots have kept their open requests up to date; 0 while they do not. */
    _Atomic uint64_t requests_from_ticks;

    /* The kernel's high-water mark of resident memory, as of the last status; 0 if unknown. */
    _Atomic uint64_t peak_resident_bytes;
    _Atomic uint32_t obstacles; /* enum obstacle: those that it has met */
    uint32_t lists_names;       /* its catalogue has callbacks and thread patterns; constant */

    _Atomic uint32_t newest_heap_account; /* heads a list: common/format/heap_peak.h */
};

_Static_assert(sizeof(struct region_header) <= REGION_HEADER_BYTES, "the header outgrew its pages");

static inline void *region_at(const struct region_header *region, uint32_t offset)
{
    return (char *)region + offset;
}

/* The process, its consumer and the outside recorder may each find this out. */
#define NOT_DUMPABLE_NOTICE                                                         \
    "Waits have no stack and no system call, because the process is not dumpable. " \
    "It can call prctl(PR_SET_DUMPABLE, 1) after it changes its user."

/* By this a reader knows that code may have run without leaving its sites in the catalogue. */
#define PAUSED_NOTICE "Recording was paused for a time, which the totals leave out too."
