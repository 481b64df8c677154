/* Processes of one recording can have different rates. The fastest loses no detail. */
#include "export/period.h"

enum {
    NS_PER_SECOND = 1000000000,
    UNSAMPLED_PERIOD_NS = 1000000
};

uint64_t sampling_period_ns(const struct recording *recording)
{
    uint32_t rate_hz = 0;
    for (guint i = 0; i < recording->processes->len; i++) {
        const struct process *process = recording->processes->pdata[i];
        rate_hz = MAX(rate_hz, process->rate_hz);
    }
    return rate_hz ? MAX(NS_PER_SECOND / rate_hz, 1) : UNSAMPLED_PERIOD_NS;
}
