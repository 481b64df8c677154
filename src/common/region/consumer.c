#include "common/region/consumer.h"

#include "common/format/chunk.h"
#include "common/format/clock.h"
#include "common/format/decode.h"
#include "common/region/drain.h"
#include "common/region/liveness.h"
#include "common/region/state_dump.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

/* Large enough that the names repeated in each chunk do not count, and small enough for a cache. */
enum {
    CHUNK_TARGET_BYTES = 4 << 20
};

struct consumer {
    struct region_view view;
    struct process_identity identity;
    bool shares_clock;
    bool is_neighbour; /* another process, which /proc shows */
    struct chunk_sink sink;
    uint64_t id;
    uint64_t chunk_count;
    uint32_t cpu_count;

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

/* A process checks itself only as it runs, so the last check may be long before a sleep began. */
static void cpu_time_refresh(const struct consumer *consumer, struct process_entry *process)
{
    clockid_t clock;
    if (clock_getcpuclockid(consumer->view.threadless_pid, &clock) != 0)
        return;
    uint64_t discounted_ns = atomic_load(&consumer->view.header->supervision.discounted_cpu_ns);
    uint64_t cpu_ns = clock_ns(clock);
    if (cpu_ns <= discounted_ns + process->cpu_ns)
        return;
    process->cpu_ns = cpu_ns - discounted_ns;
    process->checked = clock_read(consumer->identity.clock_kind);
}

static uint64_t region_existing_bytes(const struct region_header *region)
{
    uint64_t bytes = REGION_HEADER_BYTES;
    bytes += atomic_load(&region->catalogue.used_bytes);
    bytes += atomic_load(&region->pool.used_bytes);
    for (int channel = 0; channel < CHANNEL_COUNT; channel++)
        bytes += (uint64_t)ring_block_count(atomic_load(&region->rings[channel].extent)) *
                 channel_block_bytes(channel);
    return bytes;
}

static void put_process(struct consumer *consumer, struct process_entry *process)
{
    const struct region_header *region = consumer->view.header;
    struct process_status status;
    view_copy_status(region, &status);
    process->checked = status.now;
    process->cpu_ns = status.cpu_ns;
    process->limits = status.limits;
    process->peak_resident_bytes = atomic_load(&region->peak_resident_bytes);
    process->region_bytes = region_existing_bytes(region);
    if (consumer->view.threadless_pid != 0)
        cpu_time_refresh(consumer, process);

    char settings[REGION_SETTINGS_BYTES];
    view_copy_newest(&region->settings_count, region->settings, settings, sizeof settings);
    process->settings = field_text(settings, sizeof settings);
    process->lowest_rate_hz = atomic_load(&region->lowest_rate_hz);
    process->highest_rate_hz = atomic_load(&region->highest_rate_hz);
    process->obstacles = atomic_load(&region->obstacles);
    process->lists_names = region->lists_names;
    process->cpu_count = consumer->cpu_count;

    if (consumer->shares_clock)
        process->followed = clock_read(consumer->identity.clock_kind);
    if (consumer->death)
        describe_death(process, region, consumer->death,
                       status.now.monotonic_ns + region_alive_after_ns(region, &status));
    else
        process->seen_monotonic_ns = process->followed.monotonic_ns;

    size_t position = chunk_section_begin(&consumer->chunk);
    process_entry_put(&consumer->chunk, process);
    chunk_section_end(&consumer->chunk, position, SECTION_PROCESS);
}

static void start_chunk(struct consumer *consumer)
{
    consumer->chunk = (struct buffer){0};
    chunk_begin(&consumer->chunk);
    consumer->blocks_position = chunk_section_begin(&consumer->chunk);
}

static void notice_lost_supervision(struct consumer *consumer)
{
    const struct region_header *region = consumer->view.header;
    const struct supervision *supervision = &region->supervision;
    if (atomic_load(&supervision->was_hidden))
        consumer_add_notice(consumer, NOT_DUMPABLE_NOTICE);
    if (atomic_load(&supervision->clock_error) != 0)
        consumer_add_notice(consumer, fast_clock_refusal(atomic_load(&supervision->clock_error)));
    /* Only `tacho run` follows a region from its start. */
    if (atomic_load(&supervision->lacks_waits) && consumer->streams.mode != FOLLOW_FROM_START)
        consumer_add_notice(consumer,
                            "The process's own history lacks waits and usage, because tacho run "
                            "recorded those from outside. They are in the file of that run.");
}

static void notice_lost_children(struct consumer *consumer)
{
    uint32_t relevant =
        LOST_TO_ALL | (consumer->streams.mode == FOLLOW_FROM_START ? LOST_TO_RUN : 0);
    const struct region_header *header = consumer->view.header;
    /* A supervisor records such a child from outside. */
    if (!header->supervision.is_expected && atomic_load(&header->lost_children) & relevant)
        consumer_add_notice(consumer,
                            "A forked child was not recorded: it could not write to TACHO_DIR, and "
                            "a sandbox or a limit (ulimit -f, -n or -v) left it no other way.");
}

static void view_refresh(struct consumer *consumer)
{
    const struct region_header *region = consumer->view.header;
    bool is_live =
        !consumer->death && consumer->shares_clock && atomic_load(&region->ending) == ENDING_NONE;
    bool is_alone = !atomic_load(&region->mailbox.is_served) && region->address != 0 &&
                    atomic_load(&region->supervision.lease_ns) == 0;
    consumer->view.parked_ticks =
        is_live && atomic_load(&region->is_parked) ? clock_ticks(consumer->identity.clock_kind) : 0;
    consumer->view.is_present =
        consumer->shares_clock && (!consumer->death || consumer->death->monotonic_ns != 0);
    consumer->view.threadless_pid =
        is_live && is_alone && consumer->is_neighbour ? (pid_t)consumer->identity.pid : 0;
}

/* The rest of the region is read after the blocks. So no zone is both recorded and open, and the
 * catalogue, which comes last, has every name that the chunk uses. */
static void finish_chunk(struct consumer *consumer)
{
    struct buffer *chunk = &consumer->chunk;
    chunk_section_end(chunk, consumer->blocks_position, SECTION_BLOCKS);

    struct process_entry process = describe_identity(&consumer->identity);
    process.consumer_id = consumer->id;
    process.chunk_number = ++consumer->chunk_count;
    process.overwritten_events = consumer->streams.overwritten_events;
    process.loss[LOSS_READER_BEHIND] = consumer->streams.lost_events;
    memcpy(process.history_ticks, consumer->streams.history_ticks, sizeof process.history_ticks);
    process.window_ticks = consumer->from_ticks;
    process.after_ticks = consumer->after_ticks;
    view_refresh(consumer);
    state_dump_slots(&consumer->view, chunk, process.loss);
    put_process(consumer, &process);

    state_dump_catalogue(&consumer->view, &consumer->catalogue, &consumer->sink);
    section_put(chunk, SECTION_CATALOGUE, &consumer->catalogue.section);
    notice_lost_children(consumer);
    notice_lost_supervision(consumer);
    section_put(chunk, SECTION_NOTICES, &consumer->notices);
    buffer_free(&consumer->notices);

    if (consumer->from_ticks != 0)
        chunk_trim(chunk, consumer->from_ticks);
    if (process.followed.ticks > consumer->after_ticks)
        consumer->after_ticks = process.followed.ticks;
    consumer->sink.chunk(consumer->sink.state, *chunk);
    start_chunk(consumer);
}

static void finish_chunk_if_full(void *state)
{
    struct consumer *consumer = state;
    if (consumer->chunk.size >= CHUNK_TARGET_BYTES)
        finish_chunk(consumer);
}

struct consumer *consumer_create(const struct region_header *region, size_t size_bytes,
                                 enum follow_mode mode, struct chunk_sink sink)
{
    struct region_view view;
    if (!view_init(&view, region, size_bytes)) {
        errno = EINVAL;
        return NULL;
    }
    struct consumer *consumer = calloc(1, sizeof *consumer);
    if (!consumer)
        return NULL;
    consumer->view = view;
    consumer->identity = region->identity;
    consumer->shares_clock = consumer->identity.clock_kind <= CLOCK_KIND_COUNTER &&
                             identity_is_of_this_boot(&consumer->identity);
    consumer->is_neighbour =
        consumer->identity.pid != (uint32_t)getpid() && identity_is_local(&consumer->identity);
    consumer->sink = sink;
    consumer->id = clock_read(CLOCK_KIND_MONOTONIC).unix_ns ^ (uint64_t)gettid() << 40;
    consumer->streams.mode = mode;
    consumer->drain = (struct drain){.view = &consumer->view,
                                     .streams = &consumer->streams,
                                     .section = &consumer->chunk,
                                     .delivered = finish_chunk_if_full,
                                     .state = consumer};
    start_chunk(consumer);
    return consumer;
}

void consumer_destroy(struct consumer *consumer)
{
    if (!consumer)
        return;
    streams_free(&consumer->streams);
    buffer_free(&consumer->catalogue.section);
    buffer_free(&consumer->catalogue.unfinished);
    buffer_free(&consumer->notices);
    buffer_free(&consumer->chunk);
    free(consumer);
}

void consumer_skip_before(struct consumer *consumer, uint64_t ticks)
{
    consumer->from_ticks = consumer->after_ticks = ticks;
}

bool consumer_tell(const struct consumer *consumer, size_t stream, struct stream_position *position)
{
    return streams_tell(&consumer->streams, stream, position);
}

bool consumer_seek(struct consumer *consumer, size_t stream, const struct stream_position *position)
{
    return stream / CHANNEL_COUNT < view_slot_limit(&consumer->view) &&
           streams_seek(&consumer->streams, stream, position);
}

size_t consumer_poll(struct consumer *consumer)
{
    state_dump_catalogue(&consumer->view, &consumer->catalogue, &consumer->sink);
    return drain_rings(&consumer->drain);
}

void consumer_flush(struct consumer *consumer, const struct process_death *death)
{
    consumer->death = death;
    drain_all(&consumer->drain);
    finish_chunk(consumer);
    consumer->death = NULL;
}

void consumer_set_cpu_count(struct consumer *consumer, uint32_t cpu_count)
{
    consumer->cpu_count = cpu_count;
}

void consumer_add_notice(struct consumer *consumer, const char *sentence)
{
    buffer_put_string(&consumer->notices, sentence);
}

/* Records are delta-encoded, so the old ones stay in the block, marked as already delivered.
 * Returns false if all are old. */
static bool block_trim(struct record_walk *walk, struct stored_block *block, uint64_t from_ticks)
{
    *block = walk->block;
    if (block->base_ticks >= from_ticks)
        return true;
    block->missed_events = 0;
    while (record_walk_next(walk)) {
        if (walk->record.ticks >= from_ticks)
            return true;
        uint32_t passed_bytes = block->data_bytes - (uint32_t)walk->rest.left;
        block->delivered_bytes = MAX(block->delivered_bytes, passed_bytes);
    }
    return false;
}

/* Returns the new size. */
static size_t blocks_trim(struct record_walk *walk, uint8_t *blocks, size_t size_bytes,
                          uint64_t from_ticks)
{
    size_t kept_bytes = 0;
    for (struct cursor rest = cursor_make(blocks, size_bytes); record_walk_begin(walk, &rest);) {
        const uint8_t *data = walk->rest.at;
        struct stored_block block;
        if (!block_trim(walk, &block, from_ticks))
            continue;
        memcpy(blocks + kept_bytes, &block, sizeof block);
        memmove(blocks + kept_bytes + sizeof block, data, block.data_bytes);
        kept_bytes += sizeof block + block.data_bytes;
    }
    return kept_bytes;
}

bool chunk_trim(struct buffer *chunk, uint64_t from_ticks)
{
    struct record_walk *walk = malloc(sizeof *walk);
    chunk->failed |= walk == NULL;
    struct section_header header = {0};
    if (!chunk->failed)
        memcpy(&header, chunk->data + sizeof(struct chunk_header), sizeof header);
    /* A consumer puts the blocks first, if there are any. */
    if (header.tag != SECTION_BLOCKS) {
        free(walk);
        return false;
    }

    uint8_t *blocks = chunk->data + sizeof(struct chunk_header) + sizeof header;
    size_t kept_bytes = blocks_trim(walk, blocks, header.stored_bytes, from_ticks);
    free(walk);
    const uint8_t *others = blocks + header.stored_bytes;
    memmove(blocks + kept_bytes, others, (size_t)(chunk->data + chunk->size - others));
    chunk->size -= header.stored_bytes - kept_bytes;
    header.stored_bytes = header.plain_bytes = (uint32_t)kept_bytes;
    memcpy(blocks - sizeof header, &header, sizeof header);
    return kept_bytes > 0;
}
