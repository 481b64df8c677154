/* Records COUNT distinct things of one kind, as fast as it can: `many_things KIND COUNT`. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tacho.h>
#include <time.h>
#include <unistd.h>

TACHO_MARKER_TYPE(lookup, ("Lookup"), TACHO_TEXT("key", .format = TACHO_FORMAT_UNIQUE_STRING));

enum {
    BLOCK_BYTES = 64
};

static long count;

static const char *numbered(const char *prefix, long number)
{
    static char text[64];
    snprintf(text, sizeof text, "%s %ld", prefix, number);
    return text;
}

static void starts(long i)
{
    (void)i;
    TACHO_MARK_WITH("request", (.phase = TACHO_PHASE_START));
}

/* All start before the first ends. */
static void nested(long i)
{
    TACHO_MARK_WITH("request", (.phase = i < count / 2 ? TACHO_PHASE_START : TACHO_PHASE_END));
}

static void *end_all(void *unused)
{
    for (long i = 0; i < count / 2; i++)
        TACHO_MARK_WITH("job", (.phase = TACHO_PHASE_END, .name = numbered("job", i),
                                .thread = TACHO_MAIN_THREAD));
    return unused;
}

static void run_thread(void *(*function)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, NULL) != 0 || pthread_join(thread, NULL) != 0)
        exit(EXIT_FAILURE);
}

/* Another thread ends them all. */
static void handoffs(long i)
{
    if (i < count / 2)
        TACHO_MARK_WITH("job", (.phase = TACHO_PHASE_START, .name = numbered("job", i)));
    else if (i == count / 2)
        run_thread(end_all);
}

/* One name in ten of the last half is "frequent". */
static void names(long i)
{
    const char *name = i >= count / 2 && i % 10 == 0 ? "frequent" : numbered("name", i);
    TACHO_MARK_WITH("named", (.name = name, .since = tacho_now()));
}

static void texts(long i)
{
    TACHO_MARK_DATA("lookup", lookup, numbered("key", i));
}

static void flows(long i)
{
    TACHO_MARK_WITH("step", (.flow = 1 + i / 2, .ends_flow = i % 2));
}

static void contexts(long i)
{
    TACHO_ZONE_WITH("request", (.context = 1 + i));
}

/* Two threads set it at once, so that its levels have to be sorted. */
static void *levels_set(void *first)
{
    for (long i = *(long *)first; i < count; i += 2)
        TACHO_GAUGE("depth", (double)(i % 1000));
    return NULL;
}

static void levels(long i)
{
    pthread_t other;
    if (i == 0 && pthread_create(&other, NULL, levels_set, &(long){1}) == 0) {
        levels_set(&i);
        pthread_join(other, NULL);
    }
}

/* In turn, at each of many places. */
static void sites(long i)
{
    enum {
        SITES = 16000
    };
    static tacho_marker markers[SITES];
    tacho_marker *marker = &markers[i % SITES];
    if (i < SITES)
        *marker = (tacho_marker)TACHO_MARKER_INIT(strdup(numbered("site", i)), NULL, NULL);
    tacho_mark(marker, &(tacho_marker_options){sizeof(tacho_marker_options), .since = tacho_now()},
               NULL, 0);
}

static void *serve(void *unused)
{
    TACHO_ZONE("request");
    return unused;
}

/* The last is long-lived. */
static void fibers(long i)
{
    tacho_fiber *fiber = tacho_fiber_create(numbered("task", i));
    tacho_fiber_switch(fiber);
    serve(NULL);
    if (i == count - 1)
        nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    tacho_fiber_destroy(fiber);
}

/* In pairs that overlap: the first of each ends the start that it made, and the second does not. */
static void fiber_pairs(long i)
{
    (void)i;
    tacho_fiber *pair[] = {tacho_fiber_create("first"), tacho_fiber_create("second")};
    for (int at = 0; at < 2; at++) {
        tacho_fiber_switch(pair[at]);
        TACHO_MARK_WITH("step", (.phase = TACHO_PHASE_START, .context = 1 + at));
    }
    tacho_fiber_switch(pair[0]);
    TACHO_MARK_WITH("step", (.phase = TACHO_PHASE_END));
    tacho_fiber_destroy(pair[0]);
    tacho_fiber_destroy(pair[1]);
}

static void threads(long i)
{
    (void)i;
    run_thread(serve);
}

static void processes(long i)
{
    (void)i;
    if (fork() == 0) {
        serve(NULL);
        _exit(EXIT_SUCCESS);
    }
    wait(NULL);
}

/* Once all are live, every other one is freed. */
static void blocks(long i)
{
    static void **all;
    all = all ?: calloc(count, sizeof *all);
    all[i] = malloc(BLOCK_BYTES);
    for (long freed = 0; i == count - 1 && freed < count; freed += 2)
        free(all[freed]);
}

/* In the current folder. The calls are recorded only with a threshold of 0. */
static void files(long i)
{
    const char *path = i >= count / 2 && i % 10 == 0 ? "frequent" : numbered("file", i);
    int fd = open(path, O_WRONLY | O_CREAT, 0600);
    if (write(fd, "x", 1) != 1 || close(fd) != 0 || unlink(path) != 0)
        exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
#define KIND(name)  \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        void (*record)(long i);
    } KINDS[] = {KIND(starts),    KIND(nested),   KIND(handoffs),    KIND(names),  KIND(texts),
                 KIND(flows),     KIND(contexts), KIND(sites),       KIND(fibers), KIND(threads),
                 KIND(processes), KIND(files),    KIND(fiber_pairs), KIND(blocks), KIND(levels)};
    for (size_t kind = 0; argc == 3 && kind < sizeof KINDS / sizeof *KINDS; kind++) {
        if (strcmp(argv[1], KINDS[kind].name) != 0)
            continue;
        count = strtol(argv[2], NULL, 10);
        for (long i = 0; i < count; i++)
            KINDS[kind].record(i);
        return EXIT_SUCCESS;
    }
    return EXIT_FAILURE;
}
