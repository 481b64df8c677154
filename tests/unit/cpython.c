/* Reads a made-up CPython 3.12, whole and with seeded garbage in it. */
#include "common/interpreter/cpython/layout.h"

#include <glib.h>
#include <setjmp.h>

#include <cmocka.h>

enum {
    BASE = 0x10000,
    VERSION = BASE,
    TYPES = VERSION + 8,
    RUNTIME = TYPES + 3 * 40,
    INTERPRETER = RUNTIME + 48,
    THREAD = INTERPRETER + 392,
    CFRAME = THREAD + 288,
    FRAME = CFRAME + 16,
    ENTRY = FRAME + 72,
    CODE = ENTRY + 72,
    NAME = CODE + 200,
    LINES = NAME + 48,
    END = LINES + 40,
    TID = 7,
};

static uint8_t memory[4096];
static size_t gathers, visits;

static void put(uintptr_t address, uint64_t word)
{
    memcpy(memory + (address - BASE), &word, sizeof word);
}

static size_t gather(const struct process_reader *self, void *to, const struct iovec *pieces,
                     size_t count)
{
    (void)self;
    assert_true(count <= READER_MAX_PIECES && ++gathers < 100000);
    size_t copied = 0;
    for (size_t i = 0; i < count; i++) {
        size_t offset = (uintptr_t)pieces[i].iov_base - BASE;
        if (offset > sizeof memory || pieces[i].iov_len > sizeof memory - offset)
            break;
        memcpy((char *)to + copied, memory + offset, pieces[i].iov_len);
        copied += pieces[i].iov_len;
    }
    return copied;
}

static const struct process_reader reader = {gather};

static uintptr_t export_find(const struct module_exports *exports, const char *name)
{
    (void)exports;
    static const char *const types[] = {"PyCode_Type", "PyUnicode_Type", "PyBytes_Type"};
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        if (strcmp(name, types[i]) == 0)
            return TYPES + 40 * i;
    return strcmp(name, "_PyRuntime") == 0 ? RUNTIME : VERSION;
}

static enum interpreter_match find(struct interpreter *interpreter, uint64_t version,
                                   uint64_t code_bytes)
{
    memset(memory, 0, sizeof memory);
    put(VERSION, version);
    for (uintptr_t i = 0; i < TYPE_COUNT; i++)
        put(TYPES + 40 * i + 24, i + 1);
    put(TYPES + 32, code_bytes);
    put(TYPES + 40 + 32, 64);
    char note[INTERPRETER_NOTE_BYTES];
    struct module_exports exports = {export_find, "python"};
    return interpreter_find(interpreter, &exports, &reader, note);
}

/* One thread runs line 6 of a function f. */
static void make(struct interpreter *interpreter)
{
    assert_int_equal(find(interpreter, 0x030c00f0, 192), INTERPRETER_FOUND);
    const struct cpython *python = cpython_of(interpreter);
    put(RUNTIME + python->runtime_interpreters, INTERPRETER);
    put(INTERPRETER + python->interpreter_threads, THREAD);
    put(THREAD + python->thread_interpreter, INTERPRETER);
    put(THREAD + python->thread_tid, TID);
    put(THREAD + python->thread_cframe, CFRAME);
    put(CFRAME + python->cframe_frame, FRAME);
    put(CFRAME + python->cframe_previous, THREAD + python->thread_root_cframe);
    put(FRAME + python->frame_previous, ENTRY);
    memory[ENTRY + python->frame_owner - BASE] = 3;
    put(FRAME + python->frame_code, CODE);
    put(FRAME + python->frame_instruction, CODE + python->code_end);
    put(CODE + python->object_type, python->types[TYPE_CODE]);
    put(CODE + python->object_size, 4);
    put(CODE + python->code_first_line, 5);
    put(CODE + python->code_name, NAME);
    put(CODE + python->code_file, NAME);
    put(CODE + python->code_lines, LINES);
    put(NAME + python->object_type, python->types[TYPE_STRING]);
    put(NAME + python->object_size, 1);
    put(NAME + python->string_state, 0x64);
    put(NAME + python->string_ascii_data, 'f');
    put(LINES + python->object_type, python->types[TYPE_BYTES]);
    put(LINES + python->object_size, 3);
    put(LINES + python->bytes_data, 0x80 | 11 << 3);
}

static struct interpreted_frame last;

static bool visit(struct interpreter_walk *walk, const struct interpreted_frame *frame)
{
    (void)walk;
    assert_true(g_utf8_validate(frame->name, -1, NULL) && g_utf8_validate(frame->file, -1, NULL));
    last = *frame;
    visits++;
    return true;
}

static enum stack_end walk(const struct interpreter *interpreter, struct interpreter_thread *thread)
{
    static uint64_t scratch[INTERPRETER_SCRATCH_BYTES / 8];
    gathers = visits = 0;
    return interpreter_walk(interpreter,
                            &(struct interpreter_walk){&reader, thread, scratch, visit});
}

static void unknown_builds_are_refused(void **state)
{
    (void)state;
    struct interpreter interpreter = {0};
    assert_int_equal(find(&interpreter, 0x030c00f0, 192 + 16), INTERPRETER_UNKNOWN);
    assert_int_equal(find(&interpreter, 0x030c00b1, 192), INTERPRETER_UNKNOWN);
    assert_int_equal(find(&interpreter, 0x030d00f0, 200), INTERPRETER_UNKNOWN);
    assert_int_equal(find(&interpreter, 0x030f00f0, 192), INTERPRETER_UNKNOWN);
    assert_null(interpreter.methods);
}

static void a_hint_is_checked(void **state)
{
    (void)state;
    struct interpreter interpreter;
    make(&interpreter);
    struct interpreter_thread thread = {.tid = TID + 1, .hint = THREAD};
    assert_int_equal(walk(&interpreter, &thread), STACK_COMPLETE);
    assert_int_equal(visits, 0);

    put(THREAD + cpython_of(&interpreter)->thread_tid, TID + 1);
    put(THREAD + cpython_of(&interpreter)->thread_serial, 1);
    assert_int_equal(walk(&interpreter, &thread), STACK_COMPLETE);
    assert_int_equal(visits, 1);
    assert_int_equal(last.line, 6);
    assert_int_equal(last.sp, CFRAME);
}

static void garbage_ends_every_walk(void **state)
{
    (void)state;
    GRand *random = g_rand_new_with_seed(1);
    size_t ends[STACK_UNREADABLE + 1] = {0};
    for (int round = 0; round < 20000; round++) {
        struct interpreter interpreter;
        make(&interpreter);
        for (int i = 0; i < 12; i++) {
            uint64_t words[] = {(uint64_t)g_rand_int_range(random, RUNTIME, END) & ~7U, FRAME,
                                THREAD,
                                (uint64_t)g_rand_int(random) << g_rand_int_range(random, 0, 33)};
            put((uintptr_t)g_rand_int_range(random, RUNTIME, END) & ~7U,
                words[g_rand_int_range(random, 0, G_N_ELEMENTS(words))]);
        }
        ends[walk(&interpreter, &(struct interpreter_thread){.tid = TID})]++;
        interpreter_lock_find(&interpreter, &reader, THREAD, &(struct interpreter_lock){0});
    }
    assert_true(ends[STACK_COMPLETE] > 0 && ends[STACK_UNREADABLE] > 0);
    g_rand_free(random);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unknown_builds_are_refused),
        cmocka_unit_test(a_hint_is_checked),
        cmocka_unit_test(garbage_ends_every_walk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
