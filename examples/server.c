/* A key-value server with a latency problem, and three seconds of load to show it.
 *
 *     tacho run -o server.tacho -- build/examples/server
 *     tacho report server.tacho
 *
 * Most requests take microseconds and a few take milliseconds: the table grows while its lock is
 * held, and every worker waits. The TACHO_ lines are all that was added for Tacho.
 *
 * The protocol is lines of text: "SET key value" and "GET key" each get a line in reply, and an
 * empty line ends a batch.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <tacho.h>

enum {
    CONNECTIONS = 2,
    BATCH_REQUESTS = 16,
    KEYS = 400000,
    KEY_BYTES = 16,
    VALUE_BYTES = 256,
    LINE_BYTES = 512,
    LOAD_MS = 3000,
};

/* The store */

struct entry {
    struct entry *next;
    char key[KEY_BYTES];
    char value[VALUE_BYTES];
};

static struct {
    pthread_mutex_t lock;
    struct entry **buckets;
    size_t bucket_count;
    size_t entry_count;
} table = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void *allocate(size_t count, size_t size_bytes)
{
    void *memory = calloc(count, size_bytes);
    if (!memory)
        err(EXIT_FAILURE, "calloc");
    return memory;
}

static uint32_t text_crc32(const char *text)
{
    uint32_t crc = UINT32_MAX;
    for (; *text; text++) {
        crc ^= (unsigned char)*text;
        for (int bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
    }
    return ~crc;
}

static void bucket_insert(struct entry *entry)
{
    struct entry **bucket = &table.buckets[text_crc32(entry->key) % table.bucket_count];
    entry->next = *bucket;
    *bucket = entry;
}

static void table_grow(void)
{
    TACHO_ZONE("grow table");
    struct entry **old_buckets = table.buckets;
    size_t old_count = table.bucket_count;
    table.bucket_count = old_count ? 2 * old_count : 1024;
    table.buckets = allocate(table.bucket_count, sizeof(struct entry *));
    for (size_t i = 0; i < old_count; i++) {
        while (old_buckets[i]) {
            struct entry *entry = old_buckets[i];
            old_buckets[i] = entry->next;
            bucket_insert(entry);
        }
    }
    free(old_buckets);
}

static struct entry *table_find(const char *key)
{
    struct entry *entry = table.buckets[text_crc32(key) % table.bucket_count];
    while (entry && strcmp(entry->key, key) != 0)
        entry = entry->next;
    return entry;
}

static void table_lock(void)
{
    TACHO_ZONE("wait for lock");
    pthread_mutex_lock(&table.lock);
}

static void table_set(const char *key, const char *value)
{
    table_lock();
    struct entry *entry = table_find(key);
    if (!entry) {
        if (table.entry_count++ == table.bucket_count) {
            TACHO_MARK("table full");
            table_grow();
        }
        entry = allocate(1, sizeof *entry);
        snprintf(entry->key, sizeof entry->key, "%s", key);
        bucket_insert(entry);
    }
    snprintf(entry->value, sizeof entry->value, "%s", value);
    pthread_mutex_unlock(&table.lock);
}

static bool table_get(const char *key, char value[VALUE_BYTES])
{
    table_lock();
    const struct entry *entry = table_find(key);
    if (entry)
        memcpy(value, entry->value, VALUE_BYTES);
    pthread_mutex_unlock(&table.lock);
    return entry != NULL;
}

/* The server */

struct connection {
    FILE *in;
    FILE *out;
};

static struct connection connection_open(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct connection connection = {fdopen(fd, "r"), fdopen(dup(fd), "w")};
    if (!connection.in || !connection.out)
        err(EXIT_FAILURE, "cannot open a connection");
    return connection;
}

static void connection_close(struct connection connection)
{
    fclose(connection.in);
    fclose(connection.out);
}

static void request_handle(const char *line, FILE *out)
{
    TACHO_ZONE("request");
    char key[KEY_BYTES];
    char value[VALUE_BYTES];
    if (sscanf(line, "SET %15s %255s", key, value) == 2) {
        table_set(key, value);
        fprintf(out, "STORED %08x\n", text_crc32(value));
    } else if (sscanf(line, "GET %15s", key) != 1) {
        fputs("ERROR\n", out);
    } else if (table_get(key, value)) {
        fprintf(out, "VALUE %08x %s\n", text_crc32(value), value);
    } else {
        fputs("MISSING\n", out);
    }
}

static void *worker_main(void *listener)
{
    struct connection client = connection_open(accept(*(int *)listener, NULL, NULL));
    char line[LINE_BYTES];
    while (fgets(line, sizeof line, client.in)) {
        if (line[0] == '\n')
            fflush(client.out);
        else
            request_handle(line, client.out);
    }
    connection_close(client);
    return NULL;
}

/* Listens on a free loopback port, and writes it to the address. */
static int server_listen(struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof *address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(fd, (struct sockaddr *)address, size) != 0 || listen(fd, CONNECTIONS) != 0 ||
        getsockname(fd, (struct sockaddr *)address, &size) != 0)
        err(EXIT_FAILURE, "cannot listen on loopback");
    return fd;
}

/* The load */

struct load {
    struct sockaddr_in server;
    unsigned seed;
    long replies;
};

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void batch_send(FILE *out, unsigned *seed)
{
    for (int i = 0; i < BATCH_REQUESTS; i++) {
        int key = rand_r(seed) % KEYS;
        if (i % 2 == 0)
            fprintf(out, "SET user:%d %0*d\n", key, VALUE_BYTES - 1, rand_r(seed));
        else
            fprintf(out, "GET user:%d\n", key);
    }
    fputc('\n', out);
    fflush(out);
}

static void *client_main(void *argument)
{
    struct load *load = argument;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&load->server, sizeof load->server) != 0)
        err(EXIT_FAILURE, "cannot connect to the server");
    struct connection server = connection_open(fd);
    for (int64_t end_ms = now_ms() + LOAD_MS; now_ms() < end_ms;) {
        batch_send(server.out, &load->seed);
        char line[LINE_BYTES];
        for (int i = 0; i < BATCH_REQUESTS && fgets(line, sizeof line, server.in); i++)
            load->replies++;
        usleep(100); /* Leaves the machine some room, as a service in production would. */
    }
    connection_close(server);
    return NULL;
}

static pthread_t thread_start(const char *role, int number, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) != 0)
        errx(EXIT_FAILURE, "cannot start a %s thread", role);
    char name[16];
    snprintf(name, sizeof name, "%s-%d", role, number);
    pthread_setname_np(thread, name);
    return thread;
}

int main(void)
{
    table_grow();
    struct sockaddr_in address;
    int listener = server_listen(&address);

    pthread_t workers[CONNECTIONS];
    pthread_t clients[CONNECTIONS];
    struct load loads[CONNECTIONS];
    for (int i = 0; i < CONNECTIONS; i++) {
        loads[i] = (struct load){.server = address, .seed = i};
        workers[i] = thread_start("worker", i, worker_main, &listener);
        clients[i] = thread_start("client", i, client_main, &loads[i]);
    }

    long replies = 0;
    for (int i = 0; i < CONNECTIONS; i++) {
        pthread_join(workers[i], NULL);
        pthread_join(clients[i], NULL);
        replies += loads[i].replies;
    }
    printf("Served %ld requests and stored %zu keys.\n", replies, table.entry_count);
    return 0;
}
