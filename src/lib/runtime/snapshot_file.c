#include "lib/runtime/snapshot_file.h"

#include "common/format/chunk.h"
#include "common/region/consumer.h"
#include "common/region/trim.h"
#include "lib/core/recorder.h"
#include "lib/runtime/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>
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
