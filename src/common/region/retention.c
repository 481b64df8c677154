#include "common/region/retention.h"

#include "common/region/liveness.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <time.h>
#include <unistd.h>

enum {
    NAME_BYTES = 16 + sizeof REGION_SUFFIX,
    CROWD_REGIONS = 64,
    SLACK_REGIONS = 2,      /* that can come and go between sweeps */
    TMPFS_ENTRY_BYTES = 20, /* what each adds to the size of a directory */
    UNBORN_GRACE_S = 60,
    VANISHING_NS = 100000000,
    SECOND_NS = 1000000000,
};

/* Retention: dead regions are bucketed by how their process ended, and each bucket keeps its
 * newest. Disk space goes to the buckets in this order. */
enum bucket_kind {
    BUCKET_FAULTS,
    BUCKET_KILLS,
    BUCKET_LATE_EXITS,
    BUCKET_EARLY_EXITS,
    /* Also forked children that vanished at once, which happens when their exec or _exit() could
     * not be recorded. */
    BUCKET_INSTANT_EXITS,
    BUCKET_COUNT
};

struct leftover {
    uint64_t died_unix_ns;
    uint64_t size_bytes;
    char name[NAME_BYTES];
};

struct bucket {
    size_t capacity;
    size_t count;
    struct leftover items[KEPT_CRASHES + 1]; /* newest first */
};

struct sweep {
    int directory;
    struct bucket buckets[BUCKET_COUNT];
};

static void bucket_add(struct bucket *bucket, const struct leftover *leftover, int directory)
{
    size_t at = bucket->count++;
    for (; at > 0 && bucket->items[at - 1].died_unix_ns < leftover->died_unix_ns; at--)
        bucket->items[at] = bucket->items[at - 1];
    bucket->items[at] = *leftover;
    if (bucket->count > bucket->capacity)
        unlinkat(directory, bucket->items[--bucket->count].name, 0);
}

/* Returns the bucket for a dead region, or NULL if there is no reason to keep it. */
static struct bucket *bucket_choose(struct sweep *sweep, int file, uint64_t *died_unix_ns)
{
    uint32_t ending;
    int32_t exit_status;
    uint32_t crash_signal;
    uint64_t parent_id;
    uint64_t started_ns;
    uint64_t checked_ns[2];
    if (!REGION_FIELD_READ(file, ending, &ending) ||
        !REGION_FIELD_READ(file, exit_status, &exit_status) ||
        !REGION_FIELD_READ(file, crash_signal, &crash_signal) ||
        !REGION_FIELD_READ(file, identity.parent_region_id, &parent_id) ||
        !REGION_FIELD_READ(file, identity.started.unix_ns, &started_ns) ||
        !REGION_FIELD_READ(file, status[0].now.unix_ns, &checked_ns[0]) ||
        !REGION_FIELD_READ(file, status[1].now.unix_ns, &checked_ns[1]))
        return NULL;
    *died_unix_ns = checked_ns[checked_ns[1] > checked_ns[0]];
    uint64_t life_s = (*died_unix_ns - started_ns) / SECOND_NS;
    bool has_vanished = parent_id != 0 && *died_unix_ns - started_ns < VANISHING_NS;
    if (crash_signal != 0)
        return &sweep->buckets[BUCKET_FAULTS];
    if (ending == ENDING_EXEC || (ending == ENDING_EXIT && exit_status == 0))
        return NULL;
    if (ending == ENDING_NONE && !has_vanished)
        return &sweep->buckets[BUCKET_KILLS];
    if (life_s == 0)
        return &sweep->buckets[BUCKET_INSTANT_EXITS];
    return &sweep->buckets[life_s < 60 ? BUCKET_EARLY_EXITS : BUCKET_LATE_EXITS];
}

static void file_judge(struct sweep *sweep, int file, const char *name)
{
    struct stat status;
    uint64_t magic = 0;
    uint32_t version = 0;
    /* A dead region can be locked too, by a child that maps it. Removing it would free nothing. */
    if (region_is_locked(file) || fstat(file, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_uid != geteuid())
        return;
    if (!REGION_FIELD_READ(file, magic, &magic) || magic == 0) {
        /* Its process may still be setting it up. */
        if (time(NULL) - status.st_mtime > UNBORN_GRACE_S)
            unlinkat(sweep->directory, name, 0);
        return;
    }
    if (magic != REGION_MAGIC || !REGION_FIELD_READ(file, format_version, &version) ||
        version != FORMAT_VERSION)
        return;
    struct leftover leftover = {.size_bytes = (uint64_t)status.st_blocks * S_BLKSIZE};
    memcpy(leftover.name, name, NAME_BYTES);
    struct bucket *bucket = bucket_choose(sweep, file, &leftover.died_unix_ns);
    if (bucket != NULL)
        bucket_add(bucket, &leftover, sweep->directory);
    else
        unlinkat(sweep->directory, name, 0);
}

static void region_judge(struct sweep *sweep, const char *name)
{
    int file = openat(sweep->directory, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0)
        return;
    file_judge(sweep, file, name);
    close(file);
}

/* Returns the count of regions. `visit` may be NULL. */
static size_t regions_visit(struct sweep *sweep, void (*visit)(struct sweep *, const char *))
{
    _Alignas(struct dirent64) char entries[1024];
    size_t count = 0;
    lseek(sweep->directory, 0, SEEK_SET);
    for (ssize_t size; (size = getdents64(sweep->directory, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            const char *name = entries + at + offsetof(struct dirent64, d_name);
            if (strspn(name, "0123456789abcdef") != 16 || strcmp(name + 16, REGION_SUFFIX) != 0)
                continue;
            count++;
            if (visit != NULL)
                visit(sweep, name);
        }
    }
    return count;
}

/* Removes what does not fit in `room_bytes`, the first `spared` aside. Returns the room left. */
static uint64_t bucket_fit(const struct bucket *bucket, size_t spared, uint64_t room_bytes,
                           int directory)
{
    for (size_t i = 0; i < bucket->count; i++) {
        const struct leftover *item = &bucket->items[i];
        if (item->size_bytes <= room_bytes)
            room_bytes -= item->size_bytes;
        else if (i < spared)
            room_bytes = 0;
        else
            unlinkat(directory, item->name, 0);
    }
    return room_bytes;
}

static void buckets_fit(const struct sweep *sweep, uint64_t room_bytes)
{
    size_t count = 0;
    for (int kind = 0; kind < BUCKET_COUNT; kind++) {
        const struct bucket *bucket = &sweep->buckets[kind];
        bool spares_newest = kind <= BUCKET_KILLS || count == 0;
        room_bytes = bucket_fit(bucket, spares_newest, room_bytes, sweep->directory);
        count += bucket->count;
    }
}

/* Returns the count of entries that are left, or 0 if the directory's size does not tell it. */
static uint32_t sweep_run(const char *directory, uint64_t random)
{
    struct sweep sweep = {.directory = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (sweep.directory < 0)
        return 0;
    for (int kind = 0; kind < BUCKET_COUNT; kind++)
        sweep.buckets[kind].capacity = kind <= BUCKET_KILLS ? KEPT_CRASHES : KEPT_FAILED_EXITS;
    size_t count = regions_visit(&sweep, NULL);
    uint32_t left_count = 0;
    struct statfs space;
    if (count > 0 && random % count < CROWD_REGIONS && fstatfs(sweep.directory, &space) == 0) {
        regions_visit(&sweep, region_judge);
        /* A tmpfs without a limit has no blocks. */
        buckets_fit(&sweep, space.f_blocks * space.f_bsize / KEPT_SHARE_DIVISOR ?: UINT64_MAX);
        struct stat status;
        if (space.f_type == TMPFS_MAGIC && fstat(sweep.directory, &status) == 0)
            left_count = (uint32_t)(status.st_size / TMPFS_ENTRY_BYTES);
    }
    close(sweep.directory);
    return left_count;
}

void retention_sweep(const char *directory, uint64_t random)
{
    sweep_run(directory, random);
}

void retention_sweep_if_grown(const char *directory, uint64_t random, uint64_t size_bytes,
                              _Atomic uint32_t *swept_count)
{
    uint32_t count = (uint32_t)(size_bytes / TMPFS_ENTRY_BYTES);
    uint32_t known = atomic_load_explicit(swept_count, memory_order_relaxed);
    if (count > known)
        atomic_store_explicit(swept_count, sweep_run(directory, random), memory_order_relaxed);
    else if (count + SLACK_REGIONS < known)
        atomic_store_explicit(swept_count, count + SLACK_REGIONS, memory_order_relaxed);
}
