/* Servers, and their client in another process. Each scenario makes requests that a test tells
 * apart by their sizes. `plain_requests SCENARIO` */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), _exit(1)))

enum {
    STALL_US = 30 * 1000,
    IDLE_US = 400 * 1000,
    BULK_BYTES = 8 << 20,
};

static char bytes[BULK_BYTES];
static struct sockaddr_in address;
static int listener;

static void put(int descriptor, size_t count)
{
    CHECK(write(descriptor, bytes, count) == (ssize_t)count);
}

static void get(int descriptor, size_t count)
{
    static __thread char sink[1 << 16];
    for (ssize_t got; count > 0; count -= (size_t)got)
        CHECK((got = read(descriptor, sink, count < sizeof sink ? count : sizeof sink)) > 0);
}

static int without_delay(int descriptor)
{
    CHECK(setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    return descriptor;
}

static int connection_take(void)
{
    return without_delay(accept(listener, NULL, NULL));
}

static void client_start(void (*talk)(int))
{
    if (fork() != 0)
        return;
    int server = without_delay(socket(AF_INET, SOCK_STREAM, 0));
    CHECK(connect(server, (struct sockaddr *)&address, sizeof address) == 0);
    talk(server);
    _exit(0);
}

static void ask_once(int server)
{
    put(server, 5);
    get(server, 7);
}

static void answer_slowly(int from, int to)
{
    get(from, 5);
    usleep(STALL_US);
    put(to, 7);
}

static void keep_alive_client(int server)
{
    get(server, 9);
    put(server, 1);
    get(server, 10);
    usleep(IDLE_US);
    put(server, 2);
    get(server, 20);
    put(server, 1);
    usleep(IDLE_US);
    put(server, 2);
    get(server, 30);
    put(server, 4);
}

static void keep_alive(void)
{
    client_start(keep_alive_client);
    int client = connection_take();
    put(client, 9); /* a greeting */
    CHECK(recv(client, &(char){0}, 1, MSG_PEEK) == 1);
    get(client, 1);
    put(client, 10);
    get(client, 2);
    put(client, 5);
    usleep(STALL_US);
    put(client, 15);
    get(client, 3);
    put(client, 30);
    get(client, 4); /* gets no reply */
    close(client);
}

static void forked(void)
{
    client_start(ask_once);
    int client = connection_take();
    if (fork() == 0) {
        answer_slowly(client, client);
        _exit(0);
    }
    close(client);
}

static void duplicated(void)
{
    client_start(ask_once);
    int client = connection_take();
    answer_slowly(fcntl(client, F_DUPFD, 1000), client);
}

static void by_stdio(void)
{
    client_start(ask_once);
    int client = connection_take();
    FILE *in = fdopen(client, "r");
    FILE *out = fdopen(dup(client), "w");
    CHECK(fread(bytes, 1, 5, in) == 5);
    usleep(STALL_US);
    CHECK(fprintf(out, "%7d", getpid() % 10) == 7 && fflush(out) == 0);
}

static void spawning(void)
{
    client_start(ask_once);
    int client = connection_take();
    get(client, 5);
    if (vfork() == 0) { /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        close(client);  /* NOLINT(clang-analyzer-unix.Vfork): as Python's subprocess does */
        _exit(0);
    }
    usleep(STALL_US);
    put(client, 7);
}

static void *reply(void *client)
{
    usleep(STALL_US);
    put(*(int *)client, 7);
    return NULL;
}

static void pool(void)
{
    client_start(ask_once);
    int client = connection_take();
    get(client, 5);
    pthread_t worker;
    CHECK(pthread_create(&worker, NULL, reply, &client) == 0 && pthread_join(worker, NULL) == 0);
}

static void tell_once(int server)
{
    put(server, 5);
}

/* The number of a socket with an open request goes to a file, which no wrapper sees made. */
static void reused(void)
{
    for (int way = 0; way < 3; way++) {
        client_start(tell_once);
        int client = connection_take();
        get(client, 5);
        if (way == 0)
            close(client);
        else if (way == 1)
            CHECK(fclose(fdopen(client, "r")) == 0);
        else
            syscall(SYS_close, client);
        CHECK(syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR) == client);
        put(client, 7);
    }
}

static void bulk_client(int server)
{
    put(server, 5);
    usleep(STALL_US);
    get(server, BULK_BYTES);
}

/* The reply does not fit in the socket, so the loop waits in the midst of it. */
static void bulk(void)
{
    client_start(bulk_client);
    int client = connection_take();
    int loop = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLOUT};
    get(client, 5);
    CHECK(epoll_ctl(loop, EPOLL_CTL_ADD, client, &event) == 0);
    for (size_t left = BULK_BYTES; left > 0 && epoll_wait(loop, &event, 1, -1) == 1;)
        left -= (size_t)send(client, bytes, left, MSG_DONTWAIT);
}

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int turn;
    int loop;
} pair = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static KEPT void await_future(void)
{
    struct timespec end;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += (end.tv_nsec + STALL_US * 1000L) / 1000000000;
    end.tv_nsec = (end.tv_nsec + STALL_US * 1000L) % 1000000000;
    pthread_mutex_lock(&lock);
    CHECK(pthread_cond_timedwait(&never, &lock, &end) != 0);
    pthread_mutex_unlock(&lock);
}

/* Two threads take turns to poll, and one of them once blocks in a callback. */
static void *take_turns(void *first)
{
    for (int turn = first != NULL ? 0 : 1; turn < 5; turn += 2) {
        pthread_mutex_lock(&pair.lock);
        while (pair.turn != turn)
            pthread_cond_wait(&pair.changed, &pair.lock);
        pthread_mutex_unlock(&pair.lock);
        epoll_wait(pair.loop, &(struct epoll_event){0}, 1, turn == 1 ? IDLE_US / 1000 : 60);
        pthread_mutex_lock(&pair.lock);
        pair.turn++;
        pthread_mutex_unlock(&pair.lock);
        pthread_cond_broadcast(&pair.changed);
        if (turn == 2)
            await_future();
    }
    return NULL;
}

static void turns(void)
{
    pthread_t other;
    pair.loop = epoll_create1(0);
    CHECK(pthread_create(&other, NULL, take_turns, NULL) == 0);
    take_turns(&other);
    pthread_join(other, NULL);
}

/* The rest make many requests, of which the test asks why. Every tenth is slow. */

enum {
    REQUEST_COUNT = 150
};

static KEPT void planted_nap(int number)
{
    if (number % 10 == 9)
        usleep(STALL_US);
    __asm__ volatile("");
}

static void ask_often(int server)
{
    for (int i = 0; i < REQUEST_COUNT; i++)
        ask_once(server);
}

static void serve_often(void (*work)(int))
{
    client_start(ask_often);
    int client = connection_take();
    for (int i = 0; i < REQUEST_COUNT; i++) {
        get(client, 5);
        work(i);
        put(client, 7);
    }
}

static FILE *questions;
static FILE *answers;

static void ask_by_lines(int number)
{
    char line[16];
    CHECK(fprintf(questions, "%d\n", number) > 0 && fflush(questions) == 0);
    CHECK(fgets(line, sizeof line, answers) != NULL);
}

/* The helper has one of a socketpair as its standard input and output. */
static void lines(void)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    if (fork() == 0) {
        CHECK(dup2(ends[1], STDIN_FILENO) == 0 && dup2(ends[1], STDOUT_FILENO) == 1);
        CHECK(execl("/proc/self/exe", "helper", "helper", NULL) == 0);
    }
    questions = fdopen(ends[0], "w");
    answers = fdopen(dup(ends[0]), "r");
    serve_often(ask_by_lines);
    shutdown(ends[0], SHUT_RDWR);
}

static void helper(void)
{
    CHECK(setvbuf(stdout, NULL, _IOLBF, 0) == 0);
    for (char line[16]; fgets(line, sizeof line, stdin) != NULL;) {
        planted_nap((int)strtol(line, NULL, 10));
        puts("done");
    }
}

static struct {
    sem_t asked;
    int loop;
    int waker;
} job;

static void *job_work(void *unused)
{
    for (int i = 0; i < REQUEST_COUNT; i++) {
        sem_wait(&job.asked);
        planted_nap(i);
        eventfd_write(job.waker, 1);
    }
    return unused;
}

static void job_await(int number)
{
    (void)number;
    sem_post(&job.asked);
    CHECK(epoll_wait(job.loop, &(struct epoll_event){0}, 1, -1) == 1);
}

/* As in mio, the eventfd is edge-triggered and never read. */
static void unread_waker(void)
{
    pthread_t worker;
    job.loop = epoll_create1(0);
    job.waker = eventfd(0, 0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.u64 = 42};
    CHECK(sem_init(&job.asked, 0, 0) == 0 &&
          epoll_ctl(job.loop, EPOLL_CTL_ADD, job.waker, &event) == 0);
    CHECK(pthread_create(&worker, NULL, job_work, NULL) == 0);
    serve_often(job_await);
}

static void log_much(int number)
{
    (void)number;
    CHECK(fwrite(bytes, 1, 80000, stdout) == 80000 && fflush(stdout) == 0);
}

static void logging(void)
{
    serve_often(log_much);
}

static void log_reader(void)
{
    for (int i = 0; i < REQUEST_COUNT; i++) {
        planted_nap(i);
        get(STDIN_FILENO, 80000);
    }
}

/* An HTTP server with one thread, which prints its port. A request for /slow holds up the others.
 */
static void http(void)
{
    static const char REPLY[] = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
    CHECK(printf("%d\n", ntohs(address.sin_port)) > 0 && fflush(stdout) == 0);
    int loop = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN, .data.fd = listener};
    CHECK(epoll_ctl(loop, EPOLL_CTL_ADD, listener, &event) == 0);
    for (char request[1024] = ""; strncmp(request, "GET /quit", 9) != 0;) {
        if (epoll_wait(loop, &event, 1, -1) != 1)
            continue;
        if (event.data.fd == listener) {
            event.data.fd = connection_take();
            CHECK(epoll_ctl(loop, EPOLL_CTL_ADD, event.data.fd, &event) == 0);
        } else if (read(event.data.fd, request, sizeof request) <= 0) {
            close(event.data.fd);
        } else {
            planted_nap(strncmp(request, "GET /slow", 9) == 0 ? 9 : 0);
            CHECK(write(event.data.fd, REPLY, sizeof REPLY - 1) > 0);
        }
    }
}

/* The rest print a line once they are stuck or idle, and stay so until they are killed. */

static void announce(void)
{
    CHECK(puts("now") >= 0 && fflush(stdout) == 0);
}

/* The second message comes late enough for the server to have slept. */
static void ask_twice(int server)
{
    ask_once(server);
    usleep(IDLE_US);
    put(server, 5);
    while (read(server, bytes, 7) > 0)
        continue;
}

static int first_answered(void)
{
    client_start(ask_twice);
    int client = connection_take();
    get(client, 5);
    put(client, 7);
    return client;
}

static int second_taken(void)
{
    int client = first_answered();
    get(client, 5);
    return client;
}

static void stay(void)
{
    announce();
    for (;;)
        pause();
}

static int watching(int client)
{
    int loop = epoll_create1(0);
    CHECK(epoll_ctl(loop, EPOLL_CTL_ADD, client, &(struct epoll_event){.events = EPOLLIN}) == 0);
    return loop;
}

static void await_events(int loop)
{
    while (epoll_wait(loop, &(struct epoll_event){0}, 1, -1) != 1)
        continue;
}

static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_held;

static KEPT void *planted_holder(void *unused)
{
    pthread_mutex_lock(&table);
    sem_post(&is_held);
    for (volatile bool goes_on = true; goes_on;)
        continue;
    return unused;
}

static void behind_mutex(void)
{
    pthread_t holder;
    client_start(ask_often);
    int client = connection_take();
    for (int i = 0; i < REQUEST_COUNT - 1; i++) {
        get(client, 5);
        put(client, 7);
    }
    CHECK(sem_init(&is_held, 0, 0) == 0 &&
          pthread_create(&holder, NULL, planted_holder, NULL) == 0);
    while (sem_wait(&is_held) != 0)
        continue;
    get(client, 5);
    announce();
    pthread_mutex_lock(&table);
}

/* As PostgreSQL, with one epoll for the client and another for a lock. */
static void one_client(bool is_stuck)
{
    int client = first_answered();
    int loop = watching(client);
    await_events(loop);
    get(client, 5);
    announce();
    await_events(is_stuck ? epoll_create1(0) : loop);
}

static void in_other_epoll(void)
{
    one_client(true);
}

static void one_way_loop(void)
{
    one_client(false);
}

static void one_way(void)
{
    int client = second_taken();
    announce();
    get(client, 5);
}

static void kept_alive(void)
{
    put(second_taken(), 7);
    stay();
}

static void hung_up(void)
{
    close(second_taken());
    stay();
}

static void handed_over(void)
{
    pthread_t worker;
    int client = second_taken();
    CHECK(pthread_create(&worker, NULL, reply, &client) == 0 && pthread_join(worker, NULL) == 0);
    stay();
}

int main(int argc, char **argv)
{
#define SCENARIO(name) \
    {                  \
#name, name    \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } SCENARIOS[] = {SCENARIO(keep_alive),   SCENARIO(forked),         SCENARIO(duplicated),
                     SCENARIO(by_stdio),     SCENARIO(spawning),       SCENARIO(pool),
                     SCENARIO(reused),       SCENARIO(bulk),           SCENARIO(turns),
                     SCENARIO(lines),        SCENARIO(helper),         SCENARIO(unread_waker),
                     SCENARIO(logging),      SCENARIO(log_reader),     SCENARIO(http),
                     SCENARIO(behind_mutex), SCENARIO(in_other_epoll), SCENARIO(one_way_loop),
                     SCENARIO(one_way),      SCENARIO(kept_alive),     SCENARIO(hung_up),
                     SCENARIO(handed_over)};
    struct rlimit limit;
    CHECK(argc == 2 && getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    address = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
          listen(listener, 64) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    for (size_t i = 0; i < sizeof SCENARIOS / sizeof *SCENARIOS; i++)
        if (strcmp(argv[1], SCENARIOS[i].name) == 0)
            SCENARIOS[i].run();
    for (int status; wait(&status) > 0;)
        CHECK(status == 0);
    return 0;
}
