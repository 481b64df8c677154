/* Gets stuck in the way that its argument names. It prints its pid first. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <tacho/zones.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t index_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_rwlock_t read_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_rwlock_t fair_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;
static sem_t permits;
static pthread_barrier_t *all_hold;
static volatile int sink;

struct pair {
    pthread_mutex_t *first;
    pthread_mutex_t *second;
};

static pthread_t spawn(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) != 0)
        abort();
    pthread_setname_np(thread, name);
    return thread;
}

static void *shared_memory(size_t bytes)
{
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void expect_holders(unsigned count)
{
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    all_hold = shared_memory(sizeof *all_hold);
    pthread_barrier_init(all_hold, &shared, count);
}

static pthread_mutex_t *mutex_new(int (*set)(pthread_mutexattr_t *, int), int value)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    set(&attributes, value);
    pthread_mutex_t *mutex = shared_memory(sizeof(pthread_mutex_t));
    pthread_mutex_init(mutex, &attributes);
    return mutex;
}

static NOINLINE void *take(void *mutex)
{
    sink = pthread_mutex_lock(mutex);
    return NULL;
}

static NOINLINE void *take_both(void *argument)
{
    const struct pair *pair = argument;
    pthread_mutex_lock(pair->first);
    pthread_barrier_wait(all_hold);
    sink = pthread_mutex_lock(pair->second);
    return NULL;
}

/* After a stop the kernel resumes the call as restart_syscall, unless a handler runs first, as for
 * a sample that falls due just then. So this thread blocks every signal, behind libc's back. */
static void *take_both_timed(void *argument)
{
    const struct pair *pair = argument;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){UINT64_MAX}, NULL, sizeof(uint64_t));
    pthread_mutex_lock(pair->first);
    pthread_barrier_wait(all_hold);
    pthread_mutex_timedlock(pair->second, &(struct timespec){.tv_sec = time(NULL) + 3600});
    return NULL;
}

static void *write_index(void *held)
{
    pthread_mutex_lock(held);
    pthread_barrier_wait(all_hold);
    pthread_rwlock_wrlock(&index_lock);
    return NULL;
}

static void *read_rwlock(void *lock)
{
    pthread_rwlock_rdlock(lock);
    return NULL;
}

static void *write_rwlock(void *lock)
{
    pthread_rwlock_wrlock(lock);
    return NULL;
}

static void two(void)
{
    expect_holders(2);
    pthread_t first = spawn("transfer", take_both, &(struct pair){&accounts, &ledger});
    spawn("audit", take_both, &(struct pair){&ledger, &accounts});
    pthread_join(first, NULL);
}

static void on_tick(int number)
{
    sink = number;
}

static void ticked(void)
{
    (void)signal(SIGALRM, on_tick);
    expect_holders(2);
    pthread_t first = spawn("transfer", take_both, &(struct pair){&accounts, &ledger});
    spawn("audit", take_both, &(struct pair){&ledger, &accounts});
    while (pthread_kill(first, SIGALRM) == 0)
        usleep(20000);
}

/* One mutex of each type. */
static void ring(void)
{
    pthread_mutex_t *locks[] = {
        mutex_new(pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE),
        mutex_new(pthread_mutexattr_settype, PTHREAD_MUTEX_ERRORCHECK),
        mutex_new(pthread_mutexattr_settype, PTHREAD_MUTEX_ADAPTIVE_NP),
        mutex_new(pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST),
        mutex_new(pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT),
    };
    static struct pair pairs[5];
    expect_holders(5);
    for (int i = 0; i < 5; i++) {
        pairs[i] = (struct pair){locks[i], locks[(i + 1) % 5]};
        spawn((char[]){'r', (char)('0' + i), '\0'}, take_both, &pairs[i]);
    }
}

/* As many as a region of the default size is said to hold. */
static void crowd(void)
{
    take(&accounts);
    for (int i = 0; i < 2000; i++)
        spawn("worker", take, &accounts);
}

static void itself(void)
{
    take(&accounts);
    take(&accounts);
}

static void join(void)
{
    take(&accounts);
    pthread_join(spawn("worker", take, &accounts), NULL);
}

static void rwlock(void)
{
    expect_holders(2);
    pthread_rwlock_wrlock(&index_lock);
    spawn("writer", write_index, &accounts);
    spawn("reader", read_rwlock, &index_lock);
    pthread_barrier_wait(all_hold);
    take(&accounts);
}

static void exited(void)
{
    pthread_join(spawn("quitter", take, &accounts), NULL);
    take(&accounts);
}

static void main_exited(void)
{
    take(&accounts);
    spawn("worker", take, &accounts);
    pthread_exit(NULL);
}

static void *hold(void *mutex)
{
    take(mutex);
    pthread_barrier_wait(all_hold);
    pause();
    return NULL;
}

static void lost_in_fork(void)
{
    expect_holders(2);
    spawn("keeper", hold, &accounts);
    pthread_barrier_wait(all_hold);
    if (fork() == 0)
        take(&accounts);
}

/* The child's main thread has the lock, under its parent's id. */
static void kept_in_fork(void)
{
    take(&accounts);
    if (fork() == 0)
        spawn("worker", take, &accounts);
}

static void shared(void)
{
    pthread_mutex_t *a = mutex_new(pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
    pthread_mutex_t *b = mutex_new(pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
    expect_holders(2);
    take_both(fork() == 0 ? &(struct pair){a, b} : &(struct pair){b, a});
}

static void shared_exited(void)
{
    pthread_mutex_t *mutex = mutex_new(pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
    if (fork() == 0) {
        take(mutex);
        exit(0);
    }
    wait(NULL);
    take(mutex);
}

static void timed(void)
{
    expect_holders(2);
    spawn("patient", take_both_timed, &(struct pair){&accounts, &ledger});
    take_both(&(struct pair){&ledger, &accounts});
}

/* Each waits for the other in turn, and never both at once. */
static void *alternate(void *side)
{
    for (int turn = side != NULL;; turn++) {
        pthread_mutex_t *lock = turn % 2 == (side != NULL) ? &accounts : &ledger;
        if (turn % 2 == 0)
            take(lock);
        pthread_barrier_wait(all_hold);
        if (turn % 2 == 0)
            usleep(60000);
        else
            take(lock);
        pthread_mutex_unlock(lock);
        pthread_barrier_wait(all_hold);
    }
    return NULL;
}

static void turns(void)
{
    expect_holders(2);
    spawn("other", alternate, &ledger);
    alternate(NULL);
}

static void *await_work(void *mutex)
{
    take(mutex);
    for (;;)
        pthread_cond_wait(&work_ready, mutex);
    return NULL;
}

static void *await_permit(void *semaphore)
{
    sem_wait(semaphore);
    return NULL;
}

/* Its word and what follows it are those of a mutex that this thread holds. */
static void *await_lookalike(void *unused)
{
    uint32_t words[10] __attribute__((aligned(8))) = {2, 0, (uint32_t)gettid(), 1};
    syscall(SYS_futex, words, FUTEX_WAIT_PRIVATE, 2, NULL);
    return unused;
}

static NOINLINE void *read_byte(void *descriptor)
{
    char byte;
    sink = (int)read((int)(intptr_t)descriptor, &byte, 1);
    return NULL;
}

static void *poll_one(void *descriptor)
{
    poll(&(struct pollfd){.fd = (int)(intptr_t)descriptor, .events = POLLIN}, 1, -1);
    return NULL;
}

static void *open_fifo(void *path)
{
    sink = open(path, O_RDONLY);
    return NULL;
}

static void *lock_whole(void *path)
{
    flock(open(path, O_RDWR | O_CREAT, 0600), LOCK_EX);
    return NULL;
}

static void *lock_range(void *path)
{
    fcntl(open(path, O_RDWR | O_CREAT, 0600), F_SETLKW, &(struct flock){.l_type = F_WRLCK});
    return NULL;
}

static void *doze(void *unused)
{
    sleep(3600);
    return unused;
}

static int connect_to_self(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, &address, sizeof address) != 0 || listen(listener, 1) != 0 ||
        getsockname(listener, &address, &(socklen_t){sizeof address}) != 0 ||
        connect(client, &address, sizeof address) != 0)
        abort();
    printf("%u\n", ntohs(address.sin_port));
    (void)fflush(stdout);
    return client;
}

static void idle(void)
{
    expect_holders(2);
    pid_t child = fork();
    if (child == 0) {
        lock_whole("whole.lock");
        lock_range("range.lock");
    }
    pthread_barrier_wait(all_hold);
    if (child == 0)
        return;

    sem_init(&permits, 0, 0);
    mkfifo("unopened.fifo", 0600);
    mkfifo("secret.fifo", 0600);
    void *fifo = (void *)(intptr_t)open("secret.fifo", O_RDWR);
    pthread_rwlock_rdlock(&read_lock);
    pthread_rwlock_rdlock(&fair_lock);
    for (int i = 0; i < 3; i++)
        spawn("pool", await_work, &ledger);
    spawn("semaphore", await_permit, &permits);
    spawn("lookalike", await_lookalike, NULL);
    spawn("writer", write_rwlock, &read_lock);
    spawn("fair_writer", write_rwlock, &fair_lock);
    while (pthread_rwlock_tryrdlock(&fair_lock) == 0) {
        pthread_rwlock_unlock(&fair_lock);
        usleep(1000);
    }
    spawn("fair_reader", read_rwlock, &fair_lock);
    spawn("fifo", read_byte, fifo);
    spawn("poller", poll_one, fifo);
    spawn("client", read_byte, (void *)(intptr_t)connect_to_self());
    spawn("opener", open_fifo, "unopened.fifo");
    spawn("flock", lock_whole, "whole.lock");
    spawn("fcntl", lock_range, "range.lock");
    spawn("sleeper", doze, NULL);
    waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } SCENARIOS[] = {
        {"two", two},
        {"ticked", ticked},
        {"ring", ring},
        {"crowd", crowd},
        {"itself", itself},
        {"join", join},
        {"rwlock", rwlock},
        {"exited", exited},
        {"main_exited", main_exited},
        {"lost_in_fork", lost_in_fork},
        {"kept_in_fork", kept_in_fork},
        {"shared", shared},
        {"shared_exited", shared_exited},
        {"timed", timed},
        {"turns", turns},
        {"idle", idle},
    };
    TACHO_ZONE("main");
    printf("%d\n", getpid());
    (void)fflush(stdout);
    for (size_t i = 0; argc > 1 && i < sizeof SCENARIOS / sizeof *SCENARIOS; i++) {
        if (strcmp(argv[1], SCENARIOS[i].name) == 0) {
            SCENARIOS[i].run();
            pause();
        }
    }
    return 2;
}
