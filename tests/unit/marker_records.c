/* Made-up marker records: halves pair as a plain search would pair them, and any bytes at all give
 * events that keep the promises of tool/recording/model.h. */
#include "common/format/chunk.h"
#include "common/format/encode.h"
#include "common/format/entries.h"
#include "common/format/marker_record.h"
#include "tool/recording/read/recording.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    MARKERS = 200,
    NAMES = 3, /* the sites from 1 up; a gauge and a counter follow */
    SITES = NAMES + 2,
    START_TICKS = 1000000,
};

struct scene {
    GRand *random;
    uint8_t records[MARKERS * 64];
    uint8_t *at;
    uint64_t clock_ticks;
    struct buffer catalogue;
};

static uint32_t below(struct scene *scene, int32_t limit)
{
    return (uint32_t)g_rand_int_range(scene->random, 0, limit);
}

static void name_add(struct scene *scene, enum catalogue_kind kind, uint32_t id,
                     const void *content, size_t bytes)
{
    name_entry_put(&scene->catalogue, &(struct name_entry){kind, id, cursor_make(content, bytes)});
}

static void scene_begin(struct scene *scene, GRand *random)
{
    *scene = (struct scene){.random = random, .clock_ticks = START_TICKS};
    struct {
        struct field_entry entry;
        char texts[4];
    } field = {.texts = "k"};
    name_add(scene, CATALOGUE_FIELD, 1, &field, sizeof field);
    struct {
        struct type_entry entry;
        uint32_t fields[3];
        char texts[8];
    } type = {{.field_count = 3}, {1, 1, 1}, "T"};
    name_add(scene, CATALOGUE_TYPE, 1, &type, sizeof type);
    for (uint32_t id = 1; id <= SITES; id++) {
        struct {
            struct site_entry entry;
            char texts[8];
        } site = {{.kind = SITE_MARKER + (id > NAMES ? id - NAMES : 0), .type = 1},
                  {(char)('0' + id)}};
        name_add(scene, CATALOGUE_SITE, id, &site, sizeof site);
    }
    uint8_t *at =
        encode_uint(encode_uint(encode_uint(scene->records + RECORD_HEAD_BYTES, 1), 100), 1);
    scene->at = encode_head(scene->records, RECORD_THREAD, encode_text(at, "t", 1));
}

/* Returns where the record's details go. Each is one tick after the one before. */
static uint8_t *mark_begin(struct scene *scene, uint32_t site)
{
    uint8_t *at = scene->at + RECORD_HEAD_BYTES;
    return encode_uint(encode_time(at, &scene->clock_ticks, scene->clock_ticks + 1, 0), site);
}

static void scene_read(struct scene *scene, const struct visitor *visitor)
{
    struct buffer chunk = {0};
    chunk_begin(&chunk);
    size_t position = chunk_section_begin(&chunk);
    struct process_entry process = {.region_id = 7, .started = {START_TICKS, START_TICKS, 1}};
    process_entry_put(&chunk, &process);
    chunk_section_end(&chunk, position, SECTION_PROCESS);
    section_put(&chunk, SECTION_CATALOGUE, &scene->catalogue);
    position = chunk_section_begin(&chunk);
    struct stored_block block = {START_TICKS, .data_bytes = (uint32_t)(scene->at - scene->records)};
    buffer_put(&chunk, &block, sizeof block);
    buffer_put(&chunk, scene->records, block.data_bytes);
    chunk_section_end(&chunk, position, SECTION_BLOCKS);
    chunk_end(&chunk);

    int fd = memfd_create("recording", 0);
    assert_int_equal(write(fd, chunk.data, chunk.size), chunk.size);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    struct recording *recording = recording_open(path, NULL, NULL);
    assert_non_null(recording);
    assert_true(recording_read(recording, &FILTER_ALL, visitor, NULL));
    recording_close(recording);
    close(fd);
    buffer_free(&chunk);
    buffer_free(&scene->catalogue);
}

/* By the time of a marker's first half. Zeroed, it is none. */
struct outcome {
    int site;
    enum marker_phase phase;
    int length;
};

static void note_outcome(void *state, const struct marker_event *marker)
{
    assert_in_range(marker->start_ns, 1, MARKERS);
    int length = marker->phase == MARKER_INTERVAL ? (int)marker->duration_ns : 0;
    ((struct outcome *)state)[marker->start_ns] =
        (struct outcome){*marker->name - '0', marker->phase, length};
}

static void expect_end(struct outcome *expected, int time, int site)
{
    int start = time - 1;
    while (start > 0 && (expected[start].site != site || expected[start].phase != MARKER_UNENDED))
        start--;
    if (start > 0)
        expected[start] = (struct outcome){site, MARKER_INTERVAL, time - start};
    else
        expected[time] = (struct outcome){site, MARKER_UNSTARTED, 0};
}

static void an_end_takes_the_latest_start_of_its_name(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 100; round++) {
        struct scene scene;
        scene_begin(&scene, random);
        struct outcome expected[MARKERS + 1] = {0};
        for (int time = 1; time <= MARKERS; time++) {
            int site = 1 + (int)below(&scene, NAMES);
            bool is_start = below(&scene, 2);
            uint8_t *at = encode_uint(mark_begin(&scene, site), 0);
            at = encode_uint(at, is_start ? MARKER_IS_START : MARKER_IS_END);
            scene.at = encode_head(scene.at, RECORD_MARK, at);
            if (is_start)
                expected[time] = (struct outcome){site, MARKER_UNENDED, 0};
            else
                expect_end(expected, time, site);
        }
        struct outcome found[MARKERS + 1] = {0};
        scene_read(&scene, &(struct visitor){.state = found, .marker = note_outcome});
        assert_memory_equal(found, expected, sizeof found);
    }
}

static void check_marker(void *state, const struct marker_event *marker)
{
    assert_true(g_utf8_validate(marker->name, -1, NULL));
    assert_true(marker->duration_ns >= 0);
    assert_true(!marker->stack || marker->stack_thread);
    for (uint32_t i = 0; i < marker->payload.type->field_count; i++) {
        const struct value *value = &marker->payload.values[i];
        assert_in_range(value->kind, TACHO_VALUE_NULL, TACHO_VALUE_TEXT);
        assert_true(value->kind != TACHO_VALUE_TEXT || g_utf8_validate(value->text, -1, NULL));
        *(size_t *)state += value->kind == TACHO_VALUE_TEXT;
    }
}

static void check_update(void *state, const struct counter_event *update)
{
    (void)state;
    assert_true(update->site->type->field_count > 0);
}

/* Mostly well-formed values, so that the parts after them are reached. */
static uint8_t *make_nonsense(struct scene *scene, uint8_t *at)
{
    uint32_t count = below(scene, 5);
    *at++ = (uint8_t)count;
    while (count-- > 0) {
        uint32_t kind = below(scene, 12);
        uint32_t length = below(scene, 6);
        *at++ = (uint8_t)(kind << VALUE_KIND_SHIFT | (below(scene, 20) ? 1 : below(scene, 16)));
        *at++ = (uint8_t)length;
        while (value_kind_is_text(kind) && length-- > 0)
            *at++ = (uint8_t)below(scene, 256);
    }
    at = encode_uint(at, below(scene, 1024));
    for (uint32_t left = below(scene, 24); left > 0; left--)
        *at++ = (uint8_t)below(scene, 1 << below(scene, 9));
    return at;
}

static void any_bytes_give_sound_events(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    size_t text_count = 0;
    for (int round = 0; round < 300; round++) {
        struct scene scene;
        scene_begin(&scene, random);
        for (int i = 0; i < MARKERS; i++) {
            uint8_t *end = make_nonsense(&scene, mark_begin(&scene, below(&scene, SITES + 2)));
            scene.at = encode_head(scene.at, RECORD_MARK, end);
        }
        scene_read(&scene, &(struct visitor){.state = &text_count,
                                             .marker = check_marker,
                                             .counter = check_update});
    }
    assert_true(text_count > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_end_takes_the_latest_start_of_its_name),
        cmocka_unit_test(any_bytes_give_sound_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
