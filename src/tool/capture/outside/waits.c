/* Off-CPU time: when threads waited or were runnable, and where.
 *
 * Switch records give each interval exactly, and the kernel's count of queued time says how much of
 * a wait came after its wake-up. Without them, the time between two polls that the kernel counts as
 * neither running nor queued was spent waiting. Either way, only a poll can tell the place.
 */
#include "common/format/scheduling.h"
#include "tool/capture/outside/state.h"

enum {
    MERGE_BELOW_NS = MILLISECOND_NS / 2,
    BRIEF_PAUSES = 3, /* a longer wait is sure to be hit by a poll, and stands only for itself */
    IDLE_AFTER_POLLS = 32,
    UNSEEN_MIN_NS = 15 * MILLISECOND_NS, /* only a recorder that was held up misses a longer wait */
};

struct ended_wait {
    uint64_t start_ns;
    uint64_t end_ns;
    struct place *place; /* or NULL */
    int cpu;             /* on which it went on; -1 if unknown */
};

static void place_clear(void *data)
{
    struct place *place = data;
    if (place->blocker)
        g_free((char *)place->blocker->name);
    g_free(place->blocker);
}

void place_set(struct place **slot, struct place *place)
{
    struct place *before = *slot;
    *slot = place ? g_rc_box_acquire(place) : NULL;
    if (before)
        g_rc_box_release_full(before, place_clear);
}

static bool has_switches(const struct outside_thread *thread)
{
    return thread->is_followed && thread->process->outside->settings.wall;
}

static bool wants_waits(const struct outside_thread *thread)
{
    const struct outside_process *process = thread->process;
    return thread_is_recorded(thread) &&
           (process->has_region ? process->region.wants_waits && !process->region.has_service
                                : process->outside->settings.wall);
}

static struct built_wait wait_of(const struct place *place, enum sample_state state,
                                 uint64_t start_ns, uint64_t end_ns)
{
    struct built_wait wait = {.start_ns = start_ns, .end_ns = end_ns, .state = state};
    if (place) {
        wait.call = state == SAMPLE_WAIT ? place->block.call : NULL;
        wait.stack = place->stack;
        wait.fiber_id = place->fiber_id;
        wait.context = place->context;
    } else if (state == SAMPLE_WAIT && end_ns > start_ns + UNSEEN_MIN_NS) {
        wait.call = WAIT_CALL_UNSEEN;
    }
    return wait;
}

static void wait_add(struct outside_thread *thread, struct place *place, enum sample_state state,
                     uint64_t start_ns, uint64_t end_ns)
{
    /* The settings may have changed since: a place is only taken while waits are wanted. */
    bool was_wanted = place || (wants_waits(thread) && start_ns > thread->waits.unwanted_ns);
    if (end_ns <= start_ns || !was_wanted)
        return;
    struct built_wait wait = wait_of(place, state, start_ns, end_ns);
    built_thread_add_wait(thread->built, &wait);
    if (state == SAMPLE_WAIT)
        gil_stretch_add(thread, place, start_ns, end_ns);
}

/* Merged time is recorded once it is worth `least_ns`. It ends before any wait that is open. */
static void merged_record(struct outside_thread *thread, uint64_t end_ns, uint64_t least_ns)
{
    struct wait_account *waits = &thread->waits;
    end_ns = waits->is_off ? MIN(end_ns, waits->since_ns) : end_ns;
    if (waits->merged_wait_ns >= least_ns) {
        wait_add(thread, waits->merged ?: waits->brief, SAMPLE_WAIT, end_ns - waits->merged_wait_ns,
                 end_ns);
        end_ns -= waits->merged_wait_ns;
        waits->merged_wait_ns = 0;
    }
    if (waits->merged_queued_ns >= least_ns) {
        wait_add(thread, NULL, SAMPLE_RUNNABLE, end_ns - waits->merged_queued_ns, end_ns);
        waits->merged_queued_ns = 0;
    }
}

static void queued_add(struct outside_thread *thread, struct place *place, uint64_t end_ns,
                       uint64_t queued_ns)
{
    if (queued_ns < MERGE_BELOW_NS)
        thread->waits.merged_queued_ns += queued_ns;
    else
        wait_add(thread, place, SAMPLE_RUNNABLE, end_ns - queued_ns, end_ns);
}

/* With switch records. */

static void queued_on(struct outside_thread *thread, int cpu, uint64_t end_ns, uint64_t queued_ns)
{
    if (cpu >= 0 && wants_waits(thread))
        preemptions_record(thread, cpu, end_ns - queued_ns, end_ns);
}

static struct place *place_between(const struct wait_account *waits, uint64_t start_ns,
                                   uint64_t end_ns)
{
    struct place *places[] = {waits->place, waits->earlier};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        if (places[i] && places[i]->seen_ns >= start_ns && places[i]->seen_ns <= end_ns)
            return places[i];
    }
    return NULL;
}

static void place_expire(struct place **slot, uint64_t now_ns)
{
    if (*slot && now_ns > (*slot)->seen_ns + SECOND_NS)
        place_set(slot, NULL);
}

/* A wait that no poll hit takes the place of the last one of about its length that a poll did. */
static void interval_close(struct outside_thread *thread, uint64_t end_ns, int next_cpu)
{
    struct wait_account *waits = &thread->waits;
    struct outside *outside = thread->process->outside;
    uint64_t length_ns =
        excess(waits->is_doubtful ? MIN(end_ns, thread->looked_ns) : end_ns, waits->since_ns);
    end_ns = waits->since_ns + length_ns;
    built_thread_set_open_wait(thread->built, NULL, NULL);
    if (waits->is_preempted) {
        waits->balance_ns -= (int64_t)length_ns;
        queued_add(thread, NULL, end_ns, length_ns);
        queued_on(thread, waits->is_doubtful ? -1 : waits->cpu, end_ns, length_ns);
        return;
    }
    /* A stop for a sample is no wait of the program's: the thread was ready to run throughout. */
    stops_drain(outside, end_ns);
    if (thread->stopped_ns >= waits->since_ns && thread->stopped_ns <= end_ns) {
        waits->balance_ns -= (int64_t)(end_ns - thread->stopped_ns);
        queued_add(thread, NULL, end_ns, length_ns);
        return;
    }
    outside->waited_ns = end_ns;
    struct place *place = place_between(waits, waits->since_ns, end_ns);
    bool is_brief = length_ns < BRIEF_PAUSES * outside->pause_ns;
    if (place && is_brief && !g_str_equal(place->block.call, WAIT_CALL_STOPPED))
        place_set(length_ns < MERGE_BELOW_NS ? &waits->merged : &waits->brief, place);
    place_expire(&waits->merged, end_ns);
    place_expire(&waits->brief, end_ns);
    if (length_ns < MERGE_BELOW_NS) {
        waits->short_ns += length_ns;
        waits->short_count++;
        return;
    }
    struct ended_wait ended = {waits->since_ns, end_ns, NULL, waits->is_doubtful ? -1 : next_cpu};
    place_set(&ended.place, place || !is_brief ? place : (waits->brief ?: waits->merged));
    if (!waits->ended)
        waits->ended = g_array_new(false, false, sizeof ended);
    g_array_append_val(waits->ended, ended);
}

void waits_switched(void *state, pid_t pid, pid_t tid, int cpu, bool is_out, bool is_preempted,
                    uint64_t time_ns)
{
    (void)pid;
    struct outside_thread *thread = thread_find(state, tid);
    if (!thread)
        return;
    struct wait_account *waits = &thread->waits;
    if (waits->is_off && (!is_out || waits->is_doubtful))
        interval_close(thread, time_ns, cpu);
    else if (is_out && !waits->is_off)
        waits->tail_ns += excess(time_ns, MAX(waits->since_ns, thread->looked_ns));
    preemptions_switched(thread, cpu, is_out, time_ns);
    waits->knows_cpu = true;
    waits->cpu = cpu;
    waits->is_off = is_out;
    waits->is_preempted = is_preempted;
    waits->is_doubtful = false;
    waits->since_ns = time_ns;
    thread_set_busy(thread, true);
}

/* Queued time that was no preemption is shared among the waits that have ended. */
static void ended_record(struct outside_thread *thread)
{
    struct wait_account *waits = &thread->waits;
    guint long_count = waits->ended ? waits->ended->len : 0;
    uint64_t count = long_count + waits->short_count;
    if (waits->short_count > 0) {
        uint64_t share_ns = (uint64_t)MAX(waits->balance_ns, 0) * waits->short_count / count;
        share_ns = MIN(share_ns, waits->short_ns);
        waits->balance_ns -= (int64_t)share_ns;
        waits->merged_queued_ns += share_ns;
        waits->merged_wait_ns += waits->short_ns - share_ns;
        waits->short_ns = waits->short_count = 0;
    }
    for (guint i = 0; i < long_count; i++) {
        struct ended_wait *ended = &g_array_index(waits->ended, struct ended_wait, i);
        uint64_t share_ns = (uint64_t)MAX(waits->balance_ns, 0) / (long_count - i);
        share_ns = MIN(share_ns, ended->end_ns - ended->start_ns);
        waits->balance_ns -= (int64_t)share_ns;
        wait_add(thread, ended->place, SAMPLE_WAIT, ended->start_ns, ended->end_ns - share_ns);
        queued_add(thread, ended->place, ended->end_ns, share_ns);
        queued_on(thread, ended->cpu, ended->end_ns, share_ns);
        place_set(&ended->place, NULL);
    }
    if (long_count > 0)
        g_array_set_size(waits->ended, 0);
}

static void switches_settle(struct outside_thread *thread, const struct proc_schedule *schedule,
                            struct place *place)
{
    struct wait_account *waits = &thread->waits;
    waits->balance_ns += (int64_t)excess(schedule->queued_ns, thread->schedule.queued_ns);
    if (waits->is_doubtful && waits->is_off) {
        interval_close(thread, thread->looked_ns, -1);
        waits->is_off = false;
    }
    ended_record(thread);
    if (waits->is_doubtful)
        waits->balance_ns = 0;
    waits->is_doubtful = false;
    if (waits->place)
        place_set(&waits->earlier, waits->place);
    place_set(&waits->place, place);
    /* It was waiting before recording began, or the record is lost or still to come. */
    if (place && !waits->is_off) {
        waits->is_off = true;
        waits->is_preempted = false;
        waits->since_ns =
            schedule->turns == thread->schedule.turns && schedule->cpu_ns == thread->schedule.cpu_ns
                ? MAX(waits->since_ns, thread->looked_ns)
                : place->seen_ns;
    }
}

/* Without switch records. The counts are exact only while a thread waits, so the balance carries
 * their lag from one poll to the next. */
static void counts_settle(struct outside_thread *thread, const struct proc_schedule *schedule,
                          struct place *place, uint64_t now_ns)
{
    struct wait_account *waits = &thread->waits;
    struct outside *outside = thread->process->outside;
    uint64_t elapsed_ns = excess(now_ns, thread->looked_ns);
    uint64_t queued_ns = excess(schedule->queued_ns, thread->schedule.queued_ns);
    uint64_t ran_ns = excess(schedule->cpu_ns, thread->schedule.cpu_ns);
    waits->balance_ns += (int64_t)elapsed_ns - (int64_t)(ran_ns + queued_ns);
    uint64_t queued_end_ns = now_ns;
    if (waits->is_off) {
        int64_t share_ns = waits->balance_ns / (place && waits->balance_ns > 0 ? 2 : 1);
        share_ns = MAX(share_ns, -(int64_t)excess(thread->looked_ns, waits->since_ns));
        waits->balance_ns -= share_ns;
        uint64_t end_ns = thread->looked_ns + (uint64_t)share_ns;
        built_thread_set_open_wait(thread->built, NULL, NULL);
        wait_add(thread, waits->place, SAMPLE_WAIT, waits->since_ns, end_ns);
        queued_end_ns = MIN(now_ns, end_ns + queued_ns);
    }
    queued_add(thread, waits->place, queued_end_ns, queued_ns);
    if (waits->is_off || place)
        outside->waited_ns = now_ns;
    place_set(&waits->place, place);
    waits->is_off = place != NULL;
    if (!place)
        return;
    /* The wait also stands for brief ones that no poll hit. Older time may be the hypervisor's. */
    int64_t share_ns =
        CLAMP(waits->balance_ns, 0, (int64_t)(elapsed_ns + BRIEF_PAUSES * outside->pause_ns));
    waits->balance_ns = MIN(waits->balance_ns, 0);
    waits->since_ns = now_ns - (uint64_t)share_ns;
}

/* Polls. */

static bool schedule_is_same(const struct proc_schedule *a, const struct proc_schedule *b)
{
    return a->turns == b->turns && a->cpu_ns == b->cpu_ns;
}

/* Reading its memory would then wait for the same lock, and the thread be gone by the end. */
static bool awaits_mmap_lock(const struct outside_thread *thread)
{
    char function[64];
    proc_read(thread->process->pid, thread->tid, "wchan", function, sizeof function);
    static const char *const SIGNS[] = {"mmap",     "munmap",  "mremap", "vma",  "rwsem",
                                        "mprotect", "madvise", "brk",    "mlock"};
    for (size_t i = 0; i < G_N_ELEMENTS(SIGNS); i++) {
        if (strstr(function, SIGNS[i]))
            return true;
    }
    return false;
}

bool mmap_lock_is_contended(const struct outside_process *process)
{
    const struct outside_thread *waiter = thread_find(process->outside, process->mmap_waiter);
    const struct place *place = waiter ? waits_open_place(waiter) : NULL;
    return place && place->awaits_mmap_lock;
}

/* NULL if the thread is not waiting, or ran while it was read. */
static struct place *place_take(struct outside_thread *thread, const struct proc_schedule *schedule,
                                char state)
{
    struct outside_process *process = thread->process;
    struct task_block block = {.blocked.number = -1};
    char line[256];
    uint64_t seen_ns = monotonic_ns();
    if (proc_read(process->pid, thread->tid, "syscall", line, sizeof line) < 0)
        process_check_access(process);
    else if (!task_block_parse(line, &block))
        return NULL;
    if (state == 'T' || state == 't') {
        block.blocked.number = -1;
        g_strlcpy(block.call, WAIT_CALL_STOPPED, sizeof block.call);
    } else if (block.pc != 0 && block.blocked.number < 0) {
        g_strlcpy(block.call, WAIT_CALL_FAULT, sizeof block.call);
    }
    struct inside_thread inside;
    bool has_slot = thread_read_inside(thread, &inside);
    if (!wants_waits(thread)) { /* it has just been excluded */
        thread->waits.unwanted_ns = seen_ns;
        return NULL;
    }
    bool may_read = state != 'D' || !awaits_mmap_lock(thread);
    if (!may_read)
        process->mmap_waiter = thread->tid;
    else if (process->mmap_waiter != thread->tid && mmap_lock_is_contended(process))
        return NULL; /* until a later poll */
    struct built_stack stack = stack_of_block(thread, &block, may_read, has_slot ? &inside : NULL);
    struct proc_schedule after;
    if (!proc_read_schedule(process->pid, thread->tid, &after) ||
        !schedule_is_same(schedule, &after))
        return NULL;

    struct place *place = g_rc_box_alloc0(sizeof *place + stack.depth * sizeof(frame_t));
    place->seen_ns = seen_ns;
    place->schedule = after;
    place->block = block;
    place->awaits_mmap_lock = !may_read;
    place->fiber_id = has_slot ? inside.fiber_id : 0;
    place->context = has_slot ? inside.context : 0;
    memcpy(place->frames, stack.frames, stack.depth * sizeof(frame_t));
    place->stack = (struct built_stack){place->frames, stack.depth, stack.end};
    if (may_read)
        gil_read(thread, place);
    return place;
}

/* A recorder that loses records is behind, and misses the thread only long after its exit. A reader
 * takes the later of this end and the thread's own, so the last sign of life will do. */
bool thread_end_if_left(struct outside_thread *thread)
{
    pid_t pid = thread->process->pid;
    struct inside_thread inside;
    if (thread->tid == pid || !thread_read_inside(thread, &inside) || !inside.is_leaving ||
        proc_read_schedule(pid, thread->tid, &(struct proc_schedule){0}))
        return false;
    thread_end(thread, MAX(thread->looked_ns, thread->waits.since_ns));
    return true;
}

/* The source's record of the exit is more exact, so it gets one more drain to arrive. */
static void thread_note_gone(struct outside_thread *thread, uint64_t now_ns)
{
    thread->waits.is_dying = thread->waits.place && thread->waits.place->blocker;
    if (!thread->is_followed)
        thread_end(thread, thread->looked_ns + excess(now_ns, thread->looked_ns) / 2);
    else if (thread->gone_ns == 0)
        thread->gone_ns = now_ns;
    else if (thread->process->outside->drained_ns > thread->gone_ns + 100 * MILLISECOND_NS &&
             !thread_end_if_left(thread))
        thread_end(thread, thread->gone_ns);
}

static bool is_dead(char state)
{
    return state == 'Z' || state == 'X';
}

/* A thread in a brief stop for a sample is as good as running. */
static bool is_waiting(const struct outside_thread *thread, char state, bool has_run)
{
    bool may_be_stopped = thread->is_followed ? thread->process->allows_stops : thread->is_added;
    bool is_sampled = state == 't' && may_be_stopped && has_run;
    return state != 'R' && !is_sampled;
}

/* False if the thread is gone or has exec'd, in which case it may have been freed. */
static bool state_read(struct outside_thread *thread, struct proc_stat *stat, uint64_t now_ns)
{
    struct outside_process *process = thread->process;
    if (!proc_read_stat(process->pid, thread->tid, stat) ||
        (!process->is_followed && thread->tid == process->pid &&
         stat->start_ticks != process->start_ticks)) {
        thread_note_gone(thread, now_ns);
        return false;
    }
    if (process_check_exec(process, stat))
        return false;
    if (stat->layout != 0)
        process->layout_ns = now_ns;
    /* During an exec the name may be the next image's already. */
    bool is_in_exec = stat->layout == 0 && process->layout != 0 && !stat->is_exiting;
    if (!thread->is_followed && !is_in_exec && !g_str_equal(stat->name, thread->name))
        thread_set_name(thread, stat->name);
    return true;
}

/* A thread that a kill woke must not be seen to leave its wait, however long it takes to die. If
 * this returns true, the thread may have been freed. */
static bool dying_poll(struct outside_thread *thread, const struct proc_schedule *schedule,
                       uint64_t now_ns)
{
    const struct place *place = thread->waits.place;
    if (!place || !place->blocker || schedule_is_same(schedule, &thread->schedule))
        return false;
    struct proc_stat stat;
    if (!state_read(thread, &stat, now_ns))
        return true;
    thread->waits.is_dying = stat.is_killed;
    if (!stat.is_killed)
        return false;
    if (!has_switches(thread)) {
        thread->cpu.used_ns += excess(schedule->cpu_ns, thread->schedule.cpu_ns);
        thread->schedule.cpu_ns = schedule->cpu_ns;
    }
    thread_set_busy(thread, true);
    if (is_dead(stat.state))
        thread_note_gone(thread, now_ns);
    return true;
}

bool sleeper_exclusion_changed(struct outside_thread *thread)
{
    /* It may have fallen asleep before the region was found. A search in vain is slow. */
    const struct outside_process *process = thread->process;
    if (!thread->is_asleep || !process->has_region || (thread->lacked_slot && !thread->has_slot))
        return false;
    struct inside_thread inside;
    thread->lacked_slot = !inside_find_thread(process->outside->options.inside,
                                              process->region.region_id, thread->own_tid, &inside);
    return !thread->lacked_slot && inside.is_excluded != thread->is_excluded;
}

/* Ends the open wait, and lets the rest of it be a new one. */
static void wait_split(struct outside_thread *thread, uint64_t now_ns)
{
    struct wait_account *waits = &thread->waits;
    if (waits->is_off && has_switches(thread)) {
        interval_close(thread, now_ns, -1);
        ended_record(thread);
    } else if (waits->is_off) {
        built_thread_set_open_wait(thread->built, NULL, NULL);
        wait_add(thread, waits->place, SAMPLE_WAIT, waits->since_ns, now_ns);
        waits->is_off = false;
    }
    place_set(&waits->place, NULL);
    waits->since_ns = thread->looked_ns = now_ns;
}

static void exclusion_follow(struct outside_thread *thread, bool has_run, uint64_t now_ns)
{
    bool is_split = !has_run && sleeper_exclusion_changed(thread);
    if (is_split)
        wait_split(thread, now_ns);
    if (is_split || (has_run && thread->is_excluded))
        thread_read_inside(thread, &(struct inside_thread){0});
}

void thread_poll(struct outside_thread *thread)
{
    struct outside_process *process = thread->process;
    struct wait_account *waits = &thread->waits;
    uint64_t now_ns = monotonic_ns();
    struct proc_schedule schedule;
    if (!proc_read_schedule(process->pid, thread->tid, &schedule)) {
        thread_note_gone(thread, now_ns);
        return;
    }
    bool has_run = !schedule_is_same(&schedule, &thread->schedule);
    if (dying_poll(thread, &schedule, now_ns))
        return;
    exclusion_follow(thread, has_run, now_ns);
    if (!wants_waits(thread) && !process->awaits_exec)
        waits->unwanted_ns = now_ns;
    if (!has_run && (waits->place || (thread->is_asleep && !wants_waits(thread)))) {
        thread->looked_ns = now_ns;
        if (process->threads.length == 1)
            process->layout_ns = now_ns;
        waits->is_doubtful = false;
        ended_record(thread);
        thread_set_busy(thread, !thread->is_followed && ++thread->still_polls < IDLE_AFTER_POLLS);
        return;
    }
    /* Switch records say that it is running or queued, which saves reading its state. */
    struct proc_stat stat = {.state = 'R'};
    if (!has_switches(thread) || (waits->is_off && !waits->is_preempted) || !has_run ||
        waits->is_doubtful) {
        if (!state_read(thread, &stat, now_ns))
            return;
    }
    thread->is_asleep = is_waiting(thread, stat.state, has_run) && !stat.is_exiting;
    struct place *place =
        thread->is_asleep && wants_waits(thread) ? place_take(thread, &schedule, stat.state) : NULL;
    if (has_switches(thread))
        switches_settle(thread, &schedule, place);
    else
        counts_settle(thread, &schedule, place, now_ns);
    place_set(&place, NULL);
    merged_record(thread, thread->is_followed ? process->outside->drained_ns : now_ns,
                  MAX(process->outside->pause_ns / 2, MERGE_BELOW_NS));

    thread->cpu.used_ns += excess(schedule.cpu_ns, thread->schedule.cpu_ns);
    thread->schedule = schedule;
    thread->looked_ns = now_ns;
    thread->still_polls = 0;
    waits->tail_ns = 0;
    process->has_run = true;
    thread_set_busy(thread, true);
    samples_settle(thread, stat.state == 'R');
    if (is_dead(stat.state))
        thread_note_gone(thread, now_ns);
}

struct place *waits_open_place(const struct outside_thread *thread)
{
    const struct wait_account *waits = &thread->waits;
    if (!waits->is_off || waits->is_preempted || !wants_waits(thread))
        return NULL;
    return !has_switches(thread) || (waits->place && waits->place->seen_ns >= waits->since_ns)
               ? waits->place
               : NULL;
}

void waits_publish(struct outside_thread *thread)
{
    const struct wait_account *waits = &thread->waits;
    if (waits->is_dying)
        return;
    uint64_t end_ns = thread->looked_ns;
    if (has_switches(thread) && !waits->is_doubtful)
        end_ns = MAX(end_ns, thread->process->outside->drained_ns);
    ended_record(thread);
    merged_record(thread, end_ns, 1);
    gil_stretch_end(thread, waits_open_place(thread));
    if (!waits->is_off || !wants_waits(thread)) {
        built_thread_set_open_wait(thread->built, NULL, NULL);
        return;
    }
    const struct place *place = waits_open_place(thread);
    struct built_wait wait = wait_of(place, waits->is_preempted ? SAMPLE_RUNNABLE : SAMPLE_WAIT,
                                     waits->since_ns, MAX(end_ns, waits->since_ns));
    const struct built_blocker *known = place ? place->blocker : NULL;
    struct built_blocker blocker =
        known ? *known : (struct built_blocker){.blocked_ns = wait.start_ns};
    /* Threads are first looked at one after the other, within about a second. */
    bool began_unseen = thread->process->attached_ns != 0 && wait.state == SAMPLE_WAIT &&
                        wait.start_ns < thread->process->attached_ns + SECOND_NS;
    blocker.blocker.flags |= began_unseen ? BLOCKER_BEGAN_UNSEEN : 0;
    built_thread_set_open_wait(thread->built, &wait, known || began_unseen ? &blocker : NULL);
}

/* A kill wakes a thread only to end it. The wait that it was in stays open, since that is what a
 * report of a hang is made from. */
static bool last_wait_keep_open(struct outside_thread *thread, uint64_t time_ns)
{
    struct wait_account *waits = &thread->waits;
    struct inside_thread inside;
    /* Without a slot, only a deadlock tells a kill from an exit of the thread's own accord. */
    bool is_deadlocked = waits->place && waits->place->is_deadlocked;
    if (!wants_waits(thread) ||
        (thread_read_inside(thread, &inside) ? inside.is_leaving : !is_deadlocked))
        return false;
    struct ended_wait last = {waits->since_ns, time_ns, NULL, -1};
    place_set(&last.place, waits_open_place(thread));
    if (last.place)
        waits->is_off = false;
    for (guint i = waits->ended ? waits->ended->len : 0; !last.place && i-- > 0;) {
        const struct place *place = g_array_index(waits->ended, struct ended_wait, i).place;
        if (is_deadlocked ? place != waits->place : !place || waits->tail_ns > 2 * MILLISECOND_NS)
            continue;
        last = g_array_index(waits->ended, struct ended_wait, i);
        g_array_remove_index(waits->ended, i);
    }
    if (!last.place)
        return false;
    if (is_deadlocked)
        last.end_ns = MAX(last.end_ns, thread->process->held_ns);
    waits_end(thread, time_ns);
    struct built_wait wait = wait_of(last.place, SAMPLE_WAIT, last.start_ns, last.end_ns);
    built_thread_set_open_wait(thread->built, &wait, last.place->blocker);
    place_set(&last.place, NULL);
    return true;
}

bool waits_close(struct outside_thread *thread, uint64_t time_ns)
{
    if (last_wait_keep_open(thread, time_ns))
        return false;
    waits_end(thread, time_ns);
    return true;
}

void waits_end(struct outside_thread *thread, uint64_t time_ns)
{
    struct wait_account *waits = &thread->waits;
    if (has_switches(thread)) {
        if (waits->is_off)
            interval_close(thread, time_ns, -1);
        else if (!waits->is_doubtful)
            waits->tail_ns += excess(time_ns, MAX(waits->since_ns, thread->looked_ns));
        thread->cpu.used_ns += waits->tail_ns;
        thread->schedule.cpu_ns += waits->tail_ns;
        ended_record(thread);
        thread->schedule.queued_ns += (uint64_t)MAX(-waits->balance_ns, 0);
    } else if (waits->is_off) {
        built_thread_set_open_wait(thread->built, NULL, NULL);
        wait_add(thread, waits->place, SAMPLE_WAIT, waits->since_ns, time_ns);
    }
    merged_record(thread, time_ns, 1);
    gil_stretch_end(thread, NULL);
}

void waits_free(struct wait_account *waits)
{
    place_set(&waits->place, NULL);
    place_set(&waits->earlier, NULL);
    place_set(&waits->brief, NULL);
    place_set(&waits->merged, NULL);
    place_set(&waits->gil.place, NULL);
    for (guint i = 0; waits->ended && i < waits->ended->len; i++)
        place_set(&g_array_index(waits->ended, struct ended_wait, i).place, NULL);
    g_clear_pointer(&waits->ended, g_array_unref);
}
