/* A little of everything that an export holds: threads, nested zones in categories, marks, inlined
 * code, time in the kernel, sleep, a zone that never ends, loss, and a child that execs.
 *
 * With the arguments `crowd THREADS ZONES`, it records that many zones on each of that many
 * threads.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tacho.h>
#include <time.h>
#include <unistd.h>

TACHO_CATEGORY(database, "Database", TACHO_COLOR_BLUE);
TACHO_SUBCATEGORY(database_index, database, "Index");
TACHO_CATEGORY(network, "Network", TACHO_COLOR_TEAL);

static volatile unsigned long sink;

static long cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline __attribute__((always_inline)) void inlined_spin(long duration_ms)
{
    for (long end_ms = cpu_ms() + duration_ms; cpu_ms() < end_ms;) {
        for (int i = 0; i < 200000; i++)
            sink += i; /* the hot line */
    }
}

/* If a zone's end were a tail call, a sample in it would have the zone without its function. */
#define STAY_ON_STACK() __asm__ volatile("")

static __attribute__((noinline)) void search_index(void)
{
    {
        TACHO_ZONE_IN(database_index, "search");
        inlined_spin(20);
    }
    STAY_ON_STACK();
}

static __attribute__((noinline)) void read_zeros(void)
{
    static char buffer[1 << 20];
    {
        TACHO_ZONE_IN(network, "receive");
        int fd = open("/dev/zero", O_RDONLY);
        for (long end_ms = cpu_ms() + 10; cpu_ms() < end_ms;)
            sink += read(fd, buffer, sizeof buffer);
        close(fd);
    }
    STAY_ON_STACK();
}

static void *serve(void *unused)
{
    pthread_setname_np(pthread_self(), "server");
    for (int i = 0; i < 10; i++) {
        TACHO_ZONE("request");
        search_index();
        read_zeros();
        TACHO_MARK_IN(network, "replied");
    }
    return unused;
}

static __attribute__((noinline)) void work_between_naps(void)
{
    inlined_spin(40);
}

static void *nap(void *unused)
{
    pthread_setname_np(pthread_self(), "napper");
    work_between_naps();
    usleep(300000);
    work_between_naps();
    return unused;
}

static void lose_a_zone(void)
{
    TACHO_ZONE("</script>\"quoted\";\n\033[31m");
    (void)TACHO_ZONE_BEGIN("abandoned");
}

static void run_child(const char *program)
{
    if (fork() == 0) {
        execl(program, program, "crowd", "1", "3", NULL);
        _exit(EXIT_FAILURE);
    }
    wait(NULL);
}

static void *record_zones(void *count)
{
    for (long i = 0; i < *(const long *)count; i++) {
        TACHO_ZONE("step");
    }
    return NULL;
}

static void run_crowd(long thread_count, long zone_count)
{
    for (long i = 0; i < thread_count; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, record_zones, &zone_count);
        pthread_join(thread, NULL);
    }
}

int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], "crowd") == 0) {
        run_crowd(strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
        return EXIT_SUCCESS;
    }
    run_child(argv[0]);
    lose_a_zone();
    (void)TACHO_ZONE_BEGIN("forever");

    pthread_t server;
    pthread_t napper;
    pthread_create(&server, NULL, serve, NULL);
    pthread_create(&napper, NULL, nap, NULL);
    pthread_join(server, NULL);
    pthread_join(napper, NULL);
    return EXIT_SUCCESS;
}
