/* Uses uprofiler as Firefox's sandbox does. A seccomp filter traps a call, the handler of SIGSYS
 * walks its stack, and another thread reports that with a buffer of the client's own. */
#include "work.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <tacho/uprofiler.h>
#include <unistd.h>

/* A call that the C library and Tacho have no use for here. */
#define TRAPPED_CALL SYS_mknodat

static struct UprofilerFuncPtrs profiler;
static struct {
    struct NativeStack stack;
    const char *path;
} queue[2];
static unsigned long long queued_count;
static const char *volatile current_path;
static sem_t has_work;

static bool is_wanted(void)
{
    return profiler.is_active != NULL && profiler.feature_active != NULL && profiler.is_active() &&
           profiler.feature_active(1 << 26);
}

static void report(unsigned long long id)
{
    const char untouched[128] = "the browser's own";
    char buffer[sizeof untouched];
    memcpy(buffer, untouched, sizeof buffer);
    profiler.backtrace_into_buffer(&queue[id].stack, buffer);
    unsigned long long values[] = {id, (uintptr_t) "mknod", (uintptr_t)queue[id].path};
    profiler.simple_event_marker_with_stack("SandboxBrokerClient", 'S', 'I', 3,
                                            (const char *[]){"id", "op", "path"},
                                            (const unsigned char[]){2, 6, 6}, values, buffer);
    REQUIRE(memcmp(buffer, untouched, sizeof buffer) == 0);
}

static void *emitter_main(void *unused)
{
    profiler.register_thread("emitter", __builtin_return_address(0));
    for (unsigned id = 0; id < sizeof queue / sizeof *queue; id++) {
        while (sem_wait(&has_work) != 0)
            continue;
        report(id);
    }
    profiler.unregister_thread();
    return unused;
}

static NOINLINE void broker_call(void)
{
    if (!is_wanted())
        return;
    queue[queued_count].path = current_path;
    profiler.native_backtrace(__builtin_return_address(0), &queue[queued_count++].stack);
    sem_post(&has_work);
}

static void on_trap(int signal)
{
    (void)signal;
    broker_call();
    KEEP_FRAME();
}

static void filter_install(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TRAPPED_CALL, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof code / sizeof *code, code};
    REQUIRE(signal(SIGSYS, on_trap) != SIG_ERR && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) ==
            0);
}

static NOINLINE void make_first(void)
{
    syscall(TRAPPED_CALL, -1, current_path = "first", 0, 0);
    KEEP_FRAME();
}

static NOINLINE void make_second(void)
{
    syscall(TRAPPED_CALL, -1, current_path = "second", 0, 0);
    KEEP_FRAME();
}

int main(void)
{
    uprofiler_getter get;
    *(void **)&get = dlsym(dlopen(NULL, RTLD_NOW), "uprofiler_get");
    REQUIRE(get != NULL && get(&profiler) && sem_init(&has_work, 0, 0) == 0);
    bool has_emitter = is_wanted();
    pthread_t emitter = has_emitter ? thread_start(emitter_main, NULL) : 0;
    filter_install();
    make_first();
    make_second();
    if (has_emitter)
        pthread_join(emitter, NULL);
    printf("%llu reports\n", queued_count);
}
