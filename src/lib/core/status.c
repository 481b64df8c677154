#include "lib/core/status.h"

#include "lib/core/recorder.h"
#include "lib/core/sandbox.h"
#include "lib/core/sparse.h"

#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

/* The kernel's high-water mark outlasts exec, so it may be that of a large parent that used vfork.
 * One that is above this at the start counts only once it has risen. */
static const uint64_t FRESH_IMAGE_MAX_BYTES = 16 << 20;

static uint64_t inherited_peak_bytes;
static _Atomic uint64_t discounted_cpu_ns;
static _Atomic bool is_updating;
static bool is_starting; /* until the update that ends a start */

static struct resource_limits limits_read(void)
{
    struct resource_limits limits = {0};
    for (int resource = 0; resource < RESOURCE_COUNT; resource++) {
        struct rlimit limit;
        if (getrlimit(resource, &limit) != 0)
            continue;
        limits.known |= UINT64_C(1) << resource;
        limits.soft[resource] = limit.rlim_cur + 1;
        limits.hard[resource] = limit.rlim_max + 1;
    }
    return limits;
}

/* 0 if a sandbox hides it. */
static uint64_t peak_read(void)
{
    struct rusage used = {0};
    sandbox_syscall(SYS_getrusage, (long[6]){RUSAGE_SELF, (long)&used});
    return (uint64_t)used.ru_maxrss * 1024;
}

static void peak_publish(void)
{
    uint64_t peak_bytes = peak_read();
    if (is_starting)
        inherited_peak_bytes = peak_bytes > FRESH_IMAGE_MAX_BYTES ? peak_bytes : 0;
    if (peak_bytes > inherited_peak_bytes)
        atomic_store(&recorder.region->peak_resident_bytes, peak_bytes);
}

void status_open(const struct settings *settings)
{
    atomic_store(&discounted_cpu_ns, clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    atomic_store(&recorder.region->supervision.discounted_cpu_ns, discounted_cpu_ns);
    is_starting = true;
    atomic_store(&is_updating, false);
    atomic_store(&recorder.region->lowest_rate_hz, UINT32_MAX);
    recorder.region->status[0].limits = limits_read();
    status_publish_settings(settings);
    /* Pairs with a reader's acquire of the magic. */
    atomic_store_explicit(&recorder.region->magic, REGION_MAGIC, memory_order_release);
}

/* A forked child publishes its parent's settings again, and printf's code would cost it several
 * page faults. Under the profiler's lock, though a fork can come at any point. */
static const char *settings_text(const struct settings *settings)
{
    static _Atomic bool is_whole;
    static char text[REGION_SETTINGS_BYTES] BULKY;
    static struct settings formatted BULKY;
    if (!atomic_load(&is_whole) || !settings_are_same(&formatted, settings)) {
        atomic_store(&is_whole, false);
        settings_copy(&formatted, settings);
        settings_format(settings, text, sizeof text);
        atomic_store(&is_whole, true);
    }
    return text;
}

void status_publish_settings(const struct settings *settings)
{
    struct region_header *region = recorder.region;
    uint64_t count = atomic_load(&region->settings_count) + 1;
    const char *text = settings_text(settings);
    memcpy(region->settings[count % 2], text, strlen(text) + 1);
    atomic_store(&region->settings_count, count);
}

void status_publish_rate(uint32_t rate_hz)
{
    struct region_header *region = recorder.region;
    atomic_store(&region->lowest_rate_hz, MIN(atomic_load(&region->lowest_rate_hz), rate_hz));
    atomic_store(&region->highest_rate_hz, MAX(atomic_load(&region->highest_rate_hz), rate_hz));
}

void status_discount_cpu(uint64_t cpu_ns)
{
    atomic_store(&recorder.region->supervision.discounted_cpu_ns,
                 atomic_fetch_add(&discounted_cpu_ns, cpu_ns) + cpu_ns);
}

void status_update(void)
{
    if (recorder.is_halted || atomic_exchange(&is_updating, true))
        return;
    struct region_header *region = recorder.region;
    uint64_t count = atomic_load(&region->status_count) + 1;
    uint64_t discounted_ns = atomic_load(&discounted_cpu_ns);
    uint64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (cpu_ns == 0) /* a sandbox hides the clock */
        cpu_ns = region->status[(count - 1) % 2].cpu_ns + discounted_ns;
    region->status[count % 2] = (struct process_status){
        .now = clock_read(recorder.clock),
        .cpu_ns = cpu_ns > discounted_ns ? cpu_ns - discounted_ns : 0,
        .limits = is_starting ? region->status[0].limits : limits_read(),
    };
    peak_publish();
    is_starting = false;
    atomic_store(&region->status_count, count);
    atomic_store(&is_updating, false);
}
