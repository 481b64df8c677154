/* Programs that fork, exec, close everything and change who and where they are. */
#include "work.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

enum {
    NOBODY = 65534
};

static NOINLINE void work(void)
{
    TACHO_ZONE("work");
    burn_ms(100);
}

static void succeed(pid_t child)
{
    int status;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void *record_for_ever(void *unused)
{
    for (;;) {
        TACHO_ZONE("background");
        spin(10000);
    }
    return unused;
}

static void fork_with(pid_t (*fork_function)(void))
{
    TACHO_ZONE("around");
    pid_t child = fork_function();
    if (child == 0) {
        TACHO_MARK("child");
        _exit(0);
    }
    succeed(child);
}

static void forks(void)
{
    thread_start(record_for_ever, NULL);
    for (int i = 0; i < 20; i++) {
        fork_with(fork);
        fork_with(_Fork);
    }
}

static void daemonises(void)
{
    thread_start(record_for_ever, NULL);
    TACHO_ZONE("around");
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    if (fork() == 0) {
        REQUIRE(daemon(false, true) == 0);
        work();
        exit(0);
    }
    char byte;
    REQUIRE(close(ends[1]) == 0 && read(ends[0], &byte, 1) == 0);
}

static void spawns(void)
{
    char *const words[] = {"/proc/self/exe", "work", NULL};
    TACHO_ZONE("around");
    pid_t child = vfork(); /* NOLINT(*.vfork) */
    if (child == 0) {
        execv(words[0], words);
        _exit(1);
    }
    succeed(child);
    REQUIRE(posix_spawn(&child, words[0], NULL, NULL, words, environ) == 0);
    succeed(child);
    REQUIRE(system("exit 3") == 3 << 8); /* NOLINT(cert-env33-c) */
    work();
}

static void execs_unprofiled(void)
{
    for (int i = 0; i < 1000; i++) {
        pid_t child = fork();
        if (child == 0) {
            spin(i % 50 == 0 ? 20000000 : 100000);
            execve("/bin/true", (char *[]){"true", NULL}, (char *[]){NULL});
            _exit(1);
        }
        succeed(child);
    }
}

static void owns_its_descriptors(void)
{
    closefrom(3);
    for (int expected = 3; expected < 40; expected++) {
        REQUIRE(memfd_create("own", 0) == expected);
        burn_ms(3);
    }
    work();
    struct stat status;
    for (int descriptor = 3; descriptor < 40; descriptor++)
        REQUIRE(fstat(descriptor, &status) == 0 && status.st_size == 0 && close(descriptor) == 0);
    FOR_MS(200)
        REQUIRE(dup(0) == 3 && close(3) == 0);
}

static void *work_in_thread(void *unused)
{
    work();
    return unused;
}

static void main_leaves_first(void)
{
    thread_start(work_in_thread, NULL);
    pthread_exit(NULL);
}

static void call_and_unload(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    REQUIRE(library != NULL);
    void (*run)(void) = (void (*)(void))dlsym(library, "plugin_run");
    printf("%p\n", (void *)run);
    run();
    REQUIRE(dlclose(library) == 0);
}

static void swaps_libraries(void)
{
    for (int i = 0; i < 2; i++) {
        call_and_unload("./first.so");
        call_and_unload("./other.so");
    }
}

static void moves_away(void)
{
    burn_ms(20);
    REQUIRE(mkdir("jail", 0755) == 0 && chdir("jail") == 0);
    if (geteuid() == 0)
        REQUIRE(chroot(".") == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    pthread_join(thread_start(work_in_thread, NULL), NULL);
    work();
}

static void unshares(void)
{
    work();
    printf("%s\n", unshare(CLONE_NEWUSER) == 0 ? "done" : strerrorname_np(errno));
    work();
}

/* What a program can ask about itself without any thought of a profiler. */
static void looks_at_itself(void)
{
    work();
    sigset_t blocked;
    stack_t alternate;
    REQUIRE(wait(NULL) < 0 && errno == ECHILD && dlerror() == NULL && alarm(0) == 0);
    REQUIRE(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigisemptyset(&blocked));
    REQUIRE(sigaltstack(NULL, &alternate) == 0 && alternate.ss_flags == SS_DISABLE);
    REQUIRE(rand() == 1804289383); /* NOLINT(cert-msc30-c) */
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        REQUIRE(sigaction(number, NULL, &action) == 0);
        REQUIRE(number == SIGURG || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    }
    int ends[2];
    char byte;
    REQUIRE(pipe(ends) == 0);
    burn_ms(20);
    REQUIRE(close(ends[1]) == 0 && read(ends[0], &byte, 1) == 0);
}

static void locks_its_memory(void)
{
    long before_kib = resident_kib();
    if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0)
        REQUIRE(errno == ENOMEM || errno == EPERM);
    work();
    printf("%ld\n", resident_kib() - before_kib);
}

SCENARIOS(SCENARIO(work), SCENARIO(forks), SCENARIO(daemonises), SCENARIO(spawns),
          SCENARIO(execs_unprofiled), SCENARIO(owns_its_descriptors), SCENARIO(main_leaves_first),
          SCENARIO(swaps_libraries), SCENARIO(moves_away), SCENARIO(unshares),
          SCENARIO(looks_at_itself), SCENARIO(locks_its_memory))
