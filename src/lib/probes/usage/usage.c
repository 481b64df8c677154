/* A thread that has not run costs one clock read and gets no record. */
#include "lib/probes/usage/usage.h"

#include "lib/core/registry.h"
#include "lib/probes/usage/log.h"

#include <sys/param.h>

enum {
    MAX_THREADS = 32768,
    /* Looks at the kernel's files in one reading. The other threads come first in the next. */
    MAX_LOOKS = 256,
};

struct baseline {
    uint64_t thread_id;
    uint64_t change_count; /* of the settings that it was taken under */
    uint64_t cpu_ns;
    struct counts counts;
};

/* The service thread's; a fork wipes it. */
static struct usage {
    struct channel channel;
    uint64_t change_count;
    uint64_t since_ns; /* when the first baselines were taken */
    uint64_t due_ns;
    uint32_t first_position;
    struct counts process;
    struct baseline threads[MAX_THREADS]; /* by position in the registry */
} * usage;

static _Atomic uint64_t wanted_period_ns;
static _Atomic uint64_t change_count;

bool usage_configure(uint64_t period_ns)
{
    if (atomic_exchange(&wanted_period_ns, period_ns) == period_ns)
        return false;
    atomic_fetch_add(&change_count, 1);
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
static bool thread_read(int directory, const struct live_thread *thread, struct baseline *last)
{
    bool is_known = last->thread_id == thread->id && last->change_count == usage->change_count;
    if (!is_known && thread->start_ns > usage->since_ns) {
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
    if (!counts_of_thread(directory, thread, &now))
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

static void threads_read(int directory)
{
    uint32_t position = usage->first_position;
    usage->first_position = 0;
    for (int looks = 0; position < MAX_THREADS;) {
        struct live_thread *thread = registry_pin_next(&position, 0);
        if (thread == NULL)
            break;
        if (thread->slot != NULL)
            looks += thread_read(directory, thread, &usage->threads[position - 1]);
        thread_unpin(thread);
        if (looks == MAX_LOOKS) {
            usage->first_position = position;
            break;
        }
    }
}

/* The reading goes to the oldest entry, which is the main thread's unless that has left. */
static void process_read(int directory)
{
    struct counts now = counts_of_process(directory);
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

static void baselines_take(int directory)
{
    usage->change_count = atomic_load(&change_count);
    usage->since_ns = UINT64_MAX;
    usage->first_position = 0;
    threads_read(directory);
    usage->process = counts_of_process(directory);
    usage->since_ns = usage->process.of[USAGE_PERIOD_NS];
}

uint64_t usage_serve(int directory)
{
    uint64_t period_ns = atomic_load(&wanted_period_ns);
    if (period_ns != 0 && usage == NULL)
        usage = recorder_map_private(sizeof *usage);
    if (period_ns == 0 || usage == NULL)
        return UINT64_MAX;

    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (usage->change_count != atomic_load(&change_count)) {
        baselines_take(directory);
    } else if (now_ns < usage->due_ns) {
        return usage->due_ns - now_ns;
    } else if (channel_is_open()) {
        threads_read(directory);
        process_read(directory);
    } else {
        thread_count_loss(NULL, LOSS_NO_SLOT, 1);
    }
    usage->due_ns = now_ns + period_ns;
    return period_ns;
}
