/* Finds a function's frame record, given its stack pointer.
 *
 * A function's locals are full of stale return addresses, so looking like one is not enough. A
 * record is accepted if it is exactly where the prologue puts it and a call precedes its return
 * address. Further up, past what alloca() or arguments have taken, that call must be to this very
 * function.
 */
#include "common/unwind/frame_finder.h"

#include <string.h>
#include <sys/param.h>

enum {
    PROLOGUE_MAX_BYTES = 256,
    SEARCH_MAX_BYTES = 64 << 10,
    FRAME_ALIGNMENT = 16,
};

#if defined(__x86_64__)

enum {
    PROBE_BYTES = 4096, /* -fstack-clash-protection takes a large frame in steps of this */
    SETUP_MAX_BYTES = 64,
    LONGEST_BYTES = 8,
};

static bool starts_with(const uint8_t *at, const char *bytes)
{
    return memcmp(at, bytes, strlen(bytes)) == 0;
}

static uint32_t word_at(const uint8_t *at)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* A bit for the callee-saved register that is pushed here: rbx, or r12 to r15. */
static unsigned pushed_register(const uint8_t *at)
{
    if (at[0] == 0x41 && at[1] >= 0x54 && at[1] <= 0x57)
        return 2U << (at[1] - 0x54);
    return at[0] == 0x53;
}

/* What an instruction here takes from the stack pointer, or 0. */
static uint32_t lowered_bytes(const uint8_t *at)
{
    if (starts_with(at, "\x48\x83\xec")) /* sub $imm8, %rsp */
        return at[3];
    if (starts_with(at, "\x48\x81\xec")) /* sub $imm32, %rsp */
        return word_at(at + 3);
    if (starts_with(at, "\x48\x83\xc4\x80")) /* add $-128, %rsp */
        return 128;
    return 0;
}

/* Estimates how far the prologue leaves the stack pointer below the frame pointer. Looks for the
 * few instructions that gcc and clang build a frame with, and steps over the rest a byte at a time.
 */
static uint32_t prologue_frame_bytes(const uint8_t *code, size_t size_bytes)
{
    const uint8_t *start = memmem(code, size_bytes, "\x48\x89\xe5", 3); /* mov %rsp, %rbp */
    if (!start)
        return 0;
    uint8_t setup[SETUP_MAX_BYTES + LONGEST_BYTES] = {0};
    size_t left_bytes = size_bytes - (size_t)(start - code);
    memcpy(setup, start, left_bytes < sizeof setup ? left_bytes : sizeof setup);

    unsigned pushed = 0;
    uint32_t frame_bytes = 0;
    for (const uint8_t *at = setup; at < setup + SETUP_MAX_BYTES; at++) {
        if (frame_bytes == 0)
            pushed |= pushed_register(at);
        /* lea -N(%rsp), %r11: the end of a loop of probes, whose one step is counted below. */
        if (starts_with(at, "\x4c\x8d\x9c\x24"))
            frame_bytes += 0 - word_at(at + 4) - PROBE_BYTES;
        uint32_t step_bytes = lowered_bytes(at);
        frame_bytes += step_bytes;
        if (step_bytes != 0 && step_bytes != PROBE_BYTES)
            break;
    }
    frame_bytes += 8 * (uint32_t)__builtin_popcount(pushed);
    /* clang aligns the stack by pushing a scratch register. */
    return (frame_bytes + 15) & ~15U;
}

#else

/* gcc puts the frame record at the bottom of the frame. */
static uint32_t prologue_frame_bytes(const uint8_t *code, size_t size_bytes)
{
    (void)code;
    (void)size_bytes;
    return 0;
}

#endif

static bool shape_measure(struct frame_shape *shape, uintptr_t pc, struct address_space *space)
{
    struct elf_image image;
    struct eh_function function;
    if (lookup_find(&(struct lookup){.space = space}, pc).rule.kind != RULE_FROM_FP ||
        !space->find_image(space, pc, &image) || !space_function(space, &image, pc, &function))
        return false;
    uint8_t code[PROLOGUE_MAX_BYTES];
    size_t size_bytes =
        space->read_code(space, code, function.start, MIN(sizeof code, pc - function.start));
    shape->pc_offset = (uint32_t)(pc - function.start);
    shape->fixed_bytes = prologue_frame_bytes(code, size_bytes);
    return true;
}

/* Gives the return address of the frame record at `fp`, and the code before it. */
static bool record_read(struct memory *memory, uintptr_t fp, uintptr_t *address, uint64_t *before)
{
    if (!memory_read(memory, fp + sizeof fp, address))
        return false;
    *address = arch_code_address(*address);
    *before = 0;
    memory->space->read_code(memory->space, before, *address - sizeof *before, sizeof *before);
    return true;
}

/* `frame` is that of the registers' pc. Returns 0 if nothing on the stack fits. */
static uintptr_t fp_find(struct frame_finder *finder, frame_t frame,
                         const struct registers *registers, struct memory *memory)
{
    struct frame_shape *shape = &finder->shapes[frame % FRAME_FINDER_SHAPES];
    if (shape->frame != frame && !shape_measure(shape, registers->pc, memory->space))
        return 0;
    shape->frame = frame;

    uintptr_t function = registers->pc - shape->pc_offset;
    uintptr_t expected = registers->sp + shape->fixed_bytes;
    for (uintptr_t fp = roundup(expected, FRAME_ALIGNMENT); fp - expected < SEARCH_MAX_BYTES;
         fp += FRAME_ALIGNMENT) {
        uintptr_t address;
        uint64_t before;
        if (!record_read(memory, fp, &address, &before))
            break;
        if (fp == expected
                ? arch_is_call(before) || (address && address == memory->space->fiber_exit)
                : arch_call_target(before, address) == function)
            return fp;
    }
    return 0;
}

/* Unless a callee has saved the frame pointer, the walk stops at the first function that needs it,
 * and resumes there once it is found. */
void walk_without_fp(struct frame_finder *finder, uintptr_t pc, uintptr_t sp, struct memory *memory,
                     struct unwind_trace *trace)
{
    struct registers registers = {.pc = pc, .sp = sp};
    walk_stack(&registers, memory, trace);
    if (trace->end != STACK_NO_RULE || registers.fp != 0 || trace->count == 0)
        return;

    size_t done = trace->count - 1;
    registers.fp = fp_find(finder, trace->frames[done].frame, &registers, memory);
    if (registers.fp == 0)
        return;
    struct unwind_trace rest = {.frames = trace->frames + done, .capacity = trace->capacity - done};
    walk_stack(&registers, memory, &rest);
    trace->count = done + rest.count;
    trace->end = rest.end;
}
