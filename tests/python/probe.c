/* Lets a Python program read its own interpreter as the recorders do, through ctypes. */
#include "common/interpreter/interpreter.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

struct interpreter interpreter;
char note[INTERPRETER_NOTE_BYTES];
static pid_t stepped;

static size_t gather(const struct process_reader *self, void *to, const struct iovec *pieces,
                     size_t count)
{
    (void)self;
    struct iovec local = {to, 0};
    for (size_t i = 0; i < count; i++)
        local.iov_len += pieces[i].iov_len;
    ssize_t bytes = process_vm_readv(stepped ? stepped : getpid(), &local, 1, pieces, count, 0);
    return bytes < 0 ? 0 : (size_t)bytes;
}

static const struct process_reader reader = {gather};

static uintptr_t export_find(const struct module_exports *exports, const char *name)
{
    (void)exports;
    return (uintptr_t)dlsym(RTLD_DEFAULT, name);
}

int probe_find(void);
const char *probe_walk(int by_handle);
void probe_walk_at(int number);
void probe_stop(void);
const char *probe_step(pid_t child);
int probe_holds_lock(uintptr_t start, size_t bytes);
void probe_call_on_thread(void *(*function)(void *));

int probe_find(void)
{
    struct module_exports exports = {export_find, "/bin/python"};
    return (int)interpreter_find(&interpreter, &exports, &reader, note);
}

char text[1 << 17];
static size_t used;

static bool frame_print(struct interpreter_walk *walk, const struct interpreted_frame *frame)
{
    (void)walk;
    if (sizeof text - used < 2048)
        return false;
    used += (size_t)sprintf(text + used, "%s\t%s\t%u\t%u\t%zu\n", frame->name, frame->file,
                            frame->first_line, frame->line, frame->sp);
    return true;
}

/* A line for each frame, and one for how the stack ended. */
static const char *stack_print(struct interpreter_thread *thread)
{
    static uint64_t scratch[INTERPRETER_SCRATCH_BYTES / 8];
    struct interpreter_walk walk = {&reader, thread, scratch, frame_print};
    used = 0;
    enum stack_end end = interpreter_walk(&interpreter, &walk);
    sprintf(text + used, "%d", end);
    return text;
}

const char *probe_walk(int by_handle)
{
    static _Thread_local struct interpreter_thread thread;
    thread.tid = gettid();
    thread.handle = by_handle ? pthread_self() : 0;
    thread.stack_low = (uintptr_t)__builtin_frame_address(0);
    thread.stack_high = thread.stack_low + (by_handle ? 0 : 32768);
    return stack_print(&thread);
}

static void signal_walk(int number)
{
    (void)number;
    probe_walk(1);
}

void probe_walk_at(int number)
{
    struct sigaction action = {.sa_handler = signal_walk};
    sigaction(number, &action, NULL);
}

void probe_stop(void)
{
    ptrace(PTRACE_TRACEME, 0, 0, 0);
    raise(SIGSTOP);
}

/* Runs a child that called probe_stop() an instruction at a time, until its stack reads
 * differently. NULL once it has called that again. */
const char *probe_step(pid_t child)
{
    static struct interpreter_thread thread;
    static char before[sizeof text];
    thread.handle = pthread_self();
    stepped = child;
    do {
        int status;
        memcpy(before, text, strlen(text) + 1);
        if (ptrace(PTRACE_SINGLESTEP, child, 0, 0) != 0 || waitpid(child, &status, 0) != child ||
            !WIFSTOPPED(status) || WSTOPSIG(status) != SIGTRAP)
            return NULL;
    } while (strcmp(stack_print(&thread), before) == 0);
    return text;
}

/* Whether there is a lock in that memory, and this thread holds it. */
int probe_holds_lock(uintptr_t start, size_t bytes)
{
    struct interpreter_lock lock;
    for (uintptr_t at = start; at < start + bytes; at += 64)
        if (interpreter_lock_find(&interpreter, &reader, at, &lock))
            return lock.holder_handle == pthread_self() &&
                   (!lock.holder_tid || lock.holder_tid == gettid());
    return 0;
}

void probe_call_on_thread(void *(*function)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, NULL) == 0)
        pthread_join(thread, NULL);
}
