#include "tool/symbols/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    MEMORY_BUDGET_BYTES = 128 << 20, /* for all copies together */
    SMALL_BYTES = 1 << 20,           /* not worth a file, even past the budget */
    CALLS_PER_CHECK = 16,
    FAULTS_PER_TRIM = 512 /* a fault maps up to 64 KiB, so this is 32 MiB */
};

/* Where no directory has room, a copy up to this size is made in memory after all. */
static const size_t MEMORY_MAX_BYTES = (size_t)2 << 30;

struct spill {
    char *bytes;
    size_t size_bytes;
    bool is_file;
    int fd; /* of the file, until it is sealed; else -1 */
};

static _Atomic size_t memory_bytes;

static GMutex files_lock;
static GSList *_Atomic files; /* the copies that are files; changed and walked under the lock */

/* A tmpfs would only hide the memory. Half of the free space is left to the recorded program. */
static bool has_room_on_disk(const char *directory, size_t size_bytes)
{
    struct statfs status;
    return statfs(directory, &status) == 0 && status.f_type != TMPFS_MAGIC &&
           status.f_type != RAMFS_MAGIC && size_bytes <= status.f_bavail / 2 * status.f_bsize;
}

static bool map_file(struct spill *spill, const char *directory)
{
    struct rlimit limit;
    if (!has_room_on_disk(directory, spill->size_bytes) || getrlimit(RLIMIT_FSIZE, &limit) != 0 ||
        spill->size_bytes > limit.rlim_cur)
        return false;
    g_autofree char *path = g_build_filename(directory, "tacho-XXXXXX", NULL);
    int fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return false;
    unlink(path);
    void *bytes = ftruncate(fd, (off_t)spill->size_bytes) == 0
                      ? mmap(NULL, spill->size_bytes, PROT_READ, MAP_SHARED, fd, 0)
                      : MAP_FAILED;
    if (bytes == MAP_FAILED) {
        close(fd);
        return false;
    }
    madvise(bytes, spill->size_bytes, MADV_NOHUGEPAGE);
    *spill = (struct spill){bytes, spill->size_bytes, .is_file = true, .fd = fd};
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&files_lock);
    files = g_slist_prepend(files, spill);
    return true;
}

struct spill *spill_new(size_t size_bytes)
{
    struct spill *spill = g_new(struct spill, 1);
    *spill = (struct spill){.size_bytes = size_bytes, .fd = -1};
    bool is_large = size_bytes > SMALL_BYTES && memory_bytes + size_bytes > MEMORY_BUDGET_BYTES;
    if (is_large && (map_file(spill, g_get_tmp_dir()) || map_file(spill, "/var/tmp")))
        return spill;
    spill->bytes = size_bytes <= MEMORY_MAX_BYTES ? g_try_malloc0(size_bytes) : NULL;
    if (!spill->bytes) {
        g_free(spill);
        return NULL;
    }
    memory_bytes += size_bytes;
    return spill;
}

/* Stores to a mapping would make the pages resident, and raise SIGBUS on a full disk. */
bool spill_write(struct spill *spill, size_t offset, const void *bytes, size_t size_bytes)
{
    if (!spill->is_file) {
        memcpy(spill->bytes + offset, bytes, size_bytes);
        return true;
    }
    errno = ENOSPC; /* what a short write means */
    return pwrite(spill->fd, bytes, size_bytes, (off_t)offset) == (ssize_t)size_bytes;
}

void *spill_seal(struct spill *spill)
{
    if (spill->fd >= 0)
        close(spill->fd);
    spill->fd = -1;
    return spill->bytes;
}

void spill_free(struct spill *spill)
{
    if (!spill)
        return;
    if (spill->is_file) {
        g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&files_lock);
        files = g_slist_remove(files, spill);
        munmap(spill_seal(spill), spill->size_bytes);
    } else {
        memory_bytes -= spill->size_bytes;
        g_free(spill->bytes);
    }
    g_free(spill);
}

void spill_trim(void)
{
    static _Thread_local unsigned calls;
    static _Thread_local long faults_at_trim;
    struct rusage usage;
    if (!files || ++calls % CALLS_PER_CHECK != 0 || getrusage(RUSAGE_THREAD, &usage) != 0 ||
        usage.ru_minflt + usage.ru_majflt - faults_at_trim < FAULTS_PER_TRIM)
        return;
    faults_at_trim = usage.ru_minflt + usage.ru_majflt;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&files_lock);
    for (GSList *link = files; link; link = link->next) {
        struct spill *spill = link->data;
        madvise(spill->bytes, spill->size_bytes, MADV_DONTNEED);
    }
}
