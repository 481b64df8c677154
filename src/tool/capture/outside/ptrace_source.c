/* Samples by ptrace: starts the tracer, passes it requests and delivers its answers. */
#include "common/proc/ids.h"
#include "tool/capture/outside/proc_files.h"
#include "tool/capture/outside/source.h"
#include "tool/capture/outside/tracer.h"
#include "tool/util/filter_probe.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAUSE_NS = 100 * 1000 * 1000,
    QUIT_WAIT_MS = 200,
};

struct ptrace_source {
    struct source source;
    struct tracer_link *link;
    int socket;
    pid_t process; /* the tracer is one of these two */
    GThread *thread;
    uint64_t delivered;
    GHashTable *asked; /* the tids whose answers have not been delivered */
    pid_t permitted;   /* the process that add() last checked */
    bool has_told_refusal;
};

static int yama_scope(void)
{
    g_autofree char *text = NULL;
    return g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &text, NULL, NULL)
               ? (int)g_ascii_strtoll(text, NULL, 10)
               : 0;
}

static bool may_trace_any(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 && sets[0].effective & 1U << CAP_SYS_PTRACE;
}

/* Opening a thread's memory takes the same right as tracing it, and does not disturb it. */
static bool ptrace_add(struct source *source, pid_t pid, pid_t tid, bool from_exec, GError **error)
{
    (void)from_exec;
    struct ptrace_source *self = (struct ptrace_source *)source;
    if (pid == self->permitted)
        return true;
    struct proc_path path = proc_path(pid, tid, "mem");
    int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        close(fd);
        self->permitted = pid;
        return true;
    }
    int failure = errno;
    const char *cause = g_strerror(failure);
    if (failure == EACCES || failure == EPERM)
        cause = yama_scope() > 0
                    ? "kernel.yama.ptrace_scope is above 0, or it is another user's; "
                      "that takes CAP_SYS_PTRACE"
                    : "it is another user's, or not dumpable; that takes CAP_SYS_PTRACE";
    g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(failure == ESRCH ? ENOENT : failure),
                "cannot use ptrace on process %d: %s", pid, cause);
    return false;
}

static void ptrace_remove(struct source *source, pid_t tid)
{
    struct ptrace_source *self = (struct ptrace_source *)source;
    if (tid == self->permitted)
        self->permitted = 0;
}

static void ptrace_request(struct source *source, const struct source_request *wanted)
{
    struct ptrace_source *self = (struct ptrace_source *)source;
    pid_t tid = wanted->tid;
    struct tracer_request request = {
        .pid = wanted->pid, .tid = tid, .owed_ns = wanted->owed_ns, .own_tid = wanted->own_tid};
    if (wanted->interpreter)
        request.interpreter = *wanted->interpreter;
    if (g_hash_table_size(self->asked) < TRACER_SLOTS &&
        !g_hash_table_contains(self->asked, GINT_TO_POINTER(tid)) &&
        send(self->socket, &request, sizeof request, MSG_DONTWAIT | MSG_NOSIGNAL) > 0)
        g_hash_table_add(self->asked, GINT_TO_POINTER(tid));
}

static void notice_give(const struct source_listener *listener, bool *has_told,
                        const char *sentence)
{
    if (!*has_told && listener->notice)
        listener->notice(listener->state, sentence);
    *has_told = true;
}

static void answer_deliver(const struct tracer_answer *answer, const struct source_listener *to)
{
    const struct source_sample sample = {
        .kind = SOURCE_SAMPLE_CPU,
        .pid = answer->request.pid,
        .tid = answer->request.tid,
        .time_ns = answer->time_ns,
        .weight = answer->request.owed_ns,
        .has_registers = true,
        .registers = answer->registers,
        .stack = {.start = answer->registers.general[ARCH_SP],
                  .bytes = answer->stack,
                  .size_bytes = answer->stack_bytes},
        .is_in_kernel = answer->is_in_kernel,
        .is_requested = true,
        .interpreted = answer->request.interpreter.methods ? &answer->interpreted : NULL,
        .sleeps = answer->sleeps,
    };
    to->sample(to->state, &sample);
}

/* A thread is also refused as it ends, or once its process has hidden, which the recorder tells. */
static bool has_debugger(const struct tracer_request *request)
{
    char status[PROC_STATUS_BYTES];
    return proc_read(request->pid, request->tid, "status", status, sizeof status) > 0 &&
           proc_number_after(status, "\nTracerPid:") != 0;
}

static int64_t ptrace_drain(struct source *source, uint64_t until_ns,
                            const struct source_listener *listener)
{
    struct ptrace_source *self = (struct ptrace_source *)source;
    /* Pairs with the release in answer_publish(). */
    uint64_t answered = atomic_load_explicit(&self->link->answered, memory_order_acquire);
    for (; self->delivered < answered; self->delivered++) {
        const struct tracer_answer *answer = &self->link->answers[self->delivered % TRACER_SLOTS];
        if (answer->time_ns >= until_ns)
            break;
        if (answer->has_sample)
            answer_deliver(answer, listener);
        if (answer->is_refused && has_debugger(&answer->request))
            notice_give(listener, &self->has_told_refusal,
                        "A thread could not be sampled, because a debugger has it.");
        g_hash_table_remove(self->asked, GINT_TO_POINTER(answer->request.tid));
    }
    return PAUSE_NS;
}

static void ptrace_free(struct source *source)
{
    struct ptrace_source *self = (struct ptrace_source *)source;
    close(self->socket);
    if (self->thread) {
        g_thread_join(self->thread);
        close(self->link->socket);
    }
    /* It stays for as long as a thread that it has seized is stuck. */
    for (int waited_ms = 0; self->process > 0 && waited_ms < QUIT_WAIT_MS &&
                            waitpid(self->process, NULL, WNOHANG | __WALL) == 0;
         waited_ms++)
        g_usleep(1000);
    munmap(self->link, sizeof *self->link);
    g_hash_table_unref(self->asked);
    g_free(self);
}

static void *thread_run(void *link)
{
    tracer_serve(link);
    return NULL;
}

/* The process has no exit signal, so the caller's wait() does not count it as a child. It has its
 * own session, so the terminal does not stop it, and keeps none of the caller's pipes open. */
static pid_t process_start(struct tracer_link *link)
{
    pid_t pid = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (pid != 0) {
        close(link->socket);
        return pid;
    }
    setsid();
    prctl(PR_SET_NAME, TRACER_NAME);
    signal(SIGCHLD, SIG_DFL);
    for (int fd = 0; fd < link->socket; fd++)
        close(fd);
    closefrom(link->socket + 1);
    tracer_serve(link);
    _exit(0);
}

struct source *ptrace_source_start(bool is_own_process, GError **error)
{
    static const struct source_methods methods = {ptrace_add, ptrace_remove, ptrace_request,
                                                  ptrace_drain, ptrace_free};
#ifndef __x86_64__
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_NOSYS,
                "cannot use ptrace: on this processor a stop can make a system call fail");
    return NULL;
#endif
    if (!system_call_is_survivable(SYS_ptrace) ||
        (ptrace(PTRACE_INTERRUPT, getpid(), 0, 0) != 0 && errno != ESRCH)) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_PERM,
                    "cannot use ptrace: a seccomp filter refuses it, as in a container without "
                    "CAP_SYS_PTRACE");
        return NULL;
    }
    int ends[2];
    struct tracer_link *link =
        mmap(NULL, sizeof *link, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (link == MAP_FAILED || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_FAILED, "cannot start the tracer: %s",
                    g_strerror(errno));
        if (link != MAP_FAILED)
            munmap(link, sizeof *link);
        return NULL;
    }
    link->socket = ends[1];
    link->is_own_process = is_own_process;
    struct ptrace_source *self = g_new0(struct ptrace_source, 1);
    self->source = (struct source){.methods = &methods, .sees_kernel = true};
    self->link = link;
    self->socket = ends[0];
    self->asked = g_hash_table_new(NULL, NULL);

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (is_own_process)
        self->process = process_start(link);
    else
        self->thread = g_thread_new(TRACER_NAME, thread_run, link);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (self->process < 0) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_FAILED, "cannot start the tracer: %s",
                    g_strerror(errno));
        ptrace_free(&self->source);
        return NULL;
    }
    return &self->source;
}

struct source *ptrace_source_new(GError **error)
{
    /* Yama lets only an ancestor trace, and a process of the tracer's own would be a sibling. */
    return ptrace_source_start(yama_scope() == 0 || may_trace_any(), error);
}
