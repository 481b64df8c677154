/* Waits for an interpreter's global lock. A process that has no wrappers gets its markers of them
 * from here: one for each stretch that polls saw it spend behind one holder. */
#include "common/format/scheduling.h"
#include "tool/capture/outside/state.h"

TACHO_MARKER_TYPE(lock_type, ("tacho.lock", .table_label = "{call}"),
                  TACHO_TEXT("call", .label = "Call", .format = TACHO_FORMAT_UNIQUE_STRING),
                  TACHO_POINTER("address", .label = "Lock"),
                  TACHO_I32("holder_tid", .label = "Held by thread"));

static const struct built_site GIL_SITE = {.kind = SITE_MARKER,
                                           .name = "lock.gil",
                                           .category = "Locks",
                                           .color = TACHO_COLOR_RED,
                                           .type = &lock_type};

static uint64_t holder_sleeps(const struct outside_thread *waiter, pid_t holder_tid)
{
    struct outside_thread *holder = thread_find(waiter->process->outside, holder_tid);
    char status[PROC_STATUS_BYTES];
    uint64_t sleeps =
        holder && proc_read(waiter->process->pid, holder_tid, "status", status, sizeof status) > 0
            ? gil_holder_sleeps(status)
            : 0;
    if (sleeps == 0)
        return 0;
    struct gil_account *gil = &holder->waits.gil;
    uint64_t added = excess(sleeps, gil->kernel_sleeps);
    gil->own_sleeps += excess(added, gil->stops);
    gil->stops = MIN(excess(gil->stops, added), 1); /* one may be under way */
    gil->kernel_sleeps = sleeps;
    return 1 + gil->own_sleeps;
}

bool gil_read(struct outside_thread *thread, struct place *place)
{
    struct process_space *space = thread->process->space;
    const struct interpreter *interpreter = space ? process_space_interpreter(space) : NULL;
    struct blocker blocker;
    uint64_t from_ns = monotonic_ns();
    if (!interpreter || !gil_wait_decode(interpreter, process_space_reader(space),
                                         &place->block.blocked, thread->own_tid, &blocker)) {
        /* Any other wait ends the rounds, and a stop does not. */
        if (place->block.blocked.number >= 0)
            thread->waits.gil.round.holder = 0;
        return false;
    }
    uint64_t to_ns = monotonic_ns();
    g_strlcpy(place->block.call, WAIT_CALL_GIL, sizeof place->block.call);
    place->blocker = place->blocker ?: g_new0(struct built_blocker, 1);
    place->blocker->blocker = blocker;
    place->holder_tid = 0;
    if (blocker.holder != 0)
        blocker_resolve_holder(thread, place);

    struct gil_round *round = &thread->waits.gil.round;
    gil_round_follow(round, (struct gil_round){place->block.sp, blocker.holder,
                                               holder_sleeps(thread, place->holder_tid), from_ns,
                                               .read_to = to_ns});
    place->blocker->blocked_ns = round->since;
    place->blocker->held_from_ns = round->held_from;
    place->blocker->held_to_ns = round->held_to;
    return true;
}

static bool is_of_stretch(const struct gil_account *gil, const struct place *place)
{
    return gil->place && place_awaits_gil(place) &&
           place->blocker->blocked_ns == gil->place->blocker->blocked_ns;
}

void gil_stretch_end(struct outside_thread *thread, const struct place *open)
{
    struct gil_account *gil = &thread->waits.gil;
    if (!gil->place || is_of_stretch(gil, open))
        return;
    struct rule_values rule = settings_for_site(&thread->process->outside->settings, GIL_SITE.name,
                                                lock_type.name, GIL_SITE.category);
    uint64_t threshold_ns = rule.given & RULE_THRESHOLD ? rule.threshold_ns : MILLISECOND_NS;
    uint32_t holder = gil->place->blocker->blocker.holder;
    tacho_value values[] = {
        [CALL_FIELD_CALL] = tacho_text(WAIT_CALL_GIL),
        [CALL_FIELD_ADDRESS] = tacho_null(),
        [CALL_FIELD_HOLDER_TID] = holder != 0 ? tacho_int(holder) : tacho_null(),
    };
    if (rule.enabled && gil->end_ns >= gil->start_ns + threshold_ns)
        built_thread_add_marker(
            thread->built, &(struct built_marker){&GIL_SITE, gil->end_ns, gil->start_ns, values,
                                                  G_N_ELEMENTS(values), gil->place->stack});
    place_set(&gil->place, NULL);
}

void gil_stretch_add(struct outside_thread *thread, struct place *place, uint64_t start_ns,
                     uint64_t end_ns)
{
    /* A place from before the wait only stands in for it, and may have had another holder. */
    if (!place_awaits_gil(place) || place->seen_ns < start_ns || thread->process->has_region)
        return;
    struct gil_account *gil = &thread->waits.gil;
    gil_stretch_end(thread, place);
    if (!gil->place) {
        place_set(&gil->place, place);
        gil->start_ns = MAX(start_ns, gil->end_ns);
    }
    gil->end_ns = MAX(gil->end_ns, end_ns);
}
