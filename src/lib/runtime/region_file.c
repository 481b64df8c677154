#include "lib/runtime/region_file.h"

#include "common/region/directory.h"
#include "common/region/retention.h"
#include "common/settings/settings.h"
#include "lib/core/area.h"
#include "lib/core/catalogue.h"
#include "lib/core/footprint.h"
#include "lib/core/lock.h"
#include "lib/core/recorder.h"
#include "lib/core/sandbox.h"
#include "lib/core/sparse.h"
#include "lib/core/supervision.h"
#include "lib/probes/timed_call.h"
#include "lib/runtime/handover.h"
#include "lib/runtime/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/close_range.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

_Static_assert(REGION_HELD_DESCRIPTOR == 0, "it is the first in an empty table");

/* The starter may hold a lock of the loader's that the thread needs, so it cannot wait for ever. */
enum {
    TAKE_WAIT_NS = 1000000000
};

enum offer {
    OFFER_NONE,
    OFFER_OPEN,
    OFFER_TAKEN
};

static _Atomic uint32_t offer;
static int offered = -1;

void region_hold_offer(int descriptor)
{
    offered = descriptor;
    atomic_store(&offer, descriptor >= 0 ? OFFER_OPEN : OFFER_NONE);
}

void region_hold_settle(bool has_service)
{
    if (atomic_load(&offer) == OFFER_NONE)
        return;
    if (has_service)
        futex_wait(&offer, OFFER_OPEN, TAKE_WAIT_NS);
    atomic_store(&offer, OFFER_NONE);
    close(offered);
}

/* These are raw calls, since a sanitizer would take the numbers for the host's. */
bool region_hold_take(const char *path)
{
    int kept = atomic_load(&offer) == OFFER_OPEN ? offered : -1;
    bool has_table = syscall(SYS_close_range, kept + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0;
    /* If the offer still stands, the number was the region's when the table was copied. */
    bool has_copy =
        kept >= 0 && atomic_compare_exchange_strong(&offer, &(uint32_t){OFFER_OPEN}, OFFER_TAKEN);
    if (has_copy)
        futex_wake(&offer, 1);
    if (!has_table)
        return false;

    if (has_copy && kept != REGION_HELD_DESCRIPTOR) {
        syscall(SYS_close_range, 0, kept - 1, 0);
        syscall(SYS_fcntl, kept, F_DUPFD, REGION_HELD_DESCRIPTOR);
    }
    if (kept >= 0)
        syscall(SYS_close_range, has_copy, ~0U, 0);
    if (!has_copy)
        syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    return true;
}

enum {
    MEMFD_NAME_BYTES = 250
};

enum place {
    PLACE_PRIVATE,
    PLACE_RUN_DIRECTORY,
    PLACE_HANDED_OVER,
    PLACE_DIRECTORY,
    PLACE_MEMFD,
};

static struct directory run_directory BULKY; /* its path is empty outside `tacho run` */
static struct directory directory BULKY;
static int directory_error;

static enum place place;
static char path[PATH_MAX] BULKY; /* empty if the region has no file */
static bool path_is_copy;
static _Atomic bool is_rescuing;

void region_file_locate(void)
{
    const char *run = secure_getenv(RUN_DIRECTORY_VARIABLE);
    if (run != NULL && strlen(run) < sizeof run_directory.path)
        memcpy(run_directory.path, run, strlen(run) + 1);
    handover_locate();
    directory_error = directory_choose(&directory) ? 0 : errno;
    sandbox_note_start();
}

bool region_file_is_collected(void)
{
    return place == PLACE_RUN_DIRECTORY || place == PLACE_HANDED_OVER;
}

bool region_file_needs_holder(void)
{
    return place == PLACE_MEMFD;
}

const char *region_file_path(void)
{
    return path;
}

static bool supervisor_has_lock(int descriptor, uint64_t offset)
{
    struct flock lock = supervision_lock(F_WRLCK, offset);
    return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* A process that is not dumpable cannot be read by the supervisor. `follows` may be NULL. */
static bool supervisor_is_offered(uint64_t pid_namespace, bool *follows)
{
    if (place != PLACE_RUN_DIRECTORY || pid_namespace == 0 || sandbox_has_unseen_filter() ||
        prctl(PR_GET_DUMPABLE) != 1)
        return false;
    int descriptor = open(run_directory.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool is_locked = supervisor_has_lock(descriptor, pid_namespace);
    if (is_locked && follows != NULL)
        *follows = supervisor_has_lock(descriptor, pid_namespace + SUPERVISION_FOLLOWS_OFFSET);
    close(descriptor);
    return is_locked;
}

static bool lease_take(struct region_header *region, bool *is_followed)
{
    bool is_offered = supervisor_is_offered(region->identity.pid_namespace, is_followed);
    atomic_store(&region->supervision.lease_ns,
                 is_offered ? clock_ns(CLOCK_MONOTONIC) + SUPERVISION_LEASE_NS : 0);
    return is_offered;
}

/* A lease also runs out while the supervisor is only stopped, as by Ctrl-Z. */
bool region_file_is_supervised(void)
{
    return supervision_holds() || (atomic_load(&recorder.region->supervision.lease_ns) != 0 &&
                                   lease_take(recorder.region, NULL));
}

bool region_file_may_start_thread(void)
{
    return !sandbox_has_unseen_filter();
}

/* Growing a file past the limit does not fail: it kills. */
static uint64_t file_size_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : 0;
}

/* A size that the user chose stands. */
static uint32_t size_within_address_limit(uint32_t size_bytes)
{
    struct rlimit limit;
    if (recorder.region != NULL || size_bytes != SETTINGS_DEFAULT_SIZE_BYTES ||
        getrlimit(RLIMIT_AS, &limit) != 0)
        return size_bytes;
    return MIN(size_bytes, footprint_region_bytes(limit.rlim_cur));
}

/* A forked child's region must cover its parent's. */
static uint32_t size_that_fits(uint32_t size_bytes)
{
    uint64_t limit_bytes = file_size_limit() / REGION_MIN_BYTES * REGION_MIN_BYTES;
    return recorder.region == NULL && limit_bytes > 0 ? MIN(size_bytes, limit_bytes) : size_bytes;
}

/* The header and the first notices must have pages before anything is written. */
static bool region_prepare(struct region_header *region, uint32_t size_bytes)
{
    if (!pages_reserve(region, REGION_HEADER_BYTES))
        return false;
    region_lay_out(region, size_bytes);
    if (recorder.region != NULL && !catalogue_inherit(region, recorder.region))
        return false;
    return area_reserve(region, &region->catalogue, 1);
}

static struct region_header *region_map(int descriptor, uint32_t size_bytes)
{
    int flags = descriptor >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *region = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, flags, descriptor, 0);
    if (region == MAP_FAILED)
        return NULL;
    if (region_prepare(region, size_bytes))
        return region;
    munmap(region, size_bytes);
    errno = ENOSPC;
    return NULL;
}

/* flock() blocks only while a reader tests whether the region is alive. The mapping keeps the
 * lock after the close. */
static bool descriptor_prepare(int descriptor, uint32_t size_bytes)
{
    errno = EFBIG;
    return size_bytes <= file_size_limit() && flock(descriptor, LOCK_EX) == 0 &&
           ftruncate(descriptor, size_bytes) == 0;
}

/* printf's code would cost a forked child several page faults. */
static void path_write(const struct directory *parent, uint64_t id)
{
    char *at = stpcpy(path, parent->path);
    *at++ = '/';
    for (int shift = 60; shift >= 0; shift -= 4)
        *at++ = "0123456789abcdef"[id >> shift & 15];
    memcpy(at, REGION_SUFFIX, sizeof REGION_SUFFIX);
}

static int file_create(const struct directory *parent, uint64_t id)
{
    path_write(parent, id);
    int descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        path[0] = '\0';
    return descriptor;
}

static bool directory_is_anothers(void)
{
    struct stat status;
    return stat(directory.path, &status) == 0 ? status.st_uid != geteuid() : errno == EACCES;
}

/* A copy is made without a sweep, for which a signal's stack may be too small. */
static int file_create_swept(const struct directory *parent, uint64_t id)
{
    struct stat status;
    if (!directory_make(parent, &status))
        return -1;
    if (!path_is_copy && recorder.region != NULL && parent == &directory)
        retention_sweep_if_grown(parent->path, id, (uint64_t)status.st_size,
                                 &recorder.region->swept_count);
    else if (!path_is_copy)
        retention_sweep(parent->path, id);
    return file_create(parent, id);
}

static int file_create_own(uint64_t id)
{
    static struct directory fallback SPARSE; /* too large for the stack of a fiber that forks */
    errno = directory_error;
    int descriptor = directory_error == 0 ? file_create_swept(&directory, id) : -1;
    if (descriptor >= 0 || (errno != EACCES && errno != EPERM))
        return descriptor;
    int error = errno;
    directory_choose_default(&fallback);
    if (directory_is_anothers())
        descriptor = file_create_swept(&fallback, id);
    errno = error;
    return descriptor;
}

/* Takes over the descriptor, which may be -1. */
static struct region_header *region_map_file(int descriptor, uint32_t size_bytes)
{
    if (descriptor < 0)
        return NULL;
    struct region_header *region =
        descriptor_prepare(descriptor, size_bytes) ? region_map(descriptor, size_bytes) : NULL;
    int error = errno;
    close(descriptor);
    if (region == NULL)
        region_file_remove();
    errno = error;
    return region;
}

/* Leaves the memfd open for the service thread. Fails if it must be handed over and cannot be. */
static struct region_header *region_map_memfd(uint32_t size_bytes)
{
    char name[MEMFD_NAME_BYTES];
    (void)snprintf(name, sizeof name, REGION_MEMFD_PREFIX "%.240s", directory.path);
    int descriptor = sandbox_has_unseen_filter() ? -1 : memfd_create(name, MFD_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    struct region_header *region = NULL;
    if (fchmod(descriptor, 0600) == 0 && descriptor_prepare(descriptor, size_bytes))
        region = region_map(descriptor, size_bytes);
    if (region != NULL &&
        (place != PLACE_HANDED_OVER || handover_send(HANDOVER_REGION, descriptor, NULL, 0))) {
        region_hold_offer(descriptor);
        return region;
    }
    if (region != NULL)
        munmap(region, size_bytes);
    close(descriptor);
    return NULL;
}

static struct region_header *region_place_in_run(uint64_t id, uint32_t size_bytes)
{
    place = PLACE_RUN_DIRECTORY;
    struct region_header *region = region_map_file(file_create(&run_directory, id), size_bytes);
    if (region != NULL)
        return region;
    place = PLACE_HANDED_OVER;
    return region_map_memfd(size_bytes);
}

/* Sets *file_error if the region should have had a file. */
static struct region_header *region_place(uint64_t id, uint32_t size_bytes, int *file_error)
{
    struct region_header *region =
        run_directory.path[0] != '\0' ? region_place_in_run(id, size_bytes) : NULL;
    if (region != NULL)
        return region;
    place = PLACE_DIRECTORY;
    if ((region = region_map_file(file_create_own(id), size_bytes)) != NULL)
        return region;
    *file_error = errno;
    place = PLACE_MEMFD;
    if ((region = region_map_memfd(size_bytes)) != NULL)
        return region;
    place = PLACE_PRIVATE;
    return region_map(-1, size_bytes);
}

static const char *no_file_remedy(int error)
{
    switch (error) {
    case EFBIG:
        return "raise ulimit -f to at least 1 MiB";
    case EMFILE:
        return "raise ulimit -n";
    default:
        return "set TACHO_DIR to a directory that has room, and that the process may write to";
    }
}

static void notice_no_file(int error)
{
    char text[256];
    (void)snprintf(text, sizeof text,
                   "The region is in %s, because its file could not be made (%s); %s.",
                   place == PLACE_MEMFD ? "memory that ends with the process"
                                        : "private memory, where no other process can read it",
                   strerrordesc_np(error), no_file_remedy(error));
    catalogue_notice(text);
}

void region_file_expect_child(pid_t pid)
{
    struct region_header *region = recorder.region;
    if (region == NULL || !region_file_is_collected())
        return;
    atomic_store(&region->expected_children[abs(pid) % EXPECTED_CHILD_COUNT], pid);
    atomic_fetch_add(&region->expected_changes, 1);
}

/* In a forked child, while recorder.region is still the parent's. */
static void parent_tell(bool parent_is_collected)
{
    if (parent_is_collected && !region_file_is_collected())
        atomic_fetch_or(&recorder.region->lost_children, LOST_TO_RUN);
    else if (place == PLACE_PRIVATE)
        atomic_fetch_or(&recorder.region->lost_children, LOST_TO_ALL);
    else if (getppid() == (pid_t)recorder.region->identity.pid)
        region_file_expect_child(getpid());
}

/* Code that a fork interrupted may still write through old pointers, so the child's region covers
 * the parent's. That also lets go of the parent's lock. */
static struct region_header *region_replace_parent(struct region_header *region)
{
    size_t size_bytes = region->size_bytes;
    if (mremap(region, size_bytes, size_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, recorder.region) !=
        MAP_FAILED)
        return recorder.region;
    munmap(region, size_bytes);
    region_file_remove();
    return NULL;
}

bool region_file_create(uint32_t wanted_bytes, enum clock_kind clock)
{
    uint32_t allowed_bytes = size_within_address_limit(wanted_bytes);
    uint32_t size_bytes = size_that_fits(allowed_bytes);
    struct clock_reading started = clock_read(clock);
    uint64_t id = identity_new_region_id();
    bool parent_is_collected = region_file_is_collected();
    path[0] = '\0';
    path_is_copy = false;
    atomic_store(&is_rescuing, false);
    region_hold_offer(-1);
    int file_error = 0;
    struct region_header *region = region_place(id, size_bytes, &file_error);
    if (recorder.region != NULL)
        parent_tell(parent_is_collected);
    if (region == NULL)
        return false;

    identity_fill(&region->identity, recorder.region != NULL ? &recorder.region->identity : NULL);
    region->identity.region_id = id;
    region->identity.clock_kind = clock;
    region->identity.started = started;
    region->status[0].now = clock_read(clock);
    region->started_boot_ns = clock_ns(CLOCK_BOOTTIME);
    region->exit_status = -1;
    bool is_followed = false;
    region->supervision.is_expected = lease_take(region, &is_followed);
    region->supervision.is_followed = is_followed;
    if (recorder.region != NULL && (region = region_replace_parent(region)) == NULL)
        return false;

    region->address = (uintptr_t)region;
    recorder.region = region;
    call_rules.region = region;
    recorder.clock = clock;
    pool_reset();
    if (allowed_bytes < wanted_bytes)
        catalogue_notice("The region is smaller than usual, because of ulimit -v; any size= but "
                         "the default, 64M, overrides that.");
    if (size_bytes < allowed_bytes) {
        atomic_fetch_or(&region->obstacles, OBSTACLE_FILE_LIMIT);
        catalogue_notice("The region is smaller than size= asks, because of ulimit -f.");
    }
    if (file_error != 0)
        notice_no_file(file_error);
    return true;
}

static bool range_write(int descriptor, const void *bytes, size_t offset, size_t size_bytes)
{
    return lseek(descriptor, (off_t)offset, SEEK_SET) >= 0 &&
           write(descriptor, bytes, size_bytes) == (ssize_t)size_bytes;
}

static bool range_copy(int descriptor, uint32_t offset, size_t size_bytes)
{
    return range_write(descriptor, region_at(recorder.region, offset), offset, size_bytes);
}

/* The header goes first, so that its marks cover nothing that was not copied. */
static bool region_copy(int descriptor)
{
    const struct region_header *region = recorder.region;
    bool is_copied =
        range_copy(descriptor, 0, REGION_HEADER_BYTES) &&
        range_write(descriptor, &(uint32_t){0}, offsetof(struct region_header, service_futex),
                    sizeof region->service_futex) &&
        range_copy(descriptor, region->pool.offset, region->pool.used_bytes) &&
        range_copy(descriptor, region->catalogue.offset, region->catalogue.used_bytes);
    for (int channel = 0; channel < CHANNEL_COUNT && is_copied; channel++) {
        const struct ring *ring = &region->rings[channel];
        is_copied = range_copy(descriptor, ring->offset,
                               (size_t)ring_block_count(ring->extent) * ring->block_bytes);
    }
    return is_copied;
}

static void copy_make(void)
{
    if (path_is_copy)
        region_file_remove();
    path_is_copy = true;
    int descriptor = file_create_own(recorder.region->identity.region_id);
    if (descriptor < 0)
        return;
    /* The mapping only keeps the lock, so that the copy is not taken for dead too early. */
    if (!descriptor_prepare(descriptor, recorder.region->size_bytes) || !region_copy(descriptor) ||
        mmap(NULL, 1, PROT_NONE, MAP_SHARED, descriptor, 0) == MAP_FAILED)
        region_file_remove();
    close(descriptor);
}

void region_file_rescue(void)
{
    bool has_file = !path_is_copy && (access(path, F_OK) == 0 || errno != ENOENT);
    if (has_file || place == PLACE_HANDED_OVER || sandbox_has_unseen_filter() ||
        atomic_exchange(&is_rescuing, true))
        return;
    copy_make();
    atomic_store(&is_rescuing, false);
}

void region_file_remove(void)
{
    if (path[0] != '\0')
        unlink(path);
    path[0] = '\0';
}
