/* Says what a thread did and where, in the terms of the program and not those of its libraries. */
#include "tool/report/text/place.h"

#include "common/format/scheduling.h"
#include "tool/analysis/frames.h"
#include "tool/analysis/wall.h"
#include "tool/recording/python.h"
#include "tool/util/short_names.h"

#include <string.h>

enum {
    SHOWN_CALLERS = 6
};

static const char *const ACTIVITIES[WHY_KIND_COUNT] = {
    [WHY_CPU] = "computing",
    [WHY_LOCK] = "waiting for a lock",
    [WHY_IO] = "waiting for I/O",
    [WHY_SLEEP] = "sleeping",
    [WHY_RUNNABLE] = "ready to run, but waiting for a CPU",
    [WHY_PARKED] = "parked",
    [WHY_FAULT] = "taking page faults",
    [WHY_STOPPED] = "stopped",
    [WHY_OTHER] = "waiting",
};

/* What a piece of a library function's name tells about a wait. The first that fits counts. */
static const struct {
    const char *activity;
    const char *pieces[8];
} WAITS[] = {
    {"waiting for a future",
     {"future<", "future::get", "future::wait", "__future_base", "__atomic_futex_unsigned",
      "__assoc_s", "block_on"}},
    {"waiting on a channel", {"::mpsc::", "::mpmc::", "crossbeam_channel::", "::oneshot::"}},
    {"waiting at a barrier", {"pthread_barrier_wait", "Barrier::", "std::barrier", "std::latch"}},
    {"waiting for a thread to end",
     {"pthread_join", "thread::join", "Thread::join", "JoinHandle", "JoinInner", "thrd_join"}},
    {"waiting for a child", {"waitpid", "waitid", "wait4", "wait3", "pclose", "Child::wait"}},
    {"waiting on a condition variable",
     {"pthread_cond_", "condition_variable", "Condvar", "CondVar", "cnd_wait", "cnd_timedwait"}},
    {"waiting on a semaphore",
     {"sem_wait", "sem_timedwait", "sem_clockwait", "semop", "semtimedop", "_semaphore",
      "Semaphore"}},
    {"waiting for a signal", {"sigwait", "sigtimedwait", "sigsuspend"}},
};

static const char *activity_in(const char *name)
{
    gssize length = name ? (gssize)name_length_before_parameters(name) : 0;
    for (size_t i = 0; name && i < G_N_ELEMENTS(WAITS); i++) {
        for (const char *const *piece = WAITS[i].pieces; *piece; piece++) {
            if (g_strstr_len(name, length, *piece))
                return WAITS[i].activity;
        }
    }
    return NULL;
}

/* The outermost library frame decides: a future or a channel may be built on a condition. */
const char *place_activity(const struct why_place *place)
{
    if (place->kind == WHY_IO && place->call &&
        (strstr(place->call, "poll") || strstr(place->call, "select")))
        return "waiting for an event"; /* which may as well be a signal or a timer */
    if (place->kind == WHY_LOCK && !g_strcmp0(place->call, WAIT_CALL_GIL))
        return "waiting for the GIL";
    if (place->kind != WHY_OTHER)
        return ACTIVITIES[place->kind];
    const char *activity = activity_in(place->call);
    if (!g_strcmp0(place->call, "wait") || !g_strcmp0(place->call, "system"))
        activity = activity_in("waitpid");
    const struct stack *stack = place->recorded_stack ?: place->stack;
    const struct stack *user = stack_user_frame(stack);
    for (const struct stack *at = stack; at != user; at = at->caller) {
        if (at->frame->function->kind == FUNCTION_NATIVE)
            activity = activity_in(at->frame->function->name) ?: activity;
    }
    return activity ?: ACTIVITIES[WHY_OTHER];
}

static void append_source(GString *text, const struct frame *frame)
{
    g_string_append_printf(text, " (%s:%u)", source_short_name(frame->file), frame->line);
}

void place_append_location(GString *text, const struct why_place *place)
{
    const struct stack *stack = stack_user_frame(place->stack);
    if (!stack) {
        if (place->zone)
            g_string_append_printf(text, " in the zone %s", place->zone->name);
        return;
    }
    const struct function *function = stack->frame->function;
    const struct function *called = stack_library_call(place->stack, stack);
    g_autofree char *library = called ? python_dotted_name(called) : NULL;
    if (library)
        g_string_append_printf(text, " in %s, under %s", library, function->name);
    else
        g_string_append_printf(text, " in %s", function->name);
    const struct function *caller = place->source ? place->source->function : function;
    if (!place->source && (place->kind == WHY_LOCK || place->kind == WHY_SLEEP))
        wait_kind_by_callers(WAIT_EVENT, stack, &caller);
    if (caller != function)
        g_string_append_printf(text, ", under %s", caller->name);
    if (place->source)
        append_source(text, place->source);
}

void place_append(GString *text, const struct why_place *place)
{
    g_string_append(text, place_activity(place));
    place_append_location(text, place);
}

/* The library function that the user's frame called, if the stack goes on below that frame. */
static const char *library_entry(const struct stack *stack, const struct stack *user)
{
    const char *name = NULL;
    for (; stack != user; stack = stack->caller) {
        const struct function *function = stack->frame->function;
        if (function->kind == FUNCTION_NATIVE && function->is_named)
            name = function->name;
    }
    return name;
}

char *place_words_call(const struct why_place *place, const char *object)
{
    if (!place->call || g_str_equal(place->call, WAIT_CALL_GIL)) /* the activity names that */
        return NULL;
    GString *text = g_string_new(NULL);
    const struct stack *user = stack_user_frame(place->stack);
    if (user && !g_str_equal(user->frame->function->name, place->call)) {
        g_string_append(text, user->frame->function->name);
        if (place->source == user->frame)
            append_source(text, place->source);
        g_string_append(text, " → ");
    }
    const char *entry = library_entry(place->stack, user);
    if (entry && !g_str_equal(entry, place->call))
        g_string_append_printf(text, "%s → ", entry);
    g_string_append(text, g_str_equal(place->call, "syscall") ? "a system call" : place->call);
    if (object)
        g_string_append_printf(text, " on %s", object);
    return g_string_free(text, false);
}

char *place_words_stack(const struct stack *stack)
{
    GString *text = g_string_new(NULL);
    int shown = 0;
    for (stack = stack_user_frame(stack); stack; stack = stack_user_caller(stack)) {
        const char *name = stack->frame->function->name;
        g_string_append(text, shown > 0 ? " ← " : "");
        g_string_append(text, ++shown > SHOWN_CALLERS ? "…" : name);
        if (shown > SHOWN_CALLERS || g_str_equal(name, "main"))
            break;
    }
    return g_string_free(text, false);
}

void keys_of_place(struct json *json, const struct why_place *place)
{
    g_autofree char *folded = why_place_folded(place);
    json_put_string(json, "kind", why_kind_name(place->kind));
    json_put_string(json, "stack", folded);
    json_put_string(json, "zone", place->zone ? place->zone->name : NULL);
    json_put_string(json, "file", place->source ? place->source->file : NULL);
    json_put_uint_or_null(json, "line", place->source, place->source ? place->source->line : 0);
}
