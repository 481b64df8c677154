/* One entry of a recorded stack, in 64 bits: a module's catalogue id and an address.
 *
 * The address is the ELF virtual address (the run-time address less the load bias), so a frame
 * means the same in every process and whatever is loaded there later. It always points inside the
 * instruction to blame: the unwinder has already stepped a return address back by one.
 */
#pragma once

#include <stdint.h>

typedef uint64_t frame_t;

enum {
    FRAME_ADDRESS_BITS = 48,
    FRAME_MODULE_NONE = 0,             /* code outside any module; the address is absolute */
    FRAME_MODULE_INTERPRETED = 0xfffe, /* see frame_interpreted(). Real modules have lower ids */
    FRAME_MODULE_ZONE = 0xffff         /* an open zone; the address is its site id */
};

/* Stacks deeper than this keep their innermost frames and are marked STACK_TOO_DEEP. */
enum {
    STACK_MAX_FRAMES = 1024
};

/* How far to walk for a stack that stack_depth= then cuts. The spare frames make up for Tacho's
 * own, and let the walk confirm those that it had to guess. */
static inline uint32_t stack_walk_frames(uint32_t stack_depth, uint32_t room_frames)
{
    const uint32_t spare_frames = 16;
    return stack_depth + spare_frames < room_frames ? stack_depth + spare_frames : room_frames;
}

/* Why a walk ended. Stored in recordings. */
enum stack_end {
    STACK_COMPLETE = 0,
    STACK_TOO_DEEP = 1,
    STACK_NO_RULE = 2,    /* code with no unwind data, or a rule that needs an unknown register */
    STACK_UNREADABLE = 3, /* a rule led to memory that could not be read */
};

static inline frame_t frame_make(uint32_t module, uint64_t address)
{
    return (uint64_t)module << FRAME_ADDRESS_BITS |
           (address & ((UINT64_C(1) << FRAME_ADDRESS_BITS) - 1));
}

static inline uint32_t frame_module(frame_t frame)
{
    return (uint32_t)(frame >> FRAME_ADDRESS_BITS);
}

static inline uint64_t frame_address(frame_t frame)
{
    return frame & ((UINT64_C(1) << FRAME_ADDRESS_BITS) - 1);
}

enum {
    FRAME_LINE_BITS = 24,
    FRAME_MAX_LINE = (1 << FRAME_LINE_BITS) - 1
};

/* A line, or 0 if that is unknown, in the CATALOGUE_INTERPRETED_FUNCTION with this id. */
static inline frame_t frame_interpreted(uint32_t function, uint32_t line)
{
    return frame_make(FRAME_MODULE_INTERPRETED,
                      (uint64_t)function << FRAME_LINE_BITS | (line <= FRAME_MAX_LINE ? line : 0));
}

static inline uint32_t frame_function(frame_t interpreted)
{
    return (uint32_t)(frame_address(interpreted) >> FRAME_LINE_BITS);
}

static inline uint32_t frame_line(frame_t interpreted)
{
    return interpreted & FRAME_MAX_LINE;
}

/* What the line of function 0 stands for. Stored. */
enum interpreted_gap {
    INTERPRETED_UNNAMED = 0,    /* a function whose name found no room */
    INTERPRETED_UNREADABLE = 1, /* the frames from here outwards, which were being changed */
    INTERPRETED_UNSEEN = 2,     /* all frames, in a sample that did not stop the thread */
};
