"""Uses of libc that a wrapper could spoil: odd streams, rival definitions, checkers, lost waits."""

import pytest
from test_unharmed_wrappers import LINK, PRELOAD, build

SHARED = ("-shared", "-fPIC")
LINKED = (*LINK, "-Wl,--no-as-needed", "-ltacho")


def check_same_output(tacho, *command):
    plain = tacho.run_program(*command).stdout
    assert plain and tacho("exec", "--", *command).stdout == plain


RIVALS = """
long write(int, const void *, unsigned long);
int getline(char *line, int limit, long unused) { return line[0] = limit; }
int printf(const char *format, ...) { return write(1, "own printf\\n", 11); }
"""


@pytest.mark.parametrize("call", ['printf("%d", 1)', "getline(line, 7, 8)"])
def test_a_librarys_own_stdio_function_is_the_one_called(tacho, call):
    library = build(tacho, "librivals.so.c", RIVALS, *SHARED, "-fno-builtin")
    text = f'int main() {{ char line[8]; {call}; return puts("end") < 0; }}'
    check_same_output(
        tacho, build(tacho, "user.c", text, "-w", "-std=c89", "-fno-builtin", library)
    )


FORMATS = r"""
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
int vfprintf(FILE *file, const char *format, va_list rest) { return puts("not for printf"); }
int main(void) {
    int count;
    char byte;
    errno = EPIPE;
    printf("%m %d %d %d %d %d %d %d %d %g %Lg%n\n", 1, 2, 3, 4, 5, 6, 7, 8, 9.5, 10.5L, &count);
    fprintf(stdout, "%d %d\n", count, errno);
    fflush(stdout);
    return fread(&byte, 1, 0, NULL) + fwrite(&byte, 1, 0, NULL) + (fgets(&byte, 0, NULL) != NULL);
}
"""


def test_formats_and_empty_transfers_are_libcs(tacho):
    check_same_output(tacho, build(tacho, "formats.c", FORMATS, "-w", "-fno-builtin"))


MEMORY_STREAM = """
#include <stdio.h>
int main(void) {
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    fprintf(file, "%9000d", 1);
    return fclose(file);
}
"""


def test_a_stream_in_memory_has_no_descriptor_to_read(tacho, require):
    program = build(tacho, "memory.c", MEMORY_STREAM, *LINKED)
    tacho.run_program(require("valgrind"), "-q", "--error-exitcode=1", program)


UNVERSIONED = """
#include <pthread.h>
#include <string.h>
int wait_briefly(void) {
    static pthread_mutex_t mutex;
    pthread_cond_t condition;
    memset(&condition, 0x55, sizeof condition);
    pthread_cond_init(&condition, NULL);
    pthread_cond_broadcast(&condition);
    pthread_mutex_lock(&mutex);
    int result = pthread_cond_timedwait(&condition, &mutex, &(struct timespec){1, 0});
    return result + pthread_cond_destroy(&condition);
}
"""


def test_a_library_without_symbol_versions_gets_one_kind_of_condition(tacho):
    library = build(tacho, "libbare.so.c", UNVERSIONED, *SHARED, "-nostdlib")
    text = 'int main() { alarm(10); return printf("%d", wait_briefly()) < 0; }'
    check_same_output(tacho, build(tacho, "user.c", text, "-w", "-std=c89", library))


NO_RACES = """
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>
static pthread_mutex_t mutex;
static pthread_rwlock_t rwlock;
static pthread_spinlock_t spin;
static pthread_barrier_t barrier;
static sem_t semaphore;
static long counts[4];
static void *work(void *unused) {
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < SPINS; i++)
        pthread_spin_lock(&spin), counts[0]++, pthread_spin_unlock(&spin);
    pthread_mutex_lock(&mutex), counts[1]++, usleep(9000), pthread_mutex_unlock(&mutex);
    pthread_barrier_wait(&barrier);
    pthread_rwlock_wrlock(&rwlock), counts[2]++, usleep(9000), pthread_rwlock_unlock(&rwlock);
    pthread_barrier_wait(&barrier);
    sem_wait(&semaphore), counts[3]++, usleep(9000), sem_post(&semaphore);
    return unused;
}
int main(void) {
    pthread_t thread;
    pthread_spin_init(&spin, 0);
    pthread_barrier_init(&barrier, NULL, 2);
    sem_init(&semaphore, 0, 1);
    pthread_create(&thread, NULL, work, NULL);
    work(NULL);
    return pthread_join(thread, NULL);
}
"""


def test_thread_sanitizer_sees_each_lock_taken_once(tacho, require):
    flags = ("-fsanitize=thread", "-DSPINS=500000")
    tacho("exec", "--", build(tacho, "locks.c", NO_RACES, *flags, compiler=require("clang")))


def test_helgrind_finds_no_race_in_a_program_that_is_only_linked(tacho, require):
    program = build(tacho, "locks.c", NO_RACES, "-DSPINS=10", *LINKED)
    tacho.run_program(require("valgrind"), "-q", "--tool=helgrind", "--error-exitcode=1", program)


LOST_WAITS = """
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
static pthread_mutex_t mutex;
static pthread_cond_t condition;
static volatile int is_waiting;
static void *sleep_on(void *unused) {
    pthread_mutex_lock(&mutex);
    is_waiting = 1;
    pthread_cond_wait(&condition, &mutex);
    pthread_mutex_unlock(&mutex);
    return unused;
}
static pthread_t sleeper_start(void) {
    pthread_t thread;
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    condition = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    is_waiting = 0;
    pthread_create(&thread, NULL, sleep_on, NULL);
    while (!is_waiting)
        usleep(100);
    pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
    return thread;
}
int main(int argc, char **argv) {
    pthread_t lost = sleeper_start();
    if (argv[1][0] == 'c')
        pthread_cancel(lost), pthread_join(lost, NULL);
    else if (argv[1][0] == 'f' && fork() != 0)
        return wait(NULL) < 0;
    usleep(1100000);
    pthread_t thread = argv[1][0] == 'n' ? lost : sleeper_start();
    pthread_cond_signal(&condition);
    return pthread_join(thread, NULL);
}
"""


@pytest.mark.parametrize(("loss", "wakes"), [("none", 1), ("cancel", 0), ("fork", 0)])
def test_a_wait_that_never_returned_does_not_make_later_ones_long(tacho, host, loss, wakes):
    program = build(tacho, "lost.c", LOST_WAITS)
    recording = tacho.record(program, loss, settings="wait.condition.threshold=1s")
    printed = tacho.run_program(host("links_print"), recording, "wakes").stdout
    assert printed.count("wake.condition") == wakes


SLOW_PEER = """
#include <pthread.h>
#include <unistd.h>
static void *rest(void *unused) { pause(); return unused; }
int main(void) {
    pthread_t thread;
    char byte;
    pthread_create(&thread, NULL, rest, NULL);
    write(3, "\\n", 1);
    return read(0, &byte, 1) != 1;
}
"""


def test_naming_a_peer_takes_no_descriptor_that_another_thread_could_want(tacho, require):
    program = build(tacho, "reader.c", SLOW_PEER, "-w")
    trace = f"{require('strace')} -D -o calls -e trace=openat,stat,newfstatat"
    preload = f"-E LD_PRELOAD={PRELOAD} -E TACHO=on"
    script = f"mkfifo go; (read x <go; sleep 0.1; echo) | {trace} {preload} {program} 3>go"
    tacho.run_program("sh", "-c", script)
    calls = (tacho.work_dir / "calls").read_text().splitlines()
    first = next(i for i, call in enumerate(calls) if "/fd/1" in call)
    assert [call for call in calls[first:] if call.startswith("openat")] == []


NO_GETPID = r"""
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
int main(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getpid, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) != 0)
        return 1;
    errno = EPIPE;
    eventfd(0, 0);
    return printf("%m") < 0;
}
"""


def test_errno_survives_a_filter_that_refuses_tacho_its_pid(tacho):
    check_same_output(tacho, build(tacho, "confined.c", NO_GETPID))
