/* total_cases CASE: uses totals in one way, checks what it can, and prints a snapshot as JSON. */
#include <dirent.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tacho.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void spin(uint64_t duration_ns)
{
    for (uint64_t end_ns = now_ns() + duration_ns; now_ns() < end_ns;)
        ;
}

static int leave_early(void)
{
    TACHO_TOTAL_STATEMENT("return", return 7);
    return 0;
}

static void forms(void)
{
    for (int i = 0; i < 3; i++) {
        TACHO_TOTAL("shared");
    }
    {
        TACHO_ZONE("shared");
    }
    {
        char name[] = "shared";
        TACHO_TOTAL_NAMED(name);
        name[0] = 'X';
    }
    int runs = 0;
    for (int i = 0; i < 10; i++)
        TACHO_TOTAL_STATEMENT("break", runs++; if (i == 3) break);
    CHECK(runs == 4 && leave_early() == 7);
    CHECK(TACHO_TOTAL_EXPRESSION("outer", TACHO_TOTAL_EXPRESSION("inner", ++runs) + 0.5) == 5.5);
    TACHO_TOTAL_EXPRESSION("void", spin(2000000));
    TACHO_TOTAL_NAMED(NULL);
}

static void subtract(void)
{
    TACHO_TOTAL_STATEMENT("before", spin(1));
    for (int i = 0; i < 50; i++) {
        TACHO_TOTAL_HISTOGRAM("both");
    }
    tacho_totals *earlier = tacho_totals_snapshot();
    for (int i = 0; i < 2; i++) {
        TACHO_TOTAL_HISTOGRAM("both");
        spin(1000000);
    }
    TACHO_TOTAL_STATEMENT("after", spin(1));
    tacho_totals *later = tacho_totals_snapshot();
    tacho_totals *between = tacho_totals_subtract(later, earlier);
    /* NOLINTNEXTLINE(readability-suspicious-call-argument): swapped on purpose */
    tacho_totals *backwards = tacho_totals_subtract(earlier, later);
    uint64_t ticks = tacho_total_ticks(tacho_totals_find(later, "both")) -
                     tacho_total_ticks(tacho_totals_find(earlier, "both"));
    tacho_totals_free(earlier);
    tacho_totals_free(later);

    const tacho_total *both = tacho_totals_find(between, "both");
    CHECK(tacho_totals_count(between) == 2 && tacho_totals_count(backwards) == 0);
    CHECK(strcmp(tacho_total_name(tacho_totals_at(between, 0)), "after") == 0);
    CHECK(tacho_total_calls(both) == 2 && tacho_total_histogram_calls(both) == 2);
    CHECK(tacho_total_ticks(both) == ticks);
    CHECK(tacho_total_average_seconds(both) == tacho_total_seconds(both) / 2);
    CHECK(tacho_total_percentile_seconds(both, 0) >= 0.00099);
    CHECK(isnan(tacho_total_percentile_seconds(both, 101)));
    CHECK(isnan(tacho_total_percentile_seconds(tacho_totals_at(between, 0), 50)));

    const tacho_total *none = tacho_totals_find(between, "before");
    CHECK(none == NULL && tacho_totals_at(between, 2) == NULL);
    CHECK(tacho_total_calls(none) == 0 && tacho_total_average_seconds(none) == 0);
    tacho_totals_free(between);
    tacho_totals_free(backwards);
    tacho_totals_free(NULL);
}

/* Lengths from nothing to 2 ms, in a fixed order. */
static void lengths(void)
{
    for (int i = 0; i < 2000; i++) {
        TACHO_ZONE_HISTOGRAM("by macro");
        TACHO_ZONE("by setting");
        spin(i % 50 == 0 ? 1000U * i : 10U * i);
    }
}

static void flood(void)
{
    for (int i = 0; i < 1000000; i++) {
        TACHO_ZONE_HISTOGRAM("step");
        if (i < 20000)
            spin(5000);
    }
}

static void names(void)
{
    for (int i = 0; i < 3 * 3000; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "name %d", i % 3000);
        TACHO_TOTAL_NAMED(name);
    }
}

static void forked(void)
{
    TACHO_TOTAL_STATEMENT("parent", spin(1));
    pid_t child = fork();
    {
        TACHO_TOTAL_NAMED(child == 0 ? "child" : "parent");
    }
    TACHO_TOTAL_STATEMENT("each", spin(1));
    int status = 0;
    CHECK(child == 0 || (waitpid(child, &status, 0) == child && status == 0));
}

enum {
    THREAD_COUNT = 20000,
    THREADS_AT_ONCE = 20
};

static atomic_bool are_threads_done;

static void *short_thread(void *number)
{
    for (int i = 0; i < 5; i++) {
        TACHO_TOTAL("plain");
        TACHO_TOTAL_HISTOGRAM("histogram");
    }
    char name[32];
    (void)snprintf(name, sizeof name, "wave %d", *(int *)number / 100);
    TACHO_TOTAL_NAMED(name);
    return NULL;
}

static void check_no_lower(const tacho_totals *later, const tacho_totals *earlier)
{
    for (size_t i = 0; i < tacho_totals_count(earlier); i++) {
        const tacho_total *before = tacho_totals_at(earlier, i);
        const tacho_total *after = tacho_totals_find(later, tacho_total_name(before));
        CHECK(tacho_total_calls(after) >= tacho_total_calls(before));
        CHECK(tacho_total_ticks(after) >= tacho_total_ticks(before));
        CHECK(tacho_total_seconds(after) >= tacho_total_seconds(before));
        CHECK(tacho_total_histogram_calls(after) >= tacho_total_histogram_calls(before));
    }
}

static void *watch(void *changes)
{
    tacho_totals *earlier = NULL;
    while (!are_threads_done) {
        tacho_totals *later = tacho_totals_snapshot();
        check_no_lower(later, earlier);
        *(int *)changes += tacho_totals_count(later) > tacho_totals_count(earlier);
        tacho_totals_free(earlier);
        earlier = later;
        usleep(500);
    }
    tacho_totals_free(earlier);
    return NULL;
}

static void threads(void)
{
    int changes = 0;
    pthread_t watcher;
    CHECK(pthread_create(&watcher, NULL, watch, &changes) == 0);
    for (int first = 0; first < THREAD_COUNT; first += THREADS_AT_ONCE) {
        pthread_t started[THREADS_AT_ONCE];
        for (int i = 0; i < THREADS_AT_ONCE; i++)
            CHECK(pthread_create(&started[i], NULL, short_thread, &first) == 0);
        for (int i = 0; i < THREADS_AT_ONCE; i++)
            pthread_join(started[i], NULL);
    }
    are_threads_done = true;
    pthread_join(watcher, NULL);
    CHECK(changes >= 2);
}

static int count_entries(const char *path)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count - 2;
}

static void *marked_thread(void *unused)
{
    TACHO_ZONE("thread");
    TACHO_MARK("marker");
    return unused;
}

static void run_threads_in_turn(int count)
{
    for (int i = 0; i < count; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, marked_thread, NULL) == 0);
        pthread_join(thread, NULL);
    }
}

/* A ring that was in use would grow by megabytes. */
static void alone(void)
{
    CHECK(count_entries("/proc/self/task") == 1);
    CHECK(tacho_feature_active(TACHO_FEATURE_TOTALS));
    CHECK(!tacho_feature_active(TACHO_FEATURE_ZONES | TACHO_FEATURE_MARKERS |
                                TACHO_FEATURE_CPU_SAMPLES));
    size_t before_bytes = tacho_memory_bytes();
    flood();
    run_threads_in_turn(1000);
    CHECK(tacho_memory_bytes() < before_bytes + (512 << 10));
}

static void print_snapshot(void)
{
    tacho_totals *totals = tacho_totals_snapshot();
    CHECK(totals != NULL);
    printf("{");
    for (size_t i = 0; i < tacho_totals_count(totals); i++) {
        const tacho_total *total = tacho_totals_at(totals, i);
        uint64_t ranked = tacho_total_histogram_calls(total);
        printf("%s\"%s\": {\"calls\": %llu, \"total_ns\": %.0f, \"max_ns\": %.0f, "
               "\"histogram_calls\": %llu, \"p50_ns\": %.0f, \"p99_ns\": %.0f}",
               i > 0 ? ", " : "", tacho_total_name(total),
               (unsigned long long)tacho_total_calls(total), tacho_total_seconds(total) * 1e9,
               tacho_total_max_seconds(total) * 1e9, (unsigned long long)ranked,
               ranked > 0 ? tacho_total_percentile_seconds(total, 50) * 1e9 : -1,
               ranked > 0 ? tacho_total_percentile_seconds(total, 99) * 1e9 : -1);
    }
    printf("}\n");
    tacho_totals_free(totals);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } CASES[] = {{"forms", forms}, {"subtract", subtract}, {"lengths", lengths},
                 {"flood", flood}, {"names", names},       {"fork", forked},
                 {"alone", alone}, {"threads", threads}};
    for (size_t i = 0; argc > 1 && i < sizeof CASES / sizeof *CASES; i++) {
        if (strcmp(argv[1], CASES[i].name) == 0) {
            CASES[i].run();
            print_snapshot();
            return 0;
        }
    }
    return 2;
}
