/* Requests that are slow because of what another process does. */
#include "chain_channels.h"

enum {
    PIPE_BYTES = 4096
};

PLANT(planted_query)
PLANT(planted_compress)
PLANT(planted_compact)
INNOCENT(small_job)

static struct channel upstream;   /* to the process that this one asks */
static struct channel downstream; /* to the one that asks this one */
static int listener;

static NOINLINE void ask_backend(bool is_slow)
{
    channel_call(upstream, is_slow);
    KEEP_FRAME();
}

static void backend_turn(void)
{
    char request = byte_receive(downstream.in);
    small_job();
    if (request == SLOW)
        planted_query();
    byte_send(downstream.out, request);
}

static void backend_accept(void)
{
    downstream = listener_accept(listener);
    for (;;)
        backend_turn();
}

static void backend_by_pipe(void)
{
    int requests[2];
    int replies[2];
    REQUIRE(pipe(requests) == 0 && pipe(replies) == 0);
    upstream = (struct channel){replies[0], requests[1]};
    downstream = (struct channel){requests[0], replies[1]};
    actor_process("backend", backend_turn);
    close(downstream.in);
    close(downstream.out);
    serve(NULL, ask_backend);
}

static void serve_with_backend(sa_family_t family)
{
    listener = listener_open(family);
    actor_process("backend", backend_accept);
    upstream = listener_connect(listener);
    serve(NULL, ask_backend);
}

static void backend_by_unix(void)
{
    serve_with_backend(AF_UNIX);
}

static void backend_by_tcp(void)
{
    serve_with_backend(AF_INET);
}

static int backend_listener;

static void middle_accept(void)
{
    upstream = listener_connect(backend_listener);
    downstream = listener_accept(listener);
    for (;;) {
        char request = byte_receive(downstream.in);
        small_job();
        ask_backend(request == SLOW);
        byte_send(downstream.out, request);
    }
}

static void three_tiers(void)
{
    backend_listener = listener = listener_open(AF_UNIX);
    actor_process("backend", backend_accept);
    listener = listener_open(AF_INET);
    actor_process("middle", middle_accept);
    upstream = listener_connect(listener);
    serve(NULL, ask_backend);
}

/* No scenario: it is started unrecorded, and prints the BACKEND_PORT for backend_outside. */
static void lone_backend(void)
{
    struct sockaddr_in address = {0};
    socklen_t size = sizeof address;
    listener = listener_open(AF_INET);
    REQUIRE(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    printf("%u\n", ntohs(address.sin_port));
    fflush(stdout);
    backend_accept();
}

static void backend_outside(void)
{
    const char *port = getenv("BACKEND_PORT");
    REQUIRE(port != NULL);
    struct sockaddr_in address = loopback_address((uint16_t)strtoul(port, NULL, 10));
    upstream = address_connect((struct sockaddr *)&address, sizeof address);
    serve(NULL, ask_backend);
}

static int log_pipe[2];
static FILE *log_stream;

static void logger_turn(void)
{
    char text[PIPE_BYTES];
    ssize_t size = read(log_pipe[0], text, sizeof text);
    REQUIRE(size > 0);
    if (text[size - 1] == SLOW) {
        cue_done();
        planted_compress();
    }
}

/* The logger has emptied the pipe when it answers. */
static void log_fill(void)
{
    static const char FILLER[PIPE_BYTES];
    byte_send(log_pipe[1], SLOW);
    await(&stage->ready);
    REQUIRE(write(log_pipe[1], FILLER, sizeof FILLER) == sizeof FILLER);
}

static NOINLINE void log_request(__attribute__((unused)) bool is_slow)
{
    fputs("GET /\n", log_stream);
    REQUIRE(fflush(log_stream) == 0);
}

static void full_pipe(void)
{
    REQUIRE(pipe(log_pipe) == 0 && fcntl(log_pipe[1], F_SETPIPE_SZ, PIPE_BYTES) == PIPE_BYTES);
    actor_process("logger", logger_turn);
    close(log_pipe[0]);
    log_stream = fdopen(log_pipe[1], "w");
    serve(log_fill, log_request);
}

static void (*file_lock_set)(bool is_held);
static int lock_file;
static struct actor *compactor;

static void compactor_run(void)
{
    lock_file = lock_file_open();
    for (;;) {
        cue_await();
        file_lock_set(true);
        cue_done();
        planted_compact();
        file_lock_set(false);
    }
}

static void compactor_cue(void)
{
    cue_give(compactor);
}

static NOINLINE void update_file(__attribute__((unused)) bool is_slow)
{
    file_lock_set(true);
    small_job();
    file_lock_set(false);
    KEEP_FRAME();
}

static void serve_with_file_lock(void (*set)(bool is_held))
{
    file_lock_set = set;
    compactor = actor_process("compactor", compactor_run);
    lock_file = lock_file_open();
    serve(compactor_cue, update_file);
}

static void flock_set(bool is_held)
{
    REQUIRE(flock(lock_file, is_held ? LOCK_EX : LOCK_UN) == 0);
}

static void file_flock(void)
{
    serve_with_file_lock(flock_set);
}

static void fcntl_set(bool is_held)
{
    struct flock range = {.l_type = is_held ? F_WRLCK : F_UNLCK, .l_len = 100};
    REQUIRE(fcntl(lock_file, F_SETLKW, &range) == 0);
}

static void file_fcntl(void)
{
    serve_with_file_lock(fcntl_set);
}

static pid_t child_pid;

/* It is forked ahead of the request, whose only delay is then the wait. */
static void child_start(void)
{
    child_pid = fork();
    REQUIRE(child_pid >= 0);
    if (child_pid == 0) {
        prctl(PR_SET_NAME, "converter");
        cue_done();
        planted_compress();
        _exit(EXIT_SUCCESS);
    }
    await(&stage->ready);
}

static NOINLINE void await_converter(bool is_slow)
{
    if (is_slow)
        REQUIRE(waitpid(child_pid, NULL, 0) == child_pid);
}

static void child(void)
{
    serve(child_start, await_converter);
}

CHAIN_SCENARIOS(SCENARIO(backend_by_pipe), SCENARIO(backend_by_unix), SCENARIO(backend_by_tcp),
                SCENARIO(three_tiers), SCENARIO(lone_backend), SCENARIO(backend_outside),
                SCENARIO(full_pipe), SCENARIO(file_flock), SCENARIO(file_fcntl), SCENARIO(child))
