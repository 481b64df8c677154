#include "tool/analysis/wait_kind.h"

#include "tool/analysis/plumbing.h"

#include <glib.h>
#include <string.h>

/* Far enough to pass libc's inlined helpers. Further out, names say what the program was doing. */
enum {
    TELLING_FRAMES = 8
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* By the start of the name, which takes in its variants: read, readv, readahead. */
static const struct {
    const char *const *starts;
    enum wait_kind kind;
} CALLS[] = {
    {WORDS("epoll_", "poll", "ppoll", "select", "pselect", "accept", "io_uring_enter"), WAIT_EVENT},
    {WORDS("nanosleep", "clock_nanosleep"), WAIT_SLEEP},
    {WORDS("flock", "fcntl"), WAIT_LOCK},
    {WORDS("read", "pread", "write", "pwrite", "recv", "send", "connect", "open", "close", "fsync",
           "fdatasync", "sync", "msync", "splice", "vmsplice", "tee", "copy_file_range", "ioctl",
           "io_", "fallocate", "ftruncate", "getdents", "stat", "fstat", "newfstatat", "rename",
           "unlink", "mkdir", "mq_", "msg", "page fault"),
     WAIT_IO},
};

/* Parts of a function's name, in lower case. The first that fits decides. */
static const struct {
    const char *const *parts;
    enum wait_kind kind;
} FUNCTIONS[] = {
    {WORDS("cond_", "condition", "condvar", "sem_", "semaphore", "join", "barrier"), WAIT_OTHER},
    {WORDS("mutex", "rwlock", "_lock", "::lock", "spinlock"), WAIT_LOCK},
    {WORDS("sleep"), WAIT_SLEEP},
    {WORDS("epoll", "__poll", "ppoll", "select"), WAIT_EVENT},
};

static enum wait_kind kind_of_function(const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    for (size_t i = 0; i < G_N_ELEMENTS(FUNCTIONS); i++) {
        for (const char *const *part = FUNCTIONS[i].parts; *part; part++) {
            if (strstr(lower, *part))
                return FUNCTIONS[i].kind;
        }
    }
    return WAIT_KIND_COUNT;
}

static enum wait_kind kind_of_stack(const struct stack *stack)
{
    enum wait_kind kind = WAIT_KIND_COUNT;
    for (int i = 0; stack && i < TELLING_FRAMES && kind == WAIT_KIND_COUNT; i++) {
        if (stack->frame->function->kind == FUNCTION_NATIVE)
            kind = kind_of_function(stack->frame->function->name);
        stack = stack->caller;
    }
    return kind == WAIT_KIND_COUNT ? WAIT_OTHER : kind;
}

enum wait_kind wait_kind_of(const struct sample_event *sample)
{
    const char *call = sample->call ?: "";
    /* A futex serves many ends, and a call that was stopped and continued has lost its name. */
    if (g_str_has_prefix(call, "futex") || g_str_equal(call, "restart_syscall"))
        return kind_of_stack(sample->stack);
    for (size_t i = 0; i < G_N_ELEMENTS(CALLS); i++) {
        for (const char *const *start = CALLS[i].starts; *start; start++) {
            if (g_str_has_prefix(call, *start))
                return CALLS[i].kind;
        }
    }
    return WAIT_OTHER;
}

const struct stack *stack_skip_waiting(const struct stack *stack)
{
    for (const struct stack *at = stack; at; at = at->caller) {
        const struct module *module = at->frame->function->module;
        if (!frame_is_plumbing(at->frame) && !(module && g_str_has_prefix(module->name, "libc.so")))
            return at;
    }
    return stack;
}

const char *wait_kind_name(enum wait_kind kind)
{
    static const char *const NAMES[WAIT_KIND_COUNT] = {"lock", "io", "sleep", "event", "other"};
    return NAMES[kind];
}

const char *sample_state_label(const struct sample_event *sample)
{
    static const char *const LABELS[WAIT_KIND_COUNT] = {
        "[wait: lock]", "[wait: io]", "[wait: sleep]", "[wait: event]", "[wait: other]"};
    if (sample->state == SAMPLE_CPU)
        return NULL;
    return sample->state == SAMPLE_WAIT ? LABELS[wait_kind_of(sample)] : "[runnable]";
}
