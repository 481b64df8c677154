/* Looks for the few instructions that gcc and clang build a frame with, and steps over the rest a
 * byte at a time. */
#include "common/unwind/prologue.h"

#include <stdbool.h>
#include <string.h>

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

uint32_t prologue_frame_bytes(const uint8_t *code, size_t size_bytes)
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
uint32_t prologue_frame_bytes(const uint8_t *code, size_t size_bytes)
{
    (void)code;
    (void)size_bytes;
    return 0;
}

#endif
