#include "runtime/region_file.h"

#include "format/directory.h"
#include "format/leftovers.h"
#include "recorder/area.h"
#include "recorder/catalogue.h"
#include "recorder/recorder.h"
#include "runtime/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

static char directory[PATH_MAX - 32];
static int directory_error;
static bool is_collected;
static char path[PATH_MAX]; /* empty if the region is anonymous */

void region_file_locate(void)
{
    const char *run = secure_getenv(RUN_DIRECTORY_VARIABLE);
    /* A process that outlives `tacho run` still has the variable, but the directory is gone. */
    is_collected = run != NULL && strlen(run) < sizeof directory && access(run, F_OK) == 0;
    if (is_collected)
        memcpy(directory, run, strlen(run) + 1);
    else if (!directory_prepare(directory, sizeof directory))
        directory_error = errno;
}

bool region_file_is_collected(void)
{
    return is_collected;
}

/* Growing a file past the limit does not fail: it kills. */
static uint64_t file_size_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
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

static struct region_header *region_map_file(uint64_t id, uint32_t size_bytes)
{
    errno = directory_error ?: EFBIG;
    if (directory_error != 0 || size_bytes > file_size_limit())
        return NULL;
    if (!is_collected)
        leftovers_sweep(directory, id);
    (void)snprintf(path, sizeof path, "%s/%016llx" REGION_SUFFIX, directory,
                   (unsigned long long)id);
    int descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return NULL;

    /* The lock waits only for a reader's glance, and the mapping keeps it after the close. */
    struct region_header *region = NULL;
    if (flock(descriptor, LOCK_EX) == 0 && ftruncate(descriptor, size_bytes) == 0)
        region = region_map(descriptor, size_bytes);
    int error = errno;
    close(descriptor);
    if (region == NULL)
        unlink(path);
    errno = error;
    return region;
}

static void notice_anonymous(int error)
{
    char text[256];
    (void)snprintf(
        text, sizeof text,
        "The region is in private memory, where no other process can read it, because its "
        "file could not be made (%s); set TACHO_DIR to a writable directory.",
        strerrordesc_np(error));
    catalogue_notice(text);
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
    uint32_t size_bytes = size_that_fits(wanted_bytes);
    struct clock_reading started = clock_read(clock);
    uint64_t id = identity_new_region_id();
    struct region_header *region = region_map_file(id, size_bytes);
    int file_error = region == NULL ? errno : 0;
    if (region == NULL) {
        path[0] = '\0';
        region = region_map(-1, size_bytes);
    }
    if (region == NULL)
        return false;

    identity_fill(&region->identity, recorder.region != NULL ? &recorder.region->identity : NULL);
    region->identity.region_id = id;
    region->identity.clock_kind = clock;
    region->identity.started = started;
    region->status[0].now = clock_read(clock);
    region->started_boot_ns = clock_ns(CLOCK_BOOTTIME);
    region->exit_status = -1;
    if (recorder.region != NULL && (region = region_replace_parent(region)) == NULL)
        return false;

    recorder.region = region;
    recorder.clock = clock;
    pool_reset();
    if (size_bytes < wanted_bytes)
        catalogue_notice("The region is smaller than size= asks, because of ulimit -f.");
    if (file_error != 0)
        notice_anonymous(file_error);
    return true;
}

void region_file_remove(void)
{
    if (path[0] != '\0')
        unlink(path);
    path[0] = '\0';
}
