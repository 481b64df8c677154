/* Turns switches, and the last known state of each fiber, into stretches of running and parking. */
#include "tool/recording/read/image_threads.h"
#include "tool/recording/read/reading.h"

static void give_stretch(const struct reading *reading, struct fiber_event event, int64_t end_ns)
{
    event.duration_ns = MAX(end_ns - event.start_ns, 0);
    if (event.thread && event.thread->is_fiber && is_chosen(reading, event.thread) &&
        is_in_window(reading, event.start_ns, end_ns))
        reading->visitor.fiber(reading->visitor.state, &event);
}

void fibers_read_switch(const struct reading *reading, const struct record *record)
{
    const struct process_image *image = reading->image;
    int64_t now_ns = timeline_ns(image->timeline, record->ticks);
    struct fiber_event ran = {
        .thread = image_thread(image, record->turn.from_id),
        .carrier = reading->carrier,
        .start_ns = timeline_ns(image->timeline, record->ticks - record->turn.ran_ticks),
    };
    struct fiber_event waited = {
        .thread = image_thread(image, owner_id(record->owner)),
        .start_ns = timeline_ns(image->timeline, record->ticks - record->turn.parked_ticks),
        .is_parked = true,
    };
    give_stretch(reading, ran, now_ns);
    give_stretch(reading, waited, now_ns);
}

void fibers_finish(const struct reading *reading)
{
    const GPtrArray *threads = reading->reader->pool.recording->threads;
    for (guint i = 0; i < threads->len; i++) {
        const struct thread *thread = threads->pdata[i];
        if (thread->fiber_status == FIBER_UNKNOWN)
            continue;
        struct fiber_event last = {
            .thread = thread,
            .carrier = thread->fiber_status == FIBER_RUNNING ? thread->carrier : NULL,
            .start_ns = thread->since_ns,
            .is_parked = thread->fiber_status != FIBER_RUNNING,
            .is_open = thread->fiber_status != FIBER_ENDED,
        };
        give_stretch(reading, last, thread->end_ns);
    }
}
