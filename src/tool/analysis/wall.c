/* Classifies off-CPU samples by system call and stack, and sums time by thread and by wait. */
#include "tool/analysis/wall.h"

#include "common/format/scheduling.h"
#include "tool/analysis/frames.h"
#include "tool/analysis/order.h"
#include "tool/util/short_names.h"

#include <glib.h>
#include <string.h>

/* Far enough to pass libc's inlined helpers. Further out, names say what the program was doing. */
enum {
    TELLING_FRAMES = 8,
    PLACE_FRAMES = 4, /* enough to pass the program's own wrappers */
    STAYS_MAX = 200000
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* By the start of the name, which takes in its variants: read, readv, readahead. */
static const struct {
    const char *const *starts;
    enum wait_kind kind;
} CALLS[] = {
    {WORDS("epoll_", "poll", "ppoll", "select", "pselect", "accept", "io_uring_enter"), WAIT_EVENT},
    {WORDS("nanosleep", "clock_nanosleep"), WAIT_SLEEP},
    {WORDS("flock", "fcntl", WAIT_CALL_GIL), WAIT_LOCK},
    {WORDS("read", "pread", "write", "pwrite", "recv", "send", "connect", "open", "close", "fsync",
           "fdatasync", "sync", "msync", "splice", "vmsplice", "tee", "copy_file_range", "ioctl",
           "io_", "fallocate", "ftruncate", "getdents", "stat", "fstat", "newfstatat", "rename",
           "unlink", "mkdir", "mq_", "msg", "page fault"),
     WAIT_IO},
};

/* Parts of a function's name, in any case. The first that fits decides. */
static const struct {
    const char *const *parts;
    enum wait_kind kind;
} FUNCTIONS[] = {
    {WORDS("cond_", "condition", "condvar", "sem_", "semaphore", "join", "barrier"), WAIT_OTHER},
    {WORDS("mutex", "rwlock", "_lock", "::lock", "spinlock", "runtime.lock"), WAIT_LOCK},
    {WORDS("sleep"), WAIT_SLEEP},
    {WORDS("epoll", "__poll", "ppoll", "select"), WAIT_EVENT},
};

static enum wait_kind kind_of_function(const char *whole)
{
    g_autofree char *name = g_strndup(whole, name_length_before_parameters(whole));
    if (g_str_has_prefix(name, "runtime.futex")) /* Go's futexsleep serves its locks too */
        return WAIT_KIND_COUNT;
    for (size_t i = 0; i < G_N_ELEMENTS(FUNCTIONS); i++) {
        for (const char *const *part = FUNCTIONS[i].parts; *part; part++) {
            if (strcasestr(name, *part))
                return FUNCTIONS[i].kind;
        }
    }
    return WAIT_KIND_COUNT;
}

/* These use a futex for their lock alone, which has no name in a stripped C library. */
static bool is_locking_in_libc(const struct frame *frame)
{
    const char *const *const PARTS = WORDS("alloc", "free", "memalign", "printf", "puts", "putc",
                                           "fwrite", "fread", "fflush", "fgets", "flockfile");
    for (const char *const *part = PARTS; frame_is_in_system(frame) && *part; part++) {
        if (strstr(frame->function->name, *part))
            return true;
    }
    return false;
}

enum wait_kind wait_kind_of_futex(const struct stack *stack)
{
    enum wait_kind kind = WAIT_KIND_COUNT;
    for (int i = 0; stack && i < TELLING_FRAMES && kind == WAIT_KIND_COUNT; i++) {
        if (stack->frame->function->kind == FUNCTION_NATIVE)
            kind = is_locking_in_libc(stack->frame)
                       ? WAIT_LOCK
                       : kind_of_function(stack->frame->function->name);
        stack = stack->caller;
    }
    return kind == WAIT_KIND_COUNT ? WAIT_OTHER : kind;
}

static bool acquires_lock(const char *name)
{
    gssize length = (gssize)name_length_before_parameters(name);
    for (const char *const *part = WORDS("LockAcquire", "AcquireLock", "LockWait", "lock_acquire",
                                         "acquire_lock", "lock_wait");
         *part; part++) {
        const char *found = g_strstr_len(name, length, *part);
        if (found && (found == name || *found != 'l' || !g_ascii_isalpha(found[-1])))
            return true;
    }
    return false;
}

/* Python's locks are semaphores, and the frames that would say so are folded away. Its libraries
 * also build conditions, queues and joins of them, so only the user's own call counts. */
static bool takes_python_lock(const struct stack *stack)
{
    bool is_semaphore = false;
    for (; stack && (stack->frame->site || frame_is_in_system(stack->frame)); stack = stack->caller)
        is_semaphore |= !stack->frame->site && strstr(stack->frame->function->name, "sem_");
    return is_semaphore && stack && function_is_interpreted(stack->frame->function) &&
           frame_ownership(stack->frame) > OWNER_RUNTIME;
}

enum wait_kind wait_kind_by_callers(enum wait_kind kind, const struct stack *stack,
                                    const struct function **caller)
{
    if (kind == WAIT_OTHER && takes_python_lock(stack))
        return WAIT_LOCK;
    bool is_general = kind == WAIT_EVENT || kind == WAIT_OTHER;
    for (int i = 0; is_general && stack && i < TELLING_FRAMES; stack = stack->caller) {
        const struct function *function = stack->frame->function;
        if (function->kind != FUNCTION_NATIVE || frame_is_in_system(stack->frame))
            continue;
        i++;
        bool is_sleep = kind == WAIT_EVENT && (g_str_has_suffix(function->name, "_sleep") ||
                                               g_str_has_suffix(function->name, "_usleep"));
        if (!is_sleep && !acquires_lock(function->name))
            continue;
        if (caller)
            *caller = function;
        return is_sleep ? WAIT_SLEEP : WAIT_LOCK;
    }
    return kind;
}

static enum wait_kind wait_kind_of_call(const char *call, const struct stack *stack)
{
    /* futex has many uses, and restart_syscall hides the call that it resumes, so go by the stack.
     */
    if (g_str_has_prefix(call, "futex") || g_str_equal(call, "restart_syscall"))
        return wait_kind_of_futex(stack);
    for (size_t i = 0; i < G_N_ELEMENTS(CALLS); i++) {
        for (const char *const *start = CALLS[i].starts; *start; start++) {
            if (g_str_has_prefix(call, *start))
                return CALLS[i].kind;
        }
    }
    return WAIT_OTHER;
}

enum wait_kind wait_kind_of(const struct sample_event *sample)
{
    const struct stack *stack = sample->recorded_stack ?: sample->stack;
    return wait_kind_by_callers(wait_kind_of_call(sample->call ?: "", stack), stack, NULL);
}

const char *wait_kind_name(enum wait_kind kind)
{
    static const char *const NAMES[WAIT_KIND_COUNT] = {"lock", "io", "sleep", "event", "other"};
    return NAMES[kind];
}

const char *state_label(enum sample_state state, enum wait_kind kind)
{
    static const char *const LABELS[WAIT_KIND_COUNT] = {
        "[wait: lock]", "[wait: io]", "[wait: sleep]", "[wait: event]", "[wait: other]"};
    if (state == SAMPLE_CPU)
        return NULL;
    return state == SAMPLE_WAIT ? LABELS[kind] : "[runnable]";
}

const char *sample_state_label(const struct sample_event *sample)
{
    return state_label(sample->state,
                       sample->state == SAMPLE_WAIT ? wait_kind_of(sample) : WAIT_OTHER);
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

/* One shown stack can stand for waits of several kinds, and for idle ones beside others. */
static gboolean shown_wait_equal(const void *left, const void *right)
{
    const struct wait_total *a = left;
    const struct wait_total *b = right;
    return wait_equal(a, b) && a->kind == b->kind && a->is_of_idle == b->is_of_idle;
}

static guint stay_hash(const void *key)
{
    const struct stay *stay = key;
    return stay->thread->index * 8191 + (stay->recorded ?: stay)->wait->stack->index;
}

static gboolean stay_equal(const void *left, const void *right)
{
    const struct stay *a = left;
    const struct stay *b = right;
    return a->thread == b->thread && a->wait == b->wait && a->recorded == b->recorded;
}

struct wall *wall_new(const struct recording *recording)
{
    struct wall *wall = g_new(struct wall, 1);
    wall->threads = g_array_new(false, true, sizeof(struct thread_wall));
    g_array_set_size(wall->threads, recording->threads->len);
    wall->waits = g_ptr_array_new_with_free_func(g_free);
    wall->index = g_hash_table_new(wait_hash, wait_equal);
    wall->stays = g_hash_table_new_full(stay_hash, stay_equal, g_free, NULL);
    wall->verdicts = g_hash_table_new(NULL, NULL);
    wall->balances = g_hash_table_new(NULL, NULL);
    return wall;
}

struct wall *wall_new_shown(const struct recording *recording)
{
    struct wall *wall = wall_new(recording);
    g_hash_table_unref(wall->index);
    wall->index = g_hash_table_new(wait_hash, shown_wait_equal);
    return wall;
}

void wall_free(struct wall *wall)
{
    g_array_unref(wall->threads);
    g_ptr_array_unref(wall->waits);
    g_hash_table_unref(wall->index);
    g_hash_table_unref(wall->stays);
    g_hash_table_unref(wall->verdicts);
    g_hash_table_unref(wall->balances);
    g_free(wall);
}

static void add_stay(struct wall *wall, struct stay key, const struct sample_event *sample)
{
    struct stay *stay = g_hash_table_lookup(wall->stays, &key);
    if (!stay && g_hash_table_size(wall->stays) == STAYS_MAX)
        return;
    if (!stay)
        g_hash_table_add(wall->stays, stay = g_memdup2(&key, sizeof key));
    stay->total_ns += sample->weight_ns;
    stay->max_ns = MAX(stay->max_ns, sample->weight_ns);
}

static struct wait_total key_of(const struct sample_event *sample)
{
    return (struct wait_total){
        .stack = sample->stack, .call = sample->call, .state = sample->state};
}

static struct wait_total *wait_like(struct wall *wall, struct wait_total key,
                                    const struct sample_event *sample)
{
    struct wait_total *wait = g_hash_table_lookup(wall->index, &key);
    if (!wait) {
        key.kind = wait_kind_of(sample);
        wait = g_memdup2(&key, sizeof key);
        g_hash_table_add(wall->index, wait);
        g_ptr_array_add(wall->waits, wait);
    }
    return wait;
}

/* Counts the sample in its thread's total, and as running if it was. */
static struct thread_wall *add_to_thread(struct wall *wall, const struct sample_event *sample)
{
    struct thread_wall *row =
        &g_array_index(wall->threads, struct thread_wall, sample->thread->index);
    row->thread = sample->thread;
    row->total_ns += sample->weight_ns;
    row->running_ns += sample->state == SAMPLE_CPU ? sample->weight_ns : 0;
    return row;
}

static void add_wait(struct wall *wall, struct thread_wall *row, struct stay stay,
                     const struct sample_event *sample)
{
    struct wait_total *wait = stay.wait;
    wait->samples++;
    wait->open_samples += sample->is_open;
    wait->total_ns += sample->weight_ns;
    wait->max_ns = MAX(wait->max_ns, sample->weight_ns);
    if (sample->state == SAMPLE_WAIT)
        add_stay(wall, stay, sample);
    *(sample->state == SAMPLE_WAIT ? &row->waiting_ns[wait->kind] : &row->runnable_ns) +=
        sample->weight_ns;
}

void wall_add(struct wall *wall, const struct sample_event *sample)
{
    struct thread_wall *row = add_to_thread(wall, sample);
    if (sample->state != SAMPLE_CPU)
        add_wait(wall, row,
                 (struct stay){sample->thread, .wait = wait_like(wall, key_of(sample), sample)},
                 sample);
}

void wall_add_shown(struct wall *wall, const struct wall *recorded,
                    const struct sample_event *sample)
{
    struct thread_wall *row = add_to_thread(wall, sample);
    if (sample->state == SAMPLE_CPU)
        return;
    struct wait_total key = key_of(sample);
    struct stay whole = {sample->thread, .wait = g_hash_table_lookup(recorded->index, &key)};
    struct stay stay = {sample->thread,
                        .recorded =
                            whole.wait ? g_hash_table_lookup(recorded->stays, &whole) : NULL};
    stay.is_idle = stay.recorded && stay.recorded->is_idle;
    key.stack = sample->shown.stack;
    key.kind = whole.wait ? whole.wait->kind : wait_kind_of(sample);
    key.is_of_idle = whole.wait && wait_total_is_idle(whole.wait);
    stay.wait = wait_like(wall, key, sample);
    add_wait(wall, row, stay, sample);
    row->idle_ns += stay.is_idle ? sample->weight_ns : 0;
    stay.wait->idle_ns += stay.is_idle ? sample->weight_ns : 0;
}

uint64_t frame_key(const struct frame *frame)
{
    const struct function *function = frame->function;
    return (frame->address * 31 + frame->line) * UINT64_C(0x9e3779b97f4a7c15) +
           (function->is_named ? g_str_hash(function->name) : 0);
}

/* Which of the waiting is idle. */

/* A marker's stack starts at the caller of the C library, and a sample's inside it. */
static void *place_of(const struct stack *stack)
{
    uint64_t key = 0;
    stack = stack_user_caller(&(struct stack){.caller = stack}) ?: stack;
    for (int i = 0; stack && i < PLACE_FRAMES; i++, stack = stack_user_caller(stack))
        key = key * 8191 + frame_key(stack->frame);
    return GSIZE_TO_POINTER(key);
}

void wall_settle(struct wall *wall, const struct stack *stack, bool is_idle)
{
    void *place = place_of(stack);
    if (!is_idle || !g_hash_table_contains(wall->verdicts, place))
        g_hash_table_insert(wall->verdicts, place, GINT_TO_POINTER(is_idle));
}

static bool is_joining(const struct stack *stack)
{
    for (int i = 0; stack && i < TELLING_FRAMES; i++, stack = stack->caller) {
        if (frame_is_in_system(stack->frame) && strstr(stack->frame->function->name, "join"))
            return true;
    }
    return false;
}

static enum idle_call idle_call_of(const struct wait_total *wait)
{
    const char *call = wait->call ?: "stopped";
    if (g_str_has_prefix(call, "accept") || g_str_has_prefix(call, "rt_sig") ||
        g_str_equal(call, "pause"))
        return IDLE_CALL_CLIENT;
    if (wait->kind == WAIT_EVENT || wait->kind == WAIT_SLEEP)
        return wait->kind == WAIT_EVENT ? IDLE_CALL_EVENT : IDLE_CALL_SLEEP;
    if (g_str_has_prefix(call, "read") || g_str_has_prefix(call, "recv"))
        return IDLE_CALL_READ;
    if (wait->kind != WAIT_OTHER || g_str_equal(call, "stopped"))
        return IDLE_CALL_WORK;
    return g_str_has_prefix(call, "wait") || is_joining(wait->stack) ? IDLE_CALL_EXIT
                                                                     : IDLE_CALL_WAKE;
}

static struct idle_place judge_place(const struct wall *wall, const struct wait_total *wait)
{
    enum idle_call call = idle_call_of(wait);
    void *is_idle;
    if (call != IDLE_CALL_WORK &&
        g_hash_table_lookup_extended(wall->verdicts, place_of(wait->stack), NULL, &is_idle))
        return (struct idle_place){.verdict = is_idle ? IDLE_YES : IDLE_NO};
    return idle_place_of(wait->stack, call);
}

/* A thread has one home. Its other waits are in the midst of work, however near the root. */
static bool is_more_like_home(const struct stay *a, const struct stay *b)
{
    if (a->place.verdict != b->place.verdict)
        return a->place.verdict == IDLE_YES;
    if (a->place.depth != b->place.depth)
        return a->place.depth < b->place.depth;
    /* A worker waits for its work to come, and sleeps as a part of it. */
    if ((a->wait->kind == WAIT_SLEEP) != (b->wait->kind == WAIT_SLEEP))
        return b->wait->kind == WAIT_SLEEP;
    return (order_descending(a->total_ns, b->total_ns)
                ?: order_ascending(a->wait->stack->index, b->wait->stack->index)) < 0;
}

static bool is_stay_idle(const struct stay *stay, const struct stay *home, uint64_t thread_ns)
{
    /* A main thread also has to set up, before it waits for the others. */
    bool is_parked = stay->thread->is_main ? stay->max_ns > thread_ns / 2
                                           : stay->max_ns > thread_ns - thread_ns / 10;
    switch (stay->place.verdict) {
    case IDLE_IF_OUTERMOST:
        return is_parked || place_of(stay->wait->stack) == place_of(home->wait->stack);
    case IDLE_IF_PARKED:
        return is_parked || (stay->thread->is_main && idle_call_of(stay->wait) == IDLE_CALL_EXIT);
    default:
        return stay->place.verdict == IDLE_YES;
    }
}

static void forget_idle(struct wall *wall)
{
    for (guint i = 0; i < wall->threads->len; i++)
        g_array_index(wall->threads, struct thread_wall, i).idle_ns = 0;
    for (guint i = 0; i < wall->waits->len; i++)
        ((struct wait_total *)wall->waits->pdata[i])->idle_ns = 0;
    g_hash_table_remove_all(wall->balances);
}

void wall_find_idle(struct wall *wall)
{
    forget_idle(wall);
    g_autofree const struct stay **homes = g_new0(const struct stay *, wall->threads->len + 1);
    GHashTableIter iterator;
    struct stay *stay;
    for (g_hash_table_iter_init(&iterator, wall->stays);
         g_hash_table_iter_next(&iterator, (void **)&stay, NULL);) {
        stay->place = judge_place(wall, stay->wait);
        const struct stay **home = &homes[stay->thread->index];
        bool is_join = idle_call_of(stay->wait) == IDLE_CALL_EXIT;
        if ((stay->place.verdict == IDLE_IF_OUTERMOST ||
             (stay->place.verdict == IDLE_YES && !is_join)) &&
            (!*home || is_more_like_home(stay, *home)))
            *home = stay;
    }
    for (g_hash_table_iter_init(&iterator, wall->stays);
         g_hash_table_iter_next(&iterator, (void **)&stay, NULL);) {
        guint index = stay->thread->index;
        struct thread_wall *row = &g_array_index(wall->threads, struct thread_wall, index);
        bool is_idle = is_stay_idle(stay, homes[index], row->total_ns);
        stay->is_idle = is_idle;
        row->idle_ns += is_idle ? stay->total_ns : 0;
        stay->wait->idle_ns += is_idle ? stay->total_ns : 0;
        void *place = place_of(stay->wait->stack);
        gsize balance = GPOINTER_TO_SIZE(g_hash_table_lookup(wall->balances, place));
        balance += is_idle ? stay->total_ns : -stay->total_ns;
        g_hash_table_insert(wall->balances, place, GSIZE_TO_POINTER(balance));
    }
}

bool wall_is_idle(const struct wall *wall, const struct stack *stack)
{
    return stack && (gssize)g_hash_table_lookup(wall->balances, place_of(stack)) > 0;
}

/* An idle thread that wakes has to wait for a CPU too, which is no sign of work. */
bool thread_wall_is_idle(const struct thread_wall *row)
{
    return row->idle_ns / 9 > row->total_ns - row->idle_ns - row->runnable_ns;
}

static int compare_threads(const void *left, const void *right)
{
    const struct thread_wall *a = left;
    const struct thread_wall *b = right;
    return order_ascending(thread_wall_is_idle(a), thread_wall_is_idle(b)) ?: order_descending(a->total_ns - a->idle_ns, b->total_ns - b->idle_ns)
               ?: order_ascending(a->thread->index, b->thread->index);
}

static int compare_waits(const void *left, const void *right)
{
    const struct wait_total *a = *(struct wait_total *const *)left;
    const struct wait_total *b = *(struct wait_total *const *)right;
    return order_ascending(wait_total_is_idle(a), wait_total_is_idle(b))
               ?: order_descending(a->total_ns, b->total_ns);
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
