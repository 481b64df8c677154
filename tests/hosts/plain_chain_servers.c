/* Servers with no zones, whose requests are known only from their sockets. The first process is the
 * client, and uses several connections in turn. */
#define CHAIN_NO_ZONES
#include "chain_channels.h"

#include <sys/epoll.h>

enum {
    CONNECTIONS = 3
};

PLANT(planted_render)
PLANT(planted_query)
PLANT(planted_compact)
INNOCENT(small_job)

static int listener;
static struct channel connections[CONNECTIONS];
static void (*respond)(bool is_slow);

static void ask_server(bool is_slow)
{
    static unsigned count;
    channel_call(connections[count++ % CONNECTIONS], is_slow);
}

static void clients_run(void (*prepare)(void))
{
    for (size_t i = 0; i < CONNECTIONS; i++)
        connections[i] = listener_connect(listener);
    serve(prepare, ask_server);
}

static NOINLINE void request_answer(int connection)
{
    char request = byte_receive(connection);
    small_job();
    respond(request == SLOW);
    byte_send(connection, request);
}

static void loop_watch(int loop, int file)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = file};
    REQUIRE(epoll_ctl(loop, EPOLL_CTL_ADD, file, &event) == 0);
}

static void loop_run(void)
{
    int loop = epoll_create1(0);
    loop_watch(loop, listener);
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(loop, &event, 1, -1) != 1)
            continue;
        if (event.data.fd == listener)
            loop_watch(loop, listener_accept(listener).in);
        else
            request_answer(event.data.fd);
    }
}

static void serve_by_loop(void (*response)(bool is_slow))
{
    respond = response;
    listener = listener_open(AF_INET);
    actor_process("server", loop_run);
    clients_run(NULL);
}

static void render(bool is_slow)
{
    if (is_slow)
        planted_render();
}

static void epoll_own(void)
{
    serve_by_loop(render);
}

static int backend_pair[2];

static void backend_turn(void)
{
    char request = byte_receive(backend_pair[1]);
    if (request == SLOW)
        planted_query();
    byte_send(backend_pair[1], request);
}

static void ask_backend(bool is_slow)
{
    channel_call(socket_channel(backend_pair[0]), is_slow);
}

static void epoll_backend(void)
{
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, backend_pair) == 0);
    actor_process("backend", backend_turn);
    serve_by_loop(ask_backend);
}

static void (*table_lock_set)(bool is_held);
static struct actor *compactor;

static void compactor_turn(void)
{
    cue_await();
    table_lock_set(true);
    cue_done();
    planted_compact();
    table_lock_set(false);
}

static void compactor_cue(void)
{
    cue_give(compactor);
}

static NOINLINE void read_table(__attribute__((unused)) bool is_slow)
{
    table_lock_set(true);
    small_job();
    table_lock_set(false);
    KEEP_FRAME();
}

static void connection_turn(void)
{
    int connection = listener_accept(listener).in;
    for (;;)
        request_answer(connection);
}

static void mutex_set(bool is_held)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    if (is_held)
        pthread_mutex_lock(&mutex);
    else
        pthread_mutex_unlock(&mutex);
}

static void *connection_thread(void *connection)
{
    for (;;)
        request_answer(*(int *)connection);
    return NULL;
}

static void threads_run(void)
{
    static int accepted[CONNECTIONS];
    thread_start(actor_run, compactor);
    for (size_t i = 0; i < CONNECTIONS; i++) {
        accepted[i] = listener_accept(listener).in;
        thread_start(connection_thread, &accepted[i]);
    }
    cue_await();
}

static void thread_per_connection(void)
{
    respond = read_table;
    table_lock_set = mutex_set;
    listener = listener_open(AF_INET);
    compactor = actor_add("compactor", compactor_turn);
    actor_process("server", threads_run);
    await(&stage->ready); /* both the server and its compactor report */
    clients_run(compactor_cue);
}

static void flock_set(bool is_held)
{
    static int file = -1;
    if (file < 0)
        file = lock_file_open();
    REQUIRE(flock(file, is_held ? LOCK_EX : LOCK_UN) == 0);
}

static void process_per_connection(void)
{
    respond = read_table;
    table_lock_set = flock_set;
    listener = listener_open(AF_INET);
    compactor = actor_process("compactor", compactor_turn);
    actor_process("session-1", connection_turn);
    actor_process("session-2", connection_turn);
    actor_process("session-3", connection_turn);
    clients_run(compactor_cue);
}

CHAIN_SCENARIOS(SCENARIO(epoll_own), SCENARIO(epoll_backend), SCENARIO(thread_per_connection),
                SCENARIO(process_per_connection))
