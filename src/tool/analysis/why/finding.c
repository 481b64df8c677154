/* Attributes a sample or a wait to a place in the program's own code. */
#include "tool/analysis/why/finding.h"

#include "common/format/scheduling.h"
#include "tool/analysis/frames.h"
#include "tool/analysis/order.h"
#include "tool/analysis/timed_calls.h"
#include "tool/analysis/wall.h"

const char *why_kind_name(enum why_kind kind)
{
    static const char *const NAMES[WHY_KIND_COUNT] = {
        "cpu", "lock", "io", "sleep", "runnable", "parked", "fault", "stopped", "other"};
    return NAMES[kind];
}

static enum why_kind why_kind_of_wait(enum wait_kind kind)
{
    static const enum why_kind KINDS[WAIT_KIND_COUNT] = {[WAIT_LOCK] = WHY_LOCK,
                                                         [WAIT_IO] = WHY_IO,
                                                         [WAIT_SLEEP] = WHY_SLEEP,
                                                         [WAIT_EVENT] = WHY_IO,
                                                         [WAIT_OTHER] = WHY_OTHER};
    return KINDS[kind];
}

enum why_kind why_kind_of_call(enum call_kind kind, const struct stack *stack)
{
    if (kind <= CALL_RWLOCK || (kind == CALL_FUTEX && wait_kind_of_futex(stack) == WAIT_LOCK))
        return WHY_LOCK;
    if (kind == CALL_SLEEP)
        return WHY_SLEEP;
    if (kind == CALL_LOOP)
        return why_kind_of_wait(wait_kind_by_callers(WAIT_EVENT, stack, NULL));
    return kind >= CALL_ACCEPT ? WHY_IO
                               : why_kind_of_wait(wait_kind_by_callers(WAIT_OTHER, stack, NULL));
}

enum why_subject why_subject_of(const struct marker_event *marker)
{
    const struct marker_type *type = marker->payload.type;
    if (!type || !g_str_has_prefix(type->name, "tacho."))
        return SUBJECT_OWN;
    if (g_str_equal(marker->name, "socket.request"))
        return SUBJECT_REQUEST;
    return g_str_equal(marker->name, call_kind_name(CALL_LOOP_BUSY)) ? SUBJECT_LOOP : SUBJECT_WAIT;
}

/* A privileged recorder also sees the kernel's frames. Returns those of the program if the kernel
 * was entered by a page fault, or else NULL. */
static const struct stack *stack_that_faulted(const struct stack *stack)
{
    bool has_faulted = false;
    for (; stack; stack = stack->caller) {
        const struct function *function = stack->frame->function;
        if (!function->module || !g_str_equal(function->module->name, "[kernel]"))
            break;
        has_faulted = g_str_has_suffix(function->name, "page_fault");
    }
    return has_faulted ? stack : NULL;
}

struct why_part part_of_sample(const struct sample_event *sample)
{
    if (sample->state == SAMPLE_CPU) {
        const struct stack *faulted =
            sample->is_in_fault ? sample->stack : stack_that_faulted(sample->stack);
        return (struct why_part){.kind = faulted ? WHY_FAULT : WHY_CPU,
                                 .source = SOURCE_CPU_SAMPLE,
                                 .stack = faulted ?: sample->stack};
    }
    if (sample->state == SAMPLE_RUNNABLE)
        return (struct why_part){.kind = WHY_RUNNABLE, .source = SOURCE_SCHEDULER};
    /* Where a stop finds a thread is chance, and no call that it was in is to blame. */
    if (g_strcmp0(sample->call, WAIT_CALL_STOPPED) == 0)
        return (struct why_part){.kind = WHY_STOPPED, .source = SOURCE_SCHEDULER};
    if (g_strcmp0(sample->call, WAIT_CALL_UNSEEN) == 0)
        return (struct why_part){.kind = WHY_OTHER, .source = SOURCE_WAIT_SAMPLE};
    if (g_str_has_prefix(sample->call ?: "", WAIT_CALL_FAULT))
        return (struct why_part){
            .kind = WHY_FAULT, .source = SOURCE_WAIT_SAMPLE, .stack = sample->stack};

    struct why_part part = {.kind = why_kind_of_wait(wait_kind_of(sample)),
                            .source = SOURCE_WAIT_SAMPLE,
                            .stack = sample->stack,
                            .call = sample->call};
    for (; part.stack->caller && frame_is_in_system(part.stack->frame);
         part.stack = part.stack->caller) {
        const struct function *function = part.stack->frame->function;
        if (function->is_named && !(sample->call && g_str_equal(function->name, "syscall")))
            part.call = function->name;
    }
    return part;
}

static bool is_label_of(const struct frame *frame, const struct site *zone)
{
    return frame->site && zone && frame->site->name_index == zone->name_index;
}

bool wait_is_stray(const struct stack *stack, bool is_for_events, const struct site *site)
{
    if (site->kind != SITE_ZONE)
        return is_for_events && g_str_equal(site->name, call_kind_name(CALL_LOOP_BUSY));
    while (stack && !is_label_of(stack->frame, site))
        stack = stack->caller;
    return !stack;
}

const struct site *stack_child_zone(const struct stack *stack, const struct site *outer)
{
    while (stack && !stack->frame->site)
        stack = stack->caller;
    return stack && !is_label_of(stack->frame, outer) ? stack->frame->site : NULL;
}

struct why_place place_of(const struct why_part *part, const struct stack *stack)
{
    return (struct why_place){.kind = part->kind,
                              .stack = stack,
                              .call = stack == part->stack ? part->call : NULL,
                              .zone = part->zone,
                              .source = stack_user_source(stack)};
}

char *why_place_folded(const struct why_place *place)
{
    GString *text = g_string_new(NULL);
    if (place->stack)
        folded_append(text, place->stack);
    else if (place->zone)
        folded_append_name(text, place->zone->name);
    if (place->call) {
        g_string_append(text, text->len > 0 ? ";" : "");
        folded_append_name(text, place->call);
    }
    return g_string_free(text, false);
}

static int compare_shares(const void *left, const void *right)
{
    return order_descending((uint64_t)((const struct why_share *)left)->time_ns,
                            (uint64_t)((const struct why_share *)right)->time_ns);
}

GArray *why_instance_stacks(const struct why_instance *instance)
{
    GArray *shares = g_array_new(false, false, sizeof(struct why_share));
    g_autoptr(GHashTable) positions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (uint32_t i = 0; i < instance->part_count; i++) {
        const struct why_part *part = &instance->parts[i];
        if (part->time_ns == 0)
            continue;
        struct why_share share = {.place = place_of(part, part->stack)};
        g_autofree char *folded = why_place_folded(&share.place);
        char *key = g_strdup_printf("%d%s", part->kind, folded);
        guint position = GPOINTER_TO_UINT(g_hash_table_lookup(positions, key));
        if (position == 0)
            position = g_array_append_val(shares, share)->len;
        g_hash_table_insert(positions, key, GUINT_TO_POINTER(position));
        g_array_index(shares, struct why_share, position - 1).time_ns += (double)part->time_ns;
    }
    g_array_sort(shares, compare_shares);
    return shares;
}
