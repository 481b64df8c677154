#include "tool/analysis/heap_groups.h"

#include <math.h>

void heap_group_free(struct heap_group *group)
{
    if (group->timeline)
        g_array_unref(group->timeline->trends);
    g_free(group->timeline);
    g_free(group);
}

const char *heap_group_name(const struct heap_group *group)
{
    return group->pool ?: HEAP_MALLOC " and " HEAP_MMAP;
}

uint64_t heap_amount_margin(const struct heap_amount *amount)
{
    return (uint64_t)(2 * 1024 * sqrt((double)amount->variance));
}

/* Each time that the sampled blocks are replaced, the estimate is drawn anew, and the peak is the
 * highest draw. The highest of n lies about sqrt(2 ln n) deviations up. The larger factor covers
 * the moments in between. */
uint64_t heap_peak_margin(const struct heap_amount *peak, const struct heap_amount *allocated)
{
    double turnovers = MAX((double)allocated->variance / (double)MAX(peak->variance, 1), 1);
    return (uint64_t)(1024 * sqrt((4 + 3 * log(turnovers)) * (double)peak->variance));
}

uint64_t resident_unexplained_bytes(const struct resident_reading *reading)
{
    return reading->anonymous_bytes - MIN(reading->anonymous_bytes, reading->heap_bytes);
}

/* The kernel counts a shared anonymous mapping as shared memory. */
uint64_t resident_absent_bytes(const struct resident_reading *reading)
{
    uint64_t room_bytes = reading->resident_bytes - reading->file_bytes;
    return reading->heap_bytes - MIN(reading->heap_bytes, room_bytes);
}

bool heap_group_has_end_reading(const struct heap_group *group)
{
    uint64_t read_bytes = group->resident[HEAP_AT_END].heap_bytes;
    return heap_is_near_peak(MIN(read_bytes, group->live.bytes),
                             MAX(read_bytes, group->live.bytes));
}
