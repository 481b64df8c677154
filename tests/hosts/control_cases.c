/* Does what each line of its input says, and answers with one line. */
#include "work.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

static void zones_make(long count)
{
    for (long i = 0; i < count; i++) {
        TACHO_ZONE("parse");
    }
}

TACHO_MARKER_TYPE(step, ("Step"), TACHO_I64("number"));

/* Two kinds take turns, which a throttle must not lock to. */
static void flood(long duration_ms)
{
    uint64_t end_ns = time_ns(CLOCK_MONOTONIC) + (uint64_t)duration_ms * 1000000;
    for (int64_t number = 0; time_ns(CLOCK_MONOTONIC) < end_ns; number++) {
        TACHO_ZONE("parse");
        TACHO_MARK_DATA("tick", step, number);
        if (number % 8 == 0)
            usleep(50);
    }
}

static NOINLINE void one_of_each(void)
{
    {
        TACHO_ZONE("parse");
    }
    uint64_t now_ns = time_ns(CLOCK_MONOTONIC);
    TACHO_MARK("plain");
    TACHO_MARK_DATA("tick", step, 1);
    TACHO_MARK_WITH("traced", (.stack = TACHO_STACK_FULL));
    TACHO_MARK_WITH("short", (.since = tacho_now()));
    TACHO_MARK_WITH("long", (.since = tacho_time_from_monotonic(now_ns - 60000000000)));
    TACHO_MARK_WITH("pair", (.phase = TACHO_PHASE_START));
    TACHO_MARK_WITH("pair", (.phase = TACHO_PHASE_END));
    TACHO_COUNTER("sum", 1);
    KEEP_FRAME();
}

static struct rusage used;

/* Stays, so that a later reading has all of it. */
static void *use_resources(void *done)
{
    enum {
        PAGES = 8192
    };
    pthread_setname_np(pthread_self(), "user");
    size_t page_bytes = (size_t)getpagesize();
    char *memory = mmap(NULL, PAGES * page_bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, PAGES * page_bytes, MADV_NOHUGEPAGE);
    memset(memory, 1, PAGES * page_bytes);
    for (int i = 0; i < 300; i++)
        usleep(100);
    burn_ms(200);
    getrusage(RUSAGE_THREAD, &used);
    sem_post(done);
    while (pause() != 0)
        continue;
    return NULL;
}

static const char *resources_use(char *text, size_t capacity)
{
    static sem_t done;
    sem_init(&done, 0, 0);
    thread_start(use_resources, &done);
    while (sem_wait(&done) != 0)
        continue;
    (void)snprintf(text, capacity, "%ld %ld %ld", used.ru_minflt, used.ru_nvcsw,
                   (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 + used.ru_utime.tv_usec +
                       used.ru_stime.tv_usec);
    return text;
}

static _Atomic long call_count;
static tacho_periodic *_Atomic periodic;

/* It can use the program's descriptors, and the recorder. */
static void on_period(void *descriptor)
{
    REQUIRE(fcntl(*(int *)descriptor, F_GETFD) >= 0 && tacho_get_settings(NULL, 0) > 0);
    TACHO_GAUGE("calls", (double)++call_count);
}

static void on_last_period(void *unused)
{
    (void)unused;
    while (periodic == NULL)
        usleep(100);
    call_count++;
    tacho_periodic_remove(periodic);
}

static void *restart_for_ever(void *unused)
{
    for (;;) {
        tacho_stop();
        tacho_start("on");
        usleep(300);
    }
    return unused;
}

static void on_signal(int number)
{
    (void)number;
}

static void fork_and_go_on(void)
{
    pid_t child = fork();
    if (child != 0) {
        waitpid(child, NULL, 0);
        _exit(0);
    }
}

static const char *obey(const char *verb, const char *rest)
{
    static char settings[4096];
    static int input = STDIN_FILENO;
    pthread_t thread;
    if (strcmp(verb, "zones") == 0)
        zones_make(strtol(rest, NULL, 10));
    else if (strcmp(verb, "flood") == 0)
        flood(strtol(rest, NULL, 10));
    else if (strcmp(verb, "each") == 0)
        one_of_each();
    else if (strcmp(verb, "add") == 0)
        periodic = tacho_periodic_add("beat", 5000000, on_period, &input);
    else if (strcmp(verb, "once") == 0)
        periodic = tacho_periodic_add("once", 1000000, on_last_period, NULL);
    else if (strcmp(verb, "remove") == 0)
        tacho_periodic_remove(periodic);
    else if (strcmp(verb, "calls") == 0)
        return snprintf(settings, sizeof settings, "%ld", call_count) > 0 ? settings : NULL;
    else if (strcmp(verb, "leave") == 0)
        pthread_exit(NULL);
    else if (strcmp(verb, "use") == 0)
        return resources_use(settings, sizeof settings);
    else if (strcmp(verb, "spin") == 0)
        burn_ms((unsigned)strtol(rest, NULL, 10));
    else if (strcmp(verb, "set") == 0)
        return tacho_set(rest) == 0 ? NULL : tacho_error();
    else if (strcmp(verb, "get") == 0)
        return tacho_get_settings(settings, sizeof settings) == strlen(settings) ? settings : "cut";
    else if (strcmp(verb, "stop") == 0)
        tacho_stop();
    else if (strcmp(verb, "restarts") == 0)
        pthread_create(&thread, NULL, restart_for_ever, NULL);
    else if (strcmp(verb, "handle") == 0)
        for (int number = SIGSTKFLT; number < NSIG; number++)
            (void)signal(number, on_signal);
    else if (strcmp(verb, "fork") == 0)
        fork_and_go_on();
    return NULL;
}

int main(void)
{
    for (char line[4096]; fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\n")] = '\0';
        char *rest = line;
        const char *verb = strsep(&rest, " ");
        const char *answer = obey(verb, rest ? rest : "");
        if (answer)
            puts(answer);
        else
            printf("%d\n", getpid());
        (void)fflush(stdout);
    }
    return 0;
}
