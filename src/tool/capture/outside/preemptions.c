/* Who had the CPU while a thread was runnable. Switch records give the turns of recorded threads on
 * each CPU, of which the latest are kept. The time between two turns went to something else. */
#include "common/format/scheduling.h"
#include "tool/capture/outside/state.h"

enum {
    TURNS_KEPT = 512, /* on each CPU */
    STRETCH_MIN_NS = MILLISECOND_NS / 2,
    TURN_MIN_NS = MILLISECOND_NS / 10,
    MARKER_COST_NS = SECOND_NS / 2000, /* bounds their rate, with a burst of one second's worth */
};

TACHO_MARKER_TYPE(preemption_type, ("Preemption", .locations = TACHO_LOCATION_TABLE),
                  TACHO_U32("pid", .label = "By process"), TACHO_U32("tid", .label = "By thread"),
                  TACHO_U32("cpu", .label = "CPU"));

static const struct built_site PREEMPTION_SITE = {
    SITE_MARKER, PREEMPTION_NAME, "Usage", TACHO_COLOR_GREY, SITE_IS_SCHEDULING, &preemption_type};

/* It lasts until the next. The ids are as the recording has them, and 0 between recorded threads.
 */
struct turn {
    uint64_t start_ns;
    uint32_t pid;
    uint32_t tid;
};

struct cpu_turns {
    uint64_t count;
    struct turn latest[TURNS_KEPT];
};

static struct cpu_turns *turns_of(struct outside *outside, int cpu)
{
    if (!outside->cpus)
        outside->cpus = g_ptr_array_new_with_free_func(g_free);
    if ((guint)cpu >= outside->cpus->len)
        g_ptr_array_set_size(outside->cpus, cpu + 1);
    if (!outside->cpus->pdata[cpu])
        outside->cpus->pdata[cpu] = g_new0(struct cpu_turns, 1);
    return outside->cpus->pdata[cpu];
}

static void turn_begin(struct outside *outside, int cpu, struct turn turn)
{
    struct cpu_turns *turns = turns_of(outside, cpu);
    turns->latest[turns->count++ % TURNS_KEPT] = turn;
}

void preemptions_switched(struct outside_thread *thread, int cpu, bool is_out, uint64_t time_ns)
{
    const struct outside_process *process = thread->process;
    struct turn turn = {.start_ns = time_ns};
    if (!is_out && process->pid_namespace == process->outside->pid_namespace) {
        turn.pid = (uint32_t)process->pid;
        turn.tid = (uint32_t)thread->tid;
    } else if (!is_out) { /* its ids could be those of a thread in another namespace */
        turn.pid = turn.tid = UINT32_MAX;
    }
    turn_begin(process->outside, cpu, turn);
}

void preemptions_exited(struct outside_thread *thread, uint64_t time_ns)
{
    if (thread->process->outside->cpus && thread->waits.knows_cpu && !thread->waits.is_off)
        preemptions_switched(thread, thread->waits.cpu, true, time_ns);
}

void preemptions_forget(struct outside *outside)
{
    g_clear_pointer(&outside->cpus, g_ptr_array_unref);
}

static bool marker_is_affordable(struct outside_process *process, uint64_t now_ns)
{
    struct outside *outside = process->outside;
    uint64_t paid_ns = MAX(outside->preemptions_paid_ns, excess(now_ns, SECOND_NS));
    if (paid_ns + MARKER_COST_NS <= now_ns) {
        outside->preemptions_paid_ns = paid_ns + MARKER_COST_NS;
        return true;
    }
    if (!process->has_preemption_notice)
        built_process_add_notice(process->built,
                                 "Who had the CPU is not known for some "
                                 "preemptions, since there were over 2,000 a second.");
    process->has_preemption_notice = true;
    return false;
}

static void turn_record(struct outside_thread *thread, int cpu, struct turn turn, uint64_t end_ns)
{
    if (end_ns < turn.start_ns + (turn.tid ? TURN_MIN_NS : STRETCH_MIN_NS) ||
        turn.tid == UINT32_MAX || turn.tid == (uint32_t)thread->tid ||
        !marker_is_affordable(thread->process, monotonic_ns()))
        return;
    tacho_value values[PREEMPTION_FIELDS] = {[PREEMPTION_PID] = tacho_uint(turn.pid),
                                             [PREEMPTION_TID] = tacho_uint(turn.tid),
                                             [PREEMPTION_CPU] = tacho_uint((uint64_t)cpu)};
    built_thread_add_marker(thread->built,
                            &(struct built_marker){.site = &PREEMPTION_SITE,
                                                   .since_ns = turn.start_ns,
                                                   .time_ns = end_ns,
                                                   .values = values,
                                                   .value_count = PREEMPTION_FIELDS});
}

void preemptions_record(struct outside_thread *thread, int cpu, uint64_t start_ns, uint64_t end_ns)
{
    if (end_ns < start_ns + STRETCH_MIN_NS)
        return;
    const struct cpu_turns *turns = turns_of(thread->process->outside, cpu);
    for (uint64_t i = turns->count; i-- > excess(turns->count, TURNS_KEPT) && end_ns > start_ns;) {
        struct turn turn = turns->latest[i % TURNS_KEPT];
        turn.start_ns = MAX(turn.start_ns, start_ns);
        turn_record(thread, cpu, turn, end_ns);
        end_ns = MIN(end_ns, turn.start_ns);
    }
}
