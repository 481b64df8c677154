/* An idle thread waits at its home: in its start routine or in a helper of that, outside any zone.
 * Where the nearest functions' names say what is waited for, as `queue_pop` and `queue_push` do,
 * they decide. */
#include "tool/analysis/idle.h"

#include "tool/analysis/frames.h"
#include "tool/util/short_names.h"

#include <string.h>

enum {
    TELLING_USER_FRAMES = 6,
    WORD_BYTES = 24
};

/* clang-format off */
static const char *const IDLE_WORDS[] = {
    "idle", "pop", "take", "dequeue", "steal", "recv", "receive", "next", "timer", "ticker",
    "heartbeat", "watchdog", "periodic", "sysmon", "stopm", NULL};

static const char *const DELAY_WORDS[] = {
    "push", "put", "add", "append", "offer", "produce", "emit",
    "send", "enqueue", "submit", "write", "flush", "sync", "commit", "future",
    "result", "reply", "response", "query", "connect", "lock", "acquire", "barrier", "stall",
    "throttle", "backoff", "retry", "room", "space", "full", NULL};

/* A function with such a word is the thread's loop, whatever else its name says. */
static const char *const LOOP_WORDS[] = {"thread", "worker", "loop", "main", NULL};

/* A function with no other words only passes the wait on. */
static const char *const WRAPPER_WORDS[] = {
    "wait", "timed", "timedwait", "internal", "impl", "cond", "cv", "sem", "futex", "sleep",
    "msleep", "nap", "park", "join", "for", "until", "ms", "us", "ns", "uv", "g", NULL};
/* clang-format on */

enum meaning {
    MEANS_IDLE = 1 << 0,
    MEANS_DELAY = 1 << 1,
    MEANS_LOOP = 1 << 2,
    MEANS_MORE = 1 << 3, /* than a wrapper */
};

static unsigned meaning_of_word(const char *word)
{
    return (g_strv_contains(IDLE_WORDS, word) ? MEANS_IDLE : 0) |
           (g_strv_contains(DELAY_WORDS, word) ? MEANS_DELAY : 0) |
           (g_strv_contains(LOOP_WORDS, word) ? MEANS_LOOP : 0) |
           (g_strv_contains(WRAPPER_WORDS, word) ? 0 : MEANS_MORE);
}

/* Of the words in snake or camel case, without scopes, template arguments and parameters. */
static unsigned meaning_of_name(const char *name)
{
    unsigned meaning = 0;
    const char *end = name + name_length_before_parameters(name);
    for (int nesting = 0; name < end;) {
        nesting += (*name == '<') - (*name == '>');
        if (nesting > 0 || !g_ascii_isalpha(*name)) {
            meaning = nesting <= 0 && *name == ':' ? 0 : meaning;
            name++;
            continue;
        }
        char word[WORD_BYTES] = "";
        size_t length = 0;
        do {
            if (length < sizeof word - 1)
                word[length++] = g_ascii_tolower(*name);
            name++;
        } while (g_ascii_islower(*name) || (g_ascii_isupper(name[-1]) && g_ascii_isupper(*name) &&
                                            !g_ascii_islower(name[1])));
        meaning |= meaning_of_word(word);
    }
    return meaning;
}

static unsigned meaning_of(const struct frame *frame)
{
    const struct function *function = frame->function;
    return function->is_named ? meaning_of_name(function->name) : MEANS_MORE;
}

bool frame_only_waits(const struct frame *frame)
{
    return !(meaning_of(frame) & MEANS_MORE);
}

/* The program's nearest function that is more than a wrapper; NULL if the runtime waits alone. */
static const struct stack *owner_of(const struct stack *stack)
{
    const struct stack *owner = stack_user_caller(&(struct stack){.caller = stack});
    while (owner && frame_only_waits(owner->frame) && stack_user_caller(owner))
        owner = stack_user_caller(owner);
    return owner;
}

static uint32_t depth_of(const struct stack *owner)
{
    uint32_t depth = 0;
    for (; owner; owner = stack_user_caller(owner), depth++) {
        if (owner->frame->function->kind == FUNCTION_CUT)
            return UINT32_MAX;
    }
    return depth;
}

/* MEANS_IDLE, MEANS_DELAY or 0. A start routine's name is the thread's role, and tells nothing. */
static unsigned meaning_of_callers(const struct stack *stack)
{
    const struct stack *user = stack_user_caller(&(struct stack){.caller = stack});
    for (int count = 0; stack && count < TELLING_USER_FRAMES; stack = stack->caller) {
        bool is_users = stack == user;
        if (is_users && !(user = stack_user_caller(user)))
            break;
        count += is_users;
        if (stack->frame->function->kind != FUNCTION_NATIVE || frame_is_in_system(stack->frame))
            continue;
        const char *name = stack->frame->function->name;
        unsigned meaning = strstr(name, "future<") ? MEANS_DELAY : meaning_of(stack->frame);
        if (meaning & MEANS_LOOP)
            return meaning & MEANS_IDLE;
        if (meaning & (MEANS_IDLE | MEANS_DELAY))
            return meaning & MEANS_DELAY ?: MEANS_IDLE;
    }
    return 0;
}

static const char *zone_of(const struct stack *stack)
{
    while (stack && stack->frame->function->kind != FUNCTION_ZONE)
        stack = stack->caller;
    return stack ? stack->frame->function->name : NULL;
}

static enum idle_verdict verdict_of(const struct stack *stack, enum idle_call call, uint32_t depth)
{
    const char *zone = zone_of(stack);
    if (call == IDLE_CALL_WORK || call == IDLE_CALL_CLIENT)
        return call == IDLE_CALL_WORK ? IDLE_NO : IDLE_YES;
    if (zone && !(meaning_of_name(zone) & MEANS_LOOP))
        return meaning_of_name(zone) & MEANS_IDLE ? IDLE_YES : IDLE_NO;
    unsigned meaning = meaning_of_callers(stack);
    if (meaning == MEANS_DELAY)
        return IDLE_NO;
    /* To receive from a descriptor is as often to wait for a reply. */
    if (call == IDLE_CALL_READ)
        return depth <= 1 ? IDLE_IF_OUTERMOST : IDLE_NO;
    if (call == IDLE_CALL_EVENT || meaning == MEANS_IDLE || depth == 0)
        return IDLE_YES;
    if (call == IDLE_CALL_EXIT && depth <= 2)
        return IDLE_YES;
    if (call == IDLE_CALL_SLEEP)
        return depth <= 1 ? IDLE_IF_OUTERMOST : IDLE_NO;
    return depth <= 2 ? IDLE_IF_OUTERMOST : IDLE_IF_PARKED;
}

struct idle_place idle_place_of(const struct stack *stack, enum idle_call call)
{
    uint32_t depth = depth_of(owner_of(stack));
    return (struct idle_place){verdict_of(stack, call, depth), depth};
}
