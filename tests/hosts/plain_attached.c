/* A process to attach to. It works and waits in turn, and answers each line of its input:
 *
 *     fork     starts a child that works, and prints its PID
 *     bare     the same, but the child runs this program again with an empty environment
 *     grow     takes 256 MiB, so that a child's exec is slow to let go of them
 *     counts   prints its rounds, the waits that failed with EINTR, and the signals that it took
 */
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

static volatile sig_atomic_t signals;
static volatile unsigned sink;

static void signal_count(int number)
{
    (void)number;
    signals++;
}

__attribute__((noinline)) static void crunch(void)
{
    for (unsigned i = 0; i < 1000000; i++)
        sink = sink * 31 + i;
}

__attribute__((noinline, noreturn)) static void child_work(void)
{
    for (;;) {
        crunch();
        usleep(3000);
    }
}

static pid_t child_start(char *program)
{
    pid_t pid = fork();
    if (pid == 0 && program)
        execve(program, (char *[]){program, "child", NULL}, (char *[]){NULL});
    if (pid == 0)
        child_work();
    return pid;
}

static bool grow(void)
{
    const size_t size_bytes = 256 << 20;
    void *memory =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    madvise(memory, size_bytes, MADV_NOHUGEPAGE);
    memset(memory, 1, size_bytes);
    return true;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        child_work();
    /* Real-time signals queue, so each one counts. They are taken only while it works. */
    sigset_t counted;
    sigemptyset(&counted);
    sigaddset(&counted, SIGRTMIN + 1);
    (void)signal(SIGRTMIN + 1, signal_count);
    int poller = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (long rounds = 0, interruptions = 0;; rounds++) {
        sigprocmask(SIG_UNBLOCK, &counted, NULL);
        crunch();
        sigprocmask(SIG_BLOCK, &counted, NULL);
        int ready = epoll_wait(poller, &event, 1, rounds % 16 ? 1 : 30);
        interruptions += ready < 0 && errno == EINTR;
        char line[16];
        if (ready <= 0)
            continue;
        if (!fgets(line, sizeof line, stdin))
            return 0;
        if (strcmp(line, "counts\n") == 0)
            printf("%ld %ld %d\n", rounds, interruptions, (int)signals);
        else if (strcmp(line, "grow\n") == 0)
            puts(grow() ? "grown" : "failed");
        else
            printf("%d\n", child_start(strcmp(line, "bare\n") == 0 ? argv[0] : NULL));
    }
}
