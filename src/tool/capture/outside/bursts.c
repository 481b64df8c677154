/* Tells the reader when stops have sampled an interpreter that works in short bursts.
 *
 * Stops come by the recorder's clock, and late if it has to wait for a CPU. So they tend to miss
 * the start of a burst, which skews the shares of the functions in a short one.
 */
#include "tool/capture/outside/state.h"

enum {
    SHORT_BURST_MS = 20,
    MATERIAL_NS = 100 * MILLISECOND_NS,
    MATERIAL_PARTS = 4, /* one part in this many of the process's time */
};

static void notice_consider(struct outside_process *process)
{
    struct burst_account *bursts = &process->bursts;
    const struct interpreter *interpreter = process_space_interpreter(process->space);
    if (!interpreter || bursts->has_notice ||
        bursts->short_ns < MAX(MATERIAL_NS, bursts->all_ns / MATERIAL_PARTS))
        return;
    bursts->has_notice = true;
    g_autofree char *notice = g_strdup_printf(
        "Process %d did much of its work in bursts or threads of under %d ms, which are sampled "
        "unevenly from outside, so the CPU shares of its %s functions may be far off; start it "
        "with `tacho run` or `tacho exec`.",
        process->pid, SHORT_BURST_MS, interpreter->methods->language);
    built_process_add_notice(process->built, notice);
}

/* The thread's time since its last known sleep was spent in `count` bursts. */
static void bursts_close(struct outside_thread *thread, uint64_t count)
{
    if (thread->cpu.burst_ns / count < SHORT_BURST_MS * MILLISECOND_NS) {
        thread->process->bursts.short_ns += thread->cpu.burst_ns;
        notice_consider(thread->process);
    }
    thread->cpu.burst_ns = 0;
}

void bursts_add(struct outside_thread *thread, uint64_t weight_ns, uint64_t sleeps)
{
    thread->process->bursts.all_ns += weight_ns;
    thread->cpu.burst_ns += weight_ns;
    if (sleeps > 0)
        bursts_close(thread, sleeps);
}

void bursts_end(struct outside_thread *thread, uint64_t rest_ns)
{
    bursts_add(thread, rest_ns, 1);
}
