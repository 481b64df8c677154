#include "lib/probes/quota.h"

#include "common/format/clock.h"
#include "lib/core/procfs.h"

#include <fcntl.h>

/* Readings come often enough for a snapshot to have the one after its trigger. */
#define READING_PERIOD_NS UINT64_C(250000000)
#define SEARCH_PERIOD_NS UINT64_C(60000000000)

static bool file_read(const char *path, char *text, size_t capacity)
{
    return procfs_read_line(AT_FDCWD, path, text, capacity);
}

static bool quota_find(struct quota *quota)
{
    return file_read("/proc/self/cgroup", quota->text, sizeof quota->text) &&
           cgroup_find_quota(quota->text, CGROUP_ROOT, file_read, quota->stat_path);
}

struct quota_rise quota_read_if_due(struct quota *quota, uint64_t now_ns)
{
    if (now_ns < quota->due_ns)
        return (struct quota_rise){0};
    uint64_t before_ns = quota->read_ns;
    uint64_t throttled_ns = quota->throttled_ns;
    bool is_read = (before_ns != 0 || quota_find(quota)) &&
                   file_read(quota->stat_path, quota->text, sizeof quota->text) &&
                   cgroup_parse_throttled(quota->text, &quota->throttled_ns);
    quota->read_ns = is_read ? clock_ns(CLOCK_MONOTONIC) : 0;
    quota->due_ns = now_ns + (is_read ? READING_PERIOD_NS : SEARCH_PERIOD_NS);
    if (!is_read || before_ns == 0 || quota->throttled_ns < throttled_ns)
        return (struct quota_rise){0};
    return (struct quota_rise){quota->throttled_ns - throttled_ns, quota->read_ns - before_ns};
}
