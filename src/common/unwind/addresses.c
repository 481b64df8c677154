/* Walks a frame at a time, because a trace keeps no run-time addresses. Runs in signal handlers. */
#include "common/unwind/addresses.h"

#include "common/unwind/live_memory.h"
#include "common/unwind/lookup.h"
#include "common/unwind/rule_cache.h"
#include "common/unwind/walk.h"

static struct code_point point_find(uintptr_t pc)
{
    struct lookup lookup = {0};
    struct code_point point;
    bool is_key = pc != 0 && pc == frame_address(pc);
    return is_key && rule_cache_get(pc, &point) ? point : lookup_find(&lookup, pc);
}

/* Moves `registers` to the caller. False if there is none to be found. */
static bool step_once(struct registers *registers, struct memory *memory)
{
    struct unwind_frame frame;
    struct unwind_trace trace = {.frames = &frame, .capacity = 1};
    walk_stack(registers, memory, &trace);
    return trace.end == STACK_TOO_DEEP;
}

/* As in walk.c, guessed callers are kept only if they lead back to code with unwind data. */
static void addresses_walk(struct unwind_addresses *addresses, const void *first_pc,
                           struct registers *registers, struct memory *memory)
{
    size_t count = addresses->count;
    size_t skipped = 0;
    bool is_guessed = false;
    do {
        void *pc = (void *)(registers->pc + !registers->context);
        if (first_pc && pc != first_pc) {
            skipped++;
            continue;
        }
        first_pc = NULL;
        addresses->pcs[count] = pc;
        addresses->sps[count++] = (void *)registers->sp;

        bool has_rule = point_find(registers->pc).rule.kind != RULE_MISSING;
        if (has_rule || !is_guessed)
            addresses->count = count;
        is_guessed = !has_rule;
    } while (count < addresses->capacity && skipped < STACK_MAX_FRAMES &&
             step_once(registers, memory));
}

__attribute__((noinline)) void unwind_addresses_append(struct unwind_addresses *addresses,
                                                       const void *first_pc,
                                                       struct unwind_bounds *bounds)
{
    if (addresses->count >= addresses->capacity)
        return;
    unwind_prepare();
    struct registers registers = REGISTERS_OF_CALLER;
    struct live_memory live;
    live_memory_open(&live, bounds, registers.sp);
    addresses_walk(addresses, (const void *)arch_code_address((uintptr_t)first_pc), &registers,
                   &live.memory);
}

void unwind_addresses_frames(void *const *pcs, size_t count, frame_t *frames)
{
    unwind_prepare();
    bool is_interrupted = false;
    for (size_t i = 0; i < count; i++) {
        struct code_point point =
            point_find(arch_code_address((uintptr_t)pcs[i]) - !is_interrupted);
        frames[count - 1 - i] = point.frame;
        is_interrupted = point.rule.kind == RULE_SIGNAL;
    }
}
