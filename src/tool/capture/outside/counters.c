/* Reads the counters of CPU time that a cgroup's quota or the hypervisor withheld. */
#include "common/format/scheduling_types.h"
#include "common/proc/cgroup.h"
#include "tool/capture/outside/state.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    QUOTAS_MAX = 256,
    MEMBERSHIP_MIN_NS = 10 * MILLISECOND_NS, /* a launcher may still be moving the process */
    STEAL_PERIOD_NS = 250 * MILLISECOND_NS,
};

#define RISE_SITE(name)                                                              \
    {                                                                                \
        SITE_MARKER, name, "Usage", TACHO_COLOR_GREY, SITE_IS_SCHEDULING, &rise_type \
    }

static const struct built_site THROTTLED_SITE = RISE_SITE(THROTTLED_NAME);
static const struct built_site STEAL_SITE = RISE_SITE(STEAL_NAME);

/* What a counter did between its last two readings. */
struct rise {
    uint64_t from_ns;
    uint64_t to_ns;
    uint64_t amount_ns;
};

struct quota {
    char stat_path[CGROUP_PATH_BYTES]; /* "" while there is no quota */
    uint64_t search_due_ns;
    uint64_t round_ns;
    uint64_t throttled_ns;
    struct rise rise;
};

static bool file_read(const char *path, char *text, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd >= 0 ? read(fd, text, capacity - 1) : 0;
    if (fd >= 0)
        close(fd);
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

static void rise_record(const struct outside_process *process, const struct built_site *site,
                        struct rise rise)
{
    const struct outside_thread *first = process->threads.head->data;
    tacho_value values[RISE_FIELDS] = {[RISE_NS] = tacho_duration((int64_t)rise.amount_ns),
                                       [RISE_PERIOD_NS] =
                                           tacho_duration((int64_t)(rise.to_ns - rise.from_ns))};
    struct built_marker marker = {
        .site = site, .time_ns = rise.to_ns, .values = values, .value_count = RISE_FIELDS};
    if (rise.amount_ns > 0)
        built_thread_add_marker(first->built, &marker);
}

/* Looks less often as the process grows older, down to once a second. */
static void membership_refresh(struct outside_process *process, uint64_t now_ns)
{
    struct counters *counters = &process->outside->counters;
    uint64_t age_ns = excess(now_ns, process->image_ns);
    char text[CGROUP_TEXT_BYTES];
    if (now_ns < process->quota_due_ns || age_ns < MEMBERSHIP_MIN_NS || !process->has_run ||
        proc_read(process->pid, 0, "cgroup", text, sizeof text) <= 0)
        return;
    process->quota_due_ns = now_ns + MIN(age_ns, SECOND_NS);
    if (!counters->quotas)
        counters->quotas = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct quota *quota = g_hash_table_lookup(counters->quotas, text);
    if (!quota && g_hash_table_size(counters->quotas) < QUOTAS_MAX)
        g_hash_table_insert(counters->quotas, g_strdup(text), quota = g_new0(struct quota, 1));
    process->quota = quota;
    if (!quota || quota->stat_path[0] || now_ns < quota->search_due_ns)
        return;
    quota->search_due_ns = process->quota_due_ns;
    if (!cgroup_find_quota(text, CGROUP_ROOT, file_read, quota->stat_path))
        quota->stat_path[0] = '\0';
}

/* Once in a round, however many processes share it. The recorder may be in the same cgroup, so
 * the time is taken after the reading, which then cannot be from a later one. */
static struct rise quota_read(struct quota *quota, uint64_t round_ns)
{
    if (!quota || !quota->stat_path[0])
        return (struct rise){0};
    if (quota->round_ns == round_ns)
        return quota->rise;
    char text[CGROUP_TEXT_BYTES];
    uint64_t throttled_ns = quota->throttled_ns;
    bool is_read = file_read(quota->stat_path, text, sizeof text) &&
                   cgroup_parse_throttled(text, &throttled_ns);
    quota->rise = (struct rise){quota->round_ns, monotonic_ns(),
                                quota->round_ns ? excess(throttled_ns, quota->throttled_ns) : 0};
    quota->round_ns = is_read ? round_ns : 0;
    quota->throttled_ns = throttled_ns;
    return quota->rise;
}

/* The count is in clock ticks, of which the first may have been nearly full already. */
static struct rise steal_read(struct counters *counters, uint64_t now_ns)
{
    g_autofree char *text = NULL;
    struct rise rise = {.from_ns = counters->steal_read_ns};
    if (now_ns < counters->steal_read_ns + STEAL_PERIOD_NS)
        return rise;
    counters->steal_read_ns = now_ns;
    if (!counters->steal_ticks)
        counters->steal_ticks = g_array_new(false, false, sizeof(uint64_t));
    if (g_file_get_contents("/proc/stat", &text, NULL, NULL))
        rise.amount_ns = excess(proc_steal_advance(counters->steal_ticks, text), 1) *
                         (SECOND_NS / (uint64_t)sysconf(_SC_CLK_TCK));
    rise.to_ns = monotonic_ns();
    return rise;
}

static bool wants_readings(const struct outside_process *process)
{
    const struct settings *settings = &process->outside->settings;
    if (!process->threads.head || process->awaits_exec)
        return false;
    return process->has_region ? process->region.usage_ns != 0 && !process->region.is_paused
                               : settings->usage_ns != 0 && !settings->paused;
}

void counters_read(struct outside *outside, const GPtrArray *processes)
{
    uint64_t now_ns = monotonic_ns();
    struct rise steal = steal_read(&outside->counters, now_ns);
    for (guint i = 0; i < processes->len; i++) {
        struct outside_process *process = processes->pdata[i];
        if (!wants_readings(process))
            continue;
        membership_refresh(process, now_ns);
        /* A service thread reads the quota's counter itself. */
        if (!process->has_region || !process->region.has_service)
            rise_record(process, &THROTTLED_SITE, quota_read(process->quota, now_ns));
        rise_record(process, &STEAL_SITE, steal);
    }
}

void counters_clear(struct counters *counters)
{
    g_clear_pointer(&counters->quotas, g_hash_table_unref);
    g_clear_pointer(&counters->steal_ticks, g_array_unref);
}
