/* Network requests, served requests, and messages to a child that execs. */
#include "work.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

static tacho_time later(void)
{
    usleep(1000);
    return tacho_now();
}

static void *finish(void *request)
{
    TACHO_THREAD("finisher");
    TACHO_NETWORK_END("fetch", (tacho_network_request *)request);
    return NULL;
}

/* The first to start is the first to end, which pairing by name alone would get wrong. */
static void overlapping(void)
{
    tacho_network_request first = {.url = "https://secret.example/first", .method = "GET"};
    tacho_network_request second = {.url = "http://secret.example/f(x) y?secret"};
    TACHO_NETWORK_START("fetch", &first);
    first.dns_start = later();
    first.dns_end = first.connect_start = later();
    first.connect_end = first.tls_start = later();
    TACHO_NETWORK_START("fetch", &second);
    first.tls_end = first.request_start = later();
    first.response_start = later();
    first.response_end = later();
    first.status = 200;
    first.bytes = 2048;
    first.content_type = "text/html; charset=utf-8";
    TACHO_NETWORK_END("fetch", &first);
    TACHO_MARK("between");

    second.dns_start = first.dns_start; /* before its start */
    second.cancelled = true;
    later();
    pthread_join(thread_start(finish, &second), NULL);
}

static void halves(void)
{
    tacho_network_request hung = {.url = "https://secret.example/hung"};
    TACHO_NETWORK_START("fetch", &hung);

    tacho_network_request reused = {.url = "redis://:secret@cache/0"};
    TACHO_NETWORK_START("lookup", &reused);
    TACHO_NETWORK_END("lookup", &reused);
    tacho_pause();
    reused.url = "https://secret.example/unstarted";
    TACHO_NETWORK_START("fetch", &reused);
    tacho_resume();
    later();
    TACHO_NETWORK_END("fetch", &reused);
}

static void serve(int request_count)
{
    struct sockaddr_un address = {AF_UNIX, "traffic.socket"};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    int client = socket(AF_UNIX, SOCK_STREAM, 0);
    REQUIRE(bind(listener, (struct sockaddr *)&address, sizeof address) == 0);
    REQUIRE(listen(listener, 1) == 0);
    REQUIRE(connect(client, (struct sockaddr *)&address, sizeof address) == 0);
    unlink(address.sun_path);
    int server = accept(listener, NULL, NULL);
    char bytes[1024] = {0};
    for (int i = 0; i < request_count; i++) {
        REQUIRE(write(client, bytes, 4) == 4 && read(server, bytes, sizeof bytes) == 4);
        REQUIRE(write(server, bytes, sizeof bytes) == sizeof bytes);
        REQUIRE(read(client, bytes, sizeof bytes) == sizeof bytes);
    }
    close(server);
}

static int child_receive(void)
{
    TACHO_THREAD("child");
    tacho_fiber *fiber = tacho_fiber_create("fiber");
    tacho_fiber_switch(fiber);
    TACHO_MARK_IPC("resize", TACHO_IPC_RECEIVE, getppid(), 1);
    tacho_fiber_switch(NULL);
    tacho_fiber_destroy(fiber);
    TACHO_MARK_IPC("resize", TACHO_IPC_READ_END, getppid(), UINT64_MAX);
    TACHO_MARK_IPC("resize", TACHO_IPC_RECEIVE | TACHO_IPC_SYNC, getppid(), UINT64_MAX);
    TACHO_MARK_IPC_WITH("reply", (.name = "resized"), TACHO_IPC_SEND, getppid(), 1);
    return 0;
}

/* The child execs only when all is sent. */
static void messages(char *program)
{
    int go[2];
    REQUIRE(pipe(go) == 0);
    pid_t child = fork();
    if (child == 0) {
        char byte;
        tacho_thread_rename("before exec");
        REQUIRE(read(go[0], &byte, 1) == 1);
        execl(program, program, "child", NULL);
        _exit(1);
    }
    TACHO_MARK_IPC("resize", TACHO_IPC_SEND, child, 1);
    TACHO_MARK_IPC("resize", TACHO_IPC_SEND | TACHO_IPC_SYNC, child, UINT64_MAX);
    TACHO_MARK_IPC("resize", TACHO_IPC_WRITE_START, child, UINT64_MAX);
    TACHO_MARK_IPC("resize", TACHO_IPC_WRITE_END, child, UINT64_MAX);
    TACHO_MARK_IPC("unread", TACHO_IPC_SEND, child, 1);
    REQUIRE(write(go[1], "", 1) == 1 && wait(NULL) == child);
    TACHO_MARK_IPC("resized", TACHO_IPC_RECEIVE, child, 1);
}

int main(int count, char **arguments)
{
    if (count > 1 && strcmp(arguments[1], "child") == 0)
        return child_receive();
    TACHO_THREAD("main");
    overlapping();
    halves();
    serve(count > 1 ? 100001 : 1);
    messages(arguments[0]);
    return 0;
}
