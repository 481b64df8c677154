/* Reads a real process that is killed at random moments, is stopped after each instruction, or laps
 * its reader. */
#include "../hosts/flight_writers.h"
#include "tool/capture/watch.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define FLOOD_EVENTS 2000000
#define STEPPED_FROM 35760 /* just before a marker of 8,770 bytes */

enum {
    KILLS = 200,
    STEPPED_EVENTS = 24,
    LATEST_KILL_US = 6000,
    PROGRESS_BYTES = WRITER_COUNT * sizeof(struct writer_progress),
};

/* What was read of one thread. */
struct account {
    bool has_marker;
    uint64_t writer;
    uint64_t first; /* the number of its first marker, less the zones before it */
    uint64_t next;
    uint64_t read;
    uint64_t jumps;
};

struct flight {
    pid_t pid;
    struct writer_progress *progress;
    struct target target;
    struct watch *watch;
    struct account accounts[WRITER_COUNT + 2]; /* by thread id */
    uint64_t overwritten;
    uint64_t lost;
    bool is_alive;
};

static void flight_start(struct flight *flight, const char *events, const char *alone)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *host = g_canonicalize_filename("../flight_writers", self);
    int fd = memfd_create("progress", 0);
    assert_int_equal(ftruncate(fd, PROGRESS_BYTES), 0);
    *flight = (struct flight){.progress = mmap(NULL, PROGRESS_BYTES, PROT_READ, MAP_SHARED, fd, 0),
                              .pid = fork()};
    if (flight->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(fd, STDIN_FILENO);
        execl(host, host, events, alone, NULL);
        _exit(1);
    }
    close(fd);
    while (flight->progress[0].committed == 0) {
        assert_int_equal(waitpid(flight->pid, NULL, WNOHANG), 0);
        g_usleep(50);
    }
    g_autofree char *pid = g_strdup_printf("%d", flight->pid);
    assert_true(target_open(&flight->target, pid, NULL));
    flight->watch = watch_new(&flight->target, ALL_HISTORY, NULL, NULL);
    assert_non_null(flight->watch);
}

static void flight_end(struct flight *flight)
{
    watch_free(flight->watch);
    unlink(flight->target.path);
    target_close(&flight->target);
    munmap(flight->progress, PROGRESS_BYTES);
}

static struct account *account_of(struct flight *flight, const struct thread *thread)
{
    assert_in_range(thread->id, 1, G_N_ELEMENTS(flight->accounts) - 1);
    return &flight->accounts[thread->id];
}

static void check_marker(void *flight, const struct marker_event *marker)
{
    assert_non_null(marker->payload.type);
    uint64_t writer = marker->payload.values[0].natural;
    uint64_t number = marker->payload.values[1].natural;
    const char *text = marker->payload.values[2].text;
    size_t whole = 0;
    while (text[whole] == writer_text_byte(writer, number, whole))
        whole++;
    assert_true(whole == writer_text_length(number) && text[whole] == '\0');

    struct account *account = account_of(flight, marker->thread);
    if (!account->has_marker)
        *account = (struct account){true, writer, number - account->read, number, account->read, 0};
    assert_true(writer == account->writer && writer < WRITER_COUNT && number >= account->next);
    account->jumps += number > account->next;
    account->next = number + 1;
    account->read++;
}

static void check_zone(void *flight, const struct zone_event *zone)
{
    assert_string_equal(zone->site->name, "odd");
    struct account *account = account_of(flight, zone->thread);
    account->next += !zone->is_open;
    account->read += !zone->is_open;
}

static void flight_read(struct flight *flight)
{
    struct recording *recording = watch_take(flight->watch, NULL);
    assert_non_null(recording);
    struct visitor visitor = {.state = flight, .zone = check_zone, .marker = check_marker};
    assert_true(recording_read(recording, &FILTER_ALL, &visitor, NULL));
    assert_int_equal(recording->notices->len, 0);
    const struct process *process = recording->processes->pdata[0];
    flight->is_alive = process->fate == FATE_RUNNING;
    flight->overwritten = process->overwritten_events;
    flight->lost = 0;
    for (guint i = 0; i < recording->losses->len; i++)
        flight->lost += ((const struct loss *)recording->losses->pdata[i])->records;
    recording_close(recording);
}

static uint64_t count_read(const struct flight *flight)
{
    uint64_t read = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(flight->accounts); i++)
        read += flight->accounts[i].read;
    return read;
}

/* A thread can be killed between committing an event and counting it. */
static void check_remains(const struct flight *flight)
{
    uint64_t committed = 0;
    for (int i = 0; i < WRITER_COUNT; i++)
        committed += flight->progress[i].committed;
    for (size_t i = 0; i < G_N_ELEMENTS(flight->accounts); i++) {
        const struct account *account = &flight->accounts[i];
        if (!account->has_marker)
            continue;
        uint64_t own = flight->progress[account->writer].committed;
        assert_in_range(account->next, own, own + 1);
        assert_int_equal(account->jumps, 0);
        assert_true(account->first == 0 || flight->overwritten >= account->first);
    }
    assert_int_equal(flight->lost, 0);
    assert_in_range(count_read(flight) + flight->overwritten, committed, committed + WRITER_COUNT);
}

static void test_a_kill_at_any_moment_loses_doubles_and_tears_nothing(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    int wrapped = 0;
    for (int i = 0; i < KILLS; i++) {
        struct flight flight;
        flight_start(&flight, "999999999999", NULL);
        while (i % 2 == 1 && flight.progress[0].committed < 50000)
            g_usleep(100);
        g_usleep(g_rand_int_range(random, 0, LATEST_KILL_US) >> i % 5);
        kill(flight.pid, SIGKILL);
        waitpid(flight.pid, NULL, 0);
        flight_read(&flight);
        check_remains(&flight);
        wrapped += flight.overwritten > 0;
        flight_end(&flight);
    }
    assert_true(wrapped >= KILLS / 2);
}

static void test_of_a_ring_that_wraps_written_equals_read_plus_lost(void **state)
{
    (void)state;
    struct flight flight;
    flight_start(&flight, G_STRINGIFY(FLOOD_EVENTS), NULL);
    do {
        for (int i = 0; i < 4; i++)
            watch_poll(flight.watch);
        flight_read(&flight);
    } while (flight.is_alive);
    waitpid(flight.pid, NULL, 0);
    assert_true(flight.lost + flight.overwritten > 0);
    assert_int_equal(count_read(&flight) + flight.lost + flight.overwritten,
                     WRITER_COUNT * FLOOD_EVENTS);
    flight_end(&flight);
}

/* A repeated string instruction stops after each byte, and counts as one here. */
static void writer_step(const struct flight *flight)
{
    static void *pc;
    siginfo_t stop = {.si_addr = pc};
    while (stop.si_addr == pc) {
        assert_int_equal(ptrace(PTRACE_SINGLESTEP, flight->pid, NULL, NULL), 0);
        assert_int_equal(waitpid(flight->pid, NULL, 0), flight->pid);
        assert_int_equal(ptrace(PTRACE_GETSIGINFO, flight->pid, NULL, &stop), 0);
    }
    pc = stop.si_addr;
}

/* What a new reader finds now is what it would find if the writer were killed now. */
static void check_as_if_killed(const struct flight *flight)
{
    struct flight fresh = {.progress = flight->progress,
                           .watch = watch_new(&flight->target, ALL_HISTORY, NULL, NULL)};
    flight_read(&fresh);
    check_remains(&fresh);
    assert_true(fresh.overwritten > 0);
    watch_free(fresh.watch);
}

/* The events that are stepped through include one of several blocks, so blocks are flushed,
 * claimed, overwritten and published in pieces. A step that changes no byte needs no check. */
static void test_a_writer_stopped_after_each_instruction_is_read_whole(void **state)
{
    (void)state;
    struct flight flight;
    flight_start(&flight, G_STRINGIFY(STEPPED_FROM), "alone");
    assert_int_equal(waitpid(flight.pid, NULL, WUNTRACED), flight.pid);
    assert_int_equal(ptrace(PTRACE_SEIZE, flight.pid, NULL, NULL), 0);
    assert_int_equal(waitpid(flight.pid, NULL, 0), flight.pid);
    flight_read(&flight);

    const struct region_file *file = &flight.target.file;
    g_autofree void *before = g_malloc0(file->size_bytes);
    int checks = 0;
    while (flight.progress[0].committed < STEPPED_FROM + STEPPED_EVENTS) {
        writer_step(&flight);
        if (memcmp(before, file->header, file->size_bytes) == 0)
            continue;
        memcpy(before, file->header, file->size_bytes);
        check_as_if_killed(&flight);
        flight_read(&flight);
        check_remains(&flight);
        checks++;
    }
    assert_true(checks > 10 * STEPPED_EVENTS);
    kill(flight.pid, SIGKILL);
    waitpid(flight.pid, NULL, 0);
    flight_end(&flight);
}

int main(void)
{
    char directory[] = "/dev/shm/tacho-test-XXXXXX";
    if (!mkdtemp(directory))
        return EXIT_FAILURE;
    setenv("TACHO_DIR", directory, true);
    setenv("TACHO", "size=1M,rate=off", true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_kill_at_any_moment_loses_doubles_and_tears_nothing),
        cmocka_unit_test(test_of_a_ring_that_wraps_written_equals_read_plus_lost),
        cmocka_unit_test(test_a_writer_stopped_after_each_instruction_is_read_whole),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rmdir(directory);
    return failures;
}
