/* A ring belongs to an idle event on the caller, so it outlives any thread that writes to it. */
#include "tool/capture/outside/perf_rings.h"

#include "tool/util/filter_probe.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    RING_MIN_BYTES = 32 << 10,
    RING_USUAL_BYTES = 512 << 10, /* what kernel.perf_event_mlock_kb allows a user for each CPU */
    TOTAL_MAX_BYTES = 32 << 20,
};

struct perf_event_attr perf_rings_attributes(void)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID,
        .sample_id_all = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

int perf_event_open(const struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    if (!system_call_is_survivable(SYS_perf_event_open))
        return -1;
    return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

void perf_error_set(GError **error, int number)
{
    g_autofree char *level = NULL;
    g_file_get_contents("/proc/sys/kernel/perf_event_paranoid", &level, NULL, NULL);
    const char *cause = g_strerror(number);
    if (number == EMFILE)
        cause = "too few file descriptors; raise the hard limit of `ulimit -n`";
    else if ((number == EACCES || number == EPERM) && level && g_ascii_strtoll(level, NULL, 10) > 2)
        cause = "kernel.perf_event_paranoid is above 2; lower it, or use CAP_PERFMON";
    else if (number == EACCES || number == EPERM)
        cause = "a seccomp filter or security module refuses perf_event_open, as in a container "
                "without CAP_PERFMON";
    g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(number), "cannot use perf events: %s",
                cause);
}

/* /sys may not be mounted, and a container's /proc/stat may leave out CPUs that it runs on. */
static GArray *online_cpus(void)
{
    GArray *cpus = g_array_new(FALSE, FALSE, sizeof(int));
    cpu_set_t own;
    if (sched_getaffinity(0, sizeof own, &own) != 0)
        CPU_ZERO(&own);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &own))
            g_array_append_val(cpus, cpu);
    }
    g_autofree char *text = NULL;
    g_file_get_contents("/proc/stat", &text, NULL, NULL);
    for (const char *at = text; at && (at = strstr(at, "\ncpu")); at++) {
        int cpu = (int)g_ascii_strtoll(at + strlen("\ncpu"), NULL, 10);
        if (!CPU_ISSET(cpu, &own))
            g_array_append_val(cpus, cpu);
    }
    return cpus;
}

static void rings_unmap(struct perf_rings *rings)
{
    for (size_t i = 0; i < rings->count && rings->each[i].page; i++)
        munmap(g_steal_pointer(&rings->each[i].page), rings->page_bytes + rings->size_bytes);
}

static bool rings_map(struct perf_rings *rings)
{
    for (size_t i = 0; i < rings->count; i++) {
        void *page = mmap(NULL, rings->page_bytes + rings->size_bytes, PROT_READ | PROT_WRITE,
                          MAP_SHARED, rings->each[i].fd, 0);
        if (page == MAP_FAILED) {
            rings_unmap(rings);
            return false;
        }
        rings->each[i].page = page;
    }
    return true;
}

/* All of a user's recorders share one allowance, and each has RLIMIT_MEMLOCK on top. Where that is
 * too little for a second recorder to live on, half of the allowance is left for it. */
static size_t ring_limit_bytes(size_t count)
{
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (geteuid() != 0 && limit.rlim_cur / count < RING_USUAL_BYTES / 4)
        return RING_USUAL_BYTES / 2;
    return MAX(TOTAL_MAX_BYTES / count, RING_USUAL_BYTES);
}

struct perf_rings *perf_rings_new(size_t wanted_bytes, GError **error)
{
    g_autoptr(GArray) cpus = online_cpus();
    struct perf_rings *rings = g_new0(struct perf_rings, 1);
    rings->each = g_new0(struct perf_ring, cpus->len);
    rings->page_bytes = (size_t)getpagesize();
    struct perf_event_attr idle = perf_rings_attributes();
    idle.disabled = 1;
    int failure = ENODEV;
    for (guint i = 0; i < cpus->len && failure == ENODEV; i++) {
        struct perf_ring ring = {.cpu = g_array_index(cpus, int, i)};
        ring.fd = perf_event_open(&idle, 0, ring.cpu);
        if (ring.fd >= 0)
            rings->each[rings->count++] = ring;
        else
            failure = errno; /* ENODEV if it has gone offline */
    }
    if (failure != ENODEV || rings->count == 0) {
        perf_error_set(error, failure);
        perf_rings_free(rings);
        return NULL;
    }

    size_t limit_bytes = ring_limit_bytes(rings->count);
    for (rings->size_bytes = wanted_bytes; rings->size_bytes >= RING_MIN_BYTES;
         rings->size_bytes /= 2) {
        if (rings->size_bytes <= limit_bytes && rings_map(rings))
            return rings;
    }
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_NOMEM,
                "cannot use perf events: no locked memory is left for their buffers; raise "
                "`ulimit -l` or kernel.perf_event_mlock_kb");
    perf_rings_free(rings);
    return NULL;
}

void perf_rings_free(struct perf_rings *rings)
{
    rings_unmap(rings);
    for (size_t i = 0; i < rings->count; i++)
        close(rings->each[i].fd);
    g_free(rings->each);
    g_free(rings);
}

/* Records are whole words, so the ring's end never splits a word. */
static const void *word_at(const struct perf_rings *rings, const struct perf_ring *ring,
                           uint64_t position)
{
    return (const char *)ring->page + rings->page_bytes + (position & (rings->size_bytes - 1));
}

static void words_copy(const struct perf_rings *rings, const struct perf_ring *ring,
                       uint64_t position, void *to, size_t size_bytes)
{
    for (size_t at = 0; at < size_bytes; at += sizeof(uint64_t))
        memcpy((char *)to + at, word_at(rings, ring, position + at), sizeof(uint64_t));
}

static struct perf_stamp stamp_at(const struct perf_rings *rings, const struct perf_ring *ring,
                                  uint64_t position)
{
    const struct perf_event_header *record = word_at(rings, ring, position);
    struct perf_stamp stamp;
    if (record->type == PERF_RECORD_SAMPLE) {
        struct perf_sample_start start;
        words_copy(rings, ring, position, &start, sizeof start);
        return (struct perf_stamp){start.pid, start.tid, start.time_ns, start.id};
    }
    words_copy(rings, ring, position + record->size - sizeof stamp, &stamp, sizeof stamp);
    return stamp;
}

static const struct perf_event_header *record_at(struct perf_rings *rings,
                                                 const struct perf_ring *ring, uint64_t position)
{
    const struct perf_event_header *record = word_at(rings, ring, position);
    size_t first_bytes = rings->size_bytes - (position & (rings->size_bytes - 1));
    if (record->size <= first_bytes)
        return record;
    memcpy(rings->wrapped, record, first_bytes);
    memcpy((char *)rings->wrapped + first_bytes, word_at(rings, ring, 0),
           record->size - first_bytes);
    return (const void *)rings->wrapped;
}

static uint64_t head_load(const struct perf_ring *ring)
{
    /* Pairs with the kernel's barrier between a record and the head. */
    return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

static void next_time_find(const struct perf_rings *rings, struct perf_ring *ring)
{
    uint64_t tail = ring->page->data_tail;
    ring->next_ns = tail < ring->head ? stamp_at(rings, ring, tail).time_ns : UINT64_MAX;
}

size_t perf_rings_read(struct perf_rings *rings, uint64_t until_ns, perf_record_reader *reader,
                       void *state)
{
    size_t fullest_bytes = 0;
    for (struct perf_ring *ring = rings->each; ring < rings->each + rings->count; ring++) {
        ring->head = head_load(ring);
        fullest_bytes = MAX(fullest_bytes, ring->head - ring->page->data_tail);
        next_time_find(rings, ring);
    }
    for (;;) {
        struct perf_ring *first = rings->each;
        for (struct perf_ring *ring = first + 1; ring < rings->each + rings->count; ring++)
            first = ring->next_ns < first->next_ns ? ring : first;
        if (first->next_ns >= until_ns)
            return fullest_bytes;
        uint64_t tail = first->page->data_tail;
        const struct perf_event_header *record = record_at(rings, first, tail);
        uint64_t end = tail + record->size;
        first->peeked = MAX(first->peeked, end);
        rings->cpu = first->cpu;
        reader(state, record, stamp_at(rings, first, tail));
        /* Pairs with the kernel's read of the tail, after which it overwrites the record. */
        __atomic_store_n(&first->page->data_tail, end, __ATOMIC_RELEASE);
        next_time_find(rings, first);
    }
}

void perf_rings_peek(struct perf_rings *rings, uint32_t type, perf_record_reader *reader,
                     void *state)
{
    /* Not into `wrapped`: the caller may be in the middle of reading a record there. */
    uint64_t copy[16];
    for (struct perf_ring *ring = rings->each; ring < rings->each + rings->count; ring++) {
        for (uint64_t head = head_load(ring); ring->peeked < head;) {
            const struct perf_event_header *record = word_at(rings, ring, ring->peeked);
            if (record->type == type && record->size <= sizeof copy) {
                words_copy(rings, ring, ring->peeked, copy, record->size);
                reader(state, (const void *)copy, stamp_at(rings, ring, ring->peeked));
            }
            ring->peeked += record->size;
        }
    }
}
