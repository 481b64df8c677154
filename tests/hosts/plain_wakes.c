/* The main thread, "waiter", waits once in the way that the argument names. The threads or
 * processes "first" and "second" hold it up, each for a step or more after it has gone to sleep. */
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

enum {
    STEP_US = 60000
};

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t condition;
    pthread_rwlock_t rwlock;
    pthread_barrier_t barrier;
    pthread_spinlock_t spin;
    mtx_t c11_mutex;
    cnd_t c11_condition;
    sem_t semaphore;
    _Atomic int word;
    _Atomic int stage;
} * all;

static pid_t waiter;
static bool forks;
static const char *variant;

static bool variant_is(const char *name)
{
    return strcmp(variant, name) == 0;
}

static void stage_await(int stage)
{
    while (all->stage < stage)
        sched_yield();
}

static void sleep_await(pid_t tid)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/stat", tid);
    for (char text[256] = ""; strstr(text, ") S") == NULL; sched_yield()) {
        int file = open(path, O_RDONLY);
        if (read(file, text, sizeof text - 1) < 0)
            abort();
        close(file);
    }
}

/* Returns a step after the waiter, at this stage, has gone to sleep. */
static void delay(int stage)
{
    stage_await(stage);
    sleep_await(waiter);
    usleep(STEP_US);
}

struct role {
    const char *name;
    void (*play)(void);
};

static void *role_main(void *pointer)
{
    const struct role *role = pointer;
    prctl(PR_SET_NAME, role->name);
    role->play();
    return NULL;
}

static pthread_t threads[2];
static int started;

static void start(void (*play)(void))
{
    static struct role roles[] = {{"first", NULL}, {"second", NULL}};
    struct role *role = &roles[started];
    role->play = play;
    if (!forks)
        pthread_create(&threads[started], NULL, role_main, role);
    else if (fork() == 0)
        exit(role_main(role) != NULL);
    started++;
}

/* Starts the others, and returns once `ready` of them have raised the stage. */
static void begin(void (*first)(void), void (*second)(void), int ready)
{
    start(first);
    if (second != NULL)
        start(second);
    stage_await(ready);
    all->stage++;
}

static _Atomic pid_t second_tid;

static KEPT void hold(void)
{
    pthread_mutex_lock(&all->mutex);
    all->stage++;
    delay(2);
    if (variant_is("for_ever") && write(STDOUT_FILENO, "held\n", 5) == 5)
        pause();
    if (variant_is("by_waiting"))
        pthread_cond_wait(&all->condition, &all->mutex);
    pthread_mutex_unlock(&all->mutex);
    all->stage++;
}

static void mutex(void)
{
    begin(hold, NULL, 1);
    pthread_mutex_lock(&all->mutex);
    pthread_cond_signal(&all->condition);
    pthread_mutex_unlock(&all->mutex);
}

/* The sampler's signal is off, so the kernel's queue keeps its order. */
static KEPT void hold_next(void)
{
    stage_await(1);
    second_tid = gettid();
    pthread_mutex_lock(&all->mutex);
    usleep(2 * STEP_US);
    pthread_mutex_unlock(&all->mutex);
    all->stage++;
}

static void convoy(void)
{
    start(hold);
    start(hold_next);
    while (second_tid == 0)
        sched_yield();
    sleep_await(second_tid);
    all->stage++;
    pthread_mutex_lock(&all->mutex);
    pthread_mutex_unlock(&all->mutex);
}

static KEPT void read_briefly(void)
{
    stage_await(2);
    sleep_await(waiter);
    usleep(STEP_US / 2);
    pthread_rwlock_rdlock(&all->rwlock);
    pthread_rwlock_unlock(&all->rwlock);
    all->word = 1;
}

static KEPT void read_long(void)
{
    pthread_rwlock_rdlock(&all->rwlock);
    all->stage++;
    delay(2);
    while (!all->word)
        sched_yield();
    pthread_rwlock_unlock(&all->rwlock);
    all->stage++;
}

static void writer(void)
{
    begin(read_long, read_briefly, 1);
    pthread_rwlock_wrlock(&all->rwlock);
    pthread_rwlock_unlock(&all->rwlock);
}

static KEPT void hold_spin(void)
{
    pthread_spin_lock(&all->spin);
    all->stage++;
    stage_await(2);
    /* By the waiter's own clock, which shows that it has been spinning. */
    clockid_t clock = (clockid_t)(~(unsigned)waiter << 3 | 6);
    struct timespec from;
    struct timespec now;
    clock_gettime(clock, &from);
    do {
        usleep(1000);
        clock_gettime(clock, &now);
    } while ((now.tv_sec - from.tv_sec) * 1000000 + (now.tv_nsec - from.tv_nsec) / 1000 < STEP_US);
    pthread_spin_unlock(&all->spin);
    all->stage++;
}

static void spin(void)
{
    begin(hold_spin, NULL, 1);
    pthread_spin_lock(&all->spin);
}

static KEPT void notify(void)
{
    delay(1);
    pthread_cond_signal(&all->condition);
    all->stage++;
}

static KEPT void hold_past_signal(void)
{
    stage_await(1);
    pthread_mutex_lock(&all->mutex);
    stage_await(2);
    usleep(STEP_US);
    delay(2);
    pthread_mutex_unlock(&all->mutex);
    all->stage++;
}

static KEPT void notify_under_hold(void)
{
    stage_await(1);
    while (all->mutex.__data.__owner == 0 || all->mutex.__data.__owner == waiter)
        sched_yield();
    notify();
}

static void condition(void)
{
    pthread_mutex_lock(&all->mutex);
    if (variant_is("then_mutex"))
        begin(notify_under_hold, hold_past_signal, 0);
    else
        begin(notify, NULL, 0);
    pthread_cond_wait(&all->condition, &all->mutex);
    pthread_mutex_unlock(&all->mutex);
}

static KEPT void notify_c11(void)
{
    delay(1);
    (void)cnd_broadcast(&all->c11_condition);
    all->stage++;
}

static void c11(void)
{
    (void)mtx_lock(&all->c11_mutex);
    begin(notify_c11, NULL, 0);
    (void)cnd_wait(&all->c11_condition, &all->c11_mutex); /* NOLINT(*-wake-up-functions) */
}

static KEPT void post(void)
{
    delay(1);
    sem_post(&all->semaphore);
    all->stage++;
}

static void semaphore(void)
{
    begin(post, NULL, 0);
    sem_wait(&all->semaphore);
}

static KEPT void arrive(void)
{
    delay(1);
    pthread_barrier_wait(&all->barrier);
    all->stage++;
}

static void barrier(void)
{
    begin(arrive, NULL, 0);
    pthread_barrier_wait(&all->barrier);
}

static KEPT void unpark(void)
{
    delay(1);
    all->word = 1;
    syscall(SYS_futex, &all->word, forks ? FUTEX_WAKE : FUTEX_WAKE_PRIVATE, 1);
    all->stage++;
}

static void futex(void)
{
    begin(unpark, NULL, 0);
    syscall(SYS_futex, &all->word, forks ? FUTEX_WAIT : FUTEX_WAIT_PRIVATE, 0, NULL);
}

static KEPT void send_signal(void)
{
    delay(1);
    kill(waiter, variant_is("ignored") ? SIGUSR2 : SIGUSR1);
    all->stage++;
}

static void on_signal(int number)
{
    (void)number;
}

static void signalled(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    (void)signal(SIGUSR1, on_signal);
    (void)signal(SIGUSR2, SIG_IGN);
    int loop = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    if (variant_is("sigwait") || variant_is("signalfd"))
        sigprocmask(SIG_BLOCK, &set, NULL);
    if (variant_is("signalfd"))
        epoll_ctl(loop, EPOLL_CTL_ADD, signalfd(-1, &set, 0), &event);
    begin(send_signal, NULL, 0);
    if (variant_is("sigwait"))
        sigwaitinfo(&set, NULL);
    else if (variant_is("pause"))
        pause();
    else if (variant_is("sleep"))
        sleep(60);
    else
        epoll_wait(loop, &event, 1, variant_is("ignored") ? 2 * STEP_US / 1000 : -1);
}

static int file_lock(off_t offset)
{
    int file = open("locked", O_RDWR | O_CREAT, 0600);
    if (variant_is("range"))
        fcntl(file, F_OFD_SETLKW,
              &(struct flock){.l_type = F_WRLCK, .l_start = offset, .l_len = 1});
    else if (variant_is("lockf") ? lockf(file, F_LOCK, 0) : flock(file, LOCK_EX))
        abort();
    return file;
}

static KEPT void hold_file(void)
{
    int file = file_lock(0);
    all->stage++;
    delay(variant_is("range") ? 3 : 2);
    all->word = 1;
    if (variant_is("range"))
        stage_await(4);
    if (variant_is("unlock"))
        flock(file, LOCK_UN);
    else if (!variant_is("exit"))
        close(file);
    all->stage++;
}

static void hold_other_range(void)
{
    int file = file_lock(7);
    all->stage++;
    while (!all->word)
        sched_yield();
    close(file);
    all->stage++;
}

static void file(void)
{
    begin(hold_file, variant_is("range") ? hold_other_range : NULL, 1 + variant_is("range"));
    file_lock(0);
}

static void linger(void)
{
    delay(1);
}

static void ending(void)
{
    if (variant_is("system") || variant_is("pclose")) {
        /* NOLINTNEXTLINE(cert-env33-c) */
        if (variant_is("system") ? system("exec sleep 0.2") : pclose(popen("exec sleep 0.2", "r")))
            abort();
        return;
    }
    begin(linger, NULL, 0);
    if (forks)
        wait(NULL);
    else
        pthread_join(threads[--started], NULL);
}

static void flood(void)
{
    for (int i = 0; i < 20000; i++) {
        pthread_mutex_lock(&all->mutex);
        pthread_cond_signal(&all->condition);
        pthread_mutex_unlock(&all->mutex);
        sem_post(&all->semaphore);
        syscall(SYS_futex, &all->word, FUTEX_WAKE_PRIVATE, 1);
        kill(waiter, SIGWINCH);
    }
    usleep(STEP_US);
    kill(waiter, SIGWINCH);
}

static void objects_make(void)
{
    all = mmap(NULL, sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t of_mutex;
    pthread_mutexattr_init(&of_mutex);
    pthread_mutexattr_setpshared(&of_mutex, forks);
    pthread_mutex_init(&all->mutex, &of_mutex);
    pthread_condattr_t of_condition;
    pthread_condattr_init(&of_condition);
    pthread_condattr_setpshared(&of_condition, forks);
    pthread_cond_init(&all->condition, &of_condition);
    pthread_barrierattr_t of_barrier;
    pthread_barrierattr_init(&of_barrier);
    pthread_barrierattr_setpshared(&of_barrier, forks);
    pthread_barrier_init(&all->barrier, &of_barrier, 2);
    pthread_spin_init(&all->spin, forks);
    sem_init(&all->semaphore, forks, 0);
}

int main(int argc, char **argv)
{
    static const struct role WAYS[] = {
        {"mutex", mutex},         {"convoy", convoy},       {"writer", writer},
        {"spin", spin},           {"condition", condition}, {"c11", c11},
        {"semaphore", semaphore}, {"barrier", barrier},     {"futex", futex},
        {"signal", signalled},    {"file", file},           {"end", ending},
        {"flood", flood},
    };
    if (argc < 3)
        return 2;
    forks = strcmp(argv[1], "processes") == 0;
    variant = argc > 3 ? argv[3] : "";
    waiter = getpid();
    prctl(PR_SET_NAME, "waiter");
    objects_make();
    for (size_t i = 0; i < sizeof WAYS / sizeof *WAYS; i++) {
        if (strcmp(argv[2], WAYS[i].name) == 0)
            WAYS[i].play();
    }
    /* The others must record their part, but a wait for them would add a link. */
    for (int i = 0; i < started; i++) {
        while (forks ? waitpid(-1, NULL, WNOHANG) == 0 : pthread_tryjoin_np(threads[i], NULL) != 0)
            sched_yield();
    }
    return 0;
}
