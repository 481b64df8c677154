/* A candidate is a return address whose call goes into the library. The library's locals may hold
 * stale ones, with whole stale frames above them. But a stale chain must join the live one
 * somewhere, and there the live call goes to another function. So the candidate wins whose chain of
 * calls holds furthest up the stack.
 */
#include "tool/capture/stack_scan.h"

#include <string.h>

enum {
    SCAN_MAX_BYTES = 16 << 10,
    WORD_BYTES = sizeof(uintptr_t),
};

struct call {
    bool exists;
    bool is_import;   /* through the PLT or the GOT */
    uintptr_t target; /* 0 unless it is direct */
};

static struct call call_before(struct address_space *space, uintptr_t address)
{
    uint64_t before = 0;
    if (!space->read_code(space, &before, address - sizeof before, sizeof before) ||
        !arch_is_call(before))
        return (struct call){0};
    struct call call = {.exists = true, .target = arch_call_target(before, address)};
    uint8_t code[8] = {0};
    if (call.target && !space->read_code(space, code, call.target, sizeof code))
        call.target = 0; /* the bytes only looked like a direct call */
    const uint8_t *jump = code + (memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0); /* endbr64 */
    jump += *jump == 0xf2;                                                           /* bnd */
    call.is_import = call.target ? memcmp(jump, "\xff\x25", 2) == 0 /* jmp *N(%rip) */
                                 : (uint16_t)(before >> 16) == 0x15ff /* call *N(%rip) */;
    return call;
}

/* 0 for code without unwind data. */
static uintptr_t function_start(struct address_space *space, uintptr_t pc)
{
    struct elf_image image;
    struct eh_function function;
    return space->find_image(space, pc, &image) && space_function(space, &image, pc, &function)
               ? function.start
               : 0;
}

static bool is_candidate(struct address_space *space, uintptr_t address)
{
    struct call call = call_before(space, address);
    return (call.is_import || (call.target && !function_start(space, call.target))) &&
           function_start(space, address - 1);
}

/* The place of the first return address that does not fit its callee, or else of the last. 0 if the
 * chain is no stack at all. A tail call does not fit either, but then stops every chain alike. */
static uintptr_t chain_reach(struct memory *memory, uintptr_t address,
                             const struct unwind_trace *chain)
{
    uintptr_t slot = 0;
    uintptr_t misfit = 0;
    for (size_t i = 0; i < chain->count && chain->frames[i].cfa != UINTPTR_MAX; i++) {
        uintptr_t callee = function_start(memory->space, address - 1);
        slot = chain->frames[i].cfa - WORD_BYTES;
        if (!memory_read(memory, slot, &address))
            return 0;
        struct call call = call_before(memory->space, address);
        if (!call.exists && chain->end == STACK_NO_RULE)
            return 0;
        if (!call.exists) /* a signal's frame */
            break;
        /* The library calls the program only through pointers. */
        if (call.target && call.target != callee && !function_start(memory->space, address - 1))
            return 0;
        bool is_same_module = i + 1 < chain->count && frame_module(chain->frames[i].frame) ==
                                                          frame_module(chain->frames[i + 1].frame);
        if (!misfit && (call.is_import ? is_same_module : call.target && call.target != callee))
            misfit = slot;
    }
    return misfit ? misfit : slot;
}

void stack_scan(struct frame_finder *finder, uintptr_t sp, struct memory *memory,
                struct unwind_trace *trace)
{
    if (ARCH_RETURN_SLOT == 0 || trace->end != STACK_NO_RULE || trace->count != 1 ||
        trace->capacity == 1 || frame_module(trace->frames[0].frame) == FRAME_MODULE_NONE)
        return;
    struct unwind_trace chain = {.frames = trace->frames + 1, .capacity = trace->capacity - 1};
    uintptr_t best = 0;
    uintptr_t best_reach = 0;
    uintptr_t address;
    for (uintptr_t slot = sp; slot - sp < SCAN_MAX_BYTES && (!best_reach || slot <= best_reach) &&
                              memory_read(memory, slot, &address);
         slot += WORD_BYTES) {
        /* The stack is aligned to 16 bytes at a call. */
        if (slot % 16 != WORD_BYTES || !is_candidate(memory->space, address))
            continue;
        walk_without_fp(finder, address - 1, slot + WORD_BYTES, memory, &chain);
        uintptr_t reach = chain_reach(memory, address, &chain);
        if (reach >= best_reach && reach != 0) {
            best = reach > best_reach ? slot : 0;
            best_reach = reach;
        }
    }
    if (!best || !memory_read(memory, best, &address))
        return;
    walk_without_fp(finder, address - 1, best + WORD_BYTES, memory, &chain);
    trace->frames[0].cfa = best + WORD_BYTES;
    trace->count += chain.count;
    trace->end = chain.end;
}
