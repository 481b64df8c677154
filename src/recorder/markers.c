/* Records markers. */
#include "recorder/registry.h"
#include "recorder/sites.h"

#include <tacho/markers.h>

void tacho_mark_(tacho_site_ *site)
{
    struct thread *thread = thread_current();
    uint32_t id = registry_is_current() ? site_admit(site, thread) : 0;
    if (id == 0)
        return;
    struct lane *lane = thread_hold_lane(thread);
    if (lane == NULL) {
        thread_count_unwritten(thread);
        return;
    }

    uint8_t *at = lane_reserve(lane, RECORD_HEAD_BYTES + 2 * UINT_MAX_BYTES) + RECORD_HEAD_BYTES;
    at = encode_time(at, &lane->clock_ticks, recorder_now(), 0);
    at = encode_uint(at, id);
    lane_commit_record(lane, RECORD_MARK, at, 1);
    lane_release(lane);
}
