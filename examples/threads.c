/* Names its threads, and looks at them as a watchdog would:
 *
 *     tacho run -o threads.tacho -- ./threads
 *     tacho report threads.tacho --threads
 */
#include <pthread.h>
#include <stdio.h>
#include <tacho.h>

enum {
    WORKERS = 2
};

static pthread_barrier_t idle, done;

static void *worker_main(void *name)
{
    TACHO_THREAD(name);
    for (volatile long i = 0; i < 20000000; i++) {
    }

    TACHO_THREAD_SLEEP();
    pthread_barrier_wait(&idle);
    pthread_barrier_wait(&done);
    return NULL;
}

static void thread_print(const tacho_thread_info *thread, void *output)
{
    fprintf(output, "%-10s %s, %.1f ms of CPU\n", thread->name,
            thread->is_sleeping ? "asleep" : "awake", (double)thread->cpu_ns / 1e6);
}

int main(void)
{
    TACHO_THREAD("watchdog");
    pthread_barrier_init(&idle, NULL, WORKERS + 1);
    pthread_barrier_init(&done, NULL, WORKERS + 1);

    char *names[WORKERS] = {"decoder", "encoder"};
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&workers[i], NULL, worker_main, names[i]);

    pthread_barrier_wait(&idle);
    tacho_threads_visit(thread_print, stdout);
    if (tacho_is_active())
        printf("The recorder takes %zu KiB.\n", tacho_memory_bytes() / 1024);
    pthread_barrier_wait(&done);

    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    return 0;
}
