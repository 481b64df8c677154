#include "format/follower.h"

#include "format/chunk.h"
#include "format/clock.h"
#include "format/drain.h"
#include "format/liveness.h"
#include "format/locality.h"
#include "format/survey.h"
#include "format/trim.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Large enough that the names repeated in each chunk do not count, and small enough for a cache. */
enum {
    CHUNK_TARGET_BYTES = 4 << 20
};

struct follower {
    struct view view;
    struct process_identity identity;
    bool shares_clock;
    struct chunk_sink sink;
    uint64_t id;
    uint64_t chunk_count;

    struct streams streams;
    struct drain drain;
    struct catalogue_copy catalogue;
    struct buffer notices;
    struct buffer chunk; /* ends in an unfinished SECTION_BLOCKS */
    size_t blocks_position;
    uint64_t from_ticks;
    uint64_t after_ticks;              /* of the next chunk */
    const struct process_death *death; /* during a flush */
};

static struct cursor field_text(const char *field, size_t capacity)
{
    return cursor_make(field, strnlen(field, capacity));
}

static struct process_entry describe_identity(const struct process_identity *identity)
{
    size_t command_bytes = identity->command_bytes < sizeof identity->command
                               ? identity->command_bytes
                               : sizeof identity->command;
    return (struct process_entry){
        .region_id = identity->region_id,
        .parent_region_id = identity->parent_region_id,
        .pid_namespace = identity->pid_namespace,
        .pid = identity->pid,
        .parent_pid = identity->parent_pid,
        .uid = identity->uid,
        .clock_kind = identity->clock_kind,
        .machine = identity->machine,
        .started = identity->started,
        .boot_id = field_text(identity->boot_id, sizeof identity->boot_id),
        .host = field_text(identity->host, sizeof identity->host),
        .executable = field_text(identity->executable, sizeof identity->executable),
        .command = cursor_make(identity->command, command_bytes),
    };
}

static void describe_death(struct process_entry *process, const struct region_header *region,
                           const struct process_death *death, uint64_t alive_monotonic_ns)
{
    process->is_dead = true;
    /* Pairs with the release that sets the ending after the exit status. */
    process->ending = atomic_load_explicit(&region->ending, memory_order_acquire);
    if (process->ending == ENDING_EXEC)
        return;

    int32_t exit_status = atomic_load_explicit(&region->exit_status, memory_order_relaxed);
    if (process->ending == ENDING_EXIT)
        process->exit_status = exit_status < 0 ? 0 : (exit_status & 0xff) + 1;
    else
        process->seen_monotonic_ns = death->monotonic_ns ?: alive_monotonic_ns;

    if (death->has_wait_status && WIFEXITED(death->wait_status)) {
        process->ending = ENDING_EXIT;
        process->exit_status = WEXITSTATUS(death->wait_status) + 1;
    } else if (death->has_wait_status && WIFSIGNALED(death->wait_status)) {
        process->ending = ENDING_NONE;
        process->signal = WTERMSIG(death->wait_status);
    }
}

static void put_process(struct follower *follower, struct process_entry *process)
{
    const struct region_header *region = follower->view.header;
    struct process_status status;
    view_copy_newest(&region->status_count, region->status, &status, sizeof status);
    process->checked = status.now;
    process->cpu_ns = status.cpu_ns;
    process->limits = status.limits;

    char settings[REGION_SETTINGS_BYTES];
    view_copy_newest(&region->settings_count, region->settings, settings, sizeof settings);
    process->settings = field_text(settings, sizeof settings);
    process->lowest_rate_hz = atomic_load(&region->lowest_rate_hz);
    process->highest_rate_hz = atomic_load(&region->highest_rate_hz);

    if (follower->shares_clock)
        process->followed = clock_read(follower->identity.clock_kind);
    if (follower->death)
        describe_death(process, region, follower->death,
                       status.now.monotonic_ns + region_alive_after_ns(region, &status));
    else
        process->seen_monotonic_ns = process->followed.monotonic_ns;

    size_t position = chunk_section_begin(&follower->chunk);
    process_entry_put(&follower->chunk, process);
    chunk_section_end(&follower->chunk, position, SECTION_PROCESS);
}

static void start_chunk(struct follower *follower)
{
    follower->chunk = (struct buffer){0};
    chunk_begin(&follower->chunk);
    follower->blocks_position = chunk_section_begin(&follower->chunk);
}

static void notice_lost_children(struct follower *follower)
{
    uint32_t relevant =
        LOST_TO_ALL | (follower->streams.mode == FOLLOW_FROM_START ? LOST_TO_RUN : 0);
    if (atomic_load(&follower->view.header->lost_children) & relevant)
        follower_add_notice(follower,
                            "A forked child was not recorded: it could not write to TACHO_DIR, and "
                            "a sandbox or a limit (ulimit -f, -n or -v) left it no other way.");
}

/* The rest of the region is read after the blocks. So no zone is both recorded and open, and the
 * catalogue, which comes last, has every name that the chunk uses. */
static void finish_chunk(struct follower *follower)
{
    struct buffer *chunk = &follower->chunk;
    chunk_section_end(chunk, follower->blocks_position, SECTION_BLOCKS);

    struct process_entry process = describe_identity(&follower->identity);
    process.follower_id = follower->id;
    process.chunk_number = ++follower->chunk_count;
    process.overwritten_events = follower->streams.overwritten_events;
    process.loss[LOSS_READER_BEHIND] = follower->streams.lost_events;
    memcpy(process.history_ticks, follower->streams.history_ticks, sizeof process.history_ticks);
    process.window_ticks = follower->from_ticks;
    process.after_ticks = follower->after_ticks;
    survey_slots(&follower->view, chunk, process.loss);
    put_process(follower, &process);

    survey_catalogue(&follower->view, &follower->catalogue, &follower->sink);
    section_put(chunk, SECTION_CATALOGUE, &follower->catalogue.section);
    notice_lost_children(follower);
    section_put(chunk, SECTION_NOTICES, &follower->notices);
    buffer_free(&follower->notices);

    if (follower->from_ticks != 0)
        chunk_trim(chunk, follower->from_ticks);
    if (process.followed.ticks > follower->after_ticks)
        follower->after_ticks = process.followed.ticks;
    follower->sink.chunk(follower->sink.state, *chunk);
    start_chunk(follower);
}

static void finish_chunk_if_full(void *state)
{
    struct follower *follower = state;
    if (follower->chunk.size >= CHUNK_TARGET_BYTES)
        finish_chunk(follower);
}

struct follower *follower_create(const struct region_header *region, size_t size_bytes,
                                 enum follow_mode mode, struct chunk_sink sink)
{
    struct view view;
    if (!view_init(&view, region, size_bytes)) {
        errno = EINVAL;
        return NULL;
    }
    struct follower *follower = calloc(1, sizeof *follower);
    if (!follower)
        return NULL;
    follower->view = view;
    follower->identity = region->identity;
    follower->shares_clock = follower->identity.clock_kind <= CLOCK_KIND_COUNTER &&
                             identity_is_of_this_boot(&follower->identity);
    follower->sink = sink;
    follower->id = clock_read(CLOCK_KIND_MONOTONIC).unix_ns ^ (uint64_t)gettid() << 40;
    follower->streams.mode = mode;
    follower->drain = (struct drain){.view = &follower->view,
                                     .streams = &follower->streams,
                                     .section = &follower->chunk,
                                     .delivered = finish_chunk_if_full,
                                     .state = follower};
    start_chunk(follower);
    return follower;
}

void follower_destroy(struct follower *follower)
{
    if (!follower)
        return;
    streams_free(&follower->streams);
    buffer_free(&follower->catalogue.section);
    buffer_free(&follower->catalogue.unfinished);
    buffer_free(&follower->notices);
    buffer_free(&follower->chunk);
    free(follower);
}

void follower_skip_before(struct follower *follower, uint64_t ticks)
{
    follower->from_ticks = follower->after_ticks = ticks;
}

size_t follower_poll(struct follower *follower)
{
    survey_catalogue(&follower->view, &follower->catalogue, &follower->sink);
    return drain_rings(&follower->drain);
}

void follower_flush(struct follower *follower, const struct process_death *death)
{
    follower->death = death;
    drain_all(&follower->drain);
    finish_chunk(follower);
    follower->death = NULL;
}

void follower_add_notice(struct follower *follower, const char *sentence)
{
    buffer_put_string(&follower->notices, sentence);
}
