/* Turns uprofiler's events into markers and gauges, and captures its backtraces. Runs in signal
 * handlers. */
#include "common/format/clock.h"
#include "common/format/trace_event.h"
#include "lib/api/markers.h"
#include "lib/api/saved_stacks.h"
#include "lib/api/uprofiler_buffers.h"
#include "lib/core/arena.h"
#include "lib/core/catalogue.h"
#include "lib/core/registry.h"
#include "lib/core/sparse.h"
#include "lib/core/unwind/unwind.h"
#include "lib/core/values.h"

#include <tacho/categories.h>
#include <tacho/markers.h>
#include <tacho/uprofiler.h>

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Gives events, which arrive as bare text, the sites and types that markers need. Takes no lock,
 * and is safe in a signal handler.
 *
 * An open-addressed table whose cells are written once. It is never more than half full.
 */

enum {
    SHAPE_MAX_KEYS = UPROFILER_MAX_ARGUMENTS + 1 /* one says what step of an operation it is */
};

/* All of an event that does not change from one occurrence to the next. No text is NULL. */
struct shape {
    const char *name;
    const tacho_category *category;
    bool is_gauge;
    size_t key_count;
    const char *keys[SHAPE_MAX_KEYS];
};

/* What tacho_mark() takes. It points into itself. */
struct shape_site {
    tacho_marker marker;
    tacho_marker_type type;
    tacho_field fields[SHAPE_MAX_KEYS];
    _Atomic uint64_t operations; /* pairs async starts with their finishes */
};

enum {
    MAX_SHAPES = 1024,
    CELL_COUNT = 2 * MAX_SHAPES,
    MAX_TEXT_BYTES = 1024,
};

struct known_shape {
    struct shape shape;
    struct shape_site site;
    char text[];
};

static struct known_shape *_Atomic cells[CELL_COUNT] SPARSE;
static _Atomic uint32_t shape_count;

/* Builds a site that borrows the shape's text. */
static void shape_site_init(struct shape_site *site, const struct shape *shape)
{
    *site = (struct shape_site){
        .marker = TACHO_MARKER_INIT(shape->name, shape->category, &site->type),
        .type = {.size = sizeof site->type,
                 .field_size = sizeof *site->fields,
                 .fields = site->fields,
                 .field_count = shape->key_count,
                 .name = shape->is_gauge ? "Track" : TRACE_EVENT_TYPE_NAME},
    };
    if (shape->is_gauge)
        site->marker.kind = TACHO_SITE_GAUGE_;
    for (size_t i = 0; i < shape->key_count; i++) {
        site->fields[i].key = shape->keys[i];
        site->fields[i].type = shape->is_gauge ? TACHO_FIELD_DOUBLE : TACHO_FIELD_ANY;
    }
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return hash;
}

static uint64_t shape_hash(const struct shape *shape)
{
    uint64_t hash = hash_text(UINT64_C(0xcbf29ce484222325), shape->name);
    for (size_t i = 0; i < shape->key_count; i++)
        hash = hash_text(hash, shape->keys[i]);
    return hash ^ hash >> 32;
}

static bool shapes_equal(const struct shape *a, const struct shape *b)
{
    if (a->category != b->category || a->is_gauge != b->is_gauge || a->key_count != b->key_count)
        return false;
    for (size_t i = 0; i < a->key_count; i++)
        if (strcmp(a->keys[i], b->keys[i]) != 0)
            return false;
    return strcmp(a->name, b->name) == 0;
}

static size_t shape_text_bytes(const struct shape *shape)
{
    size_t text_bytes = strlen(shape->name) + 1;
    for (size_t i = 0; i < shape->key_count; i++)
        text_bytes += strlen(shape->keys[i]) + 1;
    return text_bytes;
}

static bool shape_count_take(void)
{
    uint32_t count = atomic_load(&shape_count);
    while (count < MAX_SHAPES)
        if (atomic_compare_exchange_weak(&shape_count, &count, count + 1))
            return true;
    return false;
}

static struct known_shape *known_shape_create(const struct shape *shape)
{
    size_t text_bytes = shape_text_bytes(shape);
    if (text_bytes > MAX_TEXT_BYTES || !shape_count_take())
        return NULL;
    struct known_shape *known = arena_allocate(sizeof *known + text_bytes);
    if (known == NULL)
        return NULL;

    known->shape = *shape;
    known->shape.name = known->text;
    char *at = stpcpy(known->text, shape->name) + 1;
    for (size_t i = 0; i < shape->key_count; i++) {
        known->shape.keys[i] = at;
        at = stpcpy(at, shape->keys[i]) + 1;
    }
    shape_site_init(&known->site, &known->shape);
    return known;
}

/* The lasting site for shapes of this content. NULL if too many others came first: every site takes
 * room in the catalogue, which names made at run time must not use up. */
static struct shape_site *shape_site_find(const struct shape *shape)
{
    struct known_shape *own = NULL;
    for (uint64_t index = shape_hash(shape);; index++) {
        _Atomic(struct known_shape *) *cell = &cells[index % CELL_COUNT];
        /* Pairs with the release in the exchange below. */
        struct known_shape *known = atomic_load_explicit(cell, memory_order_acquire);
        if (known == NULL) {
            own = own != NULL ? own : known_shape_create(shape);
            if (own == NULL)
                return NULL;
            if (atomic_compare_exchange_strong(cell, &known, own))
                return &own->site;
        }
        if (!shapes_equal(&known->shape, shape))
            continue;
        if (own != NULL) {
            arena_free(own, sizeof *own + shape_text_bytes(shape));
            atomic_fetch_sub(&shape_count, 1);
        }
        return &known->site;
    }
}

TACHO_SUBCATEGORY(real_time, tacho_category_media, "Real-time rendering");
TACHO_CATEGORY(sandbox, "Sandbox", TACHO_COLOR_GREY);

#define UNKNOWN_TYPE_TEXT "unknown type 0x00"

enum {
    GAUGE_NAME_BYTES = 256
};

/* What the client passed. */
struct call {
    const char *name;
    char category;
    char phase;
    int count;
    const char **names;
    const unsigned char *types;
    const unsigned long long *values;
    uintptr_t caller_sp;
};

struct event {
    struct shape shape;
    tacho_value values[SHAPE_MAX_KEYS];
    char unknown_types[UPROFILER_MAX_ARGUMENTS][sizeof UNKNOWN_TYPE_TEXT];
};

static void hex_write(char digits[2], unsigned char byte)
{
    digits[0] = "0123456789abcdef"[byte >> 4];
    digits[1] = "0123456789abcdef"[byte & 15];
}

static tacho_value value_convert(unsigned char type, unsigned long long bits,
                                 char text[sizeof UNKNOWN_TYPE_TEXT])
{
    switch (type) {
    case UPROFILER_TYPE_BOOL:
        return tacho_bool(*(const unsigned char *)&bits != 0);
    case UPROFILER_TYPE_UINT:
        return tacho_uint(bits);
    case UPROFILER_TYPE_INT:
        return tacho_int((int64_t)bits);
    case UPROFILER_TYPE_DOUBLE:
        return tacho_value_(TACHO_VALUE_DOUBLE, bits);
    case UPROFILER_TYPE_POINTER:
        return tacho_value_(TACHO_VALUE_POINTER, bits);
    case UPROFILER_TYPE_STRING:
    case UPROFILER_TYPE_COPY_STRING:
        return tacho_text((const char *)(uintptr_t)bits);
    default:
        hex_write(stpcpy(text, UNKNOWN_TYPE_TEXT) - 2, type);
        return tacho_text(text);
    }
}

static void event_add(struct event *event, const char *key, tacho_value value)
{
    event->values[event->shape.key_count] = value;
    event->shape.keys[event->shape.key_count++] = key != NULL ? key : "";
}

static void event_read(struct event *event, const struct call *call)
{
    event->shape = (struct shape){
        .name = call->name != NULL ? call->name : "",
        .category = call->category == 'M'   ? &real_time
                    : call->category == 'S' ? &sandbox
                                            : &tacho_category_other,
    };
    if (call->types == NULL || call->values == NULL)
        return;
    if (call->count > UPROFILER_MAX_ARGUMENTS)
        catalogue_notice(
            "Some uprofiler events had more than six arguments, and keep the first six.");
    for (int i = 0; i < MIN(call->count, UPROFILER_MAX_ARGUMENTS); i++)
        event_add(event, call->names != NULL ? call->names[i] : NULL,
                  value_convert(call->types[i], call->values[i], event->unknown_types[i]));
}

/* Without a site of its own, an event carries its name in its record. */
__attribute__((noinline)) static void
event_emit_unnamed(const struct event *event, tacho_marker_options options, uintptr_t caller_sp)
{
    struct shape shape = event->shape;
    options.name = shape.name;
    shape.name = TRACE_EVENT_TYPE_NAME;
    struct shape_site site;
    shape_site_init(&site, &shape);
    marker_emit(&site.marker, &options, event->values, shape.key_count, caller_sp);
}

static void event_emit(const struct event *event, const tacho_marker_options *options,
                       uintptr_t caller_sp)
{
    struct shape_site *site = shape_site_find(&event->shape);
    if (site != NULL)
        marker_emit(&site->marker, options, event->values, event->shape.key_count, caller_sp);
    else
        event_emit_unnamed(event, *options, caller_sp);
}

/* A counter with one argument is the gauge NAME, and one with more is "NAME KEY" for each. Returns
 * false if the argument cannot be a gauge. */
static bool gauge_emit(const struct event *event, size_t index)
{
    const tacho_value *value = &event->values[index];
    tacho_value level = *value;
    if (value_kind(value) == TACHO_VALUE_INT)
        level = tacho_double((double)(int64_t)value->bits_);
    else if (value_kind(value) == TACHO_VALUE_UINT || value_kind(value) == TACHO_VALUE_BOOL)
        level = tacho_double((double)value->bits_);
    else if (value_kind(value) != TACHO_VALUE_DOUBLE)
        return false;

    struct shape shape = {event->shape.name, event->shape.category, true, 1, {"value"}};
    char name[GAUGE_NAME_BYTES];
    if (event->shape.key_count > 1) {
        const char *key = event->shape.keys[index];
        if (strlen(shape.name) + 1 + strlen(key) >= sizeof name)
            return false;
        stpcpy(stpcpy(stpcpy(name, shape.name), " "), key);
        shape.name = name;
    }
    struct shape_site *site = shape_site_find(&shape);
    if (site != NULL)
        tacho_mark(&site->marker, NULL, &level, 1);
    return site != NULL;
}

/* Returns whether the gauges say all that the event does. */
static bool gauges_emit(const struct event *event)
{
    bool is_whole = event->shape.key_count > 0;
    for (size_t i = 0; i < event->shape.key_count; i++)
        is_whole &= gauge_emit(event, i);
    return is_whole;
}

/* The interface drops an operation's id, so a finish can be matched with its start only if no other
 * of that name overlapped it. The word that tracks a name is then the start's tacho_time, whose top
 * bit is set, and otherwise the number of operations that are open. */
static bool operations_are_one(uint64_t word)
{
    return word >> 63;
}

static uint64_t operations_after(uint64_t word, char phase)
{
    uint64_t open = operations_are_one(word) ? 1 : word;
    if (phase == 'F')
        return open > 0 ? open - 1 : 0;
    return open > 0 ? open + 1 : tacho_time_from_monotonic(clock_ns(CLOCK_MONOTONIC)).bits_;
}

static void operation_step(struct event *event, char phase, tacho_marker_options *options)
{
    struct shape bare = {.name = event->shape.name, .category = event->shape.category};
    struct shape_site *site = phase != 'T' ? shape_site_find(&bare) : NULL;
    options->flow = shape_hash(&bare) | 1;
    event_add(event, "async",
              tacho_text(phase == 'S'   ? "start"
                         : phase == 'T' ? "step"
                                        : "finish"));
    if (site == NULL)
        return;

    uint64_t word = atomic_load(&site->operations);
    while (!atomic_compare_exchange_weak(&site->operations, &word, operations_after(word, phase)))
        continue;
    if (phase == 'F' && operations_are_one(word))
        options->since.bits_ = word;
    options->ends_flow = phase == 'F' && operations_after(word, phase) == 0;
}

static void phase_report(char phase)
{
    char text[] = "tacho: uprofiler events of the unknown phase '?' (0x00) were left out.\n";
    hex_write(strchr(text, 'x') + 1, (unsigned char)phase);
    if (phase >= ' ' && phase <= '~')
        *strchr(text, '?') = phase;
    if (getenv("MOZ_LOG_UNKNOWN_TRACE_EVENT_PHASES") != NULL) {
        int saved_errno = errno;
        (void)!write(STDERR_FILENO, text, strlen(text));
        errno = saved_errno;
    }
    *strchr(text, '\n') = '\0';
    catalogue_notice(text + strlen("tacho: "));
}

/* Mozilla's first header has no category. Its clients' arguments all arrive one place early, with
 * their count as the phase, and none of the pointers may be followed. */
static bool call_is_readable(const struct call *call)
{
    if (call->phase != '\0' && strchr("BEICSTF", call->phase) != NULL)
        return true;
    if ((unsigned char)call->phase <= UPROFILER_MAX_ARGUMENTS && call->category >= 'A')
        catalogue_notice("uprofiler events were left out, because their client was built with a "
                         "MicroGeckoProfiler.h that has no category; give it a newer one.");
    else
        phase_report(call->phase);
    return false;
}

static void call_record(const struct call *call, tacho_marker_options options)
{
    if (!recorder_gate_is_open(TACHO_GATE_MARKERS_))
        return;
    /* A forked child must have its own region before anything goes into the catalogue. */
    thread_current();
    if (!registry_is_current())
        return;
    if (!call_is_readable(call))
        return;
    if (options.borrow_stack != NULL && !saved_stack_is_valid(options.borrow_stack))
        catalogue_notice("Some uprofiler events lack their stack, because their buffer was not "
                         "among the last 256 that uprofiler_backtrace_into_buffer() filled.");
    struct event event;
    event_read(&event, call);
    options.size = sizeof options;
    switch (call->phase) {
    case 'B':
        options.phase = TACHO_PHASE_START;
        break;
    case 'E':
        options.phase = TACHO_PHASE_END;
        break;
    case 'C':
        if (gauges_emit(&event))
            return;
        break;
    case 'S':
    case 'T':
    case 'F':
        operation_step(&event, call->phase, &options);
        break;
    default:
        break;
    }
    event_emit(&event, &options, call->caller_sp);
}

/* For the three entry points, whose parameters have the same names. */
#define CALL_RECORD(...)                                                                      \
    do {                                                                                      \
        if (TACHO_MARKERS_ON())                                                               \
            call_record(&(struct call){name, category, phase, num_args, arg_names, arg_types, \
                                       arg_values, (uintptr_t)__builtin_dwarf_cfa()},         \
                        (tacho_marker_options){__VA_ARGS__});                                 \
    } while (0)

void uprofiler_simple_event_marker(const char *name, char category, char phase, int num_args,
                                   const char **arg_names, const unsigned char *arg_types,
                                   const unsigned long long *arg_values)
{
    CALL_RECORD(.stack = TACHO_STACK_NONE);
}

void uprofiler_simple_event_marker_capture_stack(const char *name, char category, char phase,
                                                 int num_args, const char **arg_names,
                                                 const unsigned char *arg_types,
                                                 const unsigned long long *arg_values)
{
    CALL_RECORD(.stack = TACHO_STACK_FULL);
}

void uprofiler_simple_event_marker_with_stack(const char *name, char category, char phase,
                                              int num_args, const char **arg_names,
                                              const unsigned char *arg_types,
                                              const unsigned long long *arg_values, void *buffer)
{
    bool is_foreign = buffer != NULL && TACHO_MARKERS_ON() && !saved_stack_is_valid(buffer);
    struct foreign_buffer *kept = is_foreign ? foreign_buffer_open(buffer) : NULL;
    CALL_RECORD(.borrow_stack = kept != NULL ? foreign_buffer_stack(kept) : buffer);
    if (kept != NULL)
        foreign_buffer_close(kept);
}

/* Stacks in the client's memory, and their way into a buffer. Runs in signal handlers. */

_Static_assert((int)UPROFILER_MAX_FRAMES == (int)STACK_MAX_FRAMES, "both have room for any depth");

void uprofiler_native_backtrace(const void *top, struct NativeStack *stack)
{
    if (stack == NULL)
        return;
    /* Giving the thread a slot takes system calls, and the sandbox calls this to report one. */
    struct live_thread *thread = thread_self;
    bool has_slot = channel_state(&thread->channels[CHANNEL_EVENTS]) != CHANNEL_CLOSED;
    struct unwind_bounds unknown = {0};

    struct unwind_addresses addresses = {stack->mPCs, stack->mSPs, UPROFILER_MAX_FRAMES,
                                         stack->mCount};
    unwind_addresses_append(&addresses, top != NULL ? top : __builtin_return_address(0),
                            has_slot ? &thread->bounds : &unknown);
    stack->mCount = addresses.count;
}

bool uprofiler_backtrace_into_buffer(struct NativeStack *stack, void *buffer)
{
    if (stack == NULL || buffer == NULL)
        return false;
    /* Even if this fails, since the client goes on to use the buffer. */
    bool is_foreign = !saved_stack_is_valid(buffer);
    if (is_foreign)
        foreign_buffer_forget(buffer);
    if (!recorder_gate_is_open(TACHO_GATE_MARKERS_))
        return false;
    struct live_thread *thread = thread_current();
    struct stack_workspace *workspace = thread != NULL ? workspace_borrow(thread) : NULL;
    if (workspace == NULL)
        return false;

    workspace->count = MIN(stack->mCount, stack_depth_limit());
    bool is_cut = workspace->count < stack->mCount || workspace->count == UPROFILER_MAX_FRAMES;
    workspace->end = is_cut ? STACK_TOO_DEEP : STACK_COMPLETE;
    unwind_addresses_frames(stack->mPCs, workspace->count, workspace->frames);
    bool is_saved = is_foreign ? foreign_buffer_fill(buffer, thread, workspace)
                               : saved_stack_replace(buffer, thread, workspace);
    workspace_return(workspace);
    return is_saved;
}
