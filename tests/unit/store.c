/* Made-up chunks come back from a file as they went in, raw or packed, and damage costs only the
 * chunks that it touches. */
#include "common/format/chunk.h"
#include "common/format/decode.h"
#include "common/format/encode.h"
#include "common/format/entries.h"
#include "tool/recording/chunks/columns.h"
#include "tool/recording/read/recording.h"
#include "tool/recording/write/pack.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    CHUNKS = 3,
    BLOCKS = 4,
    EVENTS = 100, /* in a block */
    THREADS = 3,
    START_TICKS = 1000000,
};

/* Sums that do not depend on order. */
struct tally {
    uint64_t events;
    uint64_t mixed;
};

static void tally_add(struct tally *tally, uint64_t thread_id, uint64_t time_ns, uint64_t value)
{
    tally->events++;
    tally->mixed += (thread_id * 1000003 + time_ns) * (2 * value + 1);
}

struct maker {
    GRand *random;
    struct tally tally;
    uint64_t thread_id;
    uint64_t clock_ticks;
    uint32_t depth;
};

static uint32_t below(struct maker *maker, int32_t limit)
{
    return (uint32_t)g_rand_int_range(maker->random, 0, limit);
}

static uint8_t *make_zone(struct maker *maker, uint8_t *at)
{
    uint64_t advance = below(maker, 1 << below(maker, SHORT_ZONE_TICK_BITS + 1));
    uint64_t duration = below(maker, 1 << below(maker, SHORT_ZONE_TICK_BITS + 1));
    uint64_t word = short_zone(1, advance, duration);
    maker->clock_ticks += advance;
    tally_add(&maker->tally, maker->thread_id, maker->clock_ticks - duration - START_TICKS,
              duration);
    return mempcpy(at, &word, sizeof word);
}

static uint8_t *make_sample(struct maker *maker, uint8_t *record)
{
    uint8_t *at = encode_time(record + RECORD_HEAD_BYTES, &maker->clock_ticks,
                              maker->clock_ticks + below(maker, 100000), SAMPLE_TIME_SHIFT);
    uint64_t weight_ns = below(maker, 1000000);
    at = encode_uint(encode_uint(at, weight_ns), SAMPLE_CPU);
    uint32_t kept = below(maker, (int32_t)maker->depth + 1);
    uint32_t added = 1 + below(maker, 4);
    at = encode_uint(encode_uint(at, kept), added << STACK_END_BITS);
    for (frame_t before = 0, i = 0; i < added; i++) {
        frame_t frame = frame_make(FRAME_MODULE_NONE, 0x1000 + below(maker, 8));
        at = encode_frame(at, before, frame);
        before = frame;
    }
    maker->depth = kept + added;
    tally_add(&maker->tally, maker->thread_id, maker->clock_ticks - START_TICKS,
              weight_ns + maker->depth);
    return encode_head(record, RECORD_SAMPLE, at);
}

static uint8_t *make_thread(struct maker *maker, uint8_t *record)
{
    maker->thread_id = 1 + below(maker, THREADS);
    uint8_t *at = encode_uint(record + RECORD_HEAD_BYTES, maker->thread_id);
    at = encode_uint(encode_uint(at, 100 + maker->thread_id), 1);
    return encode_head(record, RECORD_THREAD, encode_text(at, "worker", strlen("worker")));
}

static void make_block(struct maker *maker, struct buffer *chunk)
{
    uint8_t data[EVENTS * 128];
    struct stored_block block = {.base_ticks = maker->clock_ticks};
    maker->depth = 0;
    uint8_t *at = make_thread(maker, data);
    for (int i = 0; i < EVENTS; i++) {
        if (below(maker, 10) == 0)
            at = make_thread(maker, at);
        at = below(maker, 3) ? make_zone(maker, at) : make_sample(maker, at);
    }
    block.data_bytes = (uint32_t)(at - data);
    buffer_put(chunk, &block, sizeof block);
    buffer_put(chunk, data, block.data_bytes);
}

static struct buffer make_chunk(struct maker *maker)
{
    struct buffer chunk = {0};
    chunk_begin(&chunk);
    size_t position = chunk_section_begin(&chunk);
    struct process_entry process = {.region_id = 7, .started = {START_TICKS, START_TICKS, 1}};
    process_entry_put(&chunk, &process);
    chunk_section_end(&chunk, position, SECTION_PROCESS);

    struct {
        struct site_entry entry;
        char texts[8];
    } site = {{.kind = SITE_ZONE}, "zone"};
    position = chunk_section_begin(&chunk);
    name_entry_put(&chunk,
                   &(struct name_entry){CATALOGUE_SITE, 1, cursor_make(&site, sizeof site)});
    chunk_section_end(&chunk, position, SECTION_CATALOGUE);

    position = chunk_section_begin(&chunk);
    for (int i = 0; i < BLOCKS; i++)
        make_block(maker, &chunk);
    chunk_section_end(&chunk, position, SECTION_BLOCKS);
    chunk_end(&chunk);
    return chunk;
}

struct made_file {
    struct buffer bytes;
    size_t ends[CHUNKS];
    struct tally tally;
};

static struct made_file make_file(uint32_t seed, bool is_packed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct maker maker = {.random = random, .clock_ticks = UINT64_C(1) << 30};
    struct packer *packer = packer_new(NULL);
    struct made_file file = {0};
    for (int i = 0; i < CHUNKS; i++) {
        struct buffer raw = make_chunk(&maker);
        struct buffer packed = {0};
        assert_true(packer_pack(packer, &raw, &packed));
        const struct buffer *chunk = is_packed ? &packed : &raw;
        buffer_put(&file.bytes, chunk->data, chunk->size);
        file.ends[i] = file.bytes.size;
        buffer_free(&raw);
        buffer_free(&packed);
    }
    packer_free(packer);
    file.tally = maker.tally;
    return file;
}

static void on_zone(void *state, const struct zone_event *zone)
{
    tally_add(state, zone->thread->id, (uint64_t)zone->start_ns, (uint64_t)zone->duration_ns);
}

static void on_sample(void *state, const struct sample_event *sample)
{
    tally_add(state, sample->thread->id, (uint64_t)sample->time_ns,
              sample->weight_ns + sample->stack->depth);
}

/* Returns the number of notices, or -1 if the file was refused. */
static int read_back(const uint8_t *bytes, size_t size_bytes, struct tally *tally)
{
    int fd = memfd_create("recording", 0);
    assert_int_equal(write(fd, bytes, size_bytes), size_bytes);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autoptr(GError) error = NULL;
    struct recording *recording = recording_open(path, NULL, &error);
    close(fd);
    *tally = (struct tally){0};
    assert_true((recording == NULL) == (error != NULL));
    if (!recording)
        return -1;
    struct visitor visitor = {.state = tally, .zone = on_zone, .sample = on_sample};
    assert_true(recording_read(recording, &FILTER_ALL, &visitor, NULL));
    int notices = (int)recording->notices->len;
    recording_close(recording);
    return notices;
}

static void events_come_back_exactly(void **state)
{
    (void)state;
    for (uint32_t seed = 0; seed < 40; seed++) {
        struct made_file file = make_file(seed, seed % 2);
        struct tally tally;
        assert_int_equal(read_back(file.bytes.data, file.bytes.size, &tally), 0);
        assert_int_equal(tally.events, CHUNKS * BLOCKS * EVENTS);
        assert_int_equal(tally.mixed, file.tally.mixed);
        buffer_free(&file.bytes);
    }
}

static void a_cut_file_gives_its_whole_chunks_and_says_so(void **state)
{
    (void)state;
    struct made_file file = make_file(1, true);
    size_t whole = 0;
    for (size_t size = 0; size < file.bytes.size; size += size < file.ends[0] + 40 ? 1 : 97) {
        whole += size >= file.ends[whole];
        struct tally tally;
        int notices = read_back(file.bytes.data, size, &tally);
        assert_int_equal(tally.events, whole * BLOCKS * EVENTS);
        assert_int_equal(notices, whole == 0 ? -1 : size > file.ends[whole - 1]);
    }
    buffer_free(&file.bytes);
}

static void a_flipped_bit_costs_one_chunk_and_says_so(void **state)
{
    (void)state;
    struct made_file file = make_file(2, true);
    for (size_t i = 0; i < file.bytes.size; i += i < 64 ? 1 : 53) {
        file.bytes.data[i] ^= 1 << i % 8;
        struct tally tally;
        assert_int_equal(read_back(file.bytes.data, file.bytes.size, &tally), 1);
        assert_int_equal(tally.events, (CHUNKS - 1) * BLOCKS * EVENTS);
        file.bytes.data[i] ^= 1 << i % 8;
    }
    buffer_free(&file.bytes);
}

static void nonsense_under_a_good_checksum_spares_the_other_chunks(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (int round = 0; round < 300; round++) {
        struct made_file file = make_file((uint32_t)round, round % 2);
        struct buffer last = {.data = file.bytes.data + file.ends[CHUNKS - 2],
                              .size = file.ends[CHUNKS - 1] - file.ends[CHUNKS - 2]};
        for (int i = 0; i <= round % 5; i++)
            last.data[g_rand_int_range(random, 0, (int32_t)last.size)] = g_rand_int(random);
        chunk_end(&last);
        struct tally tally;
        assert_true(read_back(file.bytes.data, file.bytes.size, &tally) >= 0);
        assert_true(tally.events >= (uint64_t)(CHUNKS - 1) * BLOCKS * EVENTS);
        buffer_free(&file.bytes);
    }
}

static void columns_keep_any_bytes(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    const uint8_t likely[] = {0, 0, 0, 1, 3, record_head(RECORD_SAMPLE, 0), 0x80, 0xff};
    struct columns columns = {0};
    for (int round = 0; round < 5000; round++) {
        struct buffer blocks = {0};
        struct stored_block block = {.data_bytes = g_rand_int_range(random, 0, 100)};
        buffer_put(&blocks, &block, sizeof block);
        for (uint32_t i = 0; i < block.data_bytes; i++)
            buffer_put(&blocks, &likely[g_rand_int_range(random, 0, sizeof likely)], 1);
        assert_true(columns_split(&columns, cursor_make(blocks.data, blocks.size)));

        struct buffer samples = {0};
        struct buffer joined = {0};
        for (size_t i = 0; i < SAMPLE_COLUMN_COUNT; i++)
            buffer_put(&samples, columns.samples[i].data, columns.samples[i].size);
        assert_true(columns_join(cursor_make(columns.records.data, columns.records.size),
                                 cursor_make(columns.zones.data, columns.zones.size),
                                 cursor_make(samples.data, samples.size), &joined));
        assert_int_equal(joined.size, blocks.size);
        assert_memory_equal(joined.data, blocks.data, blocks.size);
        buffer_free(&blocks);
        buffer_free(&samples);
        buffer_free(&joined);
    }
    columns_free(&columns);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_come_back_exactly),
        cmocka_unit_test(a_cut_file_gives_its_whole_chunks_and_says_so),
        cmocka_unit_test(a_flipped_bit_costs_one_chunk_and_says_so),
        cmocka_unit_test(nonsense_under_a_good_checksum_spares_the_other_chunks),
        cmocka_unit_test(columns_keep_any_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
