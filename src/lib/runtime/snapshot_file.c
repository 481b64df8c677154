#include "lib/runtime/snapshot_file.h"

#include "common/format/chunk.h"
#include "common/region/consumer.h"
#include "common/region/directory.h"
#include "lib/core/catalogue.h"
#include "lib/core/recorder.h"
#include "lib/core/sparse.h"
#include "lib/runtime/identity.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

struct writing {
    struct snapshot_file *file;
    int descriptor;
    int error;
    bool is_flushing;
};

/* Not write(), which the host or the preload library may stand in for. */
static int write_whole(int descriptor, const uint8_t *data, size_t size_bytes)
{
    while (size_bytes > 0) {
        long written = syscall(SYS_write, descriptor, data, size_bytes);
        if (written < 0 && errno != EINTR)
            return errno;
        data += MAX(written, 0);
        size_bytes -= (size_t)MAX(written, 0);
    }
    return 0;
}

/* Returns whether any record is left. */
static bool chunk_make_snapshot(struct buffer *chunk, struct trigger_entry *trigger)
{
    bool has_records = chunk_trim(chunk, trigger->from_ticks);
    trigger->to_ticks = recorder_now();
    size_t position = chunk_section_begin(chunk);
    trigger_entry_put(chunk, trigger);
    chunk_section_end(chunk, position, SECTION_TRIGGER);
    return has_records;
}

static void take_chunk(void *state, struct buffer chunk)
{
    struct writing *writing = state;
    struct snapshot_file *file = writing->file;
    bool is_wanted =
        file->trigger == NULL || chunk_make_snapshot(&chunk, file->trigger) || writing->is_flushing;
    chunk_end(&chunk);
    if (chunk.failed)
        writing->error = ENOMEM;
    if (is_wanted)
        file->size_bytes += chunk.size;
    if (writing->error == 0 && file->size_bytes > file->max_bytes)
        writing->error = EFBIG;
    if (writing->error == 0 && is_wanted)
        writing->error = write_whole(writing->descriptor, chunk.data, chunk.size);
    buffer_free(&chunk);
}

static int region_write(struct snapshot_file *file, int descriptor)
{
    struct writing writing = {.file = file, .descriptor = descriptor};
    struct consumer *consumer =
        consumer_create(recorder.region, recorder.region->size_bytes, FOLLOW_FROM_NOW,
                        (struct chunk_sink){.state = &writing, .chunk = take_chunk});
    if (consumer == NULL)
        return ENOMEM;
    consumer_poll(consumer);
    writing.is_flushing = true;
    consumer_flush(consumer, file->has_ended ? &(struct process_death){0} : NULL);
    consumer_destroy(consumer);
    return writing.error;
}

int snapshot_file_write(struct snapshot_file *file)
{
    /* Writing past this limit does not fail: it kills. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0)
        file->max_bytes = MIN(file->max_bytes, limit.rlim_cur);
    file->size_bytes = 0;

    char part[PATH_MAX];
    if ((size_t)snprintf(part, sizeof part, "%s.%08x" SNAPSHOT_PART_SUFFIX, file->path,
                         (uint32_t)identity_new_region_id()) >= sizeof part)
        return ENAMETOOLONG;
    int descriptor = open(part, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return errno;

    int error = region_write(file, descriptor);
    if (close(descriptor) != 0 && error == 0)
        error = errno;
    if (error == 0 && rename(part, file->path) != 0)
        error = errno;
    if (error != 0)
        unlink(part);
    return error;
}

/* PROGRAM.DATE-TIME.MICROSECONDS.PID.snapshot.tacho, so that one program's sort by age. */
#define DIGITS_2 "[0-9][0-9]"
#define DIGITS_6 DIGITS_2 DIGITS_2 DIGITS_2
#define STAMP_PATTERN "." DIGITS_2 DIGITS_6 "-" DIGITS_6 "." DIGITS_6 ".*"
#define SUFFIX ".snapshot.tacho"

enum {
    PROGRAM_BYTES = 64,
    ATTEMPTS = 8,
    ABANDONED_AFTER_S = 60,
};

static char directory[PATH_MAX - NAME_MAX - 1] BULKY;
static int directory_error;
static char program[PROGRAM_BYTES];

void snapshot_folder_locate(void)
{
    static const char PLAIN[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    directory_error = directory_prepare(directory, sizeof directory) ? 0 : errno;
    const char *name = basename(recorder.region->identity.executable);
    (void)snprintf(program, sizeof program, "%.*s", PROGRAM_BYTES - 1, *name ? name : "program");
    for (char *at = program; *(at += strspn(at, PLAIN)) != '\0';)
        *at = '_';
}

/* gmtime_r() takes a lock, which a forked child can inherit held. Years count from March here, so
 * that a leap day is a year's last. */
static unsigned date_digits(uint64_t days_since_1970)
{
    unsigned days = (unsigned)days_since_1970 + 719468;
    unsigned century = (4 * days + 3) / 146097;
    days -= 146097 * century / 4;
    unsigned year = (4 * days + 3) / 1461;
    days -= 1461 * year / 4;
    unsigned month = (5 * days + 2) / 153;
    days -= (153 * month + 2) / 5;
    return (100 * century + year + month / 10) * 10000 + ((month + 2) % 12 + 1) * 100 + days + 1;
}

static void path_make(char path[PATH_MAX])
{
    uint64_t now_us = clock_ns(CLOCK_REALTIME) / 1000;
    unsigned second = (unsigned)(now_us / 1000000 % 86400);
    (void)snprintf(path, PATH_MAX, "%s/%s.%08u-%02u%02u%02u.%06u.%d" SUFFIX, directory, program,
                   date_digits(now_us / 1000000 / 86400), second / 3600, second / 60 % 60,
                   second % 60, (unsigned)(now_us % 1000000), getpid());
}

static int is_of_program(const struct dirent *entry)
{
    size_t length = strlen(program);
    return strncmp(entry->d_name, program, length) == 0 &&
           (fnmatch(STAMP_PATTERN SUFFIX, entry->d_name + length, 0) == 0 ||
            fnmatch(STAMP_PATTERN SUFFIX ".*" SNAPSHOT_PART_SUFFIX, entry->d_name + length, 0) ==
                0);
}

static int compare_newest_first(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*b)->d_name, (*a)->d_name);
}

/* Returns the bytes that are in use after it. */
static uint64_t prune_file(const char *path, uint64_t used_bytes, uint64_t disk_bytes)
{
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid())
        return used_bytes;
    bool is_part = fnmatch("*" SNAPSHOT_PART_SUFFIX, path, 0) == 0;
    if (!is_part)
        used_bytes += (uint64_t)status.st_size;
    if (is_part ? status.st_mtime < time(NULL) - ABANDONED_AFTER_S : used_bytes > disk_bytes)
        unlink(path);
    return used_bytes;
}

static void prune(const struct snapshot_file *newest, uint64_t disk_bytes)
{
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, is_of_program, compare_newest_first);
    uint64_t used_bytes = newest->size_bytes;
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%s/%s", directory, entries[i]->d_name);
        if (strcmp(path, newest->path) != 0)
            used_bytes = prune_file(path, used_bytes, disk_bytes);
        free(entries[i]);
    }
    free(entries);
}

static int write_within_limit(struct snapshot_file *file)
{
    struct trigger_entry *trigger = file->trigger;
    int error = snapshot_file_write(file);
    /* A cleaner of temporary files, or a logout, may have removed the directory. */
    if (error == ENOENT && mkdir(directory, 0700) == 0)
        error = snapshot_file_write(file);
    for (int attempt = 1; error == EFBIG && attempt < ATTEMPTS; attempt++) {
        double share = MIN(0.75 * (double)file->max_bytes / (double)file->size_bytes, 0.5);
        trigger->from_ticks =
            trigger->ticks - (uint64_t)(share * (double)(trigger->ticks - trigger->from_ticks));
        catalogue_notice("A snapshot was given less history than snapshot_before= asks for, to "
                         "fit; raise snapshot_disk= or the limit on file size.");
        error = snapshot_file_write(file);
    }
    return error;
}

static const char *failure_remedy(int error)
{
    if (error == EFBIG)
        return "raise snapshot_disk= or ulimit -f";
    if (error == EMFILE)
        return "raise ulimit -n";
    return "set TACHO_DIR to a writable directory with room for it";
}

void snapshot_folder_add(struct trigger_entry *trigger, bool has_ended, uint64_t disk_bytes)
{
    char path[PATH_MAX];
    path_make(path);
    struct snapshot_file file = {
        .path = path, .max_bytes = disk_bytes, .trigger = trigger, .has_ended = has_ended};
    int error = directory_error != 0 ? directory_error : write_within_limit(&file);
    if (error == 0) {
        prune(&file, disk_bytes);
        return;
    }
    char text[256];
    (void)snprintf(text, sizeof text, "A snapshot could not be written (%s); %s.",
                   strerrordesc_np(error), failure_remedy(error));
    catalogue_notice(text);
}
