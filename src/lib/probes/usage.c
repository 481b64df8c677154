/* Reads the kernel's resource counters for the process and each thread, and records how far they
 * rose. Runs on the service thread, or without one at safe points. A thread that has not run costs
 * one clock read and gets no record. */
#include "lib/probes/usage.h"

#include "common/format/scheduling_types.h"
#include "common/format/usage.h"
#include "common/format/usage_types.h"
#include "lib/core/procfs.h"
#include "lib/core/record_builder.h"
#include "lib/core/registry.h"
#include "lib/core/sites.h"
#include "lib/core/slot.h"
#include "lib/core/thread.h"
#include "lib/probes/quota.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

/* The kernel's counts of what has been used so far. */

/* By enum usage_field. The period is CLOCK_MONOTONIC, and there is no load. */
struct counts {
    uint64_t of[USAGE_PROCESS_FIELDS];
};

/* Fields of /proc/PID/task/TID/stat, counted from the end of the name. */
enum {
    STAT_MINOR_FAULTS = 8,
    STAT_MAJOR_FAULTS = 10
};

static uint64_t number_at(const char *text, int field)
{
    for (; text != NULL && field > 0; field--)
        text = strchr(text + 1, ' ');
    return text != NULL ? strtoull(text, NULL, 10) : 0;
}

static uint64_t number_after(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    return at != NULL ? strtoull(at + strlen(label), NULL, 10) : 0;
}

static struct counts counts_of(int who)
{
    struct rusage used = {0};
    getrusage(who, &used);
    return (struct counts){{
        [USAGE_USER_NS] = used.ru_utime.tv_sec * 1000000000 + used.ru_utime.tv_usec * 1000,
        [USAGE_SYSTEM_NS] = used.ru_stime.tv_sec * 1000000000 + used.ru_stime.tv_usec * 1000,
        [USAGE_MINOR_FAULTS] = used.ru_minflt,
        [USAGE_MAJOR_FAULTS] = used.ru_majflt,
        [USAGE_VOLUNTARY_SWITCHES] = used.ru_nvcsw,
        [USAGE_FORCED_SWITCHES] = used.ru_nivcsw,
    }};
}

/* Tacho's thread is charged too few ticks for its own split to mean much, so whatever cannot be
 * subtracted from user time is subtracted from system time, and the reverse. */
static void own_discount(struct counts *counts, const struct counts *own)
{
    uint64_t *of = counts->of;
    uint64_t cpu_ns = of[USAGE_USER_NS] + of[USAGE_SYSTEM_NS];
    cpu_ns -= MIN(cpu_ns, own->of[USAGE_USER_NS] + own->of[USAGE_SYSTEM_NS]);
    for (int field = USAGE_SYSTEM_NS; field < USAGE_THREAD_FIELDS; field++)
        of[field] -= MIN(of[field], own->of[field]);
    of[USAGE_SYSTEM_NS] = MIN(of[USAGE_SYSTEM_NS], cpu_ns);
    of[USAGE_USER_NS] = cpu_ns - of[USAGE_SYSTEM_NS];
}

/* Who takes a reading. */
struct reader {
    int directory;                    /* /proc/self/task, or -1 */
    const struct live_thread *thread; /* the calling one; NULL for the service thread */
    bool may_open;                    /* a file, without the directory */
};

/* Adds what the calling thread has used. */
static void own_add(struct counts *sum)
{
    struct counts own = counts_of(RUSAGE_THREAD);
    for (int field = USAGE_USER_NS; field < USAGE_THREAD_FIELDS; field++)
        sum->of[field] += own.of[field];
}

/* Leaves out Tacho's threads: the calling one, and the `departed`. Memory is 0 if unknown. */
static struct counts counts_of_process(const struct reader *reader, struct counts departed)
{
    if (reader->thread == NULL)
        own_add(&departed);
    struct counts counts = counts_of(RUSAGE_SELF);
    own_discount(&counts, &departed);
    counts.of[USAGE_PERIOD_NS] = clock_ns(CLOCK_MONOTONIC);

    /* The process's own file is empty once its main thread has left. */
    char pages[128] = "";
    if (reader->directory >= 0)
        procfs_read_task(reader->directory, gettid(), "statm", pages, sizeof pages);
    else if (reader->may_open)
        procfs_read_line(AT_FDCWD, "/proc/thread-self/statm", pages, sizeof pages);
    uint64_t resident = *pages ? number_at(pages, 1) : 0;
    uint64_t shared = *pages ? number_at(pages, 2) : 0;
    counts.of[USAGE_RESIDENT_BYTES] = resident * (uint64_t)getpagesize();
    counts.of[USAGE_ANONYMOUS_BYTES] = (resident - MIN(resident, shared)) * (uint64_t)getpagesize();
    return counts;
}

/* Not inlined, so that a safe point needs no room for the text. */
static __attribute__((noinline)) bool
counts_from_procfs(int directory, const struct live_thread *thread, uint64_t *of)
{
    char text[8192];
    if (!procfs_read_task(directory, thread->tid, "stat", text, sizeof text))
        return false;
    of[USAGE_MINOR_FAULTS] = number_at(strrchr(text, ')'), STAT_MINOR_FAULTS);
    of[USAGE_MAJOR_FAULTS] = number_at(strrchr(text, ')'), STAT_MAJOR_FAULTS);
    if (!procfs_read_task(directory, thread->tid, "status", text, sizeof text))
        return false;
    of[USAGE_VOLUNTARY_SWITCHES] = number_after(text, "\nvoluntary_ctxt_switches:");
    of[USAGE_FORCED_SWITCHES] = number_after(text, "\nnonvoluntary_ctxt_switches:");
    return true;
}

/* CPU times are in whole scheduler ticks. Returns false if the thread is gone or out of reach. */
static bool counts_of_thread(const struct reader *reader, const struct live_thread *thread,
                             struct counts *counts)
{
    uint64_t *of = counts->of;
    if (thread == reader->thread)
        *counts = counts_of(RUSAGE_THREAD);
    else if (reader->directory < 0 || !counts_from_procfs(reader->directory, thread, of))
        return false;
    of[USAGE_USER_NS] = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_USER_TICKS));
    uint64_t ticked_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_TICKS));
    of[USAGE_SYSTEM_NS] = ticked_ns - MIN(ticked_ns, of[USAGE_USER_NS]);
    of[USAGE_PERIOD_NS] = clock_ns(CLOCK_MONOTONIC);
    return true;
}

/* Writes readings, on a channel of their own and in the name of the thread that
 * they are about. That thread is pinned. */

TACHO_CATEGORY(category, "Usage", TACHO_COLOR_GREY);

#define USAGE_SITE(variable, kind, name, type)                                                \
    static tacho_site_ variable = {0,    sizeof(tacho_site_), kind,   SITE_IS_USAGE, 0, name, \
                                   NULL, &category,           &(type)}

USAGE_SITE(thread_site, TACHO_SITE_MARKER_, "Thread usage", thread_type);
USAGE_SITE(process_site, TACHO_SITE_MARKER_, "Process usage", process_type);
USAGE_SITE(user_site, TACHO_SITE_GAUGE_, "User CPU", load_type);
USAGE_SITE(system_site, TACHO_SITE_GAUGE_, "System CPU", load_type);
USAGE_SITE(memory_site, TACHO_SITE_GAUGE_, USAGE_RESIDENT_NAME, memory_type);

static tacho_site_ throttled_site = {
    0,    sizeof(tacho_site_), TACHO_SITE_MARKER_, SITE_IS_SCHEDULING, 0, THROTTLED_NAME,
    NULL, &category,           &rise_type};

/* What is written after it, up to CHANNEL_SMALL_RECORD_BYTES in all, is in the same block. */
static void owner_write(struct channel *channel, const struct live_thread *thread)
{
    struct thread_identity identity;
    slot_read_identity(thread->slot, &identity);
    channel_reserve(channel, CHANNEL_SMALL_RECORD_BYTES);
    channel_write_identity(channel, &identity);
}

static void event_write(struct channel *channel, tacho_site_ *site, const tacho_value *values,
                        size_t count)
{
    uint32_t id = site_admit(site, NULL);
    if (id == 0)
        return;
    struct record_builder builder;
    builder_init(&builder);
    builder_uint(&builder, id);
    builder_values(&builder, values, count);
    builder_write(&builder, channel, RECORD_MARK, recorder_now());
}

static tacho_value load_of(const struct counts *used, uint64_t cpu_ns)
{
    return tacho_double((double)cpu_ns / (double)used->of[USAGE_PERIOD_NS]);
}

static void reading_write(struct channel *channel, tacho_site_ *site, const struct counts *used)
{
    tacho_value values[USAGE_PROCESS_FIELDS];
    values[USAGE_LOAD] = load_of(used, used->of[USAGE_USER_NS] + used->of[USAGE_SYSTEM_NS]);
    for (size_t field = USAGE_PERIOD_NS; field < site->type->field_count; field++)
        values[field] = field <= USAGE_SYSTEM_NS ? tacho_duration((int64_t)used->of[field])
                                                 : tacho_uint(used->of[field]);
    event_write(channel, site, values, site->type->field_count);
}

static void gauge_write(struct channel *channel, tacho_site_ *site, tacho_value level)
{
    event_write(channel, site, &level, 1);
}

static void usage_log_thread(struct channel *channel, const struct live_thread *thread,
                             const struct counts *used)
{
    owner_write(channel, thread);
    reading_write(channel, &thread_site, used);
}

/* Also updates the gauges, which viewers draw as tracks. */
static void usage_log_process(struct channel *channel, const struct live_thread *thread,
                              const struct counts *used)
{
    owner_write(channel, thread);
    reading_write(channel, &process_site, used);
    gauge_write(channel, &user_site, load_of(used, used->of[USAGE_USER_NS]));
    gauge_write(channel, &system_site, load_of(used, used->of[USAGE_SYSTEM_NS]));
    if (used->of[USAGE_RESIDENT_BYTES] != 0)
        gauge_write(channel, &memory_site, tacho_double((double)used->of[USAGE_RESIDENT_BYTES]));
}

enum {
    MAX_THREADS = 32768,
    /* The most threads whose /proc files one reading opens. The rest go first in the next. */
    MAX_LOOKS = 256,
};

struct baseline {
    uint64_t thread_id;
    uint64_t change_count; /* of the settings that it was taken under */
    uint64_t cpu_ns;
    struct counts counts;
};

/* The reader's; a fork wipes it. */
static struct usage {
    struct channel channel;
    uint64_t change_count;
    uint64_t since_ns; /* when the first baselines were taken */
    uint64_t due_ns;
    uint32_t first_position;
    struct baseline start; /* of the thread that was alone at the change, if any */
    struct counts process;
    struct quota quota;
    struct counts departed;               /* by service threads that have left */
    struct baseline threads[MAX_THREADS]; /* by position in the registry */
} * usage;

static _Atomic uint64_t wanted_period_ns;
static _Atomic uint64_t change_count;

/* The counts of a single thread at a change. The first safe point may come much later, and a short
 * process should not pay for more than this. Written before the change is counted. */
static struct {
    uint64_t thread_id; /* 0 if the reader takes the baselines */
    struct counts thread;
    struct counts process;
} start;

bool usage_configure(uint64_t period_ns, bool is_alone)
{
    static uint32_t generation;
    if (atomic_load(&wanted_period_ns) == period_ns && generation == recorder_generation())
        return false;
    generation = recorder_generation();
    const struct live_thread *thread = is_alone && period_ns != 0 ? thread_current() : NULL;
    start.thread_id = thread != NULL ? thread->id : 0;
    if (thread != NULL) {
        start.thread = counts_of(RUSAGE_THREAD);
        start.process = counts_of(RUSAGE_SELF);
        start.thread.of[USAGE_PERIOD_NS] = clock_ns(CLOCK_MONOTONIC);
        start.process.of[USAGE_PERIOD_NS] = start.thread.of[USAGE_PERIOD_NS];
    }
    atomic_fetch_add(&change_count, 1);
    atomic_store(&wanted_period_ns, period_ns);
    return true;
}

/* Returns how far the counts have risen, and raises `last` to them. */
static struct counts counts_advance(struct counts *last, const struct counts *now)
{
    struct counts used = *now;
    for (int field = USAGE_PERIOD_NS; field < USAGE_THREAD_FIELDS; field++) {
        used.of[field] -= MIN(used.of[field], last->of[field]);
        last->of[field] += used.of[field];
    }
    used.of[USAGE_PERIOD_NS] = MAX(used.of[USAGE_PERIOD_NS], 1);
    return used;
}

/* The exact time, divided as the scheduler's ticks were. */
static void cpu_divide(struct counts *used, uint64_t cpu_ns)
{
    uint64_t ticked_ns = used->of[USAGE_USER_NS] + used->of[USAGE_SYSTEM_NS];
    used->of[USAGE_SYSTEM_NS] =
        (uint64_t)((unsigned __int128)cpu_ns * used->of[USAGE_SYSTEM_NS] / MAX(ticked_ns, 1));
    used->of[USAGE_USER_NS] = cpu_ns - used->of[USAGE_SYSTEM_NS];
}

/* Returns whether it looked at the kernel's files. */
static bool thread_read(const struct reader *reader, const struct live_thread *thread,
                        struct baseline *last)
{
    bool is_known = last->thread_id == thread->id && last->change_count == usage->change_count;
    if (!is_known && thread->id == usage->start.thread_id) {
        *last = usage->start;
        is_known = true;
    } else if (!is_known && thread->start_ns > usage->since_ns) {
        /* It is younger than the last reading, so all that it has used counts. */
        *last = (struct baseline){thread->id, usage->change_count, 0, {{0}}};
        last->counts.of[USAGE_PERIOD_NS] =
            MIN(usage->process.of[USAGE_PERIOD_NS], thread->start_ns);
        is_known = true;
    }
    uint64_t cpu_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT));
    if (is_known && cpu_ns <= last->cpu_ns) {
        last->counts.of[USAGE_PERIOD_NS] = clock_ns(CLOCK_MONOTONIC);
        return false;
    }

    struct counts now = {{0}};
    if (!counts_of_thread(reader, thread, &now))
        return true;
    if (is_known) {
        struct counts used = counts_advance(&last->counts, &now);
        cpu_divide(&used, cpu_ns - last->cpu_ns);
        if (thread_gives_markers(thread))
            usage_log_thread(&usage->channel, thread, &used);
    }
    *last =
        (struct baseline){thread->id, usage->change_count, cpu_ns, is_known ? last->counts : now};
    return true;
}

static void threads_read(const struct reader *reader)
{
    uint32_t position = usage->first_position;
    usage->first_position = 0;
    for (int looks = 0; position < MAX_THREADS;) {
        struct live_thread *thread = registry_pin_next(&position, 0);
        if (thread == NULL)
            break;
        if (thread->slot != NULL)
            looks += thread_read(reader, thread, &usage->threads[position - 1]);
        thread_unpin(thread);
        if (looks == MAX_LOOKS) {
            usage->first_position = position;
            break;
        }
    }
}

/* The reading goes to the oldest entry, which is the main thread's unless that has left. */
static void process_read(const struct reader *reader)
{
    struct counts now = counts_of_process(reader, usage->departed);
    struct counts used = counts_advance(&usage->process, &now);
    uint32_t position = 0;
    struct live_thread *thread = registry_pin_next(&position, 0);
    if (thread == NULL)
        return;
    if (thread->slot != NULL)
        usage_log_process(&usage->channel, thread, &used);
    thread_unpin(thread);
}

static bool channel_is_open(void)
{
    struct slot *slot = usage->channel.slot == NULL ? registry_spare_slot() : NULL;
    if (slot != NULL)
        channel_open(&usage->channel, slot, CHANNEL_SAMPLES);
    return usage->channel.slot != NULL;
}

/* Returns the time until it is next due. */
static uint64_t quota_record(const struct reader *reader, uint64_t now_ns)
{
    if (reader->directory < 0 && !reader->may_open)
        return UINT64_MAX;
    struct quota_rise rise = quota_read_if_due(&usage->quota, now_ns);
    uint32_t position = 0;
    struct live_thread *thread = rise.throttled_ns != 0 ? registry_pin_next(&position, 0) : NULL;
    if (thread != NULL && thread->slot != NULL && channel_is_open()) {
        tacho_value values[RISE_FIELDS] = {[RISE_NS] = tacho_duration((int64_t)rise.throttled_ns),
                                           [RISE_PERIOD_NS] =
                                               tacho_duration((int64_t)rise.period_ns)};
        owner_write(&usage->channel, thread);
        event_write(&usage->channel, &throttled_site, values, RISE_FIELDS);
    }
    if (thread != NULL)
        thread_unpin(thread);
    return usage->quota.due_ns - now_ns;
}

static void baselines_take(const struct reader *reader)
{
    usage->change_count = atomic_load(&change_count);
    usage->first_position = 0;
    const uint64_t *of = start.thread.of;
    usage->start = (struct baseline){start.thread_id, usage->change_count,
                                     of[USAGE_USER_NS] + of[USAGE_SYSTEM_NS], start.thread};
    if (start.thread_id != 0) {
        usage->process = start.process;
        own_discount(&usage->process, &usage->departed);
    } else {
        usage->since_ns = UINT64_MAX;
        threads_read(reader);
        usage->process = counts_of_process(reader, usage->departed);
    }
    usage->since_ns = usage->process.of[USAGE_PERIOD_NS];
}

static uint64_t reading_take_if_due(const struct reader *reader)
{
    uint64_t period_ns = atomic_load(&wanted_period_ns);
    if (period_ns != 0 && usage == NULL)
        usage = recorder_map_private(sizeof *usage);
    if (period_ns == 0 || usage == NULL)
        return UINT64_MAX;

    if (usage->change_count != atomic_load(&change_count)) {
        baselines_take(reader);
        usage->due_ns = usage->since_ns + period_ns;
    }
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    uint64_t quota_pause_ns = quota_record(reader, now_ns);
    if (now_ns < usage->due_ns)
        return MIN(usage->due_ns - now_ns, quota_pause_ns);
    if (channel_is_open()) {
        threads_read(reader);
        process_read(reader);
    } else {
        thread_count_loss(NULL, LOSS_NO_SLOT, 1);
    }
    usage->due_ns = now_ns + period_ns;
    return MIN(period_ns, quota_pause_ns);
}

uint64_t usage_serve(int directory)
{
    return reading_take_if_due(&(struct reader){.directory = directory});
}

void usage_finish(void)
{
    if (usage != NULL)
        own_add(&usage->departed);
}

uint64_t usage_serve_here(bool is_alone)
{
    uint64_t period_ns = atomic_load(&wanted_period_ns);
    uint64_t age_ns = clock_ns(CLOCK_MONOTONIC) - start.process.of[USAGE_PERIOD_NS];
    if (start.thread_id != 0 && age_ns < period_ns)
        return period_ns - age_ns;
    struct reader reader = {.directory = -1, .thread = thread_current(), .may_open = is_alone};
    return reader.thread != NULL ? reading_take_if_due(&reader) : UINT64_MAX;
}
