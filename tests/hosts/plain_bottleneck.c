/* Programs with no requests, in which one thread holds up the others, or none does. */
#include "work.h"

#include <arpa/inet.h>
#include <stdbool.h>
#include <unistd.h>

enum {
    ITEMS = 40,
    STAGES = 4,
    SLOW_STAGE = 2,
    CAPACITY = 2,
    WORKERS = 3
};

struct queue {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int count;
};

static struct queue queues[STAGES + 1];
static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER;

static NOINLINE void queue_push(struct queue *queue)
{
    pthread_mutex_lock(&queue->mutex);
    while (queue->count == CAPACITY)
        pthread_cond_wait(&queue->changed, &queue->mutex);
    queue->count++;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
    KEEP_FRAME();
}

static NOINLINE void queue_pop(struct queue *queue)
{
    pthread_mutex_lock(&queue->mutex);
    while (queue->count == 0)
        pthread_cond_wait(&queue->changed, &queue->mutex);
    queue->count--;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
    KEEP_FRAME();
}

static void name_thread(const char *role, void *number)
{
    char name[16];
    snprintf(name, sizeof name, "%s-%d", role, (int)(intptr_t)number);
    pthread_setname_np(pthread_self(), name);
}

static NOINLINE void run_threads(void *(*routine)(void *), int count)
{
    pthread_t threads[STAGES];
    for (intptr_t i = 0; i < count; i++)
        threads[i] = thread_start(routine, (void *)i); /* NOLINT(performance-no-int-to-ptr) */
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/* It never gets work. */
static void *spare(void *number)
{
    name_thread("spare", number);
    queue_pop(&queues[STAGES]);
    return NULL;
}

static NOINLINE void squeeze(void)
{
    burn_ms(10);
}

static NOINLINE void upload(void)
{
    usleep(25000);
    KEEP_FRAME();
}

static void (*slow_step)(void) = squeeze;

static void *stage(void *number)
{
    name_thread("stage", number);
    intptr_t at = (intptr_t)number;
    for (int i = 0; i < ITEMS; i++) {
        if (at > 0)
            queue_pop(&queues[at - 1]);
        if (at == SLOW_STAGE)
            slow_step();
        if (at < STAGES - 1)
            queue_push(&queues[at]);
    }
    return NULL;
}

static void pipeline(void)
{
    thread_start(spare, NULL);
    run_threads(stage, STAGES);
}

static void sleepy_pipeline(void)
{
    slow_step = upload;
    pipeline();
}

static void *contender(void *number)
{
    name_thread("worker", number);
    for (int i = 0; i < ITEMS / WORKERS; i++) {
        pthread_mutex_lock(&table_mutex);
        upload();
        pthread_mutex_unlock(&table_mutex);
        usleep(5000); /* the lock is not fair */
    }
    return NULL;
}

static void one_lock(void)
{
    run_threads(contender, WORKERS);
}

static void *printer(void *number)
{
    name_thread("printer", number);
    for (int i = 0; i < 4; i++) {
        flockfile(stdout);
        upload();
        funlockfile(stdout);
    }
    return NULL;
}

static void stdio_lock(void)
{
    run_threads(printer, WORKERS);
}

static void *loner(void *number)
{
    name_thread("loner", number);
    FOR_MS(600)
        spin(1000);
    return NULL;
}

static void independent(void)
{
    run_threads(loner, WORKERS);
}

static void *ticker(void *number)
{
    name_thread("ticker", number);
    for (int i = 0; i < 3; i++) {
        usleep(400000);
        queue_push(&queues[STAGES]);
    }
    return NULL;
}

static void at_rest(void)
{
    for (int i = 0; i < WORKERS; i++)
        thread_start(spare, NULL);
    run_threads(ticker, 1);
}

/* Two servers on one host, each with several clients. */

static NOINLINE void read_request(int connection)
{
    char byte;
    REQUIRE(read(connection, &byte, 1) == 1);
}

static void *server(void *listener)
{
    for (;;) {
        int connection = accept(*(int *)listener, NULL, NULL);
        read_request(connection);
        usleep(10000);
        REQUIRE(write(connection, "!", 1) == 1 && close(connection) == 0);
    }
    return NULL;
}

static NOINLINE void ask(const struct sockaddr_in *address)
{
    char byte;
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(connect(connection, (const struct sockaddr *)address, sizeof *address) == 0);
    usleep(60000);
    REQUIRE(write(connection, "?", 1) == 1 && read(connection, &byte, 1) == 1);
    close(connection);
}

static void two_servers(void)
{
    static int listeners[2];
    for (int i = 0; i < 2; i++) {
        struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
        struct sockaddr *any = (struct sockaddr *)&address;
        listeners[i] = socket(AF_INET, SOCK_STREAM, 0);
        REQUIRE(bind(listeners[i], any, sizeof address) == 0 && listen(listeners[i], 8) == 0);
        REQUIRE(getsockname(listeners[i], any, &(socklen_t){sizeof address}) == 0);
        printf("127.0.0.1:%u\n", ntohs(address.sin_port));
        thread_start(server, &listeners[i]);
        for (int client = 0; client < 4; client++)
            ask(&address);
    }
}

SCENARIOS(SCENARIO(pipeline), SCENARIO(sleepy_pipeline), SCENARIO(one_lock), SCENARIO(stdio_lock),
          SCENARIO(independent), SCENARIO(at_rest), SCENARIO(two_servers))
