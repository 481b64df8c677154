/* What is given to the recording builder comes back from the real writer and reader, also after a
 * cut or a merge. With a path as its argument, it writes a deadlock there for test_builder.py. */
#include "tool/recording/build/builder.h"

#include "common/format/chunk.h"
#include "common/format/clock.h"
#include "common/format/entries.h"
#include "tool/analysis/hangs.h"
#include "tool/recording/edit/edit.h"
#include "tool/recording/write/writer.h"
#include "tool/symbols/symbols.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>

#include <cmocka.h>

#define START_NS UINT64_C(5000000000)
#define MS UINT64_C(1000000)

enum {
    STEP_NS = 1 << SAMPLE_TIME_SHIFT, /* multiples of it are stored exactly */
    THREADS = 6,
    STEPS = 30000,
    MAX_DEPTH = 12,
};

TACHO_MARKER_TYPE(request_type, ("Request"), TACHO_I64("balance"), TACHO_TEXT("path"));
static const struct built_site request_site = {SITE_MARKER, "request", .type = &request_type};

struct session {
    int fd;
    struct symbolizer *symbolizer;
    struct resolver resolver;
    struct writer *writer;
    struct recording_builder *builder;
};

static void session_begin(struct session *session, int fd, bool has_symbols)
{
    session->fd = fd;
    session->symbolizer = symbolizer_new();
    session->resolver = symbolizer_resolver(session->symbolizer);
    session->writer = writer_start(fd, "the test's file", has_symbols ? &session->resolver : NULL);
    session->builder = recording_builder_new(writer_sink(session->writer));
}

static struct recording *open_fd(int fd)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    struct recording *recording = recording_open(path, NULL, NULL);
    assert_non_null(recording);
    return recording;
}

static struct recording *session_end(struct session *session)
{
    recording_builder_free(session->builder);
    assert_true(writer_finish(session->writer, NULL));
    symbolizer_free(session->symbolizer);
    return open_fd(session->fd);
}

static struct built_process *start_process(struct recording_builder *builder, uint32_t pid)
{
    struct process_facts facts = {.pid = pid, .start_ns = START_NS, .executable = "/bin/server"};
    return built_process_start(builder, &facts);
}

/* Events are compared as sorted lines of text. */
struct lines {
    GPtrArray *all;
};

#define ADD_LINE(lines, ...) g_ptr_array_add((lines)->all, g_strdup_printf(__VA_ARGS__))

static char *stack_text(const struct stack *stack)
{
    GString *text = g_string_new(NULL);
    for (; stack; stack = stack->caller)
        g_string_append_printf(text, "%s;", stack->frame->function->name);
    return g_string_free(text, false);
}

static void take_sample(void *lines, const struct sample_event *sample)
{
    g_autofree char *stack = stack_text(sample->stack);
    ADD_LINE((struct lines *)lines, "%u %ld %d %lu %s %s", sample->thread->tid, sample->time_ns,
             sample->state, sample->weight_ns, sample->call ?: "-", stack);
}

static void take_marker(void *lines, const struct marker_event *marker)
{
    g_autofree char *stack = stack_text(marker->stack);
    ADD_LINE((struct lines *)lines, "%u %ld %s %ld %ld %s %s", marker->thread->tid,
             marker->start_ns, marker->name, marker->duration_ns, marker->payload.values[0].integer,
             marker->payload.values[1].text, stack);
}

static void take_usage(void *lines, const struct usage_event *usage)
{
    ADD_LINE((struct lines *)lines, "%u %ld usage %g %lu", usage->thread ? usage->thread->tid : 0,
             usage->time_ns, usage->load, usage->of[USAGE_RESIDENT_BYTES]);
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static GPtrArray *read_lines(struct recording *recording, struct filter filter)
{
    struct lines lines = {g_ptr_array_new_with_free_func(g_free)};
    struct visitor visitor = {
        .state = &lines, .sample = take_sample, .marker = take_marker, .usage = take_usage};
    assert_true(recording_read(recording, &filter, &visitor, NULL));
    g_ptr_array_sort(lines.all, compare_lines);
    return lines.all;
}

static void assert_lines(struct recording *recording, struct filter filter, GPtrArray *expected)
{
    g_autoptr(GPtrArray) lines = read_lines(recording, filter);
    assert_true(expected->len > 0);
    for (guint i = 0; i < MIN(lines->len, expected->len); i++)
        assert_string_equal(lines->pdata[i], expected->pdata[i]);
    assert_int_equal(lines->len, expected->len);
}

struct source {
    GRand *random;
    struct recording_builder *builder;
    struct lines expected;
    frame_t frames[MAX_DEPTH];
};

static uint32_t below(struct source *source, int32_t limit)
{
    return (uint32_t)g_rand_int_range(source->random, 0, limit);
}

static struct built_stack make_stack(struct source *source, GString *text)
{
    static const char *const kernel[] = {NULL, "do_syscall_64", "vfs_read"};
    size_t depth = 1 + below(source, MAX_DEPTH);
    for (size_t i = 0; i < depth; i++) {
        uint32_t choice = below(source, i + 1 == depth ? 6 : 2);
        source->frames[i] =
            choice < 3 ? frame_make(FRAME_MODULE_NONE, 0x1000 + choice)
                       : recording_builder_kernel_frame(source->builder, kernel[choice - 3]);
        g_autofree char *name = choice < 3
                                    ? g_strdup_printf("0x%x;", 0x1000 + choice)
                                    : g_strconcat(kernel[choice - 3] ?: "[kernel]", ";", NULL);
        g_string_prepend(text, name);
    }
    return (struct built_stack){source->frames, depth, STACK_COMPLETE};
}

static void make_event(struct source *source, struct built_thread *thread, uint32_t tid,
                       uint64_t at_ns)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct built_stack stack = make_stack(source, text);
    struct lines *lines = &source->expected;
    uint64_t now_ns = START_NS + at_ns;
    uint64_t length_ns = (uint64_t)STEP_NS * (1 + below(source, 9));
    uint32_t choice = below(source, 10);
    if (choice < 5) {
        built_thread_add_sample(thread, now_ns, length_ns, stack);
        ADD_LINE(lines, "%u %lu %d %lu - %s", tid, at_ns, SAMPLE_CPU, length_ns, text->str);
    } else if (choice < 7) {
        enum sample_state state = choice == 5 ? SAMPLE_WAIT : SAMPLE_RUNNABLE;
        struct built_wait wait = {now_ns - length_ns, now_ns, state, "read", stack, 0, 0};
        built_thread_set_open_wait(thread, &wait, NULL);
        built_thread_add_wait(thread, &wait);
        ADD_LINE(lines, "%u %lu %d %lu read %s", tid, at_ns - length_ns, state, length_ns,
                 text->str);
    } else if (choice < 9) {
        int64_t balance = (int64_t)below(source, 1000) - 500;
        tacho_value values[] = {tacho_int(balance), tacho_text("/a")};
        struct built_marker marker = {&request_site, now_ns, now_ns - length_ns, values, 2, stack};
        built_thread_add_marker(thread, &marker);
        ADD_LINE(lines, "%u %lu request %lu %ld /a %s", tid, at_ns - length_ns, length_ns, balance,
                 text->str);
    } else {
        uint64_t used[USAGE_PROCESS_FIELDS] = {
            [USAGE_PERIOD_NS] = 4 * MS, [USAGE_USER_NS] = MS, [USAGE_RESIDENT_BYTES] = length_ns};
        built_thread_add_usage(thread, now_ns, used);
        built_thread_add_process_usage(thread, now_ns, used);
        ADD_LINE(lines, "%u %lu usage 0.25 0", tid, at_ns);
        ADD_LINE(lines, "0 %lu usage 0.25 %lu", at_ns, length_ns);
    }
}

static struct recording *make_recording(int fd, uint32_t seed, GPtrArray *expected)
{
    struct session session;
    session_begin(&session, fd, seed % 2);
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct source source = {.random = random, .builder = session.builder, .expected = {expected}};
    struct built_process *processes[] = {start_process(session.builder, 100),
                                         start_process(session.builder, 101)};
    struct built_thread *threads[THREADS];
    for (uint32_t i = 0; i < THREADS; i++)
        threads[i] = built_thread_start(processes[i % 2], i < 2 ? NULL : threads[i % 2], 100 + i,
                                        "new", START_NS);
    uint64_t at_ns = 0;
    for (int step = 0; step < STEPS; step++) {
        at_ns += (uint64_t)STEP_NS * (10 + below(&source, 100));
        uint32_t i = below(&source, THREADS);
        make_event(&source, threads[i], 100 + i, at_ns);
        if (step % (STEPS / 3) == STEPS / 4) {
            built_process_add_loss(processes[0], threads[2], LOSS_READER_BEHIND, 7);
            recording_builder_flush(session.builder, START_NS + at_ns);
        }
    }
    built_process_add_loss(processes[0], NULL, LOSS_READER_BEHIND, 100);
    built_process_add_loss(processes[0], threads[2], LOSS_UNSAMPLED, 1000);
    built_thread_rename(threads[2], "worker");
    built_thread_set_cpu(threads[2], 42);
    built_thread_end(threads[2], START_NS + at_ns);
    built_process_set_command(processes[0], "title\0\0\0\0", 9);
    built_process_set_settings(processes[0], "rate=99", 99);
    built_process_set_cpu(processes[0], 77);
    built_process_add_notice(processes[0], "A notice.");
    uint64_t end_ns = START_NS + at_ns + MS;
    built_process_end(processes[0], (struct process_end){end_ns, ENDING_EXIT, .exit_status = 3});
    built_process_end(processes[1], (struct process_end){end_ns, ENDING_NONE, .signal = 9});
    g_ptr_array_sort(expected, compare_lines);
    return session_end(&session);
}

static void assert_facts(const struct recording *recording)
{
    assert_int_equal(recording->processes->len, 2);
    assert_int_equal(recording->threads->len, THREADS);
    assert_int_equal(recording->notices->len, 1);
    assert_string_equal(recording->notices->pdata[0], "A notice.");
    for (guint i = 0; i < THREADS; i++) {
        const struct thread *thread = recording->threads->pdata[i];
        const struct process *process = thread->process;
        assert_string_equal(thread->name, thread->tid == 102 ? "worker" : "new");
        assert_int_equal(thread->cpu_ns, thread->tid == 102 ? 42 : 0);
        assert_int_equal(process->end_ns - thread->end_ns, thread->tid == 102 ? MS : 0);
        assert_true(thread->is_main || thread->parent->is_main);
        if (process->pid == 101) {
            assert_true(process->fate == FATE_KILLED && process->signal == 9);
        } else {
            assert_true(process->fate == FATE_EXITED && process->exit_status == 3);
            assert_true(process->cpu_ns == 77 && process->rate_hz == 99);
            assert_string_equal(process->command, "title");
        }
    }
    assert_int_equal(recording->losses->len, 3);
    for (guint i = 0; i < recording->losses->len; i++) {
        const struct loss *loss = recording->losses->pdata[i];
        uint64_t of_thread = loss->cause == LOSS_UNSAMPLED ? 1000 : 21;
        assert_int_equal(loss->records, loss->thread ? of_thread : 100);
    }
}

static void append_edit(struct recording *recording, struct edit edit, int fd)
{
    struct symbolizer *symbolizer = symbolizer_new();
    struct resolver resolver = symbolizer_resolver(symbolizer);
    FILE *stream = fdopen(dup(fd), "a");
    assert_true(edit_write(recording, &edit, &resolver, stream, NULL));
    assert_int_equal(fclose(stream), 0);
    symbolizer_free(symbolizer);
}

static void events_survive_writing_cutting_and_merging(void **state)
{
    (void)state;
    for (uint32_t seed = 1; seed <= 2; seed++) {
        g_autoptr(GPtrArray) expected = g_ptr_array_new_with_free_func(g_free);
        struct recording *whole = make_recording(memfd_create("whole", 0), seed, expected);
        assert_lines(whole, FILTER_ALL, expected);
        assert_facts(whole);

        int fd = memfd_create("edited", 0);
        struct filter window = {NULL, whole->duration_ns / 3, whole->duration_ns / 2};
        g_autoptr(GPtrArray) in_window = read_lines(whole, window);
        append_edit(whole, (struct edit){.filter = window}, fd);
        struct recording *cut = open_fd(fd);
        assert_lines(cut, window, in_window);
        g_autoptr(GPtrArray) kept = read_lines(cut, FILTER_ALL);
        assert_true(kept->len < expected->len / 4);
        recording_close(cut);

        append_edit(whole, EDIT_NOTHING, fd);
        struct recording *merged = open_fd(fd);
        assert_lines(merged, FILTER_ALL, expected);
        assert_facts(merged);
        recording_close(merged);
        recording_close(whole);
    }
}

/* Two processes each hold a shared lock and wait for the other's. */
static struct recording *make_deadlock(int fd, uint64_t held_from_ns)
{
    struct session session;
    session_begin(&session, fd, true);
    for (uint32_t i = 0; i < 2; i++) {
        struct built_process *process = start_process(session.builder, 100 + i);
        built_process_set_settings(process, "rate=100", 100);
        built_process_set_cpu(process, 10 * MS);
        struct built_thread *thread =
            built_thread_start(process, NULL, 100 + i, i ? "right" : "left", START_NS);
        struct module_identity module = {
            .path = "/nowhere/server", .build_id = {1, 2, 3}, .build_id_bytes = 3};
        uint32_t id = built_process_add_module(process, &module);
        assert_int_equal(built_process_add_module(process, &module), id);
        frame_t frames[] = {frame_make(id, 0x40),
                            recording_builder_kernel_frame(session.builder, NULL)};
        struct built_stack stack = {frames, 2, STACK_COMPLETE};
        built_thread_add_sample(thread, START_NS + 10 * MS, 10 * MS, stack);
        frames[1] = recording_builder_kernel_frame(session.builder, "futex_wait");
        struct built_wait wait = {
            START_NS + 20 * MS, START_NS + 3000 * MS, SAMPLE_WAIT, "futex", stack, 0, 0};
        struct built_blocker blocker = {
            {BLOCKER_MUTEX, BLOCKER_IS_SHARED, 0x1000 + 64 * i, -1, 101 - i},
            .blocked_ns = wait.start_ns,
            .held_from_ns = held_from_ns,
            .held_to_ns = held_from_ns + MS};
        built_thread_set_open_wait(thread, &wait, &blocker);
    }
    recording_builder_flush(session.builder, START_NS + 3000 * MS);
    recording_builder_flush(session.builder, START_NS + 3000 * MS);
    return session_end(&session);
}

static void a_cycle_is_a_deadlock_only_if_its_locks_were_read_during_it(void **state)
{
    (void)state;
    for (guint is_during = 0; is_during < 2; is_during++) {
        struct recording *recording =
            make_deadlock(memfd_create("hung", 0), START_NS + (is_during ? 50 : 5) * MS);
        struct hangs *hangs = hangs_read(recording, NULL);
        assert_int_equal(hangs->all->len, 2);
        assert_int_equal(hangs->deadlocks->len, is_during);
        const struct stack *stack = g_array_index(hangs->all, struct hang, 0).wait.stack;
        assert_string_equal(stack->frame->function->name, "futex_wait");
        assert_true(stack->frame->function->module->was_found);
        assert_string_equal(stack->caller->frame->function->module->build_id, "010203");
        hangs_free(hangs);
        recording_close(recording);
    }
}

static void a_step_of_the_date_does_not_part_it_from_a_region(void **state)
{
    (void)state;
    struct session session;
    session_begin(&session, memfd_create("mixed", 0), false);
    start_process(session.builder, 100);
    recording_builder_flush(session.builder, START_NS + MS);

    g_autofree char *boot_id = NULL;
    assert_true(g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot_id, NULL, NULL));
    uint64_t stepped_ns = clock_ns(CLOCK_REALTIME) + 3600000 * MS;
    struct process_entry region = {.region_id = 2,
                                   .clock_kind = CLOCK_KIND_COUNTER,
                                   .machine = OWN_MACHINE,
                                   .started = {1000, START_NS + 7 * MS, stepped_ns},
                                   .checked = {1000 + 3 * MS, START_NS + 8 * MS, stepped_ns + MS},
                                   .boot_id = cursor_make(boot_id, strcspn(boot_id, "\n"))};
    struct buffer chunk = {0};
    chunk_begin(&chunk);
    size_t position = chunk_section_begin(&chunk);
    process_entry_put(&chunk, &region);
    chunk_section_end(&chunk, position, SECTION_PROCESS);
    struct chunk_sink sink = writer_sink(session.writer);
    sink.chunk(sink.state, chunk);

    struct recording *recording = session_end(&session);
    assert_int_equal(((const struct process *)recording->processes->pdata[1])->start_ns, 7 * MS);
    recording_close(recording);
}

static void measure_chunk(void *sizes, struct buffer chunk)
{
    g_array_append_val((GArray *)sizes, chunk.size);
    buffer_free(&chunk);
}

static void records_do_not_gather_without_a_flush(void **state)
{
    (void)state;
    g_autoptr(GArray) sizes = g_array_new(false, false, sizeof(size_t));
    struct recording_builder *builder =
        recording_builder_new((struct chunk_sink){sizes, measure_chunk, NULL});
    struct built_process *process = start_process(builder, 1);
    struct built_thread *threads[1000];
    for (uint32_t i = 0; i < G_N_ELEMENTS(threads); i++)
        threads[i] = built_thread_start(process, NULL, 1 + i, "worker", START_NS);
    frame_t frames[20];
    for (uint64_t step = 0; step < 500000; step++) {
        for (size_t i = 0; i < G_N_ELEMENTS(frames); i++)
            frames[i] = step + i * 1000;
        built_thread_add_sample(threads[step % G_N_ELEMENTS(threads)], START_NS + step * 1000, MS,
                                (struct built_stack){frames, G_N_ELEMENTS(frames), STACK_COMPLETE});
    }
    assert_true(sizes->len >= 5);
    for (guint i = 0; i < sizes->len; i++)
        assert_true(g_array_index(sizes, size_t, i) < BUILDER_PENDING_BYTES * 5 / 4);
    recording_builder_free(builder);
}

static struct recording *make_halves(int fd, bool has_inside)
{
    struct session session;
    session_begin(&session, fd, false);
    struct process_facts facts = {.pid = 7, .start_ns = START_NS + 8 * MS, .executable = "/bin/pg"};
    struct built_process *inside = built_process_start(session.builder, &facts);
    facts.start_ns = START_NS;
    struct built_process *outside = built_process_start(session.builder, &facts);
    struct built_thread *early = built_thread_start(outside, NULL, 9, "early", START_NS);
    struct built_thread *seen = built_thread_start(outside, NULL, 7, "pg", START_NS);
    built_thread_end(early, START_NS + MS);

    struct built_thread *own = built_thread_start(inside, NULL, 7, "main", START_NS + 8 * MS);
    built_thread_start(inside, own, 9, "late", START_NS + 500 * MS);
    tacho_value values[] = {tacho_int(1), tacho_text("/")};
    built_thread_add_marker(
        own, &(struct built_marker){&request_site, START_NS + 9 * MS, 0, values, 2, {0}});
    frame_t frames[] = {0x10, frame_make(FRAME_MODULE_ZONE, 1)};
    built_thread_add_wait(seen, &(struct built_wait){START_NS + MS,
                                                     START_NS + 3 * MS,
                                                     SAMPLE_WAIT,
                                                     "read",
                                                     {frames, 2, STACK_COMPLETE},
                                                     0,
                                                     0});
    built_process_add_loss(outside, seen, LOSS_UNSAMPLED, 5);
    recording_builder_flush(session.builder, START_NS + 600 * MS);

    built_process_join(outside, has_inside ? built_process_id(inside) : 2);
    built_process_set_command(outside, "pg: writer\0\0\0", 13);
    built_process_set_cpu(inside, 10);
    built_process_set_cpu(outside, 12);
    built_process_end(inside, (struct process_end){START_NS + 600 * MS, ENDING_NONE, -1, 0});
    built_process_end(outside, (struct process_end){START_NS + 700 * MS, ENDING_NONE, -1, 9});
    return session_end(&session);
}

static void assert_joined(struct recording *recording)
{
    assert_int_equal(recording->processes->len, 1);
    const struct process *process = recording->processes->pdata[0];
    assert_true(process->start_ns == 0 && process->end_ns == 700 * MS);
    assert_true(process->signal == 9 && process->cpu_ns == 12);
    assert_string_equal(process->title, "pg: writer");
    assert_int_equal(recording->threads->len, 3);
    const struct thread *first = recording->threads->pdata[0];
    assert_true(first->is_main && first->start_ns == 0);
    assert_int_equal(recording->losses->len, 1);
    const struct loss *loss = recording->losses->pdata[0];
    assert_true(loss->thread == first && loss->process == process && loss->records == 5);
    g_autoptr(GPtrArray) lines = read_lines(recording, FILTER_ALL);
    assert_int_equal(lines->len, 2);
    assert_true(g_str_has_suffix(lines->pdata[0], " 2000000 read request;0x10;"));
}

static void two_halves_are_one_process_also_when_edited_or_repeated(void **unused)
{
    (void)unused;
    struct recording *recording = make_halves(memfd_create("halves", 0), true);
    assert_joined(recording);
    FILE *twice = tmpfile();
    for (int i = 0; i < 2; i++)
        assert_true(edit_write(recording, &(struct edit){.filter = FILTER_ALL}, NULL, twice, NULL));
    fflush(twice);
    recording_close(recording);
    recording = open_fd(fileno(twice));
    assert_joined(recording);
    recording_close(recording);
    fclose(twice);
}

static void a_half_without_its_region_stands_alone(void **unused)
{
    (void)unused;
    struct recording *recording = make_halves(memfd_create("half", 0), false);
    assert_int_equal(recording->processes->len, 2);
    g_autoptr(GPtrArray) lines = read_lines(recording, FILTER_ALL);
    assert_true(g_str_has_suffix(lines->pdata[0], " 2000000 read 0x10;"));
    recording_close(recording);
}

static void take_function(void *functions, const struct sample_event *sample)
{
    g_ptr_array_add(functions, (void *)sample->stack->frame->function);
}

static void one_build_under_two_paths_has_the_same_functions(void **state)
{
    (void)state;
    struct session session;
    session_begin(&session, memfd_create("paths", 0), false);
    struct built_process *process = start_process(session.builder, 100);
    struct built_thread *thread = built_thread_start(process, NULL, 100, "main", START_NS);
    const struct module_identity modules[] = {
        {.path = "/nowhere/lib/libz.so", .build_id = {1}, .build_id_bytes = 1},
        {.path = "/nowhere/usr/lib/libz.so", .build_id = {1}, .build_id_bytes = 1},
        {.path = "/nowhere/opt/libz.so", .build_id = {2}, .build_id_bytes = 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(modules); i++) {
        frame_t frame = frame_make(built_process_add_module(process, &modules[i]), 0x40);
        built_thread_add_sample(thread, START_NS + (i + 1) * MS, MS,
                                (struct built_stack){&frame, 1, STACK_COMPLETE});
    }
    recording_builder_flush(session.builder, START_NS + 10 * MS);
    struct recording *recording = session_end(&session);
    g_autoptr(GPtrArray) functions = g_ptr_array_new();
    struct visitor visitor = {.state = functions, .sample = take_function};
    assert_true(recording_read(recording, &FILTER_ALL, &visitor, NULL));
    assert_int_equal(functions->len, G_N_ELEMENTS(modules));
    assert_ptr_equal(functions->pdata[0], functions->pdata[1]);
    assert_ptr_not_equal(functions->pdata[0], functions->pdata[2]);
    recording_close(recording);
}

int main(int argc, char **argv)
{
    if (argc == 2) {
        int fd = open(argv[1], O_RDWR | O_CREAT | O_TRUNC, 0600);
        recording_close(make_deadlock(fd, START_NS + 50 * MS));
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_survive_writing_cutting_and_merging),
        cmocka_unit_test(a_cycle_is_a_deadlock_only_if_its_locks_were_read_during_it),
        cmocka_unit_test(a_step_of_the_date_does_not_part_it_from_a_region),
        cmocka_unit_test(two_halves_are_one_process_also_when_edited_or_repeated),
        cmocka_unit_test(a_half_without_its_region_stands_alone),
        cmocka_unit_test(one_build_under_two_paths_has_the_same_functions),
        cmocka_unit_test(records_do_not_gather_without_a_flush),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
