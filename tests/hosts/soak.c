/* Makes threads, fibers, forks and library loads until its input ends. Then prints how many zones
 * it and its children ended. Each line of input is answered with its resident memory. */
#include "work.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

enum {
    BATCH = 100
};

static _Atomic bool is_done;

static void *batch(void *unused)
{
    for (int i = 0; i < BATCH; i++) {
        TACHO_ZONE("counted");
        TACHO_MARK("noise");
        char *volatile block = malloc(4000);
        spin(500);
        free(block);
    }
    return unused;
}

static void in_thread(void)
{
    pthread_join(thread_start(batch, NULL), NULL);
}

static void in_fiber(void)
{
    tacho_fiber *fiber = tacho_fiber_create("job");
    tacho_fiber_switch(fiber);
    batch(NULL);
    tacho_fiber_switch(NULL);
    tacho_fiber_destroy(fiber);
}

static void in_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        batch(NULL);
        _exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void with_library(void)
{
    void *library = dlopen("libresolv.so.2", RTLD_NOW);
    batch(NULL);
    REQUIRE(library != NULL && dlclose(library) == 0);
}

static struct activity {
    void (*step)(void);
    unsigned pause_us;
    long steps;
} activities[] = {
    {in_thread, 5000, 0}, {in_fiber, 5000, 0}, {in_child, 100000, 0}, {with_library, 5000, 0}};

static void *repeat(void *state)
{
    struct activity *activity = state;
    for (; !is_done; activity->steps++) {
        activity->step();
        usleep(activity->pause_us);
    }
    return NULL;
}

int main(void)
{
    enum {
        COUNT = sizeof activities / sizeof *activities
    };
    pthread_t threads[COUNT];
    for (int i = 0; i < COUNT; i++)
        threads[i] = thread_start(repeat, &activities[i]);
    printf("%d\n", getpid());
    while (fflush(stdout) == 0 && getchar() != EOF)
        printf("%ld\n", resident_kib());

    is_done = true;
    long zones = 0;
    for (int i = 0; i < COUNT; i++) {
        pthread_join(threads[i], NULL);
        zones += activities[i].steps * BATCH;
    }
    printf("%ld\n", zones);
    return EXIT_SUCCESS;
}
