/* Throttling and steal: the parsing of their counters, and when `tacho why` blames them. */
#include "common/format/scheduling_types.h"
#include "common/proc/cgroup.h"
#include "tool/analysis/why/why.h"
#include "tool/capture/outside/proc_files.h"
#include "tool/recording/build/builder.h"
#include "tool/recording/write/writer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#define MS UINT64_C(1000000)
#define START_NS (5000 * MS)

static const char *const FILES[][2] = {
    {"/r/cpu.max", "max 100000\n"},
    {"/r/pod/cpu.max", "50000 100000\n"},
    {"/r/pod/app/cpu.max", "max 100000\n"},
    {"/r/cpu/cpu.cfs_quota_us", "-1\n"},
    {"/r/cpu/job/cpu.cfs_quota_us", "20000\n"},
    {"/container/cpu/cpu.cfs_quota_us", "20000\n"},
    {"/container/cpu.max", "50000 100000\n"},
};

static bool file_read(const char *path, char *text, size_t capacity)
{
    g_autofree char *plain = g_canonicalize_filename(path, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(FILES); i++) {
        if (g_str_equal(plain, FILES[i][0]))
            return g_strlcpy(text, FILES[i][1], capacity) > 0;
    }
    return false;
}

static void assert_quota(const char *root, const char *memberships, const char *expected)
{
    char path[CGROUP_PATH_BYTES];
    bool is_found = cgroup_find_quota(memberships, root, file_read, path);
    g_autofree char *plain = is_found ? g_canonicalize_filename(path, NULL) : g_strdup("none");
    assert_string_equal(plain, expected);
}

static void test_the_nearest_quota_is_found(void **state)
{
    (void)state;
    assert_quota("/r", "0::/pod/app\n", "/r/pod/cpu.stat");
    assert_quota("/r", "0::/other\n", "none");
    assert_quota("/r", "3:cpuset:/\n2:cpuacct,cpu:/job\n0::/pod", "/r/cpu/job/cpu.stat");
    assert_quota("/r", "3:cpuset:/job\n1:cpu:/\n0::/pod\n", "none");
    assert_quota("/container", "1:cpu,cpuacct:/docker/abc\n", "/container/cpu/cpu.stat");
    assert_quota("/container", "0::/\n", "/container/cpu.stat");
    assert_quota("/container", "0::/../elsewhere\n", "none");
    assert_quota("/r", "", "none");
    assert_quota("/r", "cpu\n:\n1:cpu", "none");
    g_autofree char *name = g_strnfill(CGROUP_PATH_BYTES, 'a');
    g_autofree char *deep = g_strconcat("0::/pod/", name, NULL);
    assert_quota("/r", deep, "/r/pod/cpu.stat");
}

static void test_counters_are_parsed(void **state)
{
    (void)state;
    uint64_t time_ns = 0;
    assert_true(cgroup_parse_throttled("nr_throttled 2\nthrottled_usec 70\n", &time_ns));
    assert_int_equal(time_ns, 70000);
    assert_true(cgroup_parse_throttled("nr_throttled 2\nthrottled_time 70\n", &time_ns));
    assert_int_equal(time_ns, 70);
    assert_false(cgroup_parse_throttled("usage_usec 70\n", &time_ns));

    g_autoptr(GArray) ticks = g_array_new(false, false, sizeof(uint64_t));
    assert_int_equal(proc_steal_advance(ticks, "cpu  1 1 1 1 1 1 1 90\ncpu0 1 1 1 1 1 1 1 40 0 0\n"
                                               "cpu2 1 1 1 1 1 1 1 50 0 0\nintr 7\n"),
                     0);
    assert_int_equal(proc_steal_advance(ticks,
                                        "cpu  9 9 9 9 9 9 9 999\ncpu0 9 9 9 9 9 9 9 43 9 9\n"
                                        "cpu1 9 9 9 9 9 9 9 900\ncpu2 9 9 9 9 9 9 9 55 9 9\n"),
                     5);
    assert_int_equal(proc_steal_advance(ticks, "cpu \ncpu0 1\ncpu99999999 1 1 1 1 1 1 1 1\ncpu"),
                     0);
}

/* One request in 50 loses 40 ms, and a counter is read soon after, or else long before. */
struct planting {
    const char *counter;
    uint64_t rise_ns;
    bool is_read_before;
    bool is_unseen; /* and not runnable */
};

TACHO_MARKER_TYPE(preemption_type, ("Preemption"), TACHO_U32("pid"), TACHO_U32("tid"),
                  TACHO_U32("cpu"));

static void slow_request_add(struct built_thread *thread, const struct built_site *counter,
                             struct planting planting, uint64_t start_ns, uint64_t end_ns)
{
    static const struct built_site preemption = {
        SITE_MARKER, PREEMPTION_NAME, .flags = SITE_IS_SCHEDULING, .type = &preemption_type};
    tacho_value nobody[PREEMPTION_FIELDS] = {tacho_uint(0), tacho_uint(0), tacho_uint(0)};
    if (!planting.is_unseen) {
        built_thread_add_wait(thread,
                              &(struct built_wait){start_ns, end_ns, .state = SAMPLE_RUNNABLE});
        built_thread_add_marker(thread,
                                &(struct built_marker){&preemption, end_ns, start_ns, nobody,
                                                       .value_count = PREEMPTION_FIELDS});
    }
    tacho_value rise[RISE_FIELDS] = {tacho_duration((int64_t)planting.rise_ns),
                                     tacho_duration(4 * MS)};
    uint64_t read_ns = planting.is_read_before ? start_ns - 5 * MS : end_ns + MS;
    built_thread_add_marker(thread, &(struct built_marker){counter, read_ns, .values = rise,
                                                           .value_count = RISE_FIELDS});
}

static struct recording *server_record(struct planting planting)
{
    static const struct built_site request = {SITE_MARKER, .name = "request"};
    const struct built_site counter = {SITE_MARKER, planting.counter, .flags = SITE_IS_SCHEDULING,
                                       .type = &rise_type};
    int fd = memfd_create("recording", 0);
    struct writer *writer = writer_start(fd, "the test's file", NULL);
    struct recording_builder *builder = recording_builder_new(writer_sink(writer));
    struct process_facts facts = {.pid = 7, .start_ns = START_NS, .executable = "/bin/server"};
    struct built_process *process = built_process_start(builder, &facts);
    built_process_set_settings(process, "", 1000);
    struct built_thread *thread = built_thread_start(process, NULL, 7, "main", START_NS);
    uint64_t now_ns = START_NS;
    for (int i = 1; i <= 500; i++) {
        uint64_t start_ns = now_ns += MS;
        if (i % 50 == 0)
            slow_request_add(thread, &counter, planting, start_ns, now_ns += 40 * MS);
        now_ns += MS / 10;
        built_thread_add_marker(
            thread, &(struct built_marker){&request, .time_ns = now_ns, .since_ns = start_ns});
    }
    recording_builder_flush(builder, now_ns + 10 * MS);
    recording_builder_free(builder);
    assert_true(writer_finish(writer, NULL));
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    struct recording *recording = recording_open(path, NULL, NULL);
    close(fd);
    assert_non_null(recording);
    return recording;
}

static void assert_blamed(struct planting planting, const char *expected)
{
    struct recording *recording = server_record(planting);
    struct why_question question = {"request", WHY_DURATION, .over_ns = 10 * MS};
    struct why *why = why_new(recording, &(struct scope){.filter = FILTER_ALL}, &question, NULL);
    assert_non_null(why);
    const struct why_finding *finding = why->findings->pdata[0];
    const struct why_cause *cause = (const struct why_cause *)finding->causes->data;
    const char *blamed = "nothing";
    if (finding->causes->len > 0) {
        assert_int_equal(cause->place.kind, WHY_RUNNABLE);
        assert_in_range(cause->extra_ns, 38 * MS, 40 * MS);
        assert_true(!cause->object != !cause->chains);
        blamed = cause->object ?: "preemption";
    }
    assert_string_equal(blamed, expected);
    why_free(why);
    recording_close(recording);
}

static void test_a_counter_is_blamed_only_if_it_rose_enough_at_the_time(void **state)
{
    (void)state;
    assert_blamed((struct planting){THROTTLED_NAME, .rise_ns = 40 * MS}, "the cgroup's CPU quota");
    assert_blamed((struct planting){THROTTLED_NAME, .rise_ns = 5 * MS}, "preemption");
    assert_blamed((struct planting){THROTTLED_NAME, 40 * MS, .is_read_before = true}, "preemption");
    assert_blamed((struct planting){STEAL_NAME, .rise_ns = 40 * MS}, "the hypervisor");
    assert_blamed((struct planting){STEAL_NAME, 40 * MS, .is_unseen = true}, "the hypervisor");
    assert_blamed((struct planting){STEAL_NAME, 10 * MS, .is_unseen = true}, "nothing");
    assert_blamed((struct planting){STEAL_NAME, 40 * MS, true, .is_unseen = true}, "nothing");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_nearest_quota_is_found),
        cmocka_unit_test(test_counters_are_parsed),
        cmocka_unit_test(test_a_counter_is_blamed_only_if_it_rose_enough_at_the_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
