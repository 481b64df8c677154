/* The perf and ptrace sources, on children that check their own system calls and signals. Under
 * root the tests run again as an ordinary user. */
#include "tool/capture/outside/source.h"
#include "tool/capture/outside/tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define MS UINT64_C(1000000)

enum {
    CHILD_STATUS = 7,
    FAULT_PAGES = 8000,
    TRANSFER_WORDS = 1 << 18,
};

static struct shared {
    _Atomic bool may_start, must_stop;
    _Atomic int grandchild;
    _Atomic uint64_t rounds, faults, signals, cpu_ns;
} * shared;

static struct seen {
    uint64_t samples, kernel_samples, named_samples, stacks, cpu_ns, page_faults, time_ns;
    uint64_t forks, exits, execs, mappings, switches, lost, notices;
    pid_t only; /* whose samples count, if not 0 */
} seen;

static uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 * MS + (uint64_t)now.tv_nsec;
}

static void on_sample(void *state, const struct source_sample *sample)
{
    (void)state;
    assert_true(sample->time_ns >= seen.time_ns);
    seen.time_ns = sample->time_ns;
    if (seen.only && sample->tid != seen.only)
        return;
    if (sample->kind == SOURCE_SAMPLE_FAULT) {
        seen.page_faults += sample->weight;
        return;
    }
    seen.samples++;
    seen.cpu_ns += sample->weight;
    seen.kernel_samples += sample->is_in_kernel;
    seen.named_samples += sample->kernel_depth > 0;
    /* A child of a fork has its stack where this process does. */
    seen.stacks += sample->has_registers && sample->stack.size_bytes > 0 &&
                   sample->stack.start - (uintptr_t)&state + (1 << 20) < 2 << 20;
}

static void on_fork(void *state, pid_t pid, pid_t tid, pid_t parent, pid_t parent_tid, uint64_t ns)
{
    (void)state, (void)pid, (void)tid, (void)parent, (void)parent_tid, (void)ns;
    seen.forks++;
}

static void on_name(void *state, pid_t pid, pid_t tid, const char *name, bool is_exec, uint64_t ns)
{
    (void)state, (void)pid, (void)tid, (void)ns;
    seen.execs += is_exec && g_str_equal(name, "sleep");
}

static void on_mapping(void *state, pid_t pid, const struct mapping *mapping, uint64_t ns)
{
    (void)state, (void)pid, (void)ns;
    seen.mappings += g_str_has_suffix(mapping->path, "/sleep") && mapping->inode != 0;
}

static void on_end(void *state, pid_t pid, pid_t tid, uint64_t ns)
{
    (void)state, (void)pid, (void)tid, (void)ns;
    seen.exits++;
}

static void on_switch(void *state, pid_t pid, pid_t tid, int cpu, bool is_out, bool is_preempted,
                      uint64_t ns)
{
    (void)state, (void)pid, (void)tid, (void)cpu, (void)ns;
    seen.switches += is_out && !is_preempted;
}

static void on_loss(void *state, uint64_t records, uint64_t ns)
{
    (void)state, (void)ns;
    seen.lost += records;
}

static void on_notice(void *state, const char *sentence)
{
    (void)state, (void)sentence;
    seen.notices++;
}

static void drain(struct source *source)
{
    static const struct source_listener listener = {
        NULL, on_sample, on_fork, on_name, on_mapping, on_end, on_switch, on_loss, on_notice};
    source->methods->drain(source, clock_ns(CLOCK_MONOTONIC), &listener);
}

static pid_t child_start(void (*run)(void))
{
    *shared = (struct shared){0};
    seen = (struct seen){0};
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        while (!shared->may_start)
            usleep(200);
        run();
        _exit(CHILD_STATUS);
    }
    return pid;
}

static void spin(unsigned rounds)
{
    for (volatile unsigned i = 0; i < rounds; i++) {
    }
}

/* Perf events. */

static struct source *perf_start(uint32_t rate_hz, pid_t child, bool from_exec)
{
    struct source *source = perf_source_new(rate_hz, true, NULL);
    if (!source) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
        skip();
        abort(); /* not reached */
    }
    assert_true(source->methods->add(source, child, child, from_exec, NULL));
    return source;
}

static void perf_follow(struct source *source, pid_t child)
{
    shared->may_start = true;
    for (; waitpid(child, NULL, WNOHANG) == 0; usleep(2000))
        drain(source);
    drain(source);
    source->methods->free(source);
}

static void burn(void)
{
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns < 150 * MS)
        spin(1000000);
    shared->cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static void fork_and_burn(void)
{
    if (fork() == 0) {
        shared->grandchild = getpid();
        while (!shared->must_stop)
            usleep(200);
        burn();
        _exit(0);
    }
    wait(NULL);
}

/* A second set of events is opened when the fork follows add() at once, and none when it comes
 * later. */
static void perf_samples_a_thread_once_however_it_is_found(void **state)
{
    (void)state;
    for (unsigned delay_us = 0; delay_us <= 5000; delay_us += 5000) {
        pid_t child = child_start(fork_and_burn);
        struct source *source = perf_start(1000, child, false);
        usleep(delay_us);
        for (shared->may_start = true; !shared->grandchild;)
            usleep(200);
        seen.only = shared->grandchild;
        assert_true(source->methods->add(source, seen.only, seen.only, false, NULL));
        shared->must_stop = true;
        perf_follow(source, child);
        assert_in_range(seen.cpu_ns, shared->cpu_ns * 3 / 4, shared->cpu_ns * 3 / 2);
        assert_in_range(seen.stacks, seen.samples * 9 / 10, seen.samples);
        assert_int_equal(seen.exits, 2);
    }
}

static void burn_and_exec(void)
{
    burn();
    execlp("sleep", "sleep", "0.05", NULL);
}

static void perf_starts_at_the_exec(void **state)
{
    (void)state;
    pid_t child = child_start(burn_and_exec);
    perf_follow(perf_start(1000, child, true), child);
    assert_in_range(seen.cpu_ns, 0, shared->cpu_ns / 2);
    assert_int_equal(seen.execs, 1);
    assert_int_equal(seen.mappings, 1);
    assert_true(seen.switches > 0);
}

static void fault(void)
{
    size_t page_bytes = (size_t)getpagesize();
    volatile char *page =
        mmap(NULL, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < FAULT_PAGES; i++) {
        *page = 1;
        madvise((void *)page, page_bytes, MADV_DONTNEED);
    }
}

static void perf_counts_page_faults_beside_a_second_recorder(void **state)
{
    (void)state;
    pid_t child = child_start(fault);
    struct source *source = perf_start(1000, child, false);
    struct source *second = perf_source_new(1000, true, NULL);
    assert_non_null(second);
    second->methods->free(second);
    bool sees_kernel = source->sees_kernel;
    perf_follow(source, child);
    assert_in_range(seen.page_faults, FAULT_PAGES / 2, FAULT_PAGES * 11 / 10);
    assert_int_equal(seen.kernel_samples > 0, sees_kernel);
    if (geteuid() == 0)
        assert_int_equal(seen.named_samples, seen.kernel_samples);
}

static void burn_twice(void)
{
    burn();
    while (!shared->must_stop)
        usleep(200);
    burn();
}

static void perf_counts_what_a_full_ring_loses(void **state)
{
    (void)state;
    pid_t child = child_start(burn_twice);
    struct source *source = perf_start(5000, child, false);
    for (shared->may_start = true; !shared->cpu_ns;)
        usleep(1000);
    drain(source);
    shared->must_stop = true;
    perf_follow(source, child);
    assert_true(seen.lost > 0);
}

/* ptrace, with the tracer as a process and as a thread. */

static void child_finish(struct source *source, pid_t child)
{
    int status;
    shared->must_stop = true;
    do {
        source->methods->request(
            source, &(struct source_request){.pid = child, .tid = child, .owed_ns = MS});
        assert_int_equal(waitpid(child, &status, 0), child);
    } while (WIFSTOPPED(status));
    source->methods->free(source);
    assert_int_equal(status, W_EXITCODE(CHILD_STATUS, 0));
    assert_int_equal(shared->faults, 0);
}

static struct source *ptrace_start(void **state, pid_t child)
{
    struct source *source = ptrace_source_start(*state != NULL, NULL);
    assert_non_null(source);
    assert_true(source->methods->add(source, child, child, false, NULL));
    shared->may_start = true;
    return source;
}

static void ptrace_step(struct source *source, pid_t child)
{
    source->methods->request(source,
                             &(struct source_request){.pid = child, .tid = child, .owed_ns = MS});
    usleep(100);
    drain(source);
}

static void ptrace_run(void **state, void (*run)(void), uint64_t samples, uint64_t rounds)
{
#if !defined(__x86_64__)
    skip();
#endif
    pid_t child = child_start(run);
    struct source *source = ptrace_start(state, child);
    while (seen.samples < samples || shared->rounds < rounds)
        ptrace_step(source, child);
    child_finish(source, child);
    assert_int_equal(seen.stacks, seen.samples);
}

static void wait_briefly(void)
{
    int epoll = epoll_create1(0);
    sigset_t none;
    sigemptyset(&none);
    prctl(PR_SET_TIMERSLACK, 1);
    for (struct epoll_event event; !shared->must_stop; shared->rounds++) {
        spin(30000);
        shared->faults +=
            sigtimedwait(&none, NULL, &(struct timespec){0, 20000}) < 0 && errno == EINTR;
        if (shared->rounds % 16 == 0)
            shared->faults += epoll_wait(epoll, &event, 1, 1) != 0;
    }
}

static void ptrace_fails_no_wait(void **state)
{
    ptrace_run(state, wait_briefly, 20, 1000);
}

static void *transfer_check(void *fd)
{
    static uint32_t words[4096];
    for (uint32_t next = 0;;) {
        ssize_t length = read(*(int *)fd, words, sizeof words);
        for (ssize_t i = 0; i < length / (ssize_t)sizeof words[0]; i++)
            shared->faults += words[i] != next++ % TRANSFER_WORDS;
    }
    return NULL;
}

static void transfer(void)
{
    static uint32_t words[TRANSFER_WORDS];
    static uint32_t zeros[TRANSFER_WORDS];
    static int ends[2];
    for (uint32_t i = 0; i < TRANSFER_WORDS; i++)
        words[i] = i;
    const struct iovec halves[] = {{words, sizeof words / 2},
                                   {words + TRANSFER_WORDS / 2, sizeof words / 2}};
    FILE *zero = fopen("/dev/zero", "r");
    pthread_t reader;
    shared->faults += pipe(ends) != 0 || pthread_create(&reader, NULL, transfer_check, ends) != 0;
    for (; !shared->must_stop; shared->rounds++) {
        shared->faults += write(ends[1], words, sizeof words) != sizeof words;
        shared->faults += writev(ends[1], halves, 2) != sizeof words;
        shared->faults += read(fileno(zero), zeros, sizeof zeros) != sizeof zeros;
    }
}

static void ptrace_cuts_no_transfer_short(void **state)
{
    ptrace_run(state, transfer, 0, 60);
}

static void socket_send(void)
{
    static uint32_t words[TRANSFER_WORDS];
    static int ends[2];
    for (uint32_t i = 0; i < TRANSFER_WORDS; i++)
        words[i] = i;
    struct iovec halves[] = {{words, sizeof words / 2},
                             {words + TRANSFER_WORDS / 2, sizeof words / 2}};
    const struct msghdr message = {.msg_iov = halves, .msg_iovlen = 2};
    int file = memfd_create("words", 0);
    int copy = memfd_create("copy", 0);
    int through[2];
    pthread_t reader;
    shared->faults += write(file, words, sizeof words) != sizeof words || pipe(through) != 0 ||
                      fcntl(through[1], F_SETPIPE_SZ, sizeof words) < 0 ||
                      socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 ||
                      pthread_create(&reader, NULL, transfer_check, ends) != 0;
    for (; !shared->must_stop; shared->rounds++) {
        shared->faults += send(ends[1], words, sizeof words, 0) != sizeof words;
        shared->faults += sendmsg(ends[1], &message, 0) != sizeof words;
        shared->faults += sendfile(ends[1], file, &(off_t){0}, 2 * sizeof words) != sizeof words;
        shared->faults +=
            copy_file_range(file, &(off_t){0}, copy, &(off_t){0}, sizeof words, 0) != sizeof words;
        /* These two must end short, at a full pipe and at an empty one. */
        shared->faults += write(through[1], words, sizeof words / 2) != sizeof words / 2;
        shared->faults += sendfile(through[1], file, &(off_t){sizeof words / 2}, sizeof words) !=
                          sizeof words / 2;
        shared->faults +=
            splice(through[0], NULL, ends[1], NULL, 2 * sizeof words, 0) != sizeof words;
    }
}

static void ptrace_cuts_no_send_short(void **state)
{
    ptrace_run(state, socket_send, 0, 60);
}

static void *words_send(void *fd)
{
    static uint32_t words[TRANSFER_WORDS];
    for (uint32_t i = 0; i < TRANSFER_WORDS; i++)
        words[i] = i;
    while (write(*(int *)fd, words, sizeof words) == sizeof words)
        continue;
    return NULL;
}

static void socket_receive(void)
{
    static uint32_t words[TRANSFER_WORDS];
    static int ends[2];
    struct iovec halves[] = {{words, sizeof words / 2},
                             {words + TRANSFER_WORDS / 2, sizeof words / 2}};
    struct msghdr message = {.msg_iov = halves, .msg_iovlen = 2};
    pthread_t writer;
    shared->faults += socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 ||
                      pthread_create(&writer, NULL, words_send, &ends[1]) != 0;
    for (; !shared->must_stop; shared->rounds++) {
        memset(words, 0, sizeof words);
        ssize_t length = shared->rounds % 2 ? recvmsg(ends[0], &message, MSG_WAITALL)
                                            : recv(ends[0], words, sizeof words, MSG_WAITALL);
        bool is_whole = length == sizeof words;
        for (uint32_t i = 0; i < TRANSFER_WORDS; i += 64)
            is_whole &= words[i] == i;
        shared->faults += !is_whole;
    }
}

static void ptrace_cuts_no_receive_short(void **state)
{
    ptrace_run(state, socket_receive, 0, 200);
}

static void receive_for_ever(void)
{
    static char bytes[4096];
    int ends[2];
    shared->faults += socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0;
    recv(ends[0], bytes, sizeof bytes, MSG_WAITALL);
}

/* On a busy machine a second stop can come between the kernel's rewinding and the restart. */
static void ptrace_takes_no_rewound_call_for_a_short_transfer(void **state)
{
    (void)state;
#if defined(__x86_64__)
    pid_t child = child_start(receive_for_ever);
    struct tracee tracee = {.pid = child, .tid = child};
    shared->may_start = true;
    assert_int_equal(ptrace(PTRACE_SEIZE, child, 0, 0), 0);
    do {
        ptrace(PTRACE_CONT, child, 0, 0);
        usleep(1000);
        ptrace(PTRACE_INTERRUPT, child, 0, 0);
        assert_int_equal(waitpid(child, NULL, 0), child);
        assert_true(tracee_load(&tracee));
    } while (tracee.call != SYS_recvfrom);

    tracee.registers.rip -= 2;
    tracee.registers.rax = SYS_recvfrom;
    assert_int_equal(ptrace(PTRACE_SETREGS, child, 0, &tracee.registers), 0);
    assert_true(tracee_load(&tracee));
    bool is_resumed = tracee_transfer_resume(&tracee);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_false(is_resumed);
    assert_true(tracee_was_waiting(&tracee));
#else
    skip();
#endif
}

static void signal_count(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    shared->faults += (uint64_t)info->si_value.sival_int != shared->signals++;
}

static void signal_self(void)
{
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = signal_count, .sa_flags = SA_SIGINFO},
              NULL);
    for (; !shared->must_stop; shared->rounds++) {
        sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = (int)shared->rounds});
        shared->faults += shared->signals != shared->rounds + 1;
    }
}

static void ptrace_loses_no_signal(void **state)
{
    ptrace_run(state, signal_self, 60, 1000);
}

static void spin_until_told(void)
{
    for (; !shared->must_stop; shared->rounds++)
        spin(1000);
}

static bool status_has(pid_t pid, const char *line)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", pid);
    g_autofree char *text = NULL;
    assert_true(g_file_get_contents(path, &text, NULL, NULL));
    return strstr(text, line) != NULL;
}

static void ptrace_keeps_a_group_stop(void **state)
{
    pid_t child = child_start(spin_until_told);
    struct source *source = ptrace_start(state, child);
    for (int round = 0; round < 20; round++) {
        source->methods->request(
            source, &(struct source_request){.pid = child, .tid = child, .owed_ns = MS});
        usleep((unsigned)round * 5);
        kill(child, SIGSTOP);
        while (!status_has(child, "State:\tT"))
            ptrace_step(source, child);
        uint64_t rounds = shared->rounds;
        ptrace_step(source, child);
        assert_int_equal(shared->rounds, rounds);
        kill(child, SIGCONT);
        while (shared->rounds == rounds)
            ptrace_step(source, child);
    }
    child_finish(source, child);
}

static void ptrace_leaves_the_exit_status(void **state)
{
    for (int round = 0; round < 20; round++) {
        pid_t child = child_start(spin_until_told);
        struct source *source = ptrace_start(state, child);
        while (seen.samples == 0)
            ptrace_step(source, child);
        child_finish(source, child);
    }
}

static void ptrace_lets_go_of_a_stopped_or_killed_recorder(void **state)
{
    pid_t child = child_start(spin_until_told);
    for (int round = 0; round < 10; round++) {
        shared->signals = 0;
        pid_t recorder = fork();
        if (recorder == 0) {
            for (struct source *source = ptrace_start(state, child);;
                 shared->signals = seen.samples)
                ptrace_step(source, child);
        }
        while (shared->signals < 2)
            usleep(100);
        kill(recorder, round % 2 ? SIGSTOP : SIGKILL);
        waitpid(recorder, NULL, WUNTRACED);
        for (uint64_t rounds = shared->rounds;
             shared->rounds == rounds || !status_has(child, "TracerPid:\t0");)
            usleep(100);
        if (round % 2 && kill(recorder, SIGKILL) == 0)
            waitpid(recorder, NULL, 0);
    }
    int status;
    shared->must_stop = true;
    waitpid(child, &status, 0);
    assert_int_equal(status, W_EXITCODE(CHILD_STATUS, 0));
}

#define BOTH_WAYS(test) cmocka_unit_test(test), cmocka_unit_test_prestate(test, &shared)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(perf_samples_a_thread_once_however_it_is_found),
        cmocka_unit_test(perf_starts_at_the_exec),
        cmocka_unit_test(perf_counts_page_faults_beside_a_second_recorder),
        cmocka_unit_test(perf_counts_what_a_full_ring_loses),
        BOTH_WAYS(ptrace_fails_no_wait),
        BOTH_WAYS(ptrace_cuts_no_transfer_short),
        BOTH_WAYS(ptrace_cuts_no_send_short),
        BOTH_WAYS(ptrace_cuts_no_receive_short),
        cmocka_unit_test(ptrace_takes_no_rewound_call_for_a_short_transfer),
        BOTH_WAYS(ptrace_loses_no_signal),
        BOTH_WAYS(ptrace_keeps_a_group_stop),
        BOTH_WAYS(ptrace_leaves_the_exit_status),
        cmocka_unit_test_prestate(ptrace_lets_go_of_a_stopped_or_killed_recorder, &shared),
    };
    alarm(120); /* a thread that is left stopped shows as a wait that never ends */
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (geteuid() == 0 && setgid(65534) == 0 && setuid(65534) == 0) {
        prctl(PR_SET_DUMPABLE, 1);
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failures;
}
