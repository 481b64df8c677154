/* Classifies off-CPU samples by system call and stack, and sums time by thread and by wait. */
#include "tool/analysis/wall.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/order.h"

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
    /* futex has many uses, and restart_syscall hides the call that it resumes, so go by the stack.
     */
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

static guint wait_hash(const void *key)
{
    return ((const struct wait_total *)key)->stack->index;
}

static gboolean wait_equal(const void *left, const void *right)
{
    const struct wait_total *a = left;
    const struct wait_total *b = right;
    return a->stack == b->stack && a->state == b->state && g_strcmp0(a->call, b->call) == 0;
}

struct wall *wall_new(const struct recording *recording)
{
    struct wall *wall = g_new(struct wall, 1);
    wall->threads = g_array_new(false, true, sizeof(struct thread_wall));
    g_array_set_size(wall->threads, recording->threads->len);
    wall->waits = g_ptr_array_new_with_free_func(g_free);
    wall->index = g_hash_table_new(wait_hash, wait_equal);
    return wall;
}

void wall_free(struct wall *wall)
{
    g_array_unref(wall->threads);
    g_ptr_array_unref(wall->waits);
    g_hash_table_unref(wall->index);
    g_free(wall);
}

static enum wait_kind add_wait(struct wall *wall, const struct sample_event *sample)
{
    struct wait_total key = {.stack = sample->stack, .call = sample->call, .state = sample->state};
    struct wait_total *wait = g_hash_table_lookup(wall->index, &key);
    if (!wait) {
        key.kind = wait_kind_of(sample);
        wait = g_memdup2(&key, sizeof key);
        g_hash_table_add(wall->index, wait);
        g_ptr_array_add(wall->waits, wait);
    }
    wait->samples++;
    wait->open_samples += sample->is_open;
    wait->total_ns += sample->weight_ns;
    wait->max_ns = MAX(wait->max_ns, sample->weight_ns);
    return wait->kind;
}

void wall_add(struct wall *wall, const struct sample_event *sample)
{
    struct thread_wall *row =
        &g_array_index(wall->threads, struct thread_wall, sample->thread->index);
    row->thread = sample->thread;
    row->total_ns += sample->weight_ns;
    if (sample->state == SAMPLE_CPU) {
        row->running_ns += sample->weight_ns;
        return;
    }
    enum wait_kind kind = add_wait(wall, sample);
    *(sample->state == SAMPLE_WAIT ? &row->waiting_ns[kind] : &row->runnable_ns) +=
        sample->weight_ns;
}

/* Threads with nothing to do wait for events, or on a condition. */
static uint64_t occupied_ns(const struct thread_wall *row)
{
    return row->total_ns - row->waiting_ns[WAIT_EVENT] - row->waiting_ns[WAIT_OTHER];
}

static int compare_threads(const void *left, const void *right)
{
    const struct thread_wall *a = left;
    const struct thread_wall *b = right;
    return order_descending(occupied_ns(a), occupied_ns(b))
               ?: order_ascending(a->thread->index, b->thread->index);
}

static int compare_waits(const void *left, const void *right)
{
    const struct wait_total *a = *(struct wait_total *const *)left;
    const struct wait_total *b = *(struct wait_total *const *)right;
    return order_descending(a->total_ns, b->total_ns);
}

void wall_rank(struct wall *wall)
{
    struct thread_wall *rows = (struct thread_wall *)wall->threads->data;
    guint kept = 0;
    for (guint i = 0; i < wall->threads->len; i++) {
        if (rows[i].thread)
            rows[kept++] = rows[i];
    }
    g_array_set_size(wall->threads, kept);
    g_array_sort(wall->threads, compare_threads);
    g_ptr_array_sort(wall->waits, compare_waits);
}
